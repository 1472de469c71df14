"""Codecs: between the user's data and the space that diffuses, where numbers are about 1 in size.

A codec is a module with a `config`, so that a checkpoint keeps it as it keeps a network.
"""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from diffusion_lib.data.pixels import as_images
from diffusion_lib.models.images import contact_sheet
from diffusion_lib.models.scatter import scatter_plots


class Codec(nn.Module):
    """The data diffuses as it is. Other codecs replace what they need to."""

    def __init__(self) -> None:
        super().__init__()
        self.config: dict[str, Any] = {}

    def encode(self, data: Tensor) -> Tensor:
        """A batch in the user's units, as float32 for diffusion."""
        return data.float()

    def decode(self, x: Tensor) -> Tensor:
        """The way back."""
        return x

    def to_images(self, x: Tensor) -> Tensor:
        """Diffusing pictures (N, C, H, W), to be looked at: 1 or 3 channels, −1 black, 1 white."""
        return x if x.shape[1] == 3 else x[:, :1]

    def picture(self, samples: Tensor, columns: int = 10) -> Image.Image:
        """Decoded samples at a glance: a grid of pictures, or scatter plots of anything else."""
        if samples.ndim == 4:
            return contact_sheet(self.to_images(self.encode(samples)), columns)
        return scatter_plots({"samples": samples})


class Pixels(Codec):
    """Pictures go in as bytes, and come back in [−1, 1]."""

    def encode(self, data: Tensor) -> Tensor:
        return as_images(data)


class Rescaled(Codec):
    """x = (data − centre) / spread. Samples come back in the data's own units.

    They are float64 if `double`, since float32 would lose the small changes in a large number.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, shape: Sequence[int], double: bool) -> None:
        super().__init__()
        self.config = {"shape": tuple(shape), "double": double}
        for name in "centre", "spread":
            self.register_buffer(name, torch.zeros(tuple(shape), dtype=torch.float64))

    @classmethod
    def standardising(cls, rows: Tensor) -> Rescaled:
        """Each column gets mean 0 and variance 1."""
        codec = cls(rows.shape[1:], rows.dtype == torch.float64)
        codec.spread, codec.centre = torch.std_mean(rows.double(), 0, correction=0)
        return codec

    @classmethod
    def spanning(cls, pictures: Tensor) -> Rescaled:
        """Each channel runs from −1 to 1."""
        low, high = (f((0, 2, 3)).double().view(-1, 1, 1) for f in (pictures.amin, pictures.amax))
        codec = cls(low.shape, pictures.dtype == torch.float64)
        codec.centre, codec.spread = (high + low) / 2, (high - low) / 2
        return codec

    def encode(self, data: Tensor) -> Tensor:
        return ((data.cpu() - self.centre) / self.spread.where(self.spread > 0, 1)).float()

    def decode(self, x: Tensor) -> Tensor:
        data = self.centre + self.spread * x.cpu()
        return data if self.config["double"] else data.float()

    def to_images(self, x: Tensor) -> Tensor:
        low, high = (self.centre - self.spread).min(), (self.centre + self.spread).max()
        return super().to_images((2 * (self.decode(x) - low) / (high - low) - 1).float())


CODECS: dict[str, type[Codec]] = {kind.__name__: kind for kind in (Codec, Pixels, Rescaled)}
