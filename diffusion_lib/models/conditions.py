"""Conditions: from what the user asks for to the tensor that the network is told.

A condition is a module with a `config`, so that a checkpoint keeps it as it keeps a network.
"""

import numbers
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from diffusion_lib.models.codecs import Rescaled

Label = int | str


class Condition(nn.Module):
    """Nothing can be asked for, and the network is always told 0."""

    def __init__(self) -> None:
        super().__init__()
        self.config: dict[str, Any] = {}
        self.names: tuple[str, ...] = ()  # what there is to choose from, if that is a list

    @property
    def null(self) -> int | Tensor:
        """What the network is told when nothing is asked for."""
        return len(self.names)

    def encode(self, labels: Any) -> Tensor:
        """One request or several, as a tensor (N, …)."""
        raise ValueError("this model was trained without labels: ask for n samples instead")

    def decode(self, conditions: Tensor) -> Any:
        """Requests that `encode` turns into these."""
        return None

    def at_random(self, n: int, seed: int) -> Tensor | None:
        """n encoded requests, for a network that never saw the null. None if it cannot be done."""
        return None


class Classes(Condition):
    """The network is told a class's position, and the null is the position after the last.

    `numbered` classes were whole numbers in the data, so a number never means a position.
    """

    def __init__(self, names: Sequence[str], numbered: bool = False) -> None:
        super().__init__()
        self.names, self.numbered = tuple(names), numbered
        self.config = {"names": self.names, "numbered": numbered}
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise ValueError("the classes must be a list of names")

    def encode(self, labels: Any) -> Tensor:
        """Names or positions. A number is a name where it can be; a tensor holds positions."""
        given = labels.cpu() if isinstance(labels, Tensor) else labels
        listed = [plain(label) for label in np.atleast_1d(np.asarray(given, dtype=object))]
        names: dict[Label, int] = {name: index for index, name in enumerate(self.names)}
        positions = {} if self.numbered else {index: index for index in range(len(self.names))}
        by_number: dict[int, int] = {}
        if self.numbered or not isinstance(labels, Tensor):
            by_number = {int(n): i for i, n in enumerate(self.names) if n.lstrip("-").isdecimal()}
        known = names | positions | by_number  # type: ignore[operator]
        for label in listed:
            if not isinstance(label, numbers.Integral | str) or label not in known:
                raise ValueError(f"no label {label!r}; choose from {self.choices()}")
        as_name = [n for n in listed if n in by_number and by_number[n] != n]
        as_position = [n for n in listed if n in positions and n not in by_number]
        if as_name and as_position:
            raise ValueError(
                f"{as_name[0]} is a class's name, but {as_position[0]} can only be a position: "
                f"choose from {self.choices()}"
            )
        return torch.tensor([known[label] for label in listed], dtype=torch.long)

    def decode(self, conditions: Tensor) -> list[str]:
        return [self.names[position] for position in conditions.tolist()]

    def choices(self) -> str:
        more = f" and {len(self.names) - 30} more" if len(self.names) > 30 else ""
        return ", ".join(self.names[:30]) + more

    def at_random(self, n: int, seed: int) -> Tensor:
        return torch.from_numpy(np.random.default_rng(seed).integers(len(self.names), size=n))


def plain(label: Any) -> Any:
    """A label as Python's own number, or as text with its accents in one form."""
    if isinstance(label, Tensor | np.generic) and label.ndim == 0:
        label = label.item()
    if isinstance(label, bool) or (isinstance(label, float) and label.is_integer()):
        return int(label)
    return unicodedata.normalize("NFC", label) if isinstance(label, str) else label


class Vectors(Condition):
    """The network is told `size` standardised numbers. The null lies far outside the data."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.config = {"size": size}
        self.size, self.units = size, Rescaled((size,), double=True)

    @property
    def null(self) -> Tensor:
        return torch.full((self.size,), -5.0)

    def encode(self, labels: Any) -> Tensor:
        """Rows (N, size) in the labels' own units, or one such row."""
        try:
            given = labels.detach().cpu() if isinstance(labels, Tensor) else labels
            rows = torch.from_numpy(np.asarray(given).astype(float))
        except TypeError, ValueError:
            rows = torch.tensor(torch.nan)
        rows = torch.atleast_1d(rows)
        if rows.ndim == 1 and len(rows) % self.size == 0:  # as the command gives them
            rows = rows.view(-1, self.size)
        if rows.ndim != 2 or rows.shape[-1:] != (self.size,) or not rows.isfinite().all():
            raise ValueError(f"this model's labels are rows of {self.size} finite number(s)")
        return self.units.encode(rows)

    def decode(self, conditions: Tensor) -> Tensor:
        return self.units.decode(conditions)


CONDITIONS: dict[str, type[Condition]] = {
    kind.__name__: kind for kind in (Condition, Classes, Vectors)
}
