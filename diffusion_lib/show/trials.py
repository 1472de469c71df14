"""One setting of every knob: what it draws, what that cost, and the code that draws it again."""

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from diffusion_lib.models.checkpoints import SHIPPED, load
from diffusion_lib.models.images import to_picture
from diffusion_lib.models.model import Model
from diffusion_lib.models.sampling import sample
from diffusion_lib.runtime.arguments import MAX_SEED
from diffusion_lib.samplers import SAMPLERS, State
from diffusion_lib.show.pictures import Picture, labelled

FRAMES = 25  # kept of a trajectory, at most


class Outcome(NamedTuple):
    states: list[State]  # the last holds the finished images
    seconds: float
    calls: int  # of the network


def model_names() -> list[str]:
    """The shipped models, then the checkpoints in the current folder."""
    own = [*Path().glob("*.safetensors"), *Path().glob("*.safetensors.resume")]
    return [*SHIPPED, *sorted(path.name for path in own)]


@dataclass(frozen=True)
class Trial:
    model: str
    label: str | None
    sampler: str
    steps: int
    eta: float
    guidance: float
    seed: int

    @cached_property
    def loaded(self) -> Model:
        model = load(self.model)
        if len(model.shape) != 3:
            raise ValueError(f"{self.model} draws points, and the playground shows images")
        return model

    @property
    def knobs(self) -> list[str]:
        """The settings that apply to this model, label and sampler."""
        model = self.loaded
        applies = {
            "sampler": True,
            "steps": True,
            "eta": self.sampler != "ddpm",
            "guidance": self.label is not None and model.label_dropout > 0,
        }
        return [] if model.one_step else [name for name in applies if applies[name]]

    def options(self, n: int) -> dict[str, Any]:
        return {"n": n, **{name: getattr(self, name) for name in self.knobs}, "seed": self.seed}

    def run(self, n: int, progress: Any = None) -> Outcome:
        model, options = self.loaded, self.options(n)
        every = math.ceil(options.get("steps", 1) / FRAMES)
        seen, calls = itertools.count(), []
        states: list[State] = []

        def watch(state: State) -> None:
            if next(seen) % every == 0 or state.level.noise == 0:
                states.append(state)

        started = time.perf_counter()
        with model.network.register_forward_hook(lambda *_: calls.append(1)):
            sample(model, self.label, progress=progress, watch=watch, **options)
        return Outcome(states, time.perf_counter() - started, len(calls))

    def code(self, n: int) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in self.options(n).items())
        return f"images = dl.sample(dl.load({self.model!r}), {self.label!r}, {options})"

    def sweep_values(self) -> dict[str, Sequence[Any]]:
        """The values that a sweep tries, for each setting that it may vary."""
        model = self.loaded
        alike = [*dict.fromkeys([self.model, *SHIPPED])] if self.model in SHIPPED else []
        values: dict[str, Sequence[Any]] = {
            "steps": [steps for steps in (1, 2, 4, 8, 16, 32) if steps <= model.schedule.T],
            "guidance": [0.0, 1.0, 1.5, 2.0, 4.0, 8.0],
            "eta": [0.0, 0.25, 0.5, 0.75, 1.0],
            "sampler": list(SAMPLERS),
        }
        values = {name: values[name] for name in values if name in self.knobs} | {
            "seed": [(self.seed + offset) % (MAX_SEED + 1) for offset in range(6)],
            "label": model.classes[:10],
            "model": [name for name in alike if model.one_step or not name.endswith("1step")],
        }
        return {name: found for name, found in values.items() if found}

    def grid(self, down: str, across: str) -> list[list["Trial"]]:
        values = self.sweep_values()
        if down == across or not {down, across} <= set(values):
            raise ValueError(f"sweep two different settings among {', '.join(values)}")
        return [
            [replace(self, **{down: a, across: b}) for b in values[across]] for a in values[down]
        ]


def sweep(trial: Trial, down: str, across: str, progress: Any = None) -> Picture:
    """One image for each pair of values, all from the same noise unless the seed is swept."""
    rows, cells = trial.grid(down, across), []
    for row in rows:
        cells.append([to_picture(first_image(cell), 3) for cell in row])
        if progress:
            progress(len(cells) / len(rows))
    sheet = labelled(
        cells,
        [name_of(row[0], down) for row in rows],
        [name_of(cell, across)[:13] for cell in rows[0]],
        gap=28,
    )
    return Picture(sheet, f"Samples with {down} varied downwards and {across} across.")


def name_of(trial: Trial, setting: str) -> str:
    value = getattr(trial, setting)
    return value if isinstance(value, str) else f"{setting} {value}"


def first_image(trial: Trial) -> Tensor:
    return sample(trial.loaded, trial.label, **trial.options(1))[0]
