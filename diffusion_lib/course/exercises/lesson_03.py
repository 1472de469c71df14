"""Lesson 03: a faulty sampler that skips timesteps, and inversion."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from diffusion_lib.course.exercises.inputs import POINTS
from diffusion_lib.course.exercises.kinds import (
    Exercise,
    Fault,
    Function,
    Planted,
    Stage,
    answered,
    refuse,
)
from diffusion_lib.data import five_modes
from diffusion_lib.denoisers import Denoiser
from diffusion_lib.schedules import CLEAN, Level, Schedule, add_noise, linear
from diffusion_lib.targets import EPS, Estimate

SCHEDULE, MIXTURE = linear(), five_modes()


def carry(denoiser: Denoiser, x: Tensor, levels: Sequence[Level]) -> Tensor:
    """DDIM at η = 0, from the first level to the last."""
    for now, to in pairwise(levels):
        x = add_noise(*denoiser(x, now), to)
    return x


def skipping(denoiser: Denoiser, x: Tensor, schedule: Schedule, stride: int) -> Tensor:
    return carry(denoiser, x, [*map(schedule.level, range(999, -1, -stride)), CLEAN])


def landing(time: Callable[[int, int], int], end: Level = CLEAN) -> Function:
    """A skipping sampler whose steps land on `time(t, stride)`, and the last on `end`."""

    def wrong(denoiser: Denoiser, x: Tensor, schedule: Schedule, stride: int) -> Tensor:
        for t in range(999, -1, -stride):
            to = schedule.level(time(t, stride)) if t >= stride else end
            x = carry(denoiser, x, [schedule.level(t), to])
        return x

    return wrong


SKIPPING = Exercise(
    skipping,
    [(MIXTURE.denoiser, POINTS[0], SCHEDULE, stride) for stride in (250, 100, 300)],
    {
        "Close, but each step lands one timestep above the next that is visited.": landing(
            lambda t, stride: t - stride + 1
        ),
        "Close, but each step lands one timestep below the next that is visited.": landing(
            lambda t, stride: t - stride - 1
        ),
        "Close, but t = 0 still has a little noise. The last step must land on CLEAN.": landing(
            lambda t, stride: t - stride, end=SCHEDULE.level(0)
        ),
        "Now each step lands where it started.": landing(lambda t, stride: t),
        "That mends one stride only. It must work for any.": landing(lambda t, stride: t - 50),
    },
    planted=Planted(landing(lambda t, stride: t - 1), "With a stride above 1, noise is left over."),
    errors={
        "t must be from": "Each step lands on the next t that the loop visits. Where there is no "
        "such t, it lands on CLEAN."
    },
)


def invert(denoiser: Denoiser, x: Tensor, levels: Sequence[Level]) -> Tensor:
    return carry(denoiser, x, levels[::-1])


def inverted(answer: Function, denoiser: Denoiser, x: Tensor, levels: list[Level]) -> Tensor:
    noise = answered(answer(denoiser, x, list(levels)))
    if not isinstance(noise, Tensor) or noise.shape != x.shape:
        raise Fault("Return the last x alone: one tensor, of the shape that you were given.")
    refuse({"Your result holds NaN or infinity.": not noise.isfinite().all()})
    return noise


def examine_route(answer: Function) -> None:
    """With an ε that never changes, even long steps are exact, so a missed level shows."""
    x0, eps, _ = POINTS
    levels = [SCHEDULE.level(t) for t in (500, 350, 200, 50)]
    x = add_noise(x0, eps, levels[-1])

    def steady(x: Tensor, level: Level) -> Estimate:
        return EPS.estimate(eps, x, level)

    noise = inverted(answer, steady, x, levels)

    def equals(other: Tensor) -> bool:
        return torch.allclose(noise, other, atol=1e-2)

    refuse(
        {
            "Your result changes between calls. Inversion adds no fresh noise: η = 0.": (
                not equals(inverted(answer, steady, x, levels))
            ),
            "x ends where it began. Ask the denoiser at the level where x is now, mix its "
            "estimates at the next level, and assign that to x. Stop at levels[0].": equals(x),
            "You went down the list. x is at its last level, and must climb to its first.": (
                equals(carry(steady, x, levels))
            ),
            "You stop short of levels[0]. Take every step, and return after the loop.": any(
                equals(add_noise(x0, eps, level)) for level in levels[1:]
            ),
            "Your first step must start at the last level, where x is.": (
                equals(invert(steady, x, levels[:-1]))
            ),
            "Each step must start from the last one's result.": (
                equals(invert(steady, x, levels[:2]))
            ),
            "Your result is not at levels[0]. Each step is to.signal·x0 + to.noise·ε, with the "
            "estimates from the level that it leaves.": not equals(add_noise(x0, eps, levels[0])),
        }
    )


def examine_inversion(answer: Function) -> None:
    examine_route(answer)
    levels, x = SCHEDULE.levels(100)[:-1], MIXTURE.sample(200)
    back = carry(MIXTURE.denoiser, inverted(answer, MIXTURE.denoiser, x, levels), levels)
    if (miss := (back - x).norm(dim=1).mean()) > 0.1:
        raise Fault(
            f"Sampling from your noise misses the points by {miss:.2f}, and 0.1 is allowed. "
            "The estimates change on the way: ask the denoiser again at every level."
        )


EXERCISES: dict[str, Exercise | Stage] = {
    "skipping": SKIPPING,
    "invert": Stage(invert, examine_inversion),
}
