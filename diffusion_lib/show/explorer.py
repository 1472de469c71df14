"""The explorer: controls that rerun a function and show what it returns."""

import html
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import ipywidgets

from diffusion_lib.samplers import State
from diffusion_lib.show.pictures import Picture
from diffusion_lib.show.scrubbing import Scrubber

NO_KERNEL = "<p><em>Run this cell to get its controls.</em></p>"
running: ContextVar["Explorer | None"] = ContextVar("running", default=None)


def record(states: Iterable[State], every: int = 1) -> list[State]:
    """Run a trajectory, and keep every nth state and the last. An explorer shows its progress."""
    kept, explorer = [], running.get()
    for index, state in enumerate(states):
        if index % every == 0:
            kept.append(state)
        if explorer and (first := float(kept[0].level.t)) > 0:
            explorer.report(1 - float(state.level.t) / first)
    return kept if kept[-1] is state else [*kept, state]


def with_still(widget: ipywidgets.Widget, still: Picture | Scrubber) -> dict[str, Any]:
    """The widget, and a result for readers who have no kernel."""
    bundle = still._repr_mimebundle_()
    bundle["text/html"] += NO_KERNEL
    return widget._repr_mimebundle_() | bundle


class Display:
    """A view, and a status line that can show progress."""

    def __init__(self, **status_layout: str) -> None:
        self.view, self.status = ipywidgets.HTML(), ipywidgets.HTML(layout=status_layout)
        self.reported = 0.0

    def report(self, fraction: float) -> None:
        if time.monotonic() - self.reported > 0.25:
            self.status.value = f'<progress value="{fraction:.2f}"></progress> working'
            self.reported = time.monotonic()


class Explorer(Display):
    def __init__(
        self, draw: Callable[..., Picture | Scrubber], controls: dict[str, Any], button: str | None
    ) -> None:
        super().__init__(height="28px")
        self.draw, self.controls = draw, controls
        self.seed = 0 if button else None
        row = list(controls.values())
        for name, control in controls.items():
            control.description = control.description or name
            if control.has_trait("continuous_update"):
                control.continuous_update = False  # a drag reruns the model once, at its end
            control.observe(self.refresh, "value")
        if button:
            row.append(ipywidgets.Button(description=button, button_style="primary"))
            row[-1].on_click(self.next_seed)
        top = ipywidgets.HBox(row, layout={"flex_flow": "row wrap"})
        self.widget = ipywidgets.VBox([top, self.view, self.status])
        self.refresh()

    def next_seed(self, button: object = None) -> None:
        self.seed = (self.seed or 0) + 1
        self.refresh()

    def refresh(self, change: object = None) -> None:
        values = {name: control.value for name, control in self.controls.items()}
        values |= {} if self.seed is None else {"seed": self.seed}
        self.status.value = "<progress></progress> working"
        started = self.reported = time.monotonic()
        token = running.set(self)
        try:
            self.result = self.draw(**values)
            self.view.value = self.result.html()
        except BaseException as error:  # an interrupt too: the bar must not run on
            self.status.value = html.escape(f"{type(error).__name__}: {error}")
            raise
        finally:
            running.reset(token)
        seed = "" if self.seed is None else f"seed {self.seed}, "
        self.status.value = f"{seed}{time.monotonic() - started:.2f} s"

    def _repr_mimebundle_(self, **options: object) -> dict[str, Any]:
        return with_still(self.widget, self.result)


def explore(
    draw: Callable[..., Picture | Scrubber], button: str | None = None, **controls: Any
) -> Explorer:
    """Call `draw` with the controls' values, now and at every change.

    With a button, `draw` is also given a `seed`, which each press moves on by one.
    """
    return Explorer(draw, controls, button)
