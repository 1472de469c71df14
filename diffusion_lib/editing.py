"""Editing: the sampling loop, started from an image or told part of the answer."""

import math

from torch import Tensor

from diffusion_lib.denoisers import Denoiser
from diffusion_lib.samplers import DrawNoise, State, Step, state_at
from diffusion_lib.schedules import Level, Schedule
from diffusion_lib.targets import Estimate, estimate_from_x0


def with_known(x0: Tensor, x_t: Tensor, level: Level, image: Tensor, known: Tensor) -> Estimate:
    """Where `known` is 1, nothing needs estimating: x0 is the image."""
    return estimate_from_x0(known * image + (1 - known) * x0, x_t, level)


def inpainting(denoiser: Denoiser, image: Tensor, known: Tensor) -> Denoiser:
    return lambda x, level: with_known(denoiser(x, level).x0, x, level, image, known)


def step_up(x: Tensor, level: Level, to: Level, z: Tensor) -> Tensor:
    """Carry x to a noisier level: fade it, and make up the missing variance with fresh noise z."""
    fade = to.signal / level.signal
    return fade * x + (to.noise**2 - (fade * level.noise) ** 2).sqrt() * z


def resampling(denoiser: Denoiser, step: Step, repeats: int) -> Step:
    """Take each step `repeats` times, going back up in between (Lugmayr et al. 2022).

    Give it the same denoiser as the sampling loop. Each repeat costs one more call of it.
    """
    if repeats < 1:
        raise ValueError(f"repeats must be 1 or more, not {repeats}")

    def repeated(now: State, to: Level, previous: State | None, draw_noise: DrawNoise) -> Tensor:
        x = step(now, to, previous, draw_noise)
        for _ in range(repeats - 1):
            again = state_at(denoiser, step_up(x, to, now.level, draw_noise()), now.level)
            x = step(again, to, None, draw_noise)
        return x

    return repeated


def edit_levels(schedule: Schedule, steps: int, strength: float) -> list[Level]:
    """The last part of the way down (Meng et al. 2022). Noise the image to its first level.

    Strength 0 is no step at all, any more is at least one, and 1 is the whole way.
    """
    if not 0 <= strength <= 1:
        raise ValueError(f"strength must be from 0 to 1, not {strength}")
    return schedule.levels(steps)[steps - math.ceil(round(steps * strength, 9)) :]
