"""An open picture as a viewer shows it: upright, on a ground, in sRGB, at 8 bits."""

import io
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageFilter, ImageOps
from torch import Tensor

UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
WHITES = tuple(2**bits - 1 for bits in (1, 8, 10, 12, 14, 16, 20, 24, 32))
PALE = 210  # with every channel above this, a colour is hard to see on white
FAINT = 16  # levels of 255: all that 12 bits reach when they are taken for 16


class UnknownLook(ValueError):
    """The file is sound, but does not say how its numbers should look."""


class Square(NamedTuple):
    """A picture at the size for training."""

    pixels: NDArray[np.uint8]  # (size, size, 3)
    white: int | None  # for a grey of more than 8 bits, the value that became 255
    faint: bool  # it has more than 8 bits, and next to nothing shows in 8


def to_square(image: Image.Image, size: int, white: int | None = None) -> Square:
    """The central square of a picture in any mode, resized to `size` pixels a side.

    `white` is the value that is white in a 16-bit or floating-point grey. By default it is the
    first of `WHITES` that holds the picture. Raises ValueError if there is nothing to show.
    """
    # Pillow keeps only the upper half of 16-bit colour, and loading forgets that it did.
    deep = bool(re.search(";16[BLN]", str(getattr(image, "tile", ""))))
    profile = image.info.get("icc_profile")
    zero_is_white = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    image = upright(image)
    if image.mode[0] in "IF":
        values = np.asarray(thinned(image), np.float32)
        deep, white = bool(values.min() < values.max()), white or white_of(values)
        grey = Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
        grey = ImageOps.invert(grey) if zero_is_white else grey
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(values != image.info["transparency"]))
        image = grey
    else:
        white = None
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    to_srgb = profile and conversion(bytes(profile), "CMYK" if image.mode == "CMYK" else mode)
    if image.has_transparency_data:
        image = on_a_ground(image)
    mode = to_srgb.input_mode if to_srgb else mode
    image = image if image.mode == mode else image.convert(mode)
    image = ImageOps.fit(image, (size, size), Image.Resampling.LANCZOS)
    pixels = np.asarray(to_srgb.apply(image) if to_srgb else image.convert("RGB"))
    return Square(pixels, white, deep and int(np.ptp(pixels)) <= FAINT)


def to_channels(pixels: NDArray[np.uint8]) -> Tensor:
    """Squares (N, size, size, 3) as (N, 3, size, size), or with one channel if all are grey."""

    def has_colour(part: NDArray[np.uint8]) -> bool:
        red, green, blue = np.moveaxis(part, 3, 0).astype(np.int16, order="C")
        gaps = red - green, green - blue, blue - red
        return any(np.abs(gap).max() > 4 for gap in gaps)  # lossy files tint grey a little

    colour = any(has_colour(pixels[start : start + 256]) for start in range(0, len(pixels), 256))
    return torch.from_numpy(pixels[..., : 3 if colour else 1]).movedim(3, 1)


def upright(image: Image.Image) -> Image.Image:
    """Unlike `ImageOps.exif_transpose`, this does not rewrite the other tags, which may be bad."""
    image.load()  # a TIFF turns itself here, and drops its tag
    turn = None
    with suppress(Exception):  # viewers ignore EXIF that they cannot parse
        turn = UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def white_of(values: NDArray[np.float32]) -> int:
    """Cameras store 10, 12 or 14 bits in 16, and floats run to 1 or to 255: the file won't say."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise UnknownLook("some of its values are not finite numbers")
    overshoot = 1.1 if (values % 1).any() else 1  # as resizing or sharpening leaves in floats
    white = next((white for white in WHITES if high <= white * overshoot), None)
    if white is None or low < -0.1 * high:
        raise UnknownLook(
            f"its values run from {low:g} to {high:g}, so black and white are unknown"
        )
    return white


def on_a_ground(image: Image.Image) -> Image.Image:
    """The picture on white, or on black if most of it, and of its outline, is pale."""
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    least, most = image.getchannel("A").getextrema()
    if most == 0:
        raise ValueError("it is wholly transparent")
    if least == 255:
        return image
    image = thinned(image)
    red, green, blue, alpha = np.asarray(image).transpose(2, 0, 1)
    pale = np.minimum(np.minimum(red, green), blue) > PALE

    def mostly_pale(weights: NDArray[np.uint8]) -> bool:
        return bool(weights[pale].sum() > weights.sum() / 2)

    vanishes = mostly_pale(alpha) and mostly_pale(
        np.asarray(image.getchannel("A").filter(ImageFilter.FIND_EDGES))
    )
    ground = Image.new("RGB", image.size, "black" if vanishes else "white")
    ground.paste(image, mask=image)
    return ground


def thinned(image: Image.Image) -> Image.Image:
    """A huge picture with some rows and columns dropped, so that copies of it fit in memory."""
    step = min(image.size) // 2048
    if step < 2:
        return image
    return image.resize((image.width // step, image.height // step), Image.Resampling.NEAREST)


@lru_cache(maxsize=32)
def conversion(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """From an ICC profile to sRGB. None if it is sRGB, or is of no use to a viewer either."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    colours = np.indices((6, 6, 6), np.uint8).reshape(3, 1, -1).T * np.uint8(51)
    chart = Image.fromarray(colours).convert(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None
