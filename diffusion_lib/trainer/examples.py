"""The user's data, in any form, checked and made ready to train on."""

import math
import numbers
import os
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from diffusion_lib.data.folder import Pictures, describe, read_folder
from diffusion_lib.data.in_memory import as_numbers, class_names, is_dataset, read_dataset
from diffusion_lib.data.layout import MAX_CLASSES, natural_order
from diffusion_lib.mlp import MLP
from diffusion_lib.models.codecs import Codec, Pixels, Rescaled
from diffusion_lib.models.conditions import Classes, Condition, Vectors, plain
from diffusion_lib.runtime.tensors import fingerprint
from diffusion_lib.unet import UNet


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

    def in_the_rows_of(self, network: Any) -> Examples:
        """To fine-tune a network of ours on some of its numbered classes, each keeps its row."""
        rows: Any = network.config["classes"] if isinstance(network, UNet | MLP) else 0
        every = [str(number) for number in range(rows)]
        if not self.condition.config.get("numbered") or not set(self.condition.names) < set(every):
            return self
        numbers = torch.tensor([int(name) for name in self.condition.names])
        return self._replace(conditions=numbers[self.conditions], condition=Classes(every, True))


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
    if is_dataset(data):
        names = class_names(data) if labels is None else None
        data, own_labels = read_dataset(data, size)
        labels = own_labels if labels is None else labels
    elif size is not None:
        raise ValueError("size is for a folder or a Dataset of PIL images: resize others yourself")
    if isinstance(data, Pictures):
        if labels is None:
            require_one_each(len(data.labels), len(data.pixels))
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
    extremes = codec.encode(torch.stack([values.amin(0), values.amax(0)]))
    reach = 1.5 * float(extremes.abs().max())  # samples may lie a little outside
    if not math.isfinite(reach):
        raise ValueError("data holds numbers too large to work with: divide them by a constant")
    return Examples(values, conditions, codec, condition, (-reach, reach))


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


def require_one_each(labels: int, examples: int) -> None:
    if labels != examples:
        raise ValueError(
            f"there are {labels:,} labels for {examples:,} examples: give one for each"
        )


def condition_of(labels: Any, n: int, names: Any = None) -> tuple[Condition, Tensor]:
    """Whole numbers and names are classes. Fractions, a column of floats, and rows are vectors."""
    if labels is None:
        return Condition(), torch.zeros(n, dtype=torch.long)
    if isinstance(labels, Tensor):
        labels = labels.tolist()
    table = np.asarray(labels, dtype=object)
    if table.ndim not in (1, 2):
        raise ValueError(f"labels must be a list (N,) or rows (N, K), not of shape {table.shape}")
    require_one_each(len(table), n)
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
