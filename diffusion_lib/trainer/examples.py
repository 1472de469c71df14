"""The user's data, in any form, checked and made ready to train on."""

import math
import numbers
import os
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from diffusion_lib.data.folder import SIZES, Pictures, describe, read_folder
from diffusion_lib.data.layout import MAX_CLASSES, MAX_FILES, natural_order
from diffusion_lib.data.viewing import to_channels, to_square
from diffusion_lib.models.codecs import Codec, Pixels, Rescaled
from diffusion_lib.models.conditions import Classes, Condition, Vectors, plain
from diffusion_lib.runtime.arguments import first_line
from diffusion_lib.runtime.devices import own_randomness
from diffusion_lib.runtime.tensors import fingerprint

MAX_NUMBERS = 2_500_000_000  # in a data set: as many as the largest folder holds


class Examples(NamedTuple):
    """A data set, with the codec and the condition that were fitted to it."""

    values: Tensor  # (N, …), in the user's units
    conditions: Tensor  # (N, …), as the network is told them
    codec: Codec
    condition: Condition
    data_range: tuple[float, float]  # of the encoded values

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    @property
    def are_pictures(self) -> bool:
        return len(self.shape) == 3

    def identity(self) -> list[str]:
        """What tells this data from any other."""
        return [fingerprint(self.values, self.conditions), *self.condition.names]


def examples_of(data: Any, labels: Any = None, size: int | None = None) -> Examples:
    """From a folder, `Pictures`, a tensor, an array, a table or a torch `Dataset`."""
    if isinstance(data, str | os.PathLike):
        if labels is not None:
            raise ValueError("a folder's labels are its subfolders: leave labels out")
        data, size = read_folder(os.fspath(data), 32 if size is None else size), None
        print(describe(data), flush=True)
    if isinstance(data, torch.utils.data.DataLoader):
        raise ValueError("data is a DataLoader: give its .dataset, since train makes the batches")
    if isinstance(data, tuple) and not isinstance(data, Pictures):
        raise ValueError("data is a tuple: give its parts as data=… and labels=…")
    names: Any = None
    if isinstance(data, torch.utils.data.Dataset):
        names = getattr(data, "classes", None) if labels is None else None
        data, own_labels = read_dataset(data, size)
        labels = own_labels if labels is None else labels
    elif size is not None:
        raise ValueError("size is for a folder or a Dataset of PIL images: resize others yourself")
    if isinstance(data, Pictures):
        if labels is None:
            condition = Classes(data.classes) if data.classes else Condition()
            return Examples(data.pixels, data.labels, Pixels(), condition, (-1.0, 1.0))
        data = data.pixels

    values = as_numbers(data, "data")
    check_shape(values)
    condition, conditions = condition_of(labels, len(values), names)
    if values.ndim == 4 and values.dtype == torch.uint8:
        return Examples(values, conditions, Pixels(), condition, (-1.0, 1.0))
    fits_float32 = values.dtype == torch.float32 or values.element_size() < 4
    values = values.float() if fits_float32 else values.double()
    if values.ndim == 4:
        return Examples(values, conditions, Rescaled.spanning(values), condition, (-1.0, 1.0))
    codec = Rescaled.standardising(values)
    reach = 1.5 * float(codec.encode(values).abs().max())  # samples may lie a little outside
    if not math.isfinite(reach):
        raise ValueError("data holds numbers too large to work with: divide them by a constant")
    return Examples(values, conditions, codec, condition, (-reach, reach))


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
            wanted: Any = float if array.dtype == object else array.dtype.newbyteorder("=")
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


def check_shape(values: Tensor) -> None:
    shape = tuple(values.shape)
    if values.ndim < 2 or not values.numel():
        hint = ": for one column, give data[:, None]" if values.ndim == 1 and len(values) else ""
        raise ValueError(f"data must be rows (N, D) or pictures (N, C, H, W), not {shape}{hint}")
    if values.ndim == 4 and shape[1] > 4 >= shape[3]:
        raise ValueError(
            f"pictures must be (N, C, H, W), and {shape} has its channels last: "
            "give torch.as_tensor(data).permute(0, 3, 1, 2)"
        )
    if len(values) == 1 and values.ndim != 4:
        raise ValueError(f"data of shape {shape} is one example: give one in each row")


