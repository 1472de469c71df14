"""The playground's controls: two trials side by side, and a sweep."""

import html
import io
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets
from PIL import Image

from diffusion_lib.models.images import png
from diffusion_lib.models.model import Model
from diffusion_lib.runtime.arguments import MAX_SEED
from diffusion_lib.runtime.files import write_numbered
from diffusion_lib.runtime.stopping import stops_in_one_sentence
from diffusion_lib.samplers import SAMPLERS
from diffusion_lib.show.board import Board, Pane, failure, row
from diffusion_lib.show.grids import labelled
from diffusion_lib.show.pictures import Picture
from diffusion_lib.show.scrubbing import scrubber
from diffusion_lib.show.trials import Trial, model_names, sweep

NO_LABEL = "none / any"  # no folder can have this name
GIVEN = "your model"  # one that was passed as an object
STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 30, 50, 100, 250, 1000)
FIRST = Trial("mnist", "4", "dpmpp2m", steps=16, eta=1.0, guidance=1.0, seed=0)


def gif(frames: list[Image.Image]) -> bytes:
    first, *rest = frames
    buffer, pauses = io.BytesIO(), [120] * len(rest) + [1500]
    first.save(buffer, "gif", save_all=True, append_images=rest, duration=pauses, loop=0)
    return buffer.getvalue()


def as_code(text: str) -> str:
    style = "white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;margin:8px 20px 8px 0"
    return f'<pre style="{style}">{html.escape(text)}</pre>'


def offer(control: Any, options: list[Any], fallback: Any) -> None:
    """Change what a control offers, and keep its choice if that is still on offer."""
    chosen = control.value
    if options != list(control.options):
        control.options = options
    control.value = chosen if chosen in options else fallback


class JobPane(Pane):
    """A pane whose status line shows the result of each job, or why there is none."""

    def __init__(self, depends_on: Iterable[Any], *above: widgets.Widget) -> None:
        super().__init__(depends_on, *above)
        self.busy = False
        self.picture: Picture | None = None  # for the still
        self.after_drawing: list[Callable[[], None]] = []

    def draw(self) -> str:
        raise NotImplementedError

    def attempt(self, job: Callable[[], str], event: object = None) -> None:
        """Run the job and show what it says. Controls that it sets do not start another."""
        if self.busy:
            return
        self.busy = True
        self.begin()
        try:
            status = job()
        except (Exception, KeyboardInterrupt) as error:  # a user's own network may raise anything
            status = failure(error)
        self.busy = False
        self.answer(status)

    def redraw(self) -> str:
        """Draw. If that fails, no older picture stays under the refusal."""
        try:
            return self.draw()
        except BaseException:
            self.view.value, self.picture = "", None
            raise
        finally:
            for follow in self.after_drawing:
                follow()

    def button(self, text: str, job: Callable[[], str]) -> widgets.Button:
        button = widgets.Button(description=text, layout={"width": "auto"})
        button.on_click(partial(self.attempt, job))
        return button


class Side(JobPane):
    """One trial's controls. Those that do not apply are greyed out."""

    def __init__(self, name: str, first: Trial, seed: widgets.BoundedIntText) -> None:
        self.name, self.seed, self.given = name, seed, first.model
        first = replace(first, model=GIVEN) if isinstance(first.model, Model) else first
        slider = {"continuous_update": False}
        self.controls = {
            "model": widgets.Dropdown(options=[*dict.fromkeys([*model_names(), first.model])]),
            "label": widgets.Dropdown(options=[first.label]),
            "sampler": widgets.Dropdown(options=list(SAMPLERS)),
            "steps": widgets.SelectionSlider(options=STEPS, **slider),
            "eta": widgets.FloatSlider(min=0, max=1, step=0.05, **slider),
            "guidance": widgets.FloatSlider(min=-2, max=10, step=0.25, **slider),
            "autoguidance": widgets.FloatSlider(min=0, max=3, step=0.05, **slider),
        }
        for knob, control in self.controls.items():
            control.description = knob.replace("eta", "η")
            if knob != "autoguidance":  # it starts at each model's own
                control.value = getattr(first, knob)
        self.opened: str | None = None  # the model that the controls were last fitted to
        self.own_autoguidance = 1.0
        self.savers = [
            self.button("Save PNG", self.save_png),
            self.button("Save GIF", self.save_gif),
        ]
        self.inputs = [*self.controls.values(), seed]
        for control in self.inputs:
            control.style.description_width = "100px"  # for the longest name
        title = widgets.HTML(f"<b>{name}</b>")
        super().__init__(self.inputs, title, *self.controls.values(), row(*self.savers))
        self.widget.layout.width = "400px"
        self.after_drawing.append(self.enable_saving)
        self.answer(self.draw())
        for control in self.inputs:
            control.observe(partial(self.attempt, self.redraw), "value")

    def chosen(self) -> Trial:
        values: dict[str, Any] = {knob: control.value for knob, control in self.controls.items()}
        values |= {"model": self.given} if values["model"] == GIVEN else {}
        values |= {"label": None} if values["label"] == NO_LABEL else {}
        if values["autoguidance"] == self.own_autoguidance:  # so each swept model gets its own
            values["autoguidance"] = None
        return Trial(**values, seed=self.seed.value)

    def fit_autoguidance(self, model: Model) -> None:
        """Start where `dl.sample` does. Only a model with an early network shows the slider."""
        slider, own = self.controls["autoguidance"], model.defaults.autoguidance
        slider.min, slider.max = min(0, own), max(3, own)
        slider.value = self.own_autoguidance = own
        slider.layout.display = "none" if model.early is None else None

    def draw(self) -> str:
        model = self.chosen().loaded
        labels = [*model.classes, NO_LABEL]
        offer(self.controls["label"], labels, labels[0])
        steps = [steps for steps in STEPS if steps <= model.schedule.T]
        offer(self.controls["steps"], steps, steps[-1])
        if self.opened != self.controls["model"].value:
            self.opened = self.controls["model"].value
            self.fit_autoguidance(model)
        self.trial = trial = self.chosen()
        self.controls["label"].disabled = not model.classes
        for knob in "sampler", "steps", "eta", "guidance", "autoguidance":
            self.controls[knob].disabled = knob not in trial.knobs

        view = trial.view
        self.outcome = noisy, estimates, captions, seconds, calls = trial.run(view.n, self.report)
        shown = scrubber(
            view.track(f"noisy {view.noun}", noisy, noisy[-1]),
            view.track("estimate of x0", estimates, noisy[-1]),
            captions=captions,
            alt=f"The run of side {self.name}.",
            start=-1,
        )
        self.view.value = shown.html() + as_code(trial.code(view.n))
        self.picture = view.picture(noisy[-1], f"The finished samples of side {self.name}.")
        return f"{calls} network call{'s' * (calls > 1)}, {seconds:.2f} s"

    def enable_saving(self) -> None:
        for button in self.savers:
            button.disabled = self.picture is None

    def save_png(self) -> str:
        (last,) = self.trial.view.movie(self.outcome.noisy[-1:])
        return f"saved {write_numbered('playground.png', png(last))}"

    def save_gif(self) -> str:
        frames = self.trial.view.movie(self.outcome.noisy)
        return f"saved {write_numbered('playground.gif', gif(frames))}"

    def settings(self) -> str:
        live = (control for control in self.inputs if not control.disabled)
        return ", ".join(f"{control.description} {control.value}" for control in live)


