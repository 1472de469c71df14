"""A small network for points, or the rows of a table. It is called just like the U-Net."""

import torch
from torch import Tensor, nn

from diffusion_lib.unet import Conditioning


class MLP(nn.Module):
    """(x_t, t, labels) -> prediction, for x_t of shape (B, dimensions).

    With `octaves`, it also sees sines and cosines of x, 2x, 4x, … (Tancik et al. 2020). Without
    them it is slow to learn anything sharp, such as a column that is only ever 0 or 1.
    """

    def __init__(
        self,
        dimensions: int = 2,
        classes: int = 0,
        width: int = 96,
        depth: int = 3,
        vector: int = 0,
        octaves: int = 0,
    ) -> None:
        super().__init__()
        if not 0 <= octaves <= 16:
            raise ValueError(f"octaves must be from 0 to 16, not {octaves}")
        self.config = dict(dimensions=dimensions, classes=classes, width=width, depth=depth)
        self.config |= dict(vector=vector, octaves=octaves)
        self.conditioning = Conditioning(classes, 32, vector)
        inputs = dimensions * (1 + 2 * octaves) + 32
        layers: list[nn.Module] = [nn.Linear(inputs, width), nn.SiLU()]
        for _ in range(depth - 1):
            layers += [nn.Linear(width, width), nn.SiLU()]
        self.layers = nn.Sequential(*layers, nn.Linear(width, dimensions))

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        angles = [2**octave * x for octave in range(self.config["octaves"])]
        waves = [wave(angle) for angle in angles for wave in (torch.sin, torch.cos)]
        return self.layers(torch.cat([x, *waves, self.conditioning(t, labels)], 1))
