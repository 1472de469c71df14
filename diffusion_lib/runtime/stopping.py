"""Ending a long job, when the user asks, with one sentence."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 5.0  # seconds after one interrupt from which another no longer waits


class Stopped(KeyboardInterrupt):
    """An interrupt that a notebook shows as its message alone. It ends Run All, as errors do."""

    def _render_traceback_(self) -> list[str]:
        """IPython prints these lines in place of a traceback."""
        return [str(self)]


@contextmanager
def stops_in_one_sentence() -> Iterator[None]:
    """For a job that keeps nothing when it is interrupted. It serves as a decorator too."""
    try:
        yield
    except Stopped:
        raise
    except KeyboardInterrupt:
        raise Stopped("Stopped: run this cell again to start afresh.") from None


class StopRequest:
    """A handler for `on_interrupt` that only takes note, so that the job can stop between steps."""

    def __init__(self) -> None:
        self.made_at: float | None = None

    @property
    def made(self) -> bool:
        return self.made_at is not None

    def __call__(self, *_: object) -> None:
        if self.made_at is None:
            self.made_at = time.monotonic()
        elif time.monotonic() - self.made_at > PATIENCE:  # not a double click: the step hangs
            raise Stopped("Stopped in the middle of a step: run it again to start afresh.")


@contextmanager
def on_interrupt(handler: Callable[..., None]) -> Iterator[None]:
    """Within this block, Ctrl-C or a notebook's ■ calls the handler."""
    if threading.current_thread() is not threading.main_thread():  # only that one is interrupted
        yield
        return
    previous = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
