"""Numbers to test exercises with."""

from typing import Any

import torch
from torch import Tensor, tensor

from diffusion_lib.course.exercises.kinds import Case
from diffusion_lib.schedules import Level


def three(*shape: int) -> tuple[Tensor, ...]:
    """Three fixed tensors of Gaussian noise."""
    return tuple(torch.randn(3, *shape, generator=torch.Generator().manual_seed(sum(shape))))


SMALL = tensor([[1.0, -2.0]]), tensor([[0.5, 3.0]]), tensor([[-1.5, 0.25]])  # to redo by hand
POINTS, IMAGES = three(6, 2), three(2, 1, 4, 4)
LARGE = tuple(30 * points for points in three(9, 2))  # beyond any clamp
A, B, Z = POINTS


def grid(*settings: Any) -> list[Case]:
    """(a, b, z, setting): every setting on small tensors, then the first on the other kinds."""
    return [(*SMALL, setting) for setting in settings] + [
        (*tensors, settings[0]) for tensors in (POINTS, IMAGES, LARGE)
    ]


def tensors(*numbers: float) -> tuple[Tensor, ...]:
    return tuple(tensor(numbers))


def level_of(signal: float | Tensor, noise: float | Tensor, t: float = 0) -> Level:
    return Level(tensor(float(t)), torch.as_tensor(signal), torch.as_tensor(noise))
