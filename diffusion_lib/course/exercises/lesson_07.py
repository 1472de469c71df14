"""Lesson 07: the time's embedding, a small U-Net, and a fault in attention."""

from typing import Any

import torch
from torch import Tensor, nn, tensor

from diffusion_lib.course.exercises.image_networks import (
    LABELS,
    TIMES,
    examine_image_network,
    noisy_digits,
)
from diffusion_lib.course.exercises.inputs import three
from diffusion_lib.course.exercises.kinds import Exercise, Function, Planted, Stage, refuse
from diffusion_lib.unet import Conditioning, ResidualBlock, sinusoidal


def clocks(t: Tensor, speeds: Tensor) -> Tensor:
    angles = t[:, None] * speeds
    return torch.cat([angles.sin(), angles.cos()], 1)


def halves(t: Tensor, size: int) -> tuple[Tensor, ...]:
    return sinusoidal(t, size).chunk(2, 1)


SINUSOIDS = Exercise(
    sinusoidal,
    [(tensor([10, 500]), 6), (tensor([0, 3, 999]), 6), (torch.arange(0, 1000, 50), 64)],
    {
        "Put the sines first, and then the cosines.": (
            lambda t, size: torch.cat(halves(t, size)[::-1], 1)
        ),
        "Your sines and cosines take turns. Put all the sines first, with torch.cat.": (
            lambda t, size: torch.stack(halves(t, size), 2).flatten(1)
        ),
        "Both halves are sines. The second half holds the cosines.": (
            lambda t, size: halves(t, size)[0].repeat(1, 2)
        ),
        "Your speeds fall by equal differences, so nearly all are fast. Use equal ratios.": (
            lambda t, size: clocks(t, torch.linspace(0.1, 0.001, size // 2))
        ),
        "Start with the fastest clock, 0.1, and end with the slowest.": (
            lambda t, size: clocks(t, torch.logspace(-3, -1, size // 2))
        ),
        "torch.logspace takes the exponents: 0.1 is 10 to the power −1.": (
            lambda t, size: clocks(t, torch.logspace(0.1, 0.001, size // 2))
        ),
        "Your last speed stops short of 0.001: k speeds have k − 1 gaps between them.": (
            lambda t, size: clocks(t, 0.1 * 0.01 ** (torch.arange(size // 2) / (size // 2)))
        ),
        "A factor of 10 suits only three clocks. However many there are, the last has 0.001.": (
            lambda t, size: clocks(t, 0.1 ** torch.arange(1, size // 2 + 1))
        ),
        "Use t as it is, from 0 to 999: the speeds do the scaling.": (
            lambda t, size: sinusoidal(t / 1000, size)
        ),
    },
)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return matches(queries, keys).softmax(-1) @ values


def matches(queries: Tensor, keys: Tensor) -> Tensor:
    return queries @ keys.mT / queries.shape[-1] ** 0.5  # type: ignore[no-any-return]


MENDED_ATTENTION = Exercise(
    attend,
    [three(3, 2), three(49, 32)],
    {
        "Now each row's shares add up to 1, but a row must belong to a query, not to a key.": (
            lambda q, k, v: attend(k, q, v)
        ),
        "The division by √size was right: it keeps the matches from growing with the size.": (
            lambda q, k, v: (q @ k.mT).softmax(-1) @ v
        ),
        "The softmax is needed: without it, shares can be negative.": (
            lambda q, k, v: matches(q, k) @ v
        ),
    },
    planted=Planted(
        lambda q, k, v: matches(q, k).softmax(0) @ v,
        "A place's result is not an average of the values.",
    ),
)


class SmallUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conditioning = Conditioning(10, 64)
        self.stem, self.shrink = nn.Conv2d(1, 16, 4, 2, 1), nn.Conv2d(16, 32, 4, 2, 1)
        self.down, self.middle, self.up = (ResidualBlock(width, 64) for width in (16, 32, 16))
        self.grow = nn.ConvTranspose2d(32, 16, 4, 2, 1)
        self.head = nn.ConvTranspose2d(16, 1, 4, 2, 1)

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        condition = self.conditioning(t, labels)
        skip = self.down(self.stem(x), condition)
        bottom = self.middle(self.shrink(skip), condition)
        return self.head(self.up(skip + self.grow(bottom), condition))  # type: ignore[no-any-return]


def examine_small_unet(answer: Function) -> None:
    """Watch its blocks at work. With the lowest ones silenced, only a skip can carry x."""
    network, x = examine_image_network(answer()), noisy_digits()
    visits: list[tuple[nn.Module, int]] = []  # each block that ran, and its number of rows

    def note(block: nn.Module, given: Any, h: Tensor) -> None:
        visits.append((block, h.shape[-2]))

    for block in network.modules():
        if isinstance(block, ResidualBlock):
            block.register_forward_hook(note)
    whole = network(x, TIMES, LABELS)
    route, sizes = list(visits), [size for _, size in visits]
    lowest = min(sizes, default=0)
    refuse(
        {
            "No ResidualBlock runs. Call each as block(h, condition).": not route,
            f"Your blocks work at the sizes {sizes}. A U has a block on the way down, a block at "
            "a smaller size, and a block on the way up.": lowest in sizes[:1] + sizes[-1:],
            "One block runs twice. The way up needs a block with weights of its own.": (
                len(set(route)) < len(route)
            ),
        }
    )

    def silenced(blocks: list[nn.Module], x: Tensor) -> Tensor:
        hooks = [block.register_forward_hook(lambda _, __, h: 0 * h) for block in blocks]
        guess: Tensor = network(x, TIMES, LABELS)
        for hook in hooks:
            hook.remove()
        return guess

    bottom = [block for block, size in route if size == lowest]
    refuse(
        {
            "A block's result never reaches the answer. Hand each result on to the next layer.": (
                any(silenced([block], x).equal(whole) for block, _ in route)
            ),
            "There is no skip: all must pass through the bottom. Keep the result of the block on "
            "the way down, and add it on the way up.": (
                silenced(bottom, x).equal(silenced(bottom, -x))
            ),
        }
    )


EXERCISES: dict[str, Exercise | Stage] = {
    "sinusoids": SINUSOIDS,
    "small_unet": Stage(
        SmallUNet,
        examine_small_unet,
        errors={
            "must match the size": "The two tensors that you add differ in shape. Print both, and "
            "compare them with the diagram. To halve or double exactly, a layer needs padding=1.",
            "channels": "A layer was made for another number of channels than it gets. The "
            "diagram gives the number at each end of each arrow.",
        },
    ),
    "mended_attention": MENDED_ATTENTION,
}
