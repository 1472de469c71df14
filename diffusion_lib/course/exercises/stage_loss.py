"""Lesson 15, stage 3: the loss."""

import torch
from torch import Tensor

from diffusion_lib.course.exercises.kinds import HALF, Fault, Function, answered, refuse
from diffusion_lib.course.exercises.stand_ins import (
    COSINE_BARS,
    LINEAR_BARS,
    Predictor,
    Spy,
    examine_noise,
)
from diffusion_lib.course.exercises.trials import NO_GRADIENT

NOT_MSE = "The loss is not the mean squared error between the network's answer and the ε you added."


def loss(network: Predictor, x0: Tensor, alpha_bars: Tensor) -> Tensor:
    t, eps = torch.randint(len(alpha_bars), (len(x0),)), torch.randn_like(x0)
    bar = alpha_bars[t, None]
    return (network(bar.sqrt() * x0 + (1 - bar).sqrt() * eps, t) - eps).square().mean()


def same(a: Tensor, b: Tensor | float) -> bool:
    return bool(((a - b).abs() < 5e-4).all())


def examine_loss(answer: Function) -> str | None:
    draws: list[tuple[Tensor, Tensor]] = []
    for bars, d in (LINEAR_BARS, 3), (LINEAR_BARS, 3), (COSINE_BARS, 2):
        guess, x0 = torch.randn(4000, d), 1.5 + 2 * torch.randn(4000, d)
        spy = Spy(lambda x, t, guess=guess: guess[: len(x)], d)  # type: ignore[misc]
        value = answered(answer(spy, x0, bars))
        refuse(
            {
                "Call the network once, on the whole batch.": (
                    len(spy.calls) != 1 or len(spy.calls[0].x) != len(x0)
                ),
                f"Return one number, not shape {tuple(value.shape)}: take the mean.": value.ndim,
                NO_GRADIENT: not value.requires_grad,
                "The loss is NaN or infinite. Look for a negative number's root.": (
                    not value.isfinite()
                ),
            }
        )
        x, t, guess = spy.calls[0]
        refuse(
            {
                "Give each point its own t, not one for the whole batch.": t.min() == t.max(),
                f"Draw t from the whole range, 0 to T − 1. Yours ran from {t.min()} to "
                f"{t.max()}.": t.min() > 5 or t.max() < len(bars) - 6,
            }
        )
        goal, halved = goal_of(value, guess)
        examine_jump(x, x0, goal, bars, t)
        if any(t.equal(old_t) or same(goal[:, 0], old_goal) for old_t, old_goal in draws):
            raise Fault("Every call draws the same t or the same noise. Set no seed in the loss.")
        draws.append((t, goal[:, 0]))
    return HALF if halved else None


def goal_of(value: Tensor, guess: Tensor) -> tuple[Tensor, bool]:
    """What a squared error pulls the guess towards, from its derivatives, and if it is halved."""
    (slope,) = torch.autograd.grad(value, guess, create_graph=True, materialize_grads=True)
    (bend,) = torch.autograd.grad((slope + 0 * guess).sum(), guess)
    weight, goal = bend * guess.numel() / 2, (guess - slope / bend).detach()
    halved = same(weight, 0.5)
    refuse(
        {
            NO_GRADIENT: not slope.any(),
            "Square each error: the absolute error would learn a median.": not bend.any(),
            "Take the mean of the squares, not their sum.": same(weight / guess.numel(), 1),
            "Take the mean over the coordinates too.": same(weight / guess.shape[1], 1),
            f"{NOT_MSE} Take no root, and weigh all points alike.": not (halved or same(weight, 1)),
            "Square each error before you average.": same(slope * guess.numel(), slope.sum()),
            f"{NOT_MSE} Check what you square, and what you detach.": not torch.isclose(
                value, (weight * (guess - goal) ** 2).mean(), rtol=1e-3
            ),
        }
    )
    return goal, halved


def examine_jump(x: Tensor, x0: Tensor, goal: Tensor, bars: Tensor, t: Tensor) -> None:
    """The network's input x must be the mix of x0 and the goal, which must be Gaussian noise."""

    def jump(bar: Tensor) -> Tensor:
        return bar.sqrt() * x0 + (1 - bar).sqrt() * goal

    bar = bars[t, None]
    signal, noise = bar.sqrt(), (1 - bar).sqrt()
    if same(x, jump(bar)):
        return examine_noise(goal, "Your ε")
    added = (x - signal * x0) / noise
    neighbours = [bars[(t + shift).clamp(max=len(bars) - 1), None] for shift in (-1, 1)]
    slips = {
        "The network must see the noisy x_t, not the clean x0.": same(x, x0),
        "You compare the answer with x0. This network predicts ε.": same(goal, x0),
        "You compare the answer with x_t. This network predicts ε.": same(goal, x),
        "Compare the answer with ε: you only square it.": same(goal, 0),
        "You add no noise: x_t is √ᾱ·x0 + √(1 − ᾱ)·ε.": same(x, signal * x0),
        "ε needs the weight √(1 − ᾱ).": same(x, signal * x0 + goal) and goal.std() > 0.95,
        "Compare the answer with ε itself, not with √(1 − ᾱ)·ε.": same(x, signal * x0 + goal),
        "Subtract ε from the answer; you add it.": same(x, signal * x0 - noise * goal),
        "The weights of x0 and ε are swapped.": same(x, noise * x0 + signal * goal),
        "The weights are square roots: ᾱ and 1 − ᾱ are variances.": same(x, goal.lerp(x0, bar)),
        "ε needs √(1 − ᾱ): 1 − ᾱ is its variance.": same(x, signal * x0 + (1 - bar) * goal),
        "x0 needs √ᾱ, not ᾱ.": same(x, bar * x0 + noise * goal),
        "x0 needs the weight √ᾱ.": same(x, x0 + noise * goal),
        "The root goes around all of 1 − ᾱ.": same(x, goal.lerp(x0, signal)),
        "Your ᾱ is one step away from the t that the network is told: use alpha_bars[t].": any(
            same(x, jump(neighbour)) for neighbour in neighbours
        ),
        "Use the argument `alpha_bars`, not a schedule of your own.": (
            same(x, jump(LINEAR_BARS[t, None]))
        ),
        "You draw noise twice. Compare the answer with the very ε that you added.": (
            (added * goal).mean().abs() < 0.05 and (added.std() - 1).abs() < 0.05
        ),
    }
    refuse(slips)
    raise Fault("The network's input is not √ᾱ·x0 + √(1 − ᾱ)·ε, for the ε in your squared error.")
