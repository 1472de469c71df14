"""Tensors as pictures, with no plotting library."""

import io

import torch
from PIL import Image, PngImagePlugin
from torch import Tensor
from torch.nn import functional as F

from diffusion_lib.data.pixels import OWN_MARK, from_pixels, to_pixels

__all__ = ["contact_sheet", "from_pixels", "png", "tile", "to_picture"]


def tile(images: Tensor, columns: int, gap: int = 0, fill: float = 0.0) -> Tensor:
    """(N, C, H, W) -> (C, rows·H, columns·W), in reading order, with gaps between."""
    columns = min(columns, len(images))
    blanks = images.new_full((-len(images) % columns, *images.shape[1:]), fill)
    images = F.pad(torch.cat([images, blanks]).cpu(), (0, gap, 0, gap), value=fill)
    sheet = images.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    return sheet[:, : sheet.shape[1] - gap, : sheet.shape[2] - gap]


def to_picture(image: Tensor, zoom: int = 1) -> Image.Image:
    """(C, H, W) with −1 black and 1 white."""
    pixels = to_pixels(image.detach().cpu())
    picture = Image.fromarray(pixels.movedim(0, -1).squeeze(-1).numpy())
    return picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)


def png(picture: Image.Image) -> bytes:
    """A PNG file, marked so that it is not taken for training data."""
    buffer, notes = io.BytesIO(), PngImagePlugin.PngInfo()
    notes.add_text("Software", OWN_MARK)
    picture.save(buffer, "png", pnginfo=notes)
    return buffer.getvalue()


def contact_sheet(images: Tensor, columns: int = 10) -> Image.Image:
    """Images in a grid, enlarged unless they are many or large."""
    zoom = 3 if len(images) <= 200 and images.shape[-1] <= 64 else 1
    return to_picture(tile(images, columns, gap=2, fill=-1), zoom)
