"""The explorer: controls that rerun a function and show what it returns."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import ipywidgets

from diffusion_lib.runtime.stopping import stops_in_one_sentence
from diffusion_lib.samplers import State
from diffusion_lib.show.board import PIXEL, Board, Pane, failure, row
from diffusion_lib.show.drawings import NothingDrawn
from diffusion_lib.show.pad import Pad
from diffusion_lib.show.pictures import Picture
from diffusion_lib.show.scrubbing import Scrubber

Shown = Picture | Scrubber
Draw = Callable[..., Shown | Iterator[Shown]]
AUTOPLAY = f"""<img src="{PIXEL}" alt="" hidden onload="
if (!matchMedia('(prefers-reduced-motion)').matches)
  this.parentNode?.querySelector('.dl-scrubber button').click()">"""
running: ContextVar[Pane | None] = ContextVar("running", default=None)


def record(states: Iterable[State], every: int = 1) -> list[State]:
    """Run a trajectory, and keep every nth state and the last. An explorer shows its progress."""
    kept, pane = [], running.get()
    with stops_in_one_sentence():
        for index, state in enumerate(states):
            if index % every == 0:
                kept.append(state)
            if pane and (first := float(kept[0].level.t)) > 0:
                pane.report(1 - float(state.level.t) / first)
    return kept if kept[-1] is state else [*kept, state]


def in_words(name: str, value: object) -> str:
    return f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"


class Explorer(Board):
    def __init__(self, draw: Draw, controls: dict[str, Any], button: str | None) -> None:
        self.draw, self.controls = draw, controls
        self.result: Shown | None = None
        self.seed = 0 if button else None
        top = list(controls.values())
        for name, control in controls.items():
            control.description = control.description or name
            if control.has_trait("continuous_update"):
                control.continuous_update = False  # a drag reruns the model once, at its end
            control.observe(self.refresh, "value")
        if button:
            top.append(ipywidgets.Button(description=button, button_style="primary"))
            top[-1].on_click(self.next_seed)
        if pads := [control for control in top if isinstance(control, Pad)]:
            top = [*pads, ipywidgets.VBox([control for control in top if control not in pads])]
        self.pane = Pane(controls.values(), row(*top))
        self.view, self.status = self.pane.view, self.pane.status
        super().__init__(self.pane.widget)
        self.refresh()

    def next_seed(self, button: object = None) -> None:
        self.seed = (self.seed or 0) + 1
        self.refresh()

    def refresh(self, change: object = None) -> None:
        values = {name: control.value for name, control in self.controls.items()}
        seed = {} if self.seed is None else {"seed": self.seed}
        self.pane.begin()
        started, token = time.monotonic(), running.set(self.pane)
        try:
            self.result = self.present(self.draw(**values | seed))
        except NothingDrawn as notice:
            self.view.value = ""
            self.pane.answer(str(notice))
            return
        except BaseException as error:  # an interrupt too
            self.view.value = ""  # the old picture is not of these settings
            self.pane.answer(failure(error))
            raise
        finally:
            running.reset(token)
        seeds = [in_words(*item) for item in seed.items()]
        self.pane.answer(", ".join([*seeds, f"{time.monotonic() - started:.2f} s"]))
        chosen = [
            in_words(control.description, control.value) for control in self.controls.values()
        ]
        self.settings = ", ".join(chosen + seeds)
        self.update_still()

    def present(self, drawn: Shown | Iterator[Shown]) -> Shown:
        """Show a picture, or each of several as it comes. Return the last."""
        if not isinstance(drawn, Iterator):
            self.view.value = drawn.html()
            return drawn
        last = None
        for last in drawn:
            self.view.value = last.html() + AUTOPLAY * isinstance(last, Scrubber)
            self.pane.answer("working")  # so that the browser does not dim it as out of date
        if last is None:
            raise ValueError("the function yielded no picture")
        return last

    def still(self) -> tuple[Shown, str] | None:
        return (self.result, self.settings) if self.result else None


def explore(draw: Draw, button: str | None = None, **controls: Any) -> Explorer:
    """Show what `draw` returns, a picture or a scrubber, under ipywidgets controls or pads.

    `draw` gets each control's value by its name, now and at every change. With a `button`, it is
    also given a `seed`, which each press moves on by one. A saved notebook keeps the last picture.
    A slow `draw` may yield pictures instead, and each is shown as it comes; a scrubber plays.
    """
    with stops_in_one_sentence():
        return Explorer(draw, controls, button)
