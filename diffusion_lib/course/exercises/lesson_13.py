"""Lesson 13: sums over a window, and a test for copies."""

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
from diffusion_lib.data import mnist


def band(size: int, width: int) -> Tensor:
    """1 where the row's and the column's numbers are within half a window of each other."""
    return ((torch.arange(size)[:, None] - torch.arange(size)).abs() <= width // 2).float()


def row_sums(values: Tensor, width: int) -> Tensor:
    return values @ band(values.shape[-1], width)


def column_sums(values: Tensor, width: int) -> Tensor:
    return band(values.shape[-2], width) @ values


def window_sums(values: Tensor, width: int) -> Tensor:
    return row_sums(column_sums(values, width), width)


SQUARES = torch.rand(2, 3, 28, 28, generator=torch.Generator().manual_seed(0))
WINDOW_SUMS = Exercise(
    window_sums,
    [(SQUARES, width) for width in (3, 9, 55)],
    {
        "Now the window is one row high. It must reach both ways.": row_sums,
        "That is the window's mean. The exponent needs its sum.": (
            lambda values, width: window_sums(values, width) / width**2
        ),
        "Both sums run up and down, so the window is still one column wide. One of them must run "
        "along the rows.": lambda values, width: column_sums(column_sums(values, width), width),
        "That window is a cross. For a square, take the sums of the sums.": (
            lambda values, width: row_sums(values, width) + column_sums(values, width)
        ),
        "The window was high enough: it reaches half its width to each side.": (
            lambda values, width: window_sums(values, 2 * width)
        ),
    },
    tolerance=1e-2,
    planted=Planted(column_sums, "The samples are torn into upright strips."),
)


def is_copy(samples: Tensor, data: Tensor) -> Tensor:
    distances = torch.cdist(samples, data).topk(51, largest=False).values
    return distances[:, 0] < 0.4 * distances[:, 1:].mean(1)


def examine_copy_test(answer: Function) -> None:
    digits = mnist("test")[0][:1200].flatten(1)
    data, unseen = digits[:1000], digits[1000:]
    copies = data[::10]
    kinds = [copies, copies + 0.07 * torch.randn_like(copies), unseen]

    def shares_flagged(contrast: float, *samples: Tensor) -> list[Tensor]:
        flags = answered(answer(contrast * torch.cat(samples), contrast * data))
        sizes = [len(kind) for kind in samples]
        if flags.shape != (sum(sizes),) or not ((flags == 0) | (flags == 1)).all():
            raise Fault("Return a row with one True or False for each sample.")
        return [part.mean() for part in flags.split(sizes)]

    exact, noisy, new = shares_flagged(1, *kinds)
    refuse(
        {
            "That is the wrong way round: True means a copy.": exact < 0.5 < new,
            f"You find {exact:.0%} of the exact copies. Look at each sample's *nearest* image, "
            "and allow for rounding. If your bar is how near the training images are to each "
            "other, leave out each one's distance to itself.": exact < 0.98,
            f"You find only {noisy:.0%} of the copies that carry a little noise. A network's "
            "copies are never exact: be less strict.": noisy < 0.9,
            f"You call {new:.0%} of the unseen digits copies, and may call 5%. Be stricter: "
            "one person's 1 is much like another's.": new > 0.05,
        }
    )
    _, noisy, new = shares_flagged(0.2, *kinds)
    (only_copies,), (only_new,) = shares_flagged(1, kinds[1]), shares_flagged(1, unseen)
    refuse(
        {
            "It works on these digits, but not on faint ones. No fixed distance suits all data: "
            "compare the nearest distance with another distance.": noisy < 0.9 or new > 0.05,
            "It works on a mixed batch, but all of a model's samples may be copies, or none. "
            "Judge each by the training set, not by the other samples.": (
                only_copies < 0.9 or only_new > 0.05
            ),
        }
    )


EXERCISES: dict[str, Exercise | Stage] = {
    "window_sums": WINDOW_SUMS,
    "is_copy": Stage(is_copy, examine_copy_test, torch.float32),
}