class SweepPane(JobPane):
    """A grid over two of a side's settings."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.down = widgets.Dropdown(description="down", options=["guidance"])
        self.across = widgets.Dropdown(description="across", options=["steps"])
        self.start = self.button(f"Sweep {side.name}", self.redraw)
        self.saver = self.button("Save PNG", self.save)
        top = row(self.down, self.across, self.start, self.saver)
        super().__init__([*side.inputs, self.down, self.across], top)
        self.swept: tuple[Trial, str, str] | None = None
        self.follow()
        side.after_drawing.append(self.follow)
        for control in self.down, self.across:
            control.observe(self.follow, "value")

    def chosen(self) -> tuple[Trial, str, str]:
        return self.side.chosen(), self.down.value, self.across.value

    def follow(self, change: object = None) -> None:
        """Offer what the side's trial can vary, and mark a sweep that is of other settings."""
        if self.busy:
            return
        self.busy = True
        names = list(self.side.trial.sweep_values())
        offer(self.down, names, names[0])
        others = [name for name in names if name != self.down.value] or names
        offer(self.across, others, others[0])
        self.busy = False
        outdated = self.picture is not None and self.swept != self.chosen()
        (self.view.add_class if outdated else self.view.remove_class)("dl-outdated")
        again = f"This sweep is of earlier settings: press {self.start.description}."
        self.answer(again if outdated else "")

    def draw(self) -> str:
        self.swept = trial, down, across = self.chosen()
        self.picture = sweep(trial, down, across, self.report)
        code = "from diffusion_lib.show.trials import Trial, sweep\n"
        code += f"picture = sweep({trial}, {down!r}, {across!r})\npicture"
        self.view.value = self.picture.html() + as_code(code)
        self.view.remove_class("dl-outdated")
        return ", ".join(filter(None, [f"{down} down", f"{across} across", trial.view.note]))

    def save(self) -> str:
        if self.picture is None or self.swept != self.chosen():
            raise ValueError("press Sweep first")
        return f"saved {write_numbered('sweep.png', png(self.picture.image))}"


class Playground(Board):
    def __init__(self, model: str | Model) -> None:
        self.seed = widgets.BoundedIntText(0, min=0, max=MAX_SEED, description="seed")
        first = replace(FIRST, model=model)
        self.a = Side("A", first, self.seed)
        change: Any = {"guidance": 3.0} if "guidance" in self.a.trial.knobs else {"steps": 4}
        self.b = Side("B", replace(first, **change), self.seed)
        self.sweep = SweepPane(self.a)
        super().__init__(self.seed, row(self.a.widget, self.b.widget), self.sweep.widget)
        for pane in self.a, self.b, self.sweep:
            pane.after_drawing.append(self.update_still)

    def still(self) -> tuple[Picture, str] | None:
        titles = {side: f"{side.name}: {side.settings()}" for side in (self.a, self.b)}
        shown = {title: side.picture for side, title in titles.items() if side.picture}
        if self.sweep.picture and self.sweep.swept:
            shown[f"A sweep of {self.sweep.swept[0]}"] = self.sweep.picture
        if not shown:
            return None
        cards = (
            f'<div style="max-width:100%">{html.escape(title)}<div>{picture.html()}</div></div>'
            for title, picture in shown.items()
        )
        picture = Picture(
            labelled([[picture.image for picture in shown.values()]], [], [], gap=24),
            " ".join(picture.alt for picture in shown.values()),
            f'<div style="display:flex;flex-wrap:wrap;gap:12px">{"".join(cards)}</div>',
        )
        return picture, ""


@stops_in_one_sentence()
def playground(model: str | Path | Model = "mnist") -> Playground:
    """Two settings of every knob side by side, from the same noise, and a sweep.

    It opens with `model`: a shipped name, a checkpoint's path or a `Model`, of pictures, points or
    rows. It also offers the shipped models and the checkpoints in the current folder.
    """
    return Playground(model if isinstance(model, Model) else str(model))
