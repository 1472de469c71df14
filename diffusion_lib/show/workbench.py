"""The playground's controls: two trials side by side, and a sweep."""

import html
import io
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets
from PIL import Image

from diffusion_lib.models.images import png, tile, to_picture
from diffusion_lib.runtime.arguments import MAX_SEED
from diffusion_lib.runtime.files import unused, write_atomically
from diffusion_lib.samplers import SAMPLERS, State
from diffusion_lib.show.explorer import Display, with_still
from diffusion_lib.show.pictures import Picture, digits
from diffusion_lib.show.scrubbing import replay
from diffusion_lib.show.trials import Trial, model_names, sweep

NO_LABEL = "none / any"  # no folder can have this name
N = 4  # images a side
STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 30, 50, 100, 250, 1000)
FIRST = Trial("mnist", "4", "dpmpp2m", steps=16, eta=1.0, guidance=1.0, seed=0)


def save(name: str, content: bytes) -> str:
    write_atomically(path := unused(name), content)
    return f"saved {path}"


def sheet(state: State) -> Image.Image:
    return to_picture(tile(state.x, N, gap=2, fill=-1), zoom=4)


def gif(states: list[State]) -> bytes:
    first, *rest = map(sheet, states)
    buffer, pauses = io.BytesIO(), [120] * len(rest) + [1500]
    first.save(buffer, "gif", save_all=True, append_images=rest, duration=pauses, loop=0)
    return buffer.getvalue()


def as_code(text: str) -> str:
    style = "white-space:pre-wrap;word-break:normal;line-height:1.4;padding-right:20px"
    return f'<pre style="{style}">{html.escape(text)}</pre>'


class Pane(Display):
    """A display whose status line also shows results and refusals."""

    def __init__(self) -> None:
        super().__init__(min_height="28px")
        self.busy = False

    def attempt(self, job: Callable[[], str], event: object = None) -> None:
        """Run the job and show what it says. Controls that it sets do not start another."""
        if self.busy:
            return
        self.busy, self.reported, said = True, time.monotonic(), "stopped"
        try:
            said = job()
        except ValueError as refusal:
            said = f"✗ {refusal}"
        finally:
            self.busy, self.status.value = False, html.escape(said)

    def button(self, text: str, job: Callable[[], str]) -> widgets.Button:
        button = widgets.Button(description=text, layout={"width": "auto"})
        button.on_click(partial(self.attempt, job))
        return button


def offer(control: Any, options: list[Any], fallback: Any) -> None:
    """Change what a control offers, and keep its choice if that is still on offer."""
    chosen = control.value
    control.options = options
    control.value = chosen if chosen in options else fallback


