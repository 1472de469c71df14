"""One setting of every knob: what it draws, what that cost, and the code that draws it again."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from diffusion_lib.models.checkpoints import SHIPPED, load
from diffusion_lib.models.model import Model
from diffusion_lib.models.sampling import sample
from diffusion_lib.runtime.arguments import MAX_SEED
from diffusion_lib.runtime.stopping import stops_in_one_sentence
from diffusion_lib.samplers import SAMPLERS, State
from diffusion_lib.show.grids import grid
from diffusion_lib.show.pictures import Picture
from diffusion_lib.show.scrubbing import caption_of
from diffusion_lib.show.views import Grids, Plots, view_of

Progress = Callable[[float], object] | None


class Outcome(NamedTuple):
    """Some steps of a run, in the user's units. The last holds the finished samples."""

    noisy: list[Tensor]
    estimates: list[Tensor]
    captions: list[str]
    seconds: float
    calls: int  # of the network, and of the early one


def model_names() -> list[str]:
    """The shipped models, then the checkpoints in the current folder."""
    own = [*Path().glob("*.safetensors"), *Path().glob("*.safetensors.resume")]
    return [*SHIPPED, *sorted(path.name for path in own)]


@cache
def comparable_with(name: str) -> tuple[str, ...]:
    """This shipped model, then the others that draw the same things and take its settings."""
    models = {other: load(other, "cpu") for other in dict.fromkeys([name, *SHIPPED])}
    own = models[name]
    return tuple(
        other
        for other, model in models.items()
        if (model.shape, model.classes) == (own.shape, own.classes)
        and set(model.options) >= set(own.options)
    )


@dataclass(frozen=True, repr=False)
class Trial:
    """A model, or its name or path, and the arguments of `dl.sample`."""

    model: str | Model
    label: str | None
    sampler: str
    steps: int
    eta: float
    guidance: float
    seed: int
    autoguidance: float | None = None  # None: the model's own, as in `dl.sample`

    def __repr__(self) -> str:
        """As code, in which a model that has no name is called `model`."""
        given = [f.name for f in fields(self) if getattr(self, f.name) != f.default]
        values = {name: repr(getattr(self, name)) for name in given}
        values |= {"model": "model"} if isinstance(self.model, Model) else {}
        return f"Trial({', '.join(f'{name}={value}' for name, value in values.items())})"

    @cached_property
    def loaded(self) -> Model:
        return self.model if isinstance(self.model, Model) else load(self.model)

    @property
    def view(self) -> Grids | Plots:
        return view_of(self.loaded)

    @property
    def knobs(self) -> list[str]:
        """The settings that apply to this model, label and sampler."""
        model = self.loaded
        applies = {
            "sampler": True,
            "steps": True,
            "eta": SAMPLERS[self.sampler].takes_eta,
            "guidance": self.label is not None and model.label_dropout > 0,
            "autoguidance": model.early is not None,
        }
        return [name for name in applies if applies[name] and name in model.options]

    def options(self, n: int) -> dict[str, Any]:
        chosen = {name: getattr(self, name) for name in self.knobs}
        if "autoguidance" in chosen and self.autoguidance is None:
            chosen["autoguidance"] = self.loaded.defaults.autoguidance  # a sampler would reset it
        return {"n": n, **chosen, "seed": self.seed}

    def run(self, n: int, progress: Progress = None) -> Outcome:
        """Draw n samples, and keep some of the steps."""
        model, options = self.loaded, self.options(n)
        every = math.ceil(options.get("steps", model.defaults.steps) / self.view.frames)
        batches: list[list[State]] = [[]]  # large samples are drawn a few at a time
        step, calls = 0, []

        def watch(state: State) -> None:
            nonlocal step
            finished = bool(state.level.noise == 0)
            if step % every == 0 or finished:
                batches[-1].append(state)
            step = 0 if finished else step + 1
            if finished:
                batches.append([])

        started = time.perf_counter()
        with ExitStack() as hooks:
            for network in [model.network] if model.early is None else [model.network, model.early]:
                hooks.enter_context(network.register_forward_hook(lambda *_: calls.append(1)))
            sample(model, self.label, progress=progress, watch=watch, **options)
        seconds, steps = time.perf_counter() - started, list(zip(*batches[:-1], strict=True))
        decode = model.codec.decode
        return Outcome(
            [decode(torch.cat([state.x.cpu() for state in same])) for same in steps],
            [decode(torch.cat([state.estimate.x0.cpu() for state in same])) for same in steps],
            [caption_of(state) for state in batches[0]],
            seconds,
            len(calls),
        )

    def code(self, n: int) -> str:
        """A cell that draws and shows the same n samples."""
        options = ", ".join(f"{key}={value!r}" for key, value in self.options(n).items())
        lines, model = ["import diffusion_lib as dl", "from diffusion_lib import show"], "model"
        if isinstance(self.model, str):  # it must not replace a `model` of the user's
            model = "loaded"
            lines.append(f"loaded = dl.load({self.model!r})")
        lines.append(f"{self.view.noun} = dl.sample({model}, {self.label!r}, {options})")
        return "\n".join([*lines, f"show.samples({model}, {self.view.noun})"])

    def sweep_values(self) -> dict[str, Sequence[Any]]:
        """The values that a sweep tries, for each setting that it may vary."""
        model = self.loaded
        comparable = comparable_with(str(self.model)) if self.model in SHIPPED else ()
        values: dict[str, Sequence[Any]] = {
            "steps": [steps for steps in (1, 2, 4, 8, 16, 32) if steps <= model.schedule.T],
            "guidance": [0.0, 1.0, 1.5, 2.0, 4.0, 8.0],
            "autoguidance": [1.0, 1.15, 1.3, 1.6, 2.0, 3.0],
            "eta": [0.0, 0.25, 0.5, 0.75, 1.0],
            "sampler": list(SAMPLERS),
        }
        values = {name: values[name] for name in values if name in self.knobs} | {
            "seed": [(self.seed + offset) % (MAX_SEED + 1) for offset in range(6)],
            "label": model.classes[:10],
            "model": comparable,
        }
        return {name: found for name, found in values.items() if found}

    def grid(self, down: str, across: str) -> list[list[Trial]]:
        values = self.sweep_values()
        if down == across or not {down, across} <= set(values):
            raise ValueError(f"sweep two different settings among {', '.join(values)}")
        return [
            [replace(self, **{down: a, across: b}) for b in values[across]] for a in values[down]
        ]


@stops_in_one_sentence()
def sweep(trial: Trial, down: str, across: str, progress: Progress = None) -> Picture:
    """A grid over two of the trial's settings, all from the same noise unless the seed is swept.

    `down` and `across` are among steps, guidance, autoguidance, eta, sampler, seed, label
    and model.
    """
    rows, view, cells = trial.grid(down, across), trial.view, []
    for row in rows:
        drawn = (sample(cell.loaded, cell.label, **cell.options(view.n_in_cell)) for cell in row)
        cells.append([view.cell(samples) for samples in drawn])
        if progress:
            progress(len(cells) / len(rows))
    return grid(
        cells,
        [name_of(row[0], down) for row in rows],
        [name_of(cell, across) for cell in rows[0]],
        f"Samples with {down} varied downwards and {across} across.",
        gap=16,
    )


def name_of(trial: Trial, setting: str) -> str:
    value = getattr(trial, setting)
    return value if isinstance(value, str) else f"{setting} {value}"
