"""What a caller may ask of a model, checked before any work is done."""

import numbers
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from diffusion_lib.runtime.arguments import choose
from diffusion_lib.samplers import Step, ddim, ddpm, dpmpp2m

Label = int | str

TEXTBOOK_STEPS = {"ddpm": None, "ddim": 50, "dpmpp2m": 20}  # None: every timestep


@dataclass(frozen=True)
class Settings:
    """How to sample."""

    sampler: str = "ddim"
    steps: int = 50
    eta: float = 0.0
    guidance: float = 1.0
    guide_between: tuple[int, int] | None = None  # guide only where low ≤ t < high
    bfloat16: bool = False  # where the hardware has it

    @property
    def step(self) -> Step:
        steps = {"ddpm": ddpm(), "ddim": ddim(self.eta), "dpmpp2m": dpmpp2m(self.eta)}
        return choose("sampler", self.sampler, steps)


def label_indices(labels: Label | Sequence[Label] | Tensor, classes: Sequence[str]) -> Tensor:
    """Class numbers (N,) for one label or several, each a class's name or its position.

    A number that is also a name is taken as the name. A tensor always holds positions.
    """
    if not classes:
        raise ValueError("this model was trained without labels: ask for n samples instead")
    known: dict[Label, int] = {name: index for index, name in enumerate(classes)}
    known |= {index: index for index in range(len(classes))}
    if not isinstance(labels, Tensor):  # among classes named 1, 2 and 3, a 1 means the first
        known |= {int(name): i for i, name in enumerate(classes) if name.isdecimal()}
    given = labels.cpu() if isinstance(labels, Tensor) else labels
    listed = np.atleast_1d(np.asarray(given, dtype=object)).tolist()
    indices = []
    for label in listed:
        label = label.item() if isinstance(label, Tensor) else label
        label = unicodedata.normalize("NFC", label) if isinstance(label, str) else label
        if not isinstance(label, numbers.Integral | str) or label not in known:
            more = f" and {len(classes) - 30} more" if len(classes) > 30 else ""
            raise ValueError(f"no label {label!r}; choose from {', '.join(classes[:30])}{more}")
        indices.append(known[label])  # type: ignore[index]
    return torch.tensor(indices, dtype=torch.long)
