"""Lesson 09: the whole second-order step, and an experiment that measures a solver's order."""

import math
from collections.abc import Callable
from numbers import Integral

import torch
from torch import Tensor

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
from diffusion_lib.samplers import (
    DrawNoise,
    State,
    ddim,
    dpmpp2m,
    midpoint_x0,
    noise_source,
    state_at,
)
from diffusion_lib.schedules import CLEAN, Level, level_at
from diffusion_lib.targets import estimate_from_x0

MOST_STEPS = 1024


def with_stale_eps(now: State, to: Level, previous: State | None, draw_noise: DrawNoise) -> Tensor:
    if previous is not None and to.noise > 0:
        h, h_before = (to.snr / now.level.snr).log(), (now.level.snr / previous.level.snr).log()
        x0 = midpoint_x0(now.estimate.x0, previous.estimate.x0, h, h_before)
        now = now._replace(estimate=now.estimate._replace(x0=x0))
    return ddim()(now, to, previous, draw_noise)


def examine_second_order(answer: Function) -> None:
    denoiser, draw_noise = five_modes(std=0.3).denoiser, noise_source((6, 2), seed=0)
    before, now = (state_at(denoiser, torch.randn(6, 2), level_at(bar)) for bar in (0.2, 0.4))
    to = level_at(0.8)
    x = answered(answer(now, to, before, draw_noise))
    if not isinstance(x, Tensor) or x.shape != now.x.shape:
        raise Fault("Return the next x: one tensor, shaped like now.x.")

    def same(ours: Tensor, theirs: Tensor) -> bool:
        return torch.allclose(ours, theirs, atol=1e-3)

    first, second, stale = (
        step(now, to, before, draw_noise) for step in (ddim(), dpmpp2m(), with_stale_eps)
    )
    new_x0 = now.estimate.x0 + (stale - first) / to.signal
    new_eps = estimate_from_x0(new_x0, now.x, now.level).eps
    refuse(
        {
            "Look at the estimate that DDIM is given.": same(x, stale),
            "That is plain DDIM, which converges, but at order 1. Keep the new x0.": same(x, first),
            "ε is right now, but DDIM needs the new x0 too.": (
                same(x, to.signal * now.estimate.x0 + to.noise * new_eps)
            ),
            "That is not the second-order step. The strides and the new x0 were right. Do the two "
            "estimates add up to now.x, at now.level?": not same(x, second),
        }
    )
    for end, level, previous in ("first", to, None), ("last", CLEAN, before):
        plain = ddim()(now, level, previous, draw_noise)
        if not same(answer(now, level, previous, draw_noise), plain):
            raise Fault(f"The {end} step must stay plain DDIM.")


def measure_order(solve: Callable[[int], Tensor]) -> float:
    truth = solve(MOST_STEPS)
    rough, fine = ((solve(steps) - truth).norm(dim=1).median() for steps in (32, 64))
    return math.log2(rough / fine)


def solver_of_order(order: int) -> Callable[[int], Tensor]:
    """Solve dy/du = −2y from u = 0 to 1. A stride keeps the exact one's series up to this power."""
    starts = 5 * torch.randn(200, 2, dtype=torch.float64)

    def solve(steps: int) -> Tensor:
        if not isinstance(steps, Integral | Tensor) or not 1 <= steps <= MOST_STEPS:
            raise Fault(f"`solve` takes a whole number of steps, from 1 to {MOST_STEPS:,}.")
        stride = -2 / int(steps)
        factor = sum(stride**power / math.factorial(power) for power in range(order + 1))
        return starts * factor ** int(steps)

    return solve


def examine_order(answer: Function) -> None:
    orders = torch.tensor([1.0, 2.0, 3.0])
    results = [answered(answer(solver_of_order(int(order)))) for order in orders]
    if any(result.numel() != 1 for result in results):
        raise Fault("Return one number. Take the median or the mean over the points.")
    found = torch.stack([result.reshape(()) for result in results])

    def near(values: Tensor) -> bool:
        return bool(((found - values).abs() < 0.15 * values.abs().clamp(min=1).sqrt()).all())

    if near(orders):
        return
    measured = "For solvers of order 1, 2 and 3 you measure {:.2f}, {:.2f} and {:.2f}.".format(
        *found
    )
    slips = {
        "That is the line's slope. The order is minus that.": near(-orders),
        "Twice the steps divide the error by 2ᵖ, so take the logarithm to base 2.": (
            near(orders * math.log(2)) or near(orders * math.log10(2))
        ),
        "That is the ratio of the errors, 2ᵖ. Return p.": (found.log2() - orders).abs().max() < 0.2,
        "That is twice the order. Did you square the distances, or take four times the steps?": (
            near(2 * orders)
        ),
        "One of your errors is 0: a run cannot be its own truth.": not found.isfinite().all(),
        "The ends themselves hardly change. Measure how far they are from the truth.": (
            found.abs().max() < 0.3
        ),
        "The rule holds only for short strides, so use 16 steps or more. And a run that stands in "
        "for the truth needs many times more steps than those that you measure.": True,
    }
    refuse({f"{measured} {advice}": holds for advice, holds in slips.items()})


EXERCISES: dict[str, Exercise | Stage] = {
    "second_order": Stage(
        dpmpp2m(),
        examine_second_order,
        planted=Planted(with_stale_eps, "More steps do not bring it to the true ends."),
    ),
    "measure_order": Stage(measure_order, examine_order, torch.float32),
}
