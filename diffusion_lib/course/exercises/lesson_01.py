"""Lesson 01: the chain, a faulty jump for a batch, and the step between two levels."""

from collections.abc import Callable

import torch
from torch import Tensor, tensor

from diffusion_lib.course.exercises.inputs import IMAGES, LARGE, POINTS, SMALL, tensors
from diffusion_lib.course.exercises.kinds import (
    Exercise,
    Fault,
    Function,
    Planted,
    Stage,
    answered,
    refuse,
)
from diffusion_lib.course.exercises.part_1 import BARS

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


def noisy_batch(x0: Tensor, eps: Tensor, betas: Tensor, t: Tensor) -> Tensor:
    return mixed(x0, eps, (1 - betas).cumprod(0)[t].view(-1, 1, 1, 1))


def mixed(x0: Tensor, eps: Tensor, alpha_bar: Tensor) -> Tensor:
    return alpha_bar.sqrt() * x0 + (1 - alpha_bar).sqrt() * eps


def along(*shape: int) -> Function:
    """A jump for a batch, whose ᾱs are given this shape."""
    return lambda x0, eps, betas, t: mixed(x0, eps, (1 - betas).cumprod(0)[t].view(shape))


# As many images as rows and columns, so that ᾱ broadcasts along any axis with no error.
CUBES = torch.randn(2, 4, 1, 4, 4, generator=torch.Generator().manual_seed(1))
NOISY_BATCH = Exercise(
    noisy_batch,
    [(*CUBES, BETAS, tensor(t)) for t in ([0, 1, 2, 4], [3, 0, 4, 1], [2, 4, 0, 0])],
    {
        "Now each row of pixels has its own t. Each image should.": along(-1, 1),
        "Now every image has the first one's t. Each should have its own.": (
            lambda x0, eps, betas, t: noisy_batch(x0, eps, betas, t[:1])
        ),
    },
    edges={
        "Right for this batch, but a batch can hold any number of images.": [
            (*IMAGES[:2], BETAS, tensor([3, 1]))
        ]
    },
    planted=Planted(along(-1), "The images do not each have their own noise level."),
)


def onward(x_s: Tensor, z: Tensor, alpha_bar_s: Tensor, alpha_bar_t: Tensor) -> Tensor:
    return mixed(x_s, z, alpha_bar_t / alpha_bar_s)


def keeping(share: Callable[[Tensor, Tensor], Tensor]) -> Function:
    """A step onward whose α comes from (ᾱ_s, ᾱ_t) in some other way."""
    return lambda x_s, z, s, t: mixed(x_s, z, share(s, t))


PAIRS = [tensors(*pair) for pair in ((0.8, 0.2), (0.64, 0.25), (0.9, 0.6), (0.5, 0.45))]
ONWARD = Exercise(
    onward,
    [(*SMALL[:2], *pair) for pair in PAIRS]
    + [(*inputs[:2], *PAIRS[0]) for inputs in (POINTS, IMAGES, LARGE)],
    {
        "That is the jump from clean data, but x_s has been shrunk by √ᾱ_s already.": keeping(
            lambda s, t: t
        ),
        "That takes steps 0 to s a second time. Leave them out.": keeping(lambda s, t: s * t),
        "The αs multiply, so a difference of ᾱs is not what the steps between keep.": keeping(
            lambda s, t: 1 - (s - t)
        ),
        "Your ratio is upside down: the signal must shrink.": keeping(lambda s, t: s / t),
        "x_s is right. But its old noise shrinks with it, so z has more to make up.": (
            lambda x_s, z, s, t: (t / s).sqrt() * x_s + (s - t).sqrt() * z
        ),
        "x_s is right. But it brings noise of its own, so z must add less than 1 − ᾱ_t.": (
            lambda x_s, z, s, t: (t / s).sqrt() * x_s + (1 - t).sqrt() * z
        ),
    },
    edges={
        "Right in the middle of the schedule, but not where ᾱ is tiny. Add nothing to it.": [
            (*POINTS[:2], BARS[900], BARS[999])
        ]
    },
    linear_in=("x_s", "z"),
)

EXERCISES: dict[str, Exercise | Stage] = {
    "chain": Stage(chain, examine_chain),
    "noisy_batch": NOISY_BATCH,
    "onward": ONWARD,
}