def condition_of(labels: Any, n: int, names: Any = None) -> tuple[Condition, Tensor]:
    """Whole numbers and names are classes. Fractions, a column of floats, and rows are vectors."""
    if labels is None:
        return Condition(), torch.zeros(n, dtype=torch.long)
    if isinstance(labels, Tensor):
        labels = labels.tolist()
    table = np.asarray(labels, dtype=object)
    if table.ndim not in (1, 2) or len(table) != n:
        found = (
            f"{len(table):,} labels" if table.ndim in (1, 2) else f"labels of shape {table.shape}"
        )
        raise ValueError(f"there are {found} for {n:,} examples: give one for each")
    column = [plain(label) for label in table.reshape(n, -1)[:, 0]]
    numbered = all(isinstance(label, numbers.Integral) for label in column)
    measured = table.size > n or (table.ndim == 2 and isinstance(table[0, 0], float | np.floating))
    if measured or not (numbered or any(isinstance(label, str) for label in column)):
        rows = as_numbers(table, "labels").reshape(n, -1)
        vectors = Vectors(rows.shape[1])
        vectors.units = Rescaled.standardising(rows)
        return vectors, vectors.encode(rows)
    if not numbered and not all(isinstance(label, str) for label in column):
        other = next(label for label in column if not isinstance(label, str))
        raise ValueError(f"labels must be all names or all numbers, but one is {other!r}")
    found_labels = sorted(set(column), key=None if numbered else natural_order)
    if len(found_labels) > MAX_CLASSES:
        raise ValueError(f"labels has more than {MAX_CLASSES:,} classes, which is the limit")
    position = {label: index for index, label in enumerate(found_labels)}
    named = names is not None and found_labels == list(range(len(names)))
    listed = [str(plain(name)) for name in (names if named else found_labels)]
    return Classes(listed, numbered and not named), torch.tensor([position[c] for c in column])


def read_dataset(dataset: Any, size: int | None) -> tuple[Any, list[Any] | None]:
    """All of a `Dataset` whose items are examples, or pairs (example, label)."""
    streams = isinstance(dataset, torch.utils.data.IterableDataset)
    items = iter(dataset) if streams else map(dataset.__getitem__, range(len(dataset)))
    examples: list[Any] = []
    labels: list[Any] = []
    with own_randomness(0):  # so that random transforms give the same data when a run goes on
        for item in items if not streams else islice(items, MAX_FILES + 1):
            example, *rest = item if isinstance(item, tuple | list) else [item]
            if isinstance(example, Image.Image):
                size = size_for(example) if size is None else size
                if size not in SIZES:
                    raise ValueError(f"size must be an even number from 8 to 64, not {size!r}")
                example = to_square(example, size).pixels
                decoded = True
            elif size is not None:
                raise ValueError("size is for PIL images, and this Dataset gives numbers")
            else:
                example, decoded = as_numbers(example, f"item {len(examples)} of data"), False
            if (
                not examples
                and not streams
                and len(dataset) * math.prod(example.shape) > MAX_NUMBERS
            ):
                raise ValueError(
                    f"data holds more than {MAX_NUMBERS:,} numbers, which is the limit"
                )
            examples.append(example)
            labels += [label.tolist() if hasattr(label, "tolist") else label for label in rest[:1]]
    if not examples or (streams and len(examples) > MAX_FILES):
        raise ValueError(f"a Dataset must hold an example, and a stream at most {MAX_FILES:,}")
    return to_channels(np.stack(examples)) if decoded else examples, labels or None


def size_for(image: Image.Image) -> int:
    """Small square pictures keep their size."""
    return image.width if image.width == image.height and image.width in SIZES else 32
