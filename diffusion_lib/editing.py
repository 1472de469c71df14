"""Editing: the sampling loop, started from an image or told part of the answer."""

import math

from torch import Tensor

from diffusion_lib.denoisers import Denoiser
from diffusion_lib.schedules import Level, Schedule
from diffusion_lib.targets import Estimate, estimate_from_x0


def with_known(x0: Tensor, x_t: Tensor, level: Level, image: Tensor, known: Tensor) -> Estimate:
    """Where `known` is 1, nothing needs estimating: x0 is the image."""
    return estimate_from_x0(known * image + (1 - known) * x0, x_t, level)


def inpainting(denoiser: Denoiser, image: Tensor, known: Tensor) -> Denoiser:
    return lambda x, level: with_known(denoiser(x, level).x0, x, level, image, known)


def edit_levels(schedule: Schedule, steps: int, strength: float) -> list[Level]:
    """The last part of the way down (Meng et al. 2022). Noise the image to its first level.

    Strength 0 is no step at all, any more is at least one, and 1 is the whole way.
    """
    if not 0 <= strength <= 1:
        raise ValueError(f"strength must be from 0 to 1, not {strength}")
    return schedule.levels(steps)[steps - math.ceil(round(steps * strength, 9)) :]
