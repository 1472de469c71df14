"""`quick` against diffusers with several times its training time, on one thread."""

import contextlib
import gzip
import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import diffusion_lib as dl
from authoring import ROOT
from authoring.classifier import trained_classifier
from benchmarks import rival
from benchmarks.measure import row, table
from benchmarks.plots import plot
from diffusion_lib.data.digits import mnist_pictures
from diffusion_lib.data.pixels import from_pixels
from diffusion_lib.models.quality import Classifier, classifier, quality

LABELS = torch.arange(10).repeat(200)
GUIDANCES = (1.0, 1.4, 2.0)
FASHION = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist
SAMPLES = ROOT / "build" / "benchmark"  # kept, so that another classifier can score them


class Point(NamedTuple):
    seconds: float  # for 100 pictures
    distance: float


def clothes(n: int = 20_000) -> tuple[Tensor, Tensor]:
    """The first n of Fashion-MNIST's training pictures, as bytes, and their labels."""

    def read(name: str, header: int) -> Tensor:
        content = gzip.decompress((FASHION / f"train-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(content[header:]), dtype=torch.uint8)

    return read("images-idx3", 16).view(-1, 1, 28, 28)[:n], read("labels-idx1", 8)[:n].long()


def balanced(images: Tensor, labels: Tensor) -> Tensor:
    """Real pictures in the order of LABELS: what a perfect generator would draw."""
    columns = [images[labels == label] for label in range(10)]
    return torch.stack([c[:: len(c) // 200][:200] for c in columns], 1).flatten(0, 1)


def compare(name: str, pixels: Tensor, labels: Tensor, judge: Classifier, times: int) -> None:
    def measure(setting: str, draw: Callable[[Tensor], Tensor]) -> Point:
        started = time.process_time()
        images = draw(LABELS)
        seconds = (time.process_time() - started) * 100 / len(LABELS)
        np.savez(SAMPLES / f"{name}, {setting}.npz", images=images, labels=LABELS)
        found = quality(images, LABELS, judge)
        row(setting, seconds, found.distance, f"{found.accuracy:.1%}")
        return Point(seconds, found.distance)

    SAMPLES.mkdir(parents=True, exist_ok=True)
    started, images = time.process_time(), from_pixels(pixels)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        quick = dl.train("quick", Path(folder, "quick"), data=pixels, labels=labels)
    budget = time.process_time() - started
    table(f"{name}: `quick` took {budget:.0f} s", "100 pictures, s", "distance", "accuracy")
    real = measure("real pictures", lambda _: balanced(images, labels))
    ours = [
        measure(f"quick, {steps} steps", partial(dl.sample, quick, steps=steps, seed=0))
        for steps in (8, quick.defaults.steps)
    ]
    network = rival.train(images, labels, times * budget)

    def theirs(steps: int, guidance: float) -> Point:
        draw = partial(rival.sample, network, steps=steps, guidance=guidance)
        return measure(f"diffusers at {times}×, {steps} steps, guidance {guidance}", draw)

    tried = {guidance: theirs(16, guidance) for guidance in GUIDANCES}
    best = min(tried, key=lambda guidance: tried[guidance].distance)
    curve = [theirs(8, best), tried[best], theirs(32, best)]
    plot(name, {"quick": ours, f"diffusers, trained {times} times as long": curve}, real.distance)


def on_digits(times: int) -> None:
    torch.set_num_threads(1)
    compare("digits", *mnist_pictures()[:2], classifier(), times)


def on_clothes(times: int) -> None:
    torch.set_num_threads(1)
    pixels, labels = clothes(60_000)
    compare("clothes", *clothes(), trained_classifier(from_pixels(pixels), labels, epochs=2), times)
