"""One file as a picture, or the reason why it is none. Pillow and its HEIC plugin decode."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from PIL import Image
from pillow_heif import register_heif_opener

from diffusion_lib.data.pixels import OWN_MARK
from diffusion_lib.data.viewing import Square, UnknownLook, to_square

register_heif_opener()

# Not all that Pillow knows: for EPS it would run Ghostscript on the file.
FORMATS = ["PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF", "PPM", "JPEG2000"]
FORMATS += ["ICO", "ICNS", "PSD", "QOI", "PCX", "DDS", "SGI"]
SUFFIXES = {".tga"} | {
    suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS
}
TO_EXPORT = {".svg", ".eps", ".ai", ".wmf", ".emf", ".xcf", ".jxl", ".exr", ".hdr", ".dcm", ".fits"}
TO_EXPORT |= {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"}  # cameras' raw files

MAX_PIXELS = 250_000_000  # phones take 200 million
MAX_DECODED = 180_000_000  # only JPEG and HEIC can be decoded at less than their full size
LARGE = 30_000_000
TOO_LARGE = (
    f"too large: the limit is {MAX_PIXELS // 10**6} megapixels for JPEG, "
    f"and {MAX_DECODED // 10**6} for other formats"
)
NOT_A_PICTURE, OWN_FILE = "not a picture", "a model, or its samples"

one_large_picture, one_reader = threading.Lock(), threading.Lock()


@contextmanager
def pillow_limits() -> Iterator[None]:
    """Within this, Pillow refuses by our limit, and keeps quiet about tags that it cannot parse."""
    with one_reader, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = before


def read_file(path: Path, size: int, white: int | None = None) -> Square | str:
    """The picture as `to_square` gives it, or why there is none. Call it within `pillow_limits`."""
    if not os.path.isfile(path):
        return "not a file that can be opened"
    suffix, image = path.suffix.lower(), None
    formats = [*FORMATS, "TGA"] if suffix == ".tga" else FORMATS  # TGA has no signature to go by
    try:
        with Image.open(path, formats=formats) as image:
            if image.info.get("Software") == OWN_MARK:
                return OWN_FILE
            image.draft(None, (2 * size, 2 * size))  # decoding small is far faster
            if (area := image.width * image.height) > MAX_DECODED:
                return TOO_LARGE
            with one_large_picture if area > LARGE else nullcontext():  # to bound the memory
                return to_square(image, size, white)
    except UnknownLook as error:
        raise UnknownLook(f"{str(path)!r}: {error}; save it with 8 bits, or move it out") from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        return TOO_LARGE
    except PermissionError as error:
        return str(error.strerror)
    except Exception as error:  # Pillow's decoders raise many kinds
        if suffix in TO_EXPORT:
            return "this format is not read: export it as PNG or JPEG"
        if image is not None:
            return " ".join(str(error).split()) or "damaged"
        if is_checkpoint(path):
            return OWN_FILE
        if suffix in SUFFIXES:
            return "damaged, or in a variant that is not read: export it as PNG or JPEG"
        return NOT_A_PICTURE


def is_checkpoint(path: Path) -> bool:
    """Whatever its name, a safetensors file starts with a length in 8 bytes, and then JSON."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(10)[4:] == b'\0\0\0\0{"'
    return False


def sample_grids(checkpoint: Path) -> set[Path]:
    """Where training draws its samples, for a finished or unfinished run. Not all bear the mark."""
    return {Path(f"{checkpoint}.png"), Path(f"{str(checkpoint).removesuffix('.resume')}.png")}
