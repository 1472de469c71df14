"""Data that the user holds in Python: arrays, lists and torch's datasets."""

import math
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

from diffusion_lib.data.folder import SIZES
from diffusion_lib.data.layout import MAX_FILES
from diffusion_lib.data.viewing import to_channels, to_square
from diffusion_lib.runtime.arguments import first_line
from diffusion_lib.runtime.devices import own_randomness

MAX_NUMBERS = 2_500_000_000  # in a data set: as many as the largest folder holds


def as_numbers(given: Any, what: str) -> Tensor:
    """A tensor on the CPU that holds only finite, real numbers."""
    try:
        if isinstance(given, list) and given and isinstance(given[0], Tensor):
            given = torch.stack(given)
        if not isinstance(given, Tensor):
            array = (
                np.ma.filled(given.astype(float), np.nan)
                if np.ma.is_masked(given)
                else np.asarray(given)
            )
            wanted: Any = float if array.dtype.kind in "OU" else array.dtype.newbyteorder("=")
            given = torch.from_numpy(np.require(array, wanted, ["C", "W"]))
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{what} must be numbers of one shape ({first_line(error)})") from None
    values: Tensor = given.detach().cpu().to_dense()
    if values.is_complex() or values.numel() > MAX_NUMBERS:
        raise ValueError(f"{what} must be real numbers, and at most {MAX_NUMBERS:,} of them")
    if values.is_floating_point() and values.ndim and not (finite := values.isfinite()).all():
        rows = (~finite.reshape(len(values), -1).all(1)).nonzero()
        raise ValueError(
            f"{what} holds NaN or infinity in {len(rows):,} row(s), the first being row "
            f"{int(rows[0])}: drop those rows, or fill them in"
        )
    return values


def is_dataset(data: Any) -> bool:
    """Whether it is a `Dataset`, or a list of PIL images or of pairs (example, label)."""
    first = data[0] if isinstance(data, list) and data else None
    example = first[0] if isinstance(first, tuple) and first else None
    return (
        isinstance(data, Dataset)
        or any(isinstance(item, Image.Image) for item in (first, example))
        or getattr(example, "ndim", 0) > 0
    )


def class_names(dataset: Any) -> list[str] | None:
    """The names that torchvision's datasets have, even through a split or a join."""
    if isinstance(dataset, Subset):
        return class_names(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        first, *others = map(class_names, dataset.datasets)
        if any(names != first for names in others):
            raise ValueError("the joined datasets number their classes differently: give labels")
        return first
    return getattr(dataset, "classes", None)


def read_dataset(dataset: Any, size: int | None) -> tuple[Any, list[Any] | None]:
    """All the examples, and their labels if they have any. PIL images become bytes of `size`."""
    is_stream = isinstance(dataset, IterableDataset)
    count = MAX_FILES + 1 if is_stream else len(dataset)
    items = islice(dataset, count) if is_stream else map(dataset.__getitem__, range(count))
    examples: list[Any] = []
    labels: list[Any] = []
    with own_randomness(0):  # so that random transforms give the same data when a run goes on
        for item in items:
            example, *rest = item if isinstance(item, tuple | list) else [item]
            if isinstance(example, dict):
                raise ValueError(
                    "a Dataset must give examples or pairs (example, label), not dicts"
                )
            if isinstance(example, Image.Image):
                size = size_for(example, size)
                example = to_square(example, size).pixels
            elif size is not None:
                raise ValueError("size is for PIL images, and this Dataset gives numbers")
            elif not isinstance(example, Tensor):
                example = as_numbers(example, f"item {len(examples)} of data")
            examples.append(example)
            if (len(examples) if is_stream else count) * math.prod(example.shape) > MAX_NUMBERS:
                raise ValueError(f"data holds over {MAX_NUMBERS:,} numbers, which is the limit")
            labels += [label.tolist() if hasattr(label, "tolist") else label for label in rest[:1]]
    if not examples or (is_stream and len(examples) > MAX_FILES):
        raise ValueError(f"a Dataset must hold an example, and a stream at most {MAX_FILES:,}")
    return to_channels(np.stack(examples)) if size else examples, labels or None


def size_for(image: Image.Image, size: int | None) -> int:
    """Unless a size is given, small square pictures keep theirs."""
    if size is None:
        return image.width if image.width == image.height and image.width in SIZES else 32
    if not isinstance(size, int) or size not in SIZES:
        raise ValueError(f"size must be an even number from 8 to 64, not {size!r}")
    return size
