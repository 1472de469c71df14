"""The usual MNIST tutorial, for its cost: a 64/128/256 FiLM U-Net in float32.

It trains for 20 epochs with Adam in batches of 64, and samples in 1,000 DDPM steps. Here a few
steps are timed and scaled up, counting only the network and the optimizer.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.measure import seconds
from diffusion_lib.runtime.devices import pick_device
from diffusion_lib.unet import Conditioning

CHANNELS = [(1, 64), (64, 128), (128, 256), (512, 128), (256, 64)]  # three down, two up


class TutorialUNet(nn.Module):
    """One convolution a level from full resolution, pooling down, and concatenated skips."""

    def __init__(self) -> None:
        super().__init__()
        self.conditioning = Conditioning(10, 32)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(8, b)) for a, b in CHANNELS
        )
        self.films = nn.ModuleList(nn.Linear(32, 2 * b) for _, b in CHANNELS)
        self.bottom, self.head = nn.Conv2d(256, 256, 3, padding=1), nn.Conv2d(128, 1, 3, padding=1)

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        condition = self.conditioning(t, labels)

        def level(index: int, h: Tensor) -> Tensor:
            scale, shift = self.films[index](condition)[..., None, None].chunk(2, 1)
            return torch.addcmul(shift, scale, self.layers[index](h)).relu()

        def beside(skip: Tensor, h: Tensor) -> Tensor:
            return torch.cat([skip, F.interpolate(h, skip.shape[2:], mode="bilinear")], 1)

        at_28 = level(0, x)
        at_14 = level(1, F.max_pool2d(at_28, 2))
        at_7 = level(2, F.max_pool2d(at_14, 2))
        h = level(3, beside(at_7, self.bottom(F.max_pool2d(at_7, 2)).relu()))
        return self.head(beside(at_28, level(4, beside(at_14, h))))


def inputs(n: int) -> list[Tensor]:
    parts = torch.randn(n, 1, 28, 28), torch.randint(1000, (n,)), torch.randint(10, (n,))
    return [part.to(pick_device()) for part in parts]


def training_seconds() -> float:
    network, batch = TutorialUNet().to(pick_device()), inputs(64)
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)

    def step() -> None:
        F.mse_loss(network(*batch), batch[0]).backward()
        optimizer.step()
        optimizer.zero_grad()

    return 20 * math.ceil(60_000 / 64) * seconds(step, 21)


@torch.no_grad()
def sampling_seconds(n: int) -> float:
    network, batch = TutorialUNet().to(pick_device()), inputs(n)
    return 1000 * seconds(lambda: network(*batch), 21)
