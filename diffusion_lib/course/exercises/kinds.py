"""The two kinds of exercise, and the two ways in which an answer does not pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

Function = Callable[..., Any]
Case = tuple[Any, ...]  # the arguments of one call
HALF = "Your factor of ½ makes no difference to the optimizer."


class Unanswered(Exception):
    """The learner's function returns nothing yet."""


class Fault(Exception):
    """The answer is wrong. The message is the advice."""


class Planted(NamedTuple):
    """The faulty function that an exercise's cell starts with, for the learner to mend."""

    function: Function  # it behaves as the one in the cell does
    symptom: str  # what goes wrong, and not why


@dataclass(frozen=True)
class Exercise:
    """It has one right result, so any way of writing it that gives that result passes."""

    solution: Function  # its parameters are named as in the lesson
    # Small round numbers first, since they may be printed; then every shape that the lesson uses.
    # Where an input requires a gradient, the gradients are compared too.
    cases: list[Case]
    mistakes: dict[str, Function]  # what to say, and the wrong answer that earns it
    # What to say to an otherwise right answer that fails on these cases, at the ends of the range.
    edges: dict[str, list[Case]] = field(default_factory=dict)
    variants: dict[str, Function] = field(default_factory=dict)  # a remark, and what also passes
    linear_in: tuple[str, ...] = ()  # the result is a weighted sum of these parameters
    dtype: torch.dtype | None = None  # if set, any precision or a list passes, and is converted
    tolerance: float = 1e-3  # absolute; it allows for float32, and for guards such as + 1e-8
    examine: Callable[[Function], None] | None = None  # a last test, which raises Fault
    planted: Planted | None = None
    # A piece of an error's text, and what it means here. It replaces the general advice.
    errors: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stage:
    """It has many right results, so an answer is judged by how it behaves."""

    solution: Function
    examine: Callable[[Function], str | None]  # raises Fault, or may return a remark
    dtype: torch.dtype | None = None  # as for an Exercise
    planted: Planted | None = None
    errors: dict[str, str] = field(default_factory=dict)  # as for an Exercise


def merged(*tables: Mapping[str, Exercise | Stage]) -> dict[str, Exercise | Stage]:
    """One table of exercises, in which no name hides another."""
    names = [name for table in tables for name in table]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"more than one exercise is named {', '.join(repeated)}")
    return {name: exercise for table in tables for name, exercise in table.items()}


def refuse(faults: dict[str, Any]) -> None:
    """Raise the first piece of advice whose condition holds."""
    for advice, found in faults.items():
        if found:
            raise Fault(advice)


def answered(result: Any) -> Any:
    """The result, unless the function has yet to return one."""
    if result is None or result is ...:
        raise Unanswered
    return result
