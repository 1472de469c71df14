"""Measurements that are too slow to make in a lesson. `python -m authoring` records them."""

import json
from typing import NamedTuple

import torch
from torch import Tensor

from diffusion_lib.runtime.arguments import choose
from diffusion_lib.runtime.files import ASSETS
from diffusion_lib.runtime.tensors import read_tensors, without_prefix

RESULTS = ASSETS / "results"


class Sweep(NamedTuple):
    """Quality figures, each of shape (settings, sampling seeds)."""

    settings: list[float] | list[str]
    accuracy: Tensor
    distance: Tensor
    diversity: Tensor


def recorded(name: str) -> Sweep:
    """A recorded sweep. "real" holds the same figures for real digits."""
    path = choose("sweep", name, {path.stem: path for path in sorted(RESULTS.glob("*.json"))})
    saved = json.loads(path.read_text(encoding="utf-8"))
    return Sweep(saved["settings"], *(torch.tensor(saved[figure]) for figure in Sweep._fields[1:]))


def experiment(name: str) -> dict[str, dict[str, Tensor]]:
    """The recorded figures and samples of models that do not ship, for each model."""
    path = choose("experiment", name, {p.stem: p for p in sorted(RESULTS.glob("*.safetensors"))})
    tensors, facts = read_tensors(path, "experiment")
    return {row: without_prefix(f"{row}.", tensors) for row in facts["rows"]}
