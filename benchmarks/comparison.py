"""Quality against time: this course, diffusers and the classic tutorial, in one run."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import diffusion_lib as dl
from authoring import ROOT
from benchmarks import classic, rival
from benchmarks.measure import command, in_float32, row, seconds, table
from benchmarks.plots import plot
from diffusion_lib.data import mnist

LABELS = torch.arange(10).repeat(200)
SAMPLES = ROOT / "build" / "benchmark"  # kept, so that another classifier can score them


class Point(NamedTuple):
    seconds: float  # for 100 digits
    distance: float
    accuracy: float


def measure(name: str, draw: Callable[[Tensor], Tensor]) -> Point:
    images = draw(LABELS)
    np.savez(SAMPLES / f"{name}.npz", images=images, labels=LABELS)
    quality = dl.quality(images, LABELS)
    point = Point(seconds(partial(draw, LABELS[:100]), 3), quality.distance, quality.accuracy)
    row(name, point.seconds, point.distance, f"{point.accuracy:.1%}")
    return point


def ours(name: str, model: dl.Model, steps: int | None = None) -> Point:
    setting = f"{steps} steps" if steps else "defaults"
    return measure(f"{name}, {setting}", partial(dl.sample, model, steps=steps, seed=0))


def train_quick() -> tuple[float, dl.Model]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "quick.safetensors"
        return command("train", "--recipe", "quick", "--out", out)[0], dl.load(out)


def run() -> None:
    SAMPLES.mkdir(parents=True, exist_ok=True)
    best, one_step = dl.load("mnist"), dl.load("mnist-1step")
    budget, quick = train_quick()
    with in_float32():
        budget_32, quick_32 = train_quick()

    table("job", "classic, s", "ours, s", "ratio", "ours in float32, s", "ratio")

    def compare(job: str, slow: float, fast: float, plain: float) -> None:
        row(job, slow, fast, slow / fast, plain, slow / plain)

    slow_training, slow = (
        classic.training_seconds(),
        {n: classic.sampling_seconds(n) for n in (1, 100)},
    )
    compare("`train --recipe quick`, whole command", slow_training, budget, budget_32)
    for name, model, n in ("mnist", best, 100), ("mnist-1step", one_step, 100), ("mnist", best, 1):
        job = partial(dl.sample, model, LABELS[:n])
        with in_float32():
            plain = seconds(job, 9)
        compare(f"{n} from `{name}`", slow[n], seconds(job, 9), plain)

    table("model and sampling", "100 digits, s", "distance", "accuracy")
    images, labels = mnist()
    real = torch.stack([images[labels == digit][::25][:200] for digit in range(10)], 1).flatten(
        0, 1
    )
    floor = dl.quality(real, LABELS)
    row("real digits", "", floor.distance, f"{floor.accuracy:.1%}")
    sampling = {
        "mnist-1step": [ours("mnist-1step", one_step)],
        "mnist": [ours("mnist", best, steps) for steps in (4, 8, None)],
        "quick": [ours("quick", quick, steps) for steps in (4, 8, 16, None)],
    }
    with in_float32():
        for name, model in ("mnist-1step", one_step), ("mnist", best), ("quick", quick_32):
            ours(f"{name} in float32", model)

    rivals = []  # the best distance at each budget, whatever the sampling costs
    curves: dict[str, list[Point]] = {}  # in the end, those of the larger budget
    for times, step_counts in (1, [32]), (4, [4, 8, 16, 32]):
        network = rival.train(times * budget)
        curves = {
            f"diffusers at {times}×, {sampler}": [
                measure(
                    f"diffusers at {times}×, {steps} {sampler} steps",
                    partial(rival.sample, network, sampler=sampler, steps=steps),
                )
                for steps in step_counts
            ]
            for sampler in rival.SCHEDULERS
        }
        rivals.append((times * budget, min(p.distance for c in curves.values() for p in c)))

    training = {"quick": [(budget, sampling["quick"][-1].distance)], "diffusers": rivals}
    plot("training", "training time, s", training, floor.distance, slow_training)
    points = {name: [p[:2] for p in curve] for name, curve in (sampling | curves).items()}
    plot("sampling", "time for 100 digits, s", points, floor.distance, slow[100])
