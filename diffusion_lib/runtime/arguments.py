"""Checks of what a caller asks for. Each refusal is a ValueError of one line."""

import numbers
from collections.abc import Mapping

MAX_SEED = 2**32 - 1


def choose[Choice](what: str, name: str, choices: Mapping[str, Choice]) -> Choice:
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"no {what} {name!r}; choose from {', '.join(choices)}")
    return choices[name]


def require_number(name: str, value: float, low: float, high: float) -> None:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low} to {high}, not {value!r}")


def first_line(error: BaseException) -> str:
    """Another program's error, short enough to quote."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"


def require_whole(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
