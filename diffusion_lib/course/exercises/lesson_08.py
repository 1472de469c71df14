"""Lesson 08: annealed Langevin dynamics, and the score's weight for any amount of noise."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from diffusion_lib.course.exercises.kinds import Exercise, Fault, Function, Stage, answered, refuse
from diffusion_lib.data import Mixture, five_modes
from diffusion_lib.schedules import Level, linear

Score = Callable[[Tensor, Level], Tensor]


def annealed_langevin(score: Score, x: Tensor, levels: Sequence[Level], steps: int) -> Tensor:
    for level in levels:
        h = 0.2 * level.noise**2
        for _ in range(steps):
            x = x + h * score(x, level) + (2 * h) ** 0.5 * torch.randn_like(x)
    return x


def examine_on(mixture: Mixture, answer: Function) -> None:
    schedule, steps, start = linear(), 10, torch.randn(1500, 2)
    levels = [schedule.level(t) for t in torch.linspace(24, 0, 40) ** 2]
    denoiser, asked, first_two = mixture.denoiser, list[float](), list[Tensor]()

    def score(x: Tensor, level: Level) -> Tensor:
        if not isinstance(x, Tensor) or not isinstance(level, Level):
            raise Fault("Call it as score(x, level), with one of the levels that you are given.")
        asked.append(float(level.noise))
        if len(first_two) < 2:
            first_two.append(x.clone())
        if len(asked) > steps * len(levels):
            raise Fault("You ask for the score too often. Ask `steps` times at each level.")
        return -denoiser(x, level).eps / level.noise

    x = answered(answer(score, start, levels, steps))
    if not isinstance(x, Tensor) or x.shape != start.shape:
        raise Fault("Return the points at the end: one tensor, shaped like x.")
    refuse(
        {
            "You use one level at most. Go through all of them, and return after both loops.": (
                len(set(asked)) < 2
            ),
            "The levels come with the noisiest first. Keep that order, and finish with one "
            "before you go on to the next.": asked != sorted(asked, reverse=True),
        }
    )
    width = (x - mixture.means[mixture.mode_of(x.nan_to_num())]).std() / mixture.std
    share_gap = (mixture.shares(x.nan_to_num()) - mixture.weights).abs().max()
    stale = len(asked) <= len(levels)
    timid = (first_two[1] - first_two[0]).var() < 0.15 * asked[0] ** 2
    too_wide = f"On modes of width {mixture.std}, yours are {width:.2g} times too wide."
    refuse(
        {
            "You ask for the score once at each level. It changes as x moves: take `steps` steps, "
            "and ask again in each.": stale and not (0.8 < width < 1.3 and share_gap < 0.06),
            "The points hardly move. Assign each step's result to x, and take a longer step.": (
                (x - start).std() < 0.3
            ),
            "The points fly off. Either they walk downhill, or h is too long for the narrow bumps "
            "at low noise: let it shrink with the level's noise variance.": not x.abs().max() < 10,
            "The points huddle on the peaks. Each step needs Gaussian noise of variance 2h, drawn "
            "anew for every point with torch.randn_like.": width < 0.8,
            f"{too_wide} Your h is too short: the noise falls before the points have settled. "
            "Make it a larger part of the level's noise variance.": width > 1.3 and timid,
            f"{too_wide} Each step needs new Gaussian noise of variance 2h, and an h that is "
            "a small part of the level's noise variance.": width > 1.3,
            f"A mode's share is off by {share_gap:.0%}. The shares are settled at high noise, "
            "where h must be long enough for a point to cross between modes: let it grow with "
            "the level's noise.": share_gap > 0.06,
        }
    )


def examine_annealing(answer: Function) -> None:
    ring = five_modes()
    examine_on(ring, answer)
    examine_on(Mixture(ring.means[[0, 2]], 0.03, torch.tensor([0.2, 0.8])), answer)


def score_weight(k: Tensor) -> Tensor:
    return (1 + k**2) / 2


SCORE_WEIGHT = Exercise(
    score_weight,
    [(k,) for k in torch.tensor([2.0, 0.5, 3.0, 0.0, 1.0])],
    {
        "That is right at k = 0 and k = 1 only. The climb must undo the noise's variance, and k "
        "multiplies its standard deviation.": lambda k: (1 + k) / 2,
        "That is the Langevin step's part. Add the ODE's.": lambda k: k**2 / 2,
        "A climb of h undoes a variance of 2h, so halve the Langevin step's part.": (
            lambda k: 0.5 + k**2
        ),
        "The ODE has half of the score, and a climb of h undoes a variance of 2h.": (
            lambda k: 1 + k**2
        ),
        "Start from the ODE, whose weight is ½, and not from the SDE.": lambda k: 1 + k**2 / 2,
        "More noise needs more climbing: add the Langevin step's part.": lambda k: (1 - k**2) / 2,
    },
    dtype=torch.float32,
)

EXERCISES: dict[str, Exercise | Stage] = {
    "annealed_langevin": Stage(annealed_langevin, examine_annealing),
    "score_weight": SCORE_WEIGHT,
}
