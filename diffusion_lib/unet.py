"""The class-conditional U-Net: (noisy image, t, label) -> one number for each pixel."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def sinusoidal(t: Tensor, size: int) -> Tensor:
    """(B,) -> (B, size): the hands of clocks that turn once in 63 to about 6,000 steps."""
    frequencies = 10 ** torch.linspace(-1, -3, size // 2, device=t.device)
    angles = t.float()[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], 1)


class Conditioning(nn.Module):
    """One vector that says what time it is and what to draw. Label `classes` is the null label.

    If `vector` is given, a label is not a class but a row of that many numbers.
    """

    def __init__(self, classes: int, size: int, vector: int = 0) -> None:
        super().__init__()
        self.size = size
        self.time = nn.Linear(size, size)
        self.label = nn.Linear(vector, size) if vector else nn.Embedding(classes + 1, size)
        self.mix = nn.Linear(size, size)

    def forward(self, t: Tensor, labels: Tensor) -> Tensor:
        both = self.time(sinusoidal(t, self.size)) + self.label(labels)
        return F.silu(self.mix(F.silu(both)))


def zeroed(layer: nn.Linear | nn.Conv2d) -> nn.Module:
    """A layer that outputs zero until it has learned something better."""
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


def left_to_adam(layer: nn.Module) -> nn.Module:
    """Mark a layer whose outputs are separate dials, which Muon would wrongly move as one."""
    layer.left_to_adam = True  # type: ignore[assignment]
    return layer


def group_norm(width: int, affine: bool = True) -> nn.GroupNorm:
    """Groups of 16 channels where the width allows: narrower groups are slow on a CPU."""
    return nn.GroupNorm(1 if width % 16 else width // 16, width, affine=affine)


class ResidualBlock(nn.Module):
    """Two convolutions. Between them the condition scales and shifts each channel (FiLM)."""

    def __init__(self, width: int, condition_size: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = group_norm(width), group_norm(width, affine=False)
        self.conv1 = nn.Conv2d(width, width, 3, padding=1)
        self.film = left_to_adam(nn.Linear(condition_size, 2 * width))
        self.conv2 = zeroed(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.film(condition)[..., None, None].chunk(2, 1)
        h = self.norm2(self.conv1(F.silu(self.norm1(x))))
        return x + self.conv2(F.silu(torch.addcmul(shift, h, 1 + scale)))


class Attention(nn.Module):
    """Lets every position look at every other, so that distant strokes agree."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = 1 if width % 32 else width // 32
        self.norm = nn.GroupNorm(1, width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = zeroed(nn.Linear(width, width))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        tokens = self.qkv(self.norm(x).flatten(2).mT)  # (B, H·W, 3·C)
        q, k, v = tokens.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights = (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1)  # (B, heads, H·W, H·W)
        seen = (weights @ v).transpose(1, 2).flatten(2)
        return x + self.out(seen).unflatten(1, x.shape[2:]).movedim(3, 1)


class Stage(nn.ModuleList):
    """Blocks in a row at one resolution, all told the condition."""

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        for block in self:
            x = block(x, condition)
        return x


class UNet(nn.Module):
    """Level i has widths[i] channels and depths[i] blocks, at 1/2^(i+1) of the image's size."""

    def __init__(
        self,
        widths: Sequence[int] = (32, 64),
        depths: Sequence[int] = (1, 2),
        shape: Sequence[int] = (1, 28, 28),
        classes: int = 10,
        vector: int = 0,
    ) -> None:
        super().__init__()
        channels, rows, columns = self.shape = tuple(shape)
        if rows % 2 or columns % 2:
            raise ValueError(f"the U-Net needs an even height and width, not {rows}×{columns}")
        if len(widths) != len(depths) or not widths:
            raise ValueError("give one width and one depth for each level")
        self.config = dict(
            widths=widths, depths=depths, shape=shape, classes=classes, vector=vector
        )
        size = 64

        def stage(level: int) -> Stage:
            return Stage(ResidualBlock(widths[level], size) for _ in range(depths[level]))

        self.conditioning = Conditioning(classes, size, vector)
        self.stem = nn.Conv2d(channels, widths[0], 6, stride=2, padding=2)
        self.position = nn.Parameter(torch.zeros(rows // 2, columns // 2, widths[0]))
        self.down = nn.ModuleList(stage(level) for level in range(len(widths) - 1))
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(widths))
        self.middle = stage(-1)
        self.middle.insert(1, Attention(widths[-1]))
        self.grow = nn.ModuleList(nn.Conv2d(b, 4 * a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(stage(level) for level in range(len(widths) - 1))
        self.norm = nn.GroupNorm(1, widths[0])
        self.head = left_to_adam(zeroed(nn.Conv2d(widths[0], 2 * 4 * channels, 3, padding=1)))
        self.gate = left_to_adam(zeroed(nn.Linear(size, 2)))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        return self.given(x, self.conditioning(t, labels))

    def given(self, x: Tensor, condition: Tensor) -> Tensor:
        """The way down and up again, with every block told the condition."""
        if x.shape[1:] != self.shape:
            raise ValueError(f"this U-Net takes batches of {self.shape}, not {tuple(x.shape)}")
        h = self.stem(x).contiguous(memory_format=torch.channels_last)  # (B, C, H/2, W/2)
        h = h + self.position.movedim(2, 0).to(h.dtype)
        skips = []
        for stage, shrink in zip(self.down, self.shrink, strict=True):
            skips.append(stage(h, condition))
            h = shrink(skips[-1])
        h = self.middle(h, condition)
        for level, skip in reversed(list(enumerate(skips))):
            h = F.pixel_shuffle(self.grow[level](h), 2)[..., : skip.shape[2], : skip.shape[3]]
            h = self.up[level](skip + h, condition)

        # Each output pixel is a straight-line function of its input pixel. At high noise ε is
        # nearly x itself, which a narrow network could not carry through its layers precisely.
        offset, slope = F.pixel_shuffle(self.head(F.silu(self.norm(h))), 2).chunk(2, 1)
        with torch.autocast(x.device.type, enabled=False):
            log_gain, bypass = self.gate(condition.float())[..., None, None].chunk(2, 1)
        return log_gain.exp() * (offset + slope * x) + bypass * x
