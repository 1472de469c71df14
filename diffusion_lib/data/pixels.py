"""Pictures as bytes, from 0 to 255, and as the numbers that diffuse, from −1 to 1."""

import torch
from torch import Tensor

# The "Software" text of every PNG that the course draws, so that it is never taken for data.
OWN_MARK = "diffusion-course"


def from_pixels(pixels: Tensor) -> Tensor:
    """From 0 … 255 to −1 … 1."""
    return pixels.div(127.5).sub_(1)


def as_images(pictures: Tensor) -> Tensor:
    """Bytes go to −1 … 1, and other numbers are taken to be there already."""
    return from_pixels(pictures) if pictures.dtype == torch.uint8 else pictures


def to_pixels(images: Tensor) -> Tensor:
    """From −1 … 1 to the nearest bytes."""
    return ((images.clamp(-1, 1) + 1) * 127.5).round().to(torch.uint8)
