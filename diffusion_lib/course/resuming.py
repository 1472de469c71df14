"""How every training cell answers to ■, to being run again, and to a change in another cell.

A training runs in a greenlet: a function call that can be put aside in the middle, and taken up
later. So even a loop that the learner wrote can be stopped and go on.
"""

import functools
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from greenlet import getcurrent, greenlet
from IPython.core.getipython import get_ipython

from diffusion_lib.course.ingredients import checksum
from diffusion_lib.runtime.arguments import require_whole
from diffusion_lib.runtime.stopping import Stopped, StopRequest, on_interrupt


class Run(greenlet):
    """One call of a training function, with random numbers of its own."""

    def __init__(self, training: Callable[[], Any]) -> None:
        super().__init__(training)
        self.random_state = torch.Generator().manual_seed(torch.initial_seed()).get_state()
        self.request = StopRequest()

    def go_on(self) -> Any:
        """Run to the end and return the result, or to the next pause and return its words."""
        self.gr_context = getcurrent().gr_context  # so that its output goes to the running cell
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self.random_state)
            outcome = self.switch()
            self.random_state = torch.get_rng_state()
        return outcome


# Both are looked up by the checksum of a training function and its arguments.
paused: dict[str, Run] = {}
finished: dict[str, tuple[Any, str]] = {}  # the result, and its checksum when it was new


def resumable[**Arguments, Result](
    training: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Decorate a notebook's function that makes a network, trains it and returns the result.

    ■ pauses it at its next `may_stop`, and ends the cell and Run All with one sentence. Called
    again, it goes on from there, and ends as if it had never stopped. Once finished, it returns
    the same result without training. If its code, its arguments or anything that it reads has
    changed, such as an exercise's answer, it starts afresh. All this lasts as long as the kernel.
    """
    notebook = training.__globals__

    @functools.wraps(training)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        def ingredients() -> str:
            return checksum((training, arguments, options, torch.initial_seed()), notebook)

        with stopping_in_one_sentence():
            key = ingredients()
            if key in finished and checksum(finished[key][0], notebook) == finished[key][1]:
                print("Nothing has changed since this was trained, so here is the same result.")
                return finished[key][0]  # type: ignore[no-any-return]
            run = paused[key] if key in paused else Run(lambda: training(*arguments, **options))
            run.request = StopRequest()
            with on_interrupt(run.request):  # half a step would leave the weights half changed
                paused.pop(key, None)
                outcome: Result = run.go_on()
                key = ingredients()  # anew, since the run may have changed something that it reads
                if not run.dead:
                    paused[key] = run
                    raise Stopped(f"Stopped{outcome}: run this cell again to go on.")
                finished[key] = outcome, checksum(outcome, notebook)
            if run.request.made:
                stop_now()
            return outcome

    return call


def may_stop(progress: str = "") -> None:
    """A place where a `resumable` function can pause, if ■ has been pressed.

    `progress` follows the word "Stopped" in the sentence that the reader then sees.
    """
    run = getcurrent()
    if isinstance(run, Run) and run.parent is not None and run.request.made:
        with torch.enable_grad():  # a no_grad around this place must not reach other cells
            run.parent.switch(progress and f" {progress}")


def stoppable(steps: int) -> Iterator[int]:
    """`range(steps)` for `fit`, with a `may_stop` before each step."""
    require_whole("the number of steps", steps, 1, 10**9)
    for step in range(steps):
        may_stop(f"after {step:,} of {steps:,} steps")
        yield step


def stop_now(*_: object) -> NoReturn:
    raise Stopped("Stopped: run this cell again to go on.")


@contextmanager
def stopping_in_one_sentence() -> Iterator[None]:
    """■ shows no traceback within this block, nor in the rest of a notebook's cell."""
    if hasattr(get_ipython(), "kernel") and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, stop_now)  # the kernel resets it after each cell
    with on_interrupt(stop_now):
        yield
