"""A folder of pictures as training data. Its subfolders are the classes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from diffusion_lib.data import layout, picture_files
from diffusion_lib.data.layout import printable
from diffusion_lib.data.picture_files import NOT_A_PICTURE, OWN_FILE, read_file
from diffusion_lib.data.viewing import Square, to_channels
from diffusion_lib.runtime.bars import progress_bar

SIZES = range(8, 65, 2)
NO_CLASS = "it holds no picture, so it is not a class"
BLANK = (
    "nearly blank, since it uses little of its 16-bit or floating-point range; "
    "save it with 8 bits, at the contrast that you want"
)


class Pictures(NamedTuple):
    """Training pictures, and their classes."""

    pixels: Tensor  # (N, 1 or 3, size, size), from 0 to 255 in one byte each
    labels: Tensor  # (N,); a picture in no subfolder has the null label, len(classes)
    classes: tuple[str, ...]
    skipped: dict[Path, str]  # each file or subfolder that was left out, and why


def read_folder(folder: str | Path, size: int = 32) -> Pictures:
    """Read every picture in `folder` as a viewer shows it, labelled by its subfolder.

    Each is cropped to its central square and resized to `size`, an even number from 8 to 64.
    Raises ValueError if there is no picture, or if their classes or their look cannot be known.
    """
    folder = Path(folder).expanduser()
    if not isinstance(size, int) or size not in SIZES:
        raise ValueError(f"size must be an even number from 8 to 64, not {size!r}")
    if not folder.is_dir():
        advice = ": if it is an archive, unpack it first" if folder.is_file() else ""
        raise ValueError(f"{printable(folder)} is not a folder{advice}")
    files, skipped, subfolders, containers = layout.list_folder(folder)
    likely = {at for path, at in files.items() if path.suffix.lower() in picture_files.SUFFIXES}
    layout.class_level(folder, likely, containers)  # so that a refusal comes before the reading

    with picture_files.pillow_limits():
        pixels, paths = read_pictures(list(files), size, skipped)
    if not paths:
        example = min(skipped.items(), key=lambda item: item[1] == NOT_A_PICTURE, default=None)
        why = f" ({example[0]}: {example[1]})" if example else ""
        raise ValueError(printable(f"{folder} holds no readable picture{why}"))

    places = [files[path] for path in paths]
    level = layout.class_level(folder, set(places), containers)
    names = layout.class_names(layout.names_below(level, places))
    for empty in sorted(layout.names_below(level, subfolders) - set(names)):
        skipped[folder.joinpath(*level, empty)] = NO_CLASS
    classes = tuple(sorted(set(names.values()), key=layout.natural_order))
    number = {(*level, subfolder): classes.index(name) for subfolder, name in names.items()}
    labels = torch.tensor([number.get(place[: len(level) + 1], len(classes)) for place in places])
    return Pictures(to_channels(pixels), labels, classes, skipped)


def read_pictures(
    paths: list[Path], size: int, skipped: dict[Path, str]
) -> tuple[NDArray[np.uint8], list[Path]]:
    """The pixels (N, size, size, 3), and the N files that gave them. The rest go in `skipped`."""
    pixels = np.empty((len(paths), size, size, 3), np.uint8)
    kept: list[Path] = []
    whites: dict[int, int] = {}  # of each deep grey, by its row
    faint: dict[int, bool] = {}
    others = (path for path in paths if path.suffix.lower() not in picture_files.SUFFIXES)
    checkpoints = filter(picture_files.is_checkpoint, others)
    grids = {grid for path in checkpoints for grid in picture_files.sample_grids(path)}
    for path, outcome in zip(paths, read_files(paths, size), strict=True):
        if path in grids:
            skipped[path] = OWN_FILE
        elif isinstance(outcome, str):
            skipped[path] = outcome
        else:
            pixels[len(kept)], faint[len(kept)] = outcome.pixels, outcome.faint
            if outcome.white:
                whites[len(kept)] = outcome.white
            kept.append(path)

    # Deep greys share one white, so that a dark picture stays darker than a bright one.
    white = max(whites.values(), default=0)
    rows = [row for row in whites if whites[row] < white]
    for row, again in zip(rows, read_files([kept[row] for row in rows], size, white), strict=True):
        if isinstance(again, str):
            raise ValueError(f"{printable(kept[row])} changed while it was read: {again}")
        pixels[row], faint[row] = again.pixels, again.faint
    blank = [row for row in faint if faint[row]]
    if not blank:
        return pixels[: len(kept)], kept
    if len(blank) >= len(kept) / 10:  # a few may be dark frames, but these are the data
        example = printable(kept[blank[0]])
        raise ValueError(f"{len(blank):,} of {len(kept):,} pictures, such as {example}: {BLANK}")
    skipped.update((kept[row], BLANK) for row in blank)
    return np.delete(pixels[: len(kept)], blank, 0), [path for path in kept if path not in skipped]


def read_files(paths: list[Path], size: int, white: int | None = None) -> Iterator[Square | str]:
    """`read_file` on every core, in order, with a progress bar if it takes a while."""
    step = min(
        1 + len(paths) // 500, 64
    )  # handing a thread one small file costs as much as it saves
    batches = (paths[start : start + step] for start in range(0, len(paths), step))
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        read = pool.map(lambda batch: [read_file(path, size, white) for path in batch], batches)
        yield from progress_bar(chain.from_iterable(read), "reading", len(paths), delay=2)
    finally:
        pool.shutdown(cancel_futures=True)


def describe(pictures: Pictures) -> str:
    """A few lines of text: what was read, and by name every picture that was not."""
    n, channels, size, _ = pictures.pixels.shape
    count = len(pictures.classes)
    kinds = {0: "no labels", 1: "1 class"}.get(count, f"{count} classes")
    lines = [f"{n:,} {'grey' if channels == 1 else 'colour'} pictures at {size}×{size}, {kinds}"]
    if count:
        lines[0] += f": {', '.join(pictures.classes[:12])}{', …' if count > 12 else ''}"
    if count and (loose := int((pictures.labels == count).sum())):
        lines.append(f"{loose:,} of them lie in no subfolder, and train with no label")
    counted = {NOT_A_PICTURE: "of other kinds", OWN_FILE: "of models and their samples"}
    for reason, kind in counted.items():
        if paths := [path for path, why in pictures.skipped.items() if why == reason]:
            lines.append(f"left out: {len(paths):,} file(s) {kind}, such as {paths[0]}")
    named = ((path, why) for path, why in pictures.skipped.items() if why not in counted)
    lines += [f"left out {path}: {why}" for path, why in named]
    return "\n".join(map(printable, lines))
