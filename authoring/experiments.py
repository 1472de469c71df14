"""Models that are trained only to be measured. The figures ship, and the weights do not."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

import diffusion_lib as dl
from authoring import ROOT
from authoring.knockouts import KNOCKOUTS
from authoring.sweeps import LABELS, SEEDS
from diffusion_lib.course.integrity import sha256
from diffusion_lib.course.results import RESULTS
from diffusion_lib.data import Pictures, mnist
from diffusion_lib.data.digits import mnist_pictures
from diffusion_lib.models import quality
from diffusion_lib.models.checkpoints import shipped_path
from diffusion_lib.models.copies import nearest
from diffusion_lib.models.recipes import as_json, recipe_for
from diffusion_lib.runtime.devices import pick_device
from diffusion_lib.runtime.tensors import read_tensors, write_tensors
from diffusion_lib.schedules import add_noise
from diffusion_lib.trainer.examples import examples_of
from diffusion_lib.trainer.methods import prepare
from diffusion_lib.trainer.run import Job, Run

Figures = dict[str, Tensor]
MATCHED = recipe_for("matched", "v", "cosine")
SHORT = dataclasses.replace(MATCHED, steps=2000, ema_decay=0.99)
SIZES = (20, 200, 2000, 20_000)


def finished(run: Run, name: str) -> dl.Model:
    """A finished run is kept in build/, and is not repeated."""
    kept = ROOT / "build" / f"{name}.resume"
    if kept.exists():
        run.restore(*read_tensors(kept, "checkpoint"))
    for _ in tqdm(run.losses(), name, run.steps, initial=run.step, mininterval=5):
        pass
    kept.parent.mkdir(exist_ok=True)
    run.write(kept)
    return run.model


def knock_outs() -> dict[str, Figures]:
    models = {"whole": dl.load("v-cosine")}
    for name, knock_out in KNOCKOUTS.items():
        run = prepare(MATCHED, Job(0, pick_device()))
        for network in run.networks["live"], run.ema.network:
            knock_out(network)  # type: ignore[arg-type]
        models[name] = finished(run, name)
    x0, labels = (part[:500] for part in mnist("test"))
    eps = torch.randn(x0.shape, generator=torch.Generator().manual_seed(0))
    times = torch.tensor([0, 25, 50, 100, 200, 300, 400, 500, 600, 700, 800, 900, 950, 999])

    def measure(model: dl.Model) -> Figures:
        samples = [dl.sample(model, LABELS, seed=seed) for seed in SEEDS]
        scores = torch.tensor([dl.quality(images, LABELS) for images in samples])
        errors = [
            model.predict(add_noise(x0, eps, level), level.t.expand(len(x0)), labels)
            .sub(model.target.truth(x0, eps, level))
            .square()
            .mean()
            for level in map(model.schedule.level, times)
        ]
        figures = dict(zip(quality.Quality._fields, scores.T, strict=True))
        return figures | {"samples": samples[0][:10], "t": times, "error": torch.stack(errors)}

    return {name: measure(model) for name, model in models.items()}


def training_set_size() -> dict[str, Figures]:
    whole, results = mnist_pictures(), {}
    unseen = mnist("test")[0][:: 10_000 // len(LABELS)]
    for size in SIZES:
        rows = torch.cat(
            [(whole.labels == digit).nonzero()[: size // 10, 0] for digit in range(10)]
        )
        data = Pictures(whole.pixels[rows], whole.labels[rows], whole.classes, {})
        model = finished(prepare(SHORT, Job(0, pick_device(), examples_of(data))), f"{size} digits")
        samples = dl.sample(model, LABELS, steps=20, seed=0)
        found = nearest(samples, data.pixels)
        results[str(size)] = {
            "samples": samples[:10],
            "nearest": found.images[:10],
            "novelty": found.distance.mean(),
            "unseen": nearest(unseen, data.pixels).distance.mean(),
            "copies": found.is_copy.float().mean(),
            "accuracy": torch.tensor(dl.quality(samples, LABELS).accuracy),
        }
    return results


EXPERIMENTS: dict[str, Callable[[], dict[str, Figures]]] = {
    "knock-outs": knock_outs,
    "training-set-size": training_set_size,
}


def provenance() -> dict[str, Any]:
    """What the figures depend on. A test compares this with what was recorded."""
    recipes = [as_json(recipe) for recipe in (MATCHED, SHORT)]
    return {"recipes": recipes, "weights": [sha256(quality.PATH), sha256(shipped_path("v-cosine"))]}


def rebuild(prefixes: tuple[str, ...]) -> None:
    for name in (name for name in EXPERIMENTS if name.startswith(prefixes)):
        results = EXPERIMENTS[name]()
        tensors = {
            f"{row}.{k}": v.clone() for row, found in results.items() for k, v in found.items()
        }
        facts = {"rows": list(results), "provenance": provenance()}
        write_tensors(RESULTS / f"{name}.safetensors", "experiment", tensors, facts)
