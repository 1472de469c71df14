"""One call of a function on one case of an exercise: what went in, and what came out."""

import inspect
import io
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from diffusion_lib.course.exercises.calling import call, mapped
from diffusion_lib.course.exercises.kinds import Case, Exercise, Fault, Function, answered, refuse

NO_GRADIENT = (
    "No gradient gets through your function, so nothing would learn. On the way from its input to "
    "its result, use no NumPy, .item(), .detach(), torch.tensor() or no_grad."
)


class Outcome(NamedTuple):
    values: list[Tensor]  # one for each part of the result
    gradients: list[Tensor]  # one for each input that requires it


def inputs_of(exercise: Exercise, case: Case) -> dict[str, Any]:
    """Each input by its name, such as `x` or `level.noise`."""
    inputs: dict[str, Any] = {}
    for name, value in zip(inspect.signature(exercise.solution).parameters, case, strict=True):
        mapped(inputs.setdefault, name, value)
    return inputs


def changed(exercise: Exercise, case: Case, changes: dict[str, Any]) -> Case:
    """The case with other values for some of its inputs."""
    names = inspect.signature(exercise.solution).parameters
    return tuple(mapped(changes.get, *pair) for pair in zip(names, case, strict=True))


def parts(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def check_form(result: Any, right: Any) -> None:
    """Refuse a result that the lesson could not use in place of the right one."""
    if isinstance(right, tuple):
        if len(parts(result)) != len(right):
            raise Fault(f"Return {len(right)} tensors with a comma between them, as asked.")
    elif isinstance(result, tuple | list):
        raise Fault(f"Return 1 tensor, not a {type(result).__name__}.")
    for ours, theirs in zip(parts(result), parts(right), strict=True):
        if not isinstance(ours, Tensor):
            raise Fault(f"Return a tensor, not {type(ours).__name__}: stay with torch operations.")
        shape, right_shape = tuple(ours.shape), tuple(theirs.shape)
        wrong_type = (
            f"Your result is {ours.dtype}, and the lesson needs {theirs.dtype}, like the inputs. "
            "Do not convert them, or go through NumPy."
        )
        refuse(
            {
                f"Return one number, not shape {shape}: take the mean.": shape and not right_shape,
                f"Your result has shape {shape}; it needs {right_shape}.": shape != right_shape,
                NO_GRADIENT: theirs.requires_grad and not ours.requires_grad,
                wrong_type: ours.dtype != theirs.dtype,
            }
        )


def outcome_of(exercise: Exercise, function: Function, case: Case) -> Outcome:
    """Call it, and take the gradients too: equal losses can differ in those."""
    result = answered(call(function, case, exercise.dtype))
    check_form(result, call(exercise.solution, case, exercise.dtype))
    values = parts(result)
    learning: list[Tensor] = []
    for value in inputs_of(exercise, case).values():
        if isinstance(value, nn.Module):
            learning += value.parameters()
        elif isinstance(value, Tensor) and value.requires_grad:
            learning.append(value)
    if not learning:
        return Outcome(values, [])
    gradients = torch.autograd.grad(values[0].sum(), learning, materialize_grads=True)
    return Outcome([value.detach() for value in values], list(gradients))


def attempt(exercise: Exercise, function: Function, case: Case) -> Outcome | Exception:
    """The outcome or the error. What the function prints is dropped, as it is called often."""
    try:
        with redirect_stdout(io.StringIO()):
            return outcome_of(exercise, function, case)
    except Exception as error:
        return error


def close(ours: list[Tensor], theirs: list[Tensor], tolerance: float) -> bool:
    return len(ours) == len(theirs) and all(
        a.shape == b.shape and torch.allclose(a, b, rtol=2e-4, atol=tolerance, equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )


def gives(exercise: Exercise, function: Function, case: Case, outcome: Outcome | Exception) -> bool:
    """Whether the function has this outcome on this case."""
    if isinstance(outcome, Exception):
        return False
    own = attempt(exercise, function, case)
    return isinstance(own, Outcome) and close(
        own.values + own.gradients, outcome.values + outcome.gradients, exercise.tolerance
    )


def is_small(value: Any) -> bool:
    return isinstance(value, int | float) or isinstance(value, Tensor) and value.numel() <= 6


def written(numbers: Any) -> str:
    if isinstance(numbers, Tensor):
        return written(numbers.tolist())
    return f"[{', '.join(map(written, numbers))}]" if isinstance(numbers, list) else f"{numbers:g}"


def describe(inputs: dict[str, Any]) -> str:
    """The inputs in full if all are small, and otherwise the shapes of the tensors."""
    in_full = all(map(is_small, inputs.values()))
    return ", ".join(
        f"{name} = {written(value)}"
        if in_full or not torch.as_tensor(value).ndim
        else f"{name} of shape {tuple(torch.as_tensor(value).shape)}"
        for name, value in inputs.items()
        if isinstance(value, int | float | Tensor)
    )
