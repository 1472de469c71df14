"""What a user's own data, network and sampler cost, small and large."""

import contextlib
import dataclasses
import io
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import TensorDataset

import diffusion_lib as dl
from benchmarks.against_diffusers import clothes
from benchmarks.measure import row, seconds, table
from diffusion_lib.data import write_shapes
from diffusion_lib.mlp import MLP
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.samplers import ddim

TWO_STEPS = dataclasses.replace(RECIPES["quick"], steps=2)


def train(out: Path, recipe: Any, **options: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        dl.train(recipe, out, overwrite=True, **options)


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        out, (pixels, labels) = Path(folder, "model"), clothes(60_000)
        table("`dl.train`, all but its steps", "small, s", "large, s")
        inputs: dict[str, list[dict[str, Any]]] = {
            "bytes: 100 and 60,000 clothes": [
                {"data": pixels[:n], "labels": labels[:n]} for n in (100, 60_000)
            ],
            "a Dataset of those, as floats": [
                {"data": TensorDataset(pixels[:n] / 255, labels[:n])} for n in (100, 60_000)
            ],
            "a folder: 100 and 5,000 colour shapes": [
                {"data": write_shapes(Path(folder, str(n)), n)} for n in (100, 5000)
            ],
            "rows: 100 × 2 and 1,000,000 × 20": [
                {"data": torch.randn(shape)} for shape in ((100, 2), (1_000_000, 20))
            ],
        }
        for name, sizes in inputs.items():
            row(name, *(seconds(partial(train, out, TWO_STEPS, **data), 1) for data in sizes))

        table("job", "s")
        rows = torch.randn(10_000, 2)
        for name, network in ("a network passed in", MLP()), ("the course's network", None):
            job = partial(train, out, "quick", data=rows, network=network)
            row(f"`quick` on 10,000 × 2 rows, {name}", seconds(job, 1))
        model, digits = dl.load(out), dl.load("mnist")
        for n in 10, 10_000:
            row(f"{n:,} rows", seconds(partial(dl.sample, model, n=n), 3))
        for name, sampler in ('"ddim"', "ddim"), ("a step passed in", ddim()):
            for n in 1, 100:
                draw = partial(dl.sample, digits, 3, n=n, sampler=sampler, steps=10)  # type: ignore[arg-type]
                row(f"{n} from `mnist` in 10 steps of {name}", seconds(draw, 3))
