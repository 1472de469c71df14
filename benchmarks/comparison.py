"""This course against the classic tutorial, in one run."""

import tempfile
from functools import partial
from pathlib import Path

import diffusion_lib as dl
from benchmarks import classic
from benchmarks.against_diffusers import LABELS
from benchmarks.measure import command, in_float32, row, seconds, table
from diffusion_lib.runtime.devices import has_bfloat16, pick_device


def train_quick() -> tuple[float, dl.Model]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "quick.safetensors"
        return command("train", "--recipe", "quick", "--out", out)[0], dl.load(out)


def scores(model: dl.Model) -> str:
    quality = dl.quality(dl.sample(model, LABELS, seed=0), LABELS)
    return f"{quality.distance:.1f}, {quality.accuracy:.1%}"


def run() -> None:
    table("job", "classic, s", "ours, s", "ratio", "scores", "in float32, s", "ratio", "scores")
    budget, quick = train_quick()
    differs = has_bfloat16(pick_device())
    with in_float32():
        budget_32, quick_32 = train_quick() if differs else (budget, quick)
        scores_32 = scores(quick_32)
    slow = classic.training_seconds()
    row(
        "train `quick`",
        slow,
        budget,
        slow / budget,
        scores(quick),
        budget_32,
        slow / budget_32,
        scores_32,
    )

    slow_sampling = {n: classic.sampling_seconds(n) for n in (1, 100)}
    models = {"mnist": dl.load("mnist"), "mnist-1step": dl.load("mnist-1step"), "quick": quick}
    for name, n in ("mnist", 100), ("mnist-1step", 100), ("quick", 100), ("mnist", 1):
        job, slow = partial(dl.sample, models[name], LABELS[:n]), slow_sampling[n]
        with in_float32():
            plain = seconds(job, 9)
        fast, found = seconds(job, 9), scores(models[name]) if n > 1 and name != "quick" else ""
        row(f"{n} from `{name}`", slow, fast, slow / fast, found, plain, slow / plain, "")
