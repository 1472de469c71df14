"""Lesson 01: the chain, a faulty jump for a batch, and what averaging buys."""

import torch
from torch import Tensor, tensor

from diffusion_lib.course.exercises.inputs import IMAGES
from diffusion_lib.course.exercises.kinds import (
    Exercise,
    Fault,
    Function,
    Planted,
    Stage,
    answered,
    refuse,
)
from diffusion_lib.schedules import Schedule, add_noise, linear

BETAS = tensor([0.3, 0.1, 0.4, 0.2, 0.5])  # large and uneven, so that every step shows
START, COPIES = 10.0, 20_000


def chain(x: Tensor, betas: Tensor, t: int) -> Tensor:
    for beta in betas[: t + 1]:
        x = (1 - beta).sqrt() * x + beta.sqrt() * torch.randn_like(x)
    return x


def chain_ends(answer: Function, shape: tuple[int, ...], t: int) -> Tensor:
    """Where many copies of one value are after step t."""
    ends = answered(answer(torch.full(shape, START), BETAS, t))
    if not isinstance(ends, Tensor):
        raise Fault(f"Return the last x alone, as a tensor, not a {type(ends).__name__}.")
    refuse(
        {
            f"x has shape {shape}, and your result {tuple(ends.shape)}.": ends.shape != shape,
            "Your result holds NaN or infinity.": not ends.isfinite().all(),
        }
    )
    return ends


def examine_mean(mean: float, t: int) -> None:
    alphas = 1 - BETAS

    def shrunk_by(factors: Tensor) -> bool:
        return abs(mean - START * float(factors.prod().sqrt())) < 0.06

    if not shrunk_by(alphas[: t + 1]):
        refuse(
            {
                "Your x does not shrink. Does the loop assign each result to x?": (
                    shrunk_by(alphas[:0])
                ),
                "You stopped one step early: take steps 0 to t, with t.": shrunk_by(alphas[:t]),
                "You went one step too far: stop after step t.": shrunk_by(alphas[: t + 2]),
                "You left out step 0.": shrunk_by(alphas[1 : t + 1]),
                "You took every step. Stop after step t.": shrunk_by(alphas),
                "Only one step shows. Start each from the last one's result, and return after "
                "the loop.": shrunk_by(alphas[t]) or shrunk_by(alphas[0]),
                "You used one β again and again. Each step has its own.": (
                    shrunk_by(alphas[t] ** (t + 1))
                ),
                "x needs √(1 − β), with the root.": shrunk_by(alphas[: t + 1] ** 2),
            }
        )
        right = START * alphas[: t + 1].prod().sqrt()
        raise Fault(
            f"After step {t}, points from {START:g} have mean {mean:.2f}, where {right:.2f} is "
            "right. Each step multiplies x by √(1 − β), and adds noise of mean 0: randn, not rand."
        )


def examine_spread(ends: Tensor, t: int) -> None:
    alphas, betas = 1 - BETAS[: t + 1], BETAS[: t + 1]
    # The share of each step's variance that the later steps leave.
    left = alphas.prod() / alphas.cumprod(0)
    variance, right = ends.var(), (left * betas).sum()

    def near(other: Tensor) -> bool:
        return bool(abs(variance / other - 1) < 0.05)

    refuse(
        {
            "Every point ends in the same place. Each needs its own noise: torch.randn_like(x).": (
                ends.var(0).max() < 1e-6
            ),
            "A point's coordinates share their noise. Each needs its own: torch.randn_like(x).": (
                ends.flatten(1).var(1).max() < 1e-6
            ),
            "You use the same z at every step. Draw a new one inside the loop.": (
                t > 0 and near((left * betas).sqrt().sum() ** 2)
            ),
            "β is a variance: multiply z by its square root.": near((left * betas**2).sum()),
            f"The mean is right, but after step {t} the variance is {variance:.2f}, where "
            f"{right:.2f} is right. Shrink x first, and then add √β·z.": not near(right),
        }
    )


def examine_chain(answer: Function) -> None:
    for t, shape in (2, (COPIES, 2)), (0, (COPIES, 2)), (4, (COPIES, 1, 2, 2)):
        ends = chain_ends(answer, shape, t)
        examine_mean(float(ends.mean()), t)
        examine_spread(ends, t)


def noisy_batch(x0: Tensor, eps: Tensor, schedule: Schedule, t: Tensor) -> Tensor:
    return add_noise(x0, eps, schedule.level(t.view(-1, 1, 1, 1)))


def along(*shape: int) -> Function:
    """A jump for a batch, whose levels are given this shape."""
    return lambda x0, eps, schedule, t: add_noise(x0, eps, schedule.level(t.view(shape)))


# As many images as rows and columns, so that a weight broadcasts along any axis with no error.
CUBES = torch.randn(2, 4, 1, 4, 4, generator=torch.Generator().manual_seed(1))
ANY_NUMBER = "A batch can hold any number of images. In `view`, −1 stands for that number."
NOISY_BATCH = Exercise(
    noisy_batch,
    [
        (*CUBES, linear(), tensor(t))
        for t in ([0, 100, 300, 999], [400, 0, 700, 150], [250, 600, 0, 0])
    ],
    {
        "Now each row of pixels has its own t. Each image should.": along(-1, 1),
        "Now every image has the first one's t. Each should have its own.": (
            lambda x0, eps, schedule, t: noisy_batch(x0, eps, schedule, t[:1])
        ),
    },
    edges={ANY_NUMBER: [(*IMAGES[:2], linear(), tensor([400, 100]))]},
    planted=Planted(along(-1), "The images do not each have their own noise level."),
    errors={"is invalid for input of size": ANY_NUMBER},
)


def averaged(alpha_bar: Tensor, n: float) -> Tensor:
    return n * alpha_bar / (n * alpha_bar + 1 - alpha_bar)


AVERAGED = Exercise(
    averaged,
    [(tensor([0.2, 0.5, 0.9]), n) for n in (4, 16, 3)] + [(tensor(0.1), 9)],
    {
        "That is the mean's SNR. Turn it back into an ᾱ.": lambda a, n: n * a / (1 - a),
        "√n is for the standard deviation. The SNR compares variances.": (
            lambda a, n: averaged(a, n**0.5)
        ),
        "The n noises are independent: add their variances before you divide by n².": (
            lambda a, n: averaged(a, n**2)
        ),
        "That is a noisier level, and averaging removes noise.": lambda a, n: averaged(a, 1 / n),
        "The noise's variance is right, but it and the signal's no longer add up to 1. "
        "Go by way of the SNR.": lambda a, n: 1 - (1 - a) / n,
        "ᾱ cannot pass 1, so it cannot grow with n like that. Go by way of the SNR.": (
            lambda a, n: n * a
        ),
    },
)

EXERCISES: dict[str, Exercise | Stage] = {
    "chain": Stage(chain, examine_chain),
    "noisy_batch": NOISY_BATCH,
    "averaged": AVERAGED,
}
