"""Tensors as pictures, with no plotting library."""

import io
from pathlib import Path

from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from diffusion_lib.data.pixels import from_pixels, to_pixels
from diffusion_lib.runtime.files import write_atomically

__all__ = ["from_pixels", "png", "save_grid", "tile", "to_picture"]


def tile(images: Tensor, columns: int, gap: int = 0, fill: float = 0.0) -> Tensor:
    """(N, C, H, W) -> (C, rows·H, columns·W), in reading order, with gaps between."""
    columns = min(columns, len(images))
    images = F.pad(images, (0, gap, 0, gap, 0, 0, 0, -len(images) % columns), value=fill)
    sheet = images.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    return sheet[:, : sheet.shape[1] - gap, : sheet.shape[2] - gap]


def to_picture(image: Tensor, zoom: int = 1) -> Image.Image:
    """(C, H, W) with −1 black and 1 white."""
    pixels = to_pixels(image.detach().cpu())
    picture = Image.fromarray(pixels.movedim(0, -1).squeeze(-1).numpy())
    return picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)


def png(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "png")
    return buffer.getvalue()


def save_grid(images: Tensor, path: Path, columns: int = 10) -> None:
    """Write the images as one PNG, enlarged unless there are many."""
    zoom = 3 if len(images) <= 200 else 1
    write_atomically(path, png(to_picture(tile(images, columns, gap=2, fill=-1), zoom)))