class Side(Pane):
    """One trial's controls. Those that do not apply are greyed out."""

    def __init__(self, name: str, first: Trial, seed: widgets.BoundedIntText) -> None:
        super().__init__()
        self.name, self.seed = name, seed
        slider = {"continuous_update": False}
        self.controls = {
            "model": widgets.Dropdown(options=[*dict.fromkeys([*model_names(), first.model])]),
            "label": widgets.Dropdown(options=[first.label]),
            "sampler": widgets.Dropdown(options=list(SAMPLERS)),
            "steps": widgets.SelectionSlider(options=STEPS, **slider),
            "eta": widgets.FloatSlider(min=0, max=1, step=0.05, **slider),
            "guidance": widgets.FloatSlider(min=-2, max=10, step=0.25, **slider),
        }
        for knob, control in self.controls.items():
            control.value, control.description = getattr(first, knob), knob.replace("eta", "η")
        self.savers = [
            self.button("Save PNG", self.save_png),
            self.button("Save GIF", self.save_gif),
        ]
        title = widgets.HTML(f"<b>{name}</b>")
        parts = [title, *self.controls.values(), widgets.HBox(self.savers), self.status, self.view]
        self.widget = widgets.VBox(parts, layout={"width": "400px"})
        self.status.value = self.draw()
        for control in *self.controls.values(), seed:
            control.observe(partial(self.attempt, self.draw), "value")

    def chosen(self) -> Trial:
        values = {k: None if c.value == NO_LABEL else c.value for k, c in self.controls.items()}
        return Trial(**values, seed=self.seed.value)  # type: ignore[arg-type]

    def draw(self) -> str:
        try:
            return self.redraw()
        except ValueError:
            self.view.value = ""  # no stale picture under the refusal
            raise
        finally:
            for button in self.savers:
                button.disabled = not self.view.value

    def redraw(self) -> str:
        model = self.chosen().loaded
        labels = [*model.classes, NO_LABEL]
        offer(self.controls["label"], labels, labels[0])
        steps = [steps for steps in STEPS if steps <= model.schedule.T]
        offer(self.controls["steps"], steps, steps[-1])
        self.trial = self.chosen()
        for knob in "sampler", "steps", "eta", "guidance":
            self.controls[knob].disabled = knob not in self.trial.knobs
        self.states, seconds, calls = self.trial.run(N, self.report)
        shown = replay(self.states, columns=2, alt=f"The run of side {self.name}.")
        self.view.value = shown.html() + as_code(self.trial.code(N))
        return f"{calls} network call{'s' * (calls > 1)}, {seconds:.2f} s"

    def save_png(self) -> str:
        return save("playground.png", png(sheet(self.states[-1])))

    def save_gif(self) -> str:
        return save("playground.gif", gif(self.states))


class SweepPane(Pane):
    """A grid over two of a side's settings."""

    def __init__(self, side: Side) -> None:
        super().__init__()
        self.side = side
        self.down = widgets.Dropdown(description="down", options=["guidance"])
        self.across = widgets.Dropdown(description="across", options=["steps"])
        self.picture: Picture | None = None
        self.restrict()
        for control in self.down, side.view:
            control.observe(self.restrict, "value")
        buttons = [self.button(f"Sweep {side.name}", self.draw), self.button("Save PNG", self.save)]
        top = widgets.HBox([self.down, self.across, *buttons], layout={"flex_flow": "row wrap"})
        self.widget = widgets.VBox([top, self.status, self.view])

    def restrict(self, event: object = None) -> None:
        names = list(self.side.trial.sweep_values())
        if names != list(self.down.options):
            offer(self.down, names, names[0])
        others = [name for name in names if name != self.down.value] or names
        offer(self.across, others, others[0])

    def draw(self) -> str:
        trial, down, across = self.side.trial, self.down.value, self.across.value
        self.picture = sweep(trial, down, across, self.report)
        code = "from diffusion_lib.show.trials import Trial, sweep\n"
        code += f"picture = sweep({trial}, {down!r}, {across!r})"
        self.view.value = self.picture.html() + as_code(code)
        return f"{down} down, {across} across"

    def save(self) -> str:
        if self.picture is None:
            raise ValueError("press Sweep first")
        return save("sweep.png", png(self.picture.image))


class Playground:
    def __init__(self, model: str) -> None:
        self.seed = widgets.BoundedIntText(0, min=0, max=MAX_SEED, description="seed")
        first = replace(FIRST, model=model)
        self.a = Side("A", first, self.seed)
        change: Any = {"guidance": 3.0} if "guidance" in self.a.trial.knobs else {"steps": 4}
        self.b = Side("B", replace(first, **change), self.seed)
        self.sweep = SweepPane(self.a)
        sides = widgets.HBox([self.a.widget, self.b.widget], layout={"flex_flow": "row wrap"})
        self.widget = widgets.VBox([self.seed, sides, self.sweep.widget])

    def _repr_mimebundle_(self, **options: object) -> dict[str, Any]:
        rows = {side.name: side.states[-1].x for side in (self.a, self.b)}
        still = digits(rows, alt="Four samples each, from the same noise: A plain, and B guided.")
        return with_still(self.widget, still)


def playground(model: str | Path = "mnist") -> Playground:
    """Every knob, twice. It offers `model`, the shipped ones, and those in the current folder."""
    return Playground(str(model))
