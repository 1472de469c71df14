"""Parts of a U-Net, knocked out from outside to see what they were for."""

import torch
from torch import Tensor, nn

from diffusion_lib.unet import UNet


class Muted(nn.Module):
    """A layer whose output is multiplied by a fixed mask."""

    mask: Tensor

    def __init__(self, layer: nn.Module, mask: Tensor) -> None:
        super().__init__()
        self.layer = layer
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x) * self.mask


class Detour(nn.Module):
    """Takes the place of a stage. The skip gets zeros, and `onwards` gets the stage's output."""

    def __init__(self, stage: nn.Module, shrink: nn.Module) -> None:
        super().__init__()
        self.stage = stage
        shrink.register_forward_pre_hook(self.onwards)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        self.output = self.stage(x, condition)
        return torch.zeros_like(self.output)

    def onwards(self, shrink: nn.Module, zeros: object) -> Tensor:
        return self.output


def without_time(unet: UNet) -> None:
    """The network is told the label, and never t."""
    time = unet.conditioning.time
    unet.conditioning.add_module("time", Muted(time, time.weight.new_zeros(())))


def without_skips(unet: UNet) -> None:
    """All must pass through the lowest level: no skips, and no path from input pixel to output."""
    for level, (stage, shrink) in enumerate(zip(unet.down, unet.shrink, strict=True)):
        unet.down[level] = Detour(stage, shrink)
    first_half = unet.position.new_tensor([1.0, 0.0])
    unet.gate = Muted(unet.gate, first_half)  # keeps the gain, and drops the bypass
    offsets = first_half.repeat_interleave(4 * unet.shape[0])
    unet.head = Muted(unet.head, offsets[:, None, None])  # keeps the offset, and drops the slope


KNOCKOUTS = {"no time": without_time, "no skips": without_skips}
