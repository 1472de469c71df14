"""How a learner's function is called: alike in its check and in the lesson."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from diffusion_lib.course.exercises.kinds import Case, Fault, Function


def mapped(change: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    """`change(name, value)`, or that of each field of a named tuple such as a Batch or a Level."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        fields = zip(value._fields, value, strict=True)
        return type(value)(*(mapped(change, f"{name}.{key}", part) for key, part in fields))
    return change(name, value)


def call(function: Function, arguments: Case, dtype: torch.dtype | None = None) -> Any:
    """Call it on copies, so that working in place spoils nothing. Convert the result to `dtype`."""

    def copied(name: str, value: Any) -> Any:
        return value.clone() if isinstance(value, Tensor) else value

    result = function(*(mapped(copied, "", argument) for argument in arguments))
    if dtype is None or result is None or result is ...:
        return result
    try:
        return torch.as_tensor(result, dtype=dtype)
    except TypeError, ValueError:
        raise Fault(f"Return one tensor, not a {type(result).__name__}.") from None
