"""Lesson 11's step back up, and the step that repeats itself."""

import torch
from torch import Tensor

from diffusion_lib.course.exercises.inputs import IMAGES, LARGE, POINTS, SMALL, level_of
from diffusion_lib.course.exercises.kinds import Exercise, Function, Stage, answered, refuse
from diffusion_lib.denoisers import Denoiser, exact_denoiser
from diffusion_lib.editing import resampling, step_up
from diffusion_lib.samplers import DrawNoise, State, Step, ddim, noise_source, state_at
from diffusion_lib.schedules import CLEAN, Level, add_noise

LOW, HIGH = level_of(0.8, 0.6), level_of(0.6, 0.8)
STEP_UP = Exercise(
    step_up,
    [(x, LOW, HIGH, z) for x, z, _ in (SMALL, POINTS, IMAGES, LARGE)]
    + [(SMALL[0], level, level_of(0.28, 0.96), SMALL[1]) for level in (LOW, CLEAN)],
    {
        "That is the jump from clean data, but x has some noise in it already.": (
            lambda x, level, to, z: add_noise(x, z, to)
        ),
        "The signal is right, but there is too much noise: x brings some of its own.": (
            lambda x, level, to, z: to.signal / level.signal * x + to.noise * z
        ),
        "The signal is right. The noise that x brings is scaled down with it.": (
            lambda x, level, to, z: (
                to.signal / level.signal * x + (to.noise**2 - level.noise**2).sqrt() * z
            )
        ),
        "The signal is right. Independent noises add their variances, not their sizes.": (
            lambda x, level, to, z: (
                to.signal / level.signal * x
                + (to.noise - to.signal / level.signal * level.noise) * z
            )
        ),
    },
    linear_in=("x", "z"),
)


def resampled_step(
    denoiser: Denoiser, step: Step, repeats: int, now: State, to: Level, draw_noise: DrawNoise
) -> Tensor:
    return resampling(denoiser, step, repeats)(now, to, None, draw_noise)


def examine(answer: Function) -> None:
    exact, start = exact_denoiser(POINTS[1], std=0.3), POINTS[0]
    now, taken = state_at(exact, start, HIGH), []

    def step(now: State, to: Level, previous: State | None, draw_noise: DrawNoise) -> Tensor:
        refuse({"A step starts from a State: make one with state_at.": not isinstance(now, State)})
        advice = "Go up from `to` to now.level. The other way round gives NaN."
        refuse({advice: now.x.isnan().any()})
        taken.append(now)
        return ddim(1)(now, to, previous, draw_noise)

    for repeats, to in (3, LOW), (1, LOW), (2, CLEAN):
        right = resampled_step(exact, ddim(1), repeats, now, to, noise_source(start.shape, 0))
        taken.clear()
        x = answered(answer(exact, step, repeats, now, to, noise_source(start.shape, 0)))
        refuse({"Return one tensor: x, at the level `to`.": not isinstance(x, Tensor)})
        refuse(
            {
                f"With repeats = {repeats}, call `step` that many times, not {len(taken)}.": (
                    len(taken) != repeats
                ),
                "Every step down starts at now.level.": any(
                    state.level.noise != HIGH.noise for state in taken
                ),
                "Each repeat starts from the same x. Go on from where the step up led.": (
                    len({tuple(state.x.flatten().tolist()) for state in taken}) < len(taken)
                ),
                "After going up, ask the denoiser again: state_at(denoiser, x, now.level).": any(
                    not state.estimate.x0.allclose(exact(state.x, HIGH).x0) for state in taken
                ),
                "Go up from `to` to now.level, with noise from draw_noise(), only between two "
                "steps down. Return the end of the last step down.": (
                    x.shape != right.shape or not torch.allclose(x, right, atol=1e-3)
                ),
            }
        )


EXERCISES: dict[str, Exercise | Stage] = {
    "step_up": STEP_UP,
    "resampled_step": Stage(resampled_step, examine),
}
