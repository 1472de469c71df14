"""A folder of pictures as training data. Its subfolders are the classes."""

import mimetypes
import os
import re
import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor
from tqdm import tqdm

MAX_FILES, MAX_CLASSES = 200_000, 1000
SIZES = range(8, 65, 2)
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
SYSTEM = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "icon\r"}
SYSTEM |= {"thumbs.db", "ehthumbs.db", "desktop.ini"}


class Pictures(NamedTuple):
    pixels: Tensor  # (N, 1 or 3, size, size), from 0 to 255 in one byte each
    labels: Tensor  # (N,); a picture in no subfolder has the null label, len(classes)
    classes: tuple[str, ...]
    skipped: dict[Path, str]  # each file that was left out, and why


def read_folder(folder: str | Path, size: int = 32) -> Pictures:
    """Every picture, upright, on white, and cropped to its central square of `size` pixels."""
    folder = Path(folder).expanduser()
    if not isinstance(size, int) or size not in SIZES:
        raise ValueError(f"size must be an even number from 8 to 64, not {size!r}")
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    skipped: dict[Path, str] = {}
    paths = list(islice(walk(folder, set(), skipped), MAX_FILES + 1))
    if len(paths) > MAX_FILES:
        raise ValueError(f"{folder} holds more than {MAX_FILES:,} files, which is the limit")
    names = [class_of(path.relative_to(folder)) for path in paths]
    if len(set(names) - {None}) > MAX_CLASSES:
        raise ValueError(f"{folder} has more than {MAX_CLASSES:,} subfolders, which is the limit")

    pixels, colour = np.empty((len(paths), size, size, 3), np.uint8), False
    kept: list[str | None] = []  # the class of each picture that was read
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        outcomes = pool.map(lambda path: attempt(path, size), paths)
        for index, outcome in enumerate(tqdm(outcomes, "reading", len(paths), delay=2)):
            if isinstance(outcome, str):
                skipped[paths[index]] = outcome
            else:
                pixels[len(kept)] = outcome
                colour = colour or bool(np.ptp(outcome, axis=2).max() > 4)  # lossy files tint grey
                kept.append(names[index])
    if not kept:
        first = "".join(f" ({path}: {why})" for path, why in islice(skipped.items(), 1))
        raise ValueError(f"{folder} holds no readable picture in {', '.join(FORMATS)}{first}")

    classes = tuple(sorted({name for name in kept if name}, key=natural_order))
    number: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    labels = torch.tensor([number.get(name, len(classes)) for name in kept])
    channels = torch.from_numpy(pixels[: len(kept), ..., : 3 if colour else 1]).movedim(3, 1)
    return Pictures(channels, labels, classes, skipped)


def walk(folder: Path, seen: set[Path], skipped: dict[Path, str]) -> Iterator[Path]:
    """All files but the hidden and the system's, in a fixed order. A folder is entered once."""
    seen.add(folder.resolve())
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        skipped[folder], entries = str(error.strerror), []
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in SYSTEM:
            continue
        if not os.path.isdir(entry):
            yield Path(entry)
        elif Path(entry).resolve() in seen:
            skipped[Path(entry)] = "it leads to a folder that was read already"
        else:
            yield from walk(Path(entry), seen, skipped)


def class_of(path: Path) -> str | None:
    """macOS stores é as e and an accent. NFC is how a keyboard types it."""
    return unicodedata.normalize("NFC", path.parts[0]) if len(path.parts) > 1 else None


def natural_order(name: str) -> tuple[str, str]:
    """So that 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


NOT_A_PICTURE = "not a picture"


def attempt(path: Path, size: int) -> NDArray[np.uint8] | str:
    """The picture, or why there is none."""
    if not os.path.isfile(path):
        return "not a file that can be opened"
    try:
        return read_picture(path, size)
    except Image.UnidentifiedImageError:
        kind = mimetypes.guess_type(path)[0] or "image/"
        return (
            "damaged, or in a format such as HEIC: export it as JPEG or PNG"
            if "image/" in kind
            else NOT_A_PICTURE
        )
    except Exception as error:  # Pillow's decoders raise many kinds
        return str(error)


def read_picture(path: Path, size: int) -> NDArray[np.uint8]:
    with Image.open(path, formats=FORMATS) as file:
        file.draft(None, (2 * size, 2 * size))  # a JPEG can be decoded small, far faster
        image = ImageOps.exif_transpose(file)
    if image.mode[0] in "IF":  # Pillow would clip 16-bit and floating-point greys at 255
        values = np.asarray(image, np.float32) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(ImageOps.fit(image.convert("RGB"), (size, size), Image.Resampling.LANCZOS))


def describe(pictures: Pictures) -> str:
    """What was read, and every picture that was not, by name."""
    n, channels, size, _ = pictures.pixels.shape
    kinds = f"{len(pictures.classes)} classes" if pictures.classes else "no labels"
    lines = [f"{n:,} {'grey' if channels == 1 else 'colour'} pictures at {size}×{size}, {kinds}"]
    if pictures.classes:
        more = ", …" if len(pictures.classes) > 12 else ""
        lines[0] += f": {', '.join(pictures.classes[:12])}{more}"
    if pictures.classes and (loose := int((pictures.labels == len(pictures.classes)).sum())):
        lines.append(f"{loose:,} of them lie in no subfolder, and train with no label")
    others = [path for path, why in pictures.skipped.items() if why == NOT_A_PICTURE]
    if others:
        lines.append(
            f"left out: {len(others):,} file(s) of other kinds, such as {str(others[0])!r}"
        )
    unread = ((path, why) for path, why in pictures.skipped.items() if why != NOT_A_PICTURE)
    return "\n".join(lines + [f"cannot read {str(path)!r}: {why}" for path, why in unread])
