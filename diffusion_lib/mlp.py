"""A small network for points, or the rows of a table. It is called just like the U-Net."""

import torch
from torch import Tensor, nn

from diffusion_lib.unet import Conditioning


class MLP(nn.Module):
    """(x_t, t, labels) -> prediction, for x_t of shape (B, dimensions)."""

    def __init__(
        self,
        dimensions: int = 2,
        classes: int = 0,
        width: int = 96,
        depth: int = 3,
        vector: int = 0,
    ) -> None:
        super().__init__()
        self.config = dict(
            dimensions=dimensions, classes=classes, width=width, depth=depth, vector=vector
        )
        self.conditioning = Conditioning(classes, 32, vector)
        layers: list[nn.Module] = [nn.Linear(dimensions + 32, width), nn.SiLU()]
        for _ in range(depth - 1):
            layers += [nn.Linear(width, width), nn.SiLU()]
        self.layers = nn.Sequential(*layers, nn.Linear(width, dimensions))

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        return self.layers(torch.cat([x, self.conditioning(t, labels)], 1))
