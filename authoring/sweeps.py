"""The measurements that lessons show as recorded."""

import json
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

import diffusion_lib as dl
from diffusion_lib.course.integrity import sha256
from diffusion_lib.course.results import RESULTS
from diffusion_lib.data import mnist
from diffusion_lib.models import quality
from diffusion_lib.models.checkpoints import MATCHED, shipped_path

LABELS = torch.arange(10).repeat(50)
SEEDS = range(3)


def ddim(model: str, steps: int, eta: float, guidance: float = 1.0) -> dict[str, Any]:
    return {"model": model, "sampler": "ddim", "steps": steps, "eta": eta, "guidance": guidance}


# For each sweep, each setting's arguments to `sample`. No model means real digits.
SWEEPS: dict[str, dict[Any, dict[str, Any]]] = {
    "real": {"real digits": {}},
    "mnist": {"mnist": {"model": "mnist"}},
    "matched": {name: ddim(name, 50, 1.0) for name in MATCHED},
    "guidance": {w: ddim("v-cosine", 20, 1.0, w) for w in (0.5, 1, 1.25, 1.5, 2, 3, 5, 8)},
    "steps-eta-0": {steps: ddim("eps-linear", steps, 0.0) for steps in (5, 10, 20, 50, 100)},
    "steps-eta-1": {steps: ddim("eps-linear", steps, 1.0) for steps in (5, 10, 20, 50, 100, 1000)},
    **{
        f"solver-{sampler}": {
            steps: ddim("v-cosine", steps, 1.0) | {"sampler": sampler}
            for steps in (4, 6, 10, 16, 32)
        }
        for sampler in ("ddim", "dpmpp2m")
    },
    "flow": {name: ddim(name, 50, 1.0) for name in ("v-cosine", "flow")},
    "one-step": {
        **{f"teacher, {steps}": {"model": "mnist", "steps": steps} for steps in (1, 2, 4, 8, 16)},
        "student, 1": {"model": "mnist-1step"},
    },
}


def real_digits(seed: int) -> Tensor:
    """Training digits in the order of LABELS: a perfect generator. No two seeds share one."""
    images, labels = mnist()
    columns = [images[labels == digit] for digit in range(10)]
    spread = [column[seed :: len(column) // 50][:50] for column in columns]
    return torch.stack(spread, 1).flatten(0, 1)


def measure(seed: int, model: str | None = None, **options: Any) -> quality.Quality:
    images = dl.sample(dl.load(model), LABELS, seed=seed, **options) if model else real_digits(seed)
    return dl.quality(images, LABELS)


def provenance(name: str) -> dict[str, Any]:
    """All that a sweep's figures depend on. A test compares this with what was recorded."""
    runs = list(SWEEPS[name].values())
    weights = [quality.PATH, *(shipped_path(run["model"]) for run in runs if run)]
    checksums = {path.stem: sha256(path) for path in weights}
    return {"digits": len(LABELS), "seeds": list(SEEDS), "runs": runs, "weights": checksums}


def rebuild(prefixes: tuple[str, ...]) -> None:
    for name in (name for name in SWEEPS if name.startswith(prefixes)):
        runs = tqdm(SWEEPS[name].values(), name)
        scores = [[measure(seed, **run) for seed in SEEDS] for run in runs]
        figures = {
            figure: [[round(score[index], 4) for score in row] for row in scores]
            for index, figure in enumerate(quality.Quality._fields)
        }
        saved = {"settings": list(SWEEPS[name]), **figures, "provenance": provenance(name)}
        lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in saved.items())
        (RESULTS / f"{name}.json").write_bytes(f"{{\n{lines}\n}}\n".encode())
