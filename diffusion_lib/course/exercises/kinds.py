"""The two kinds of exercise, and numbers to test them with."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Unanswered(Exception):
    """The learner's function returns nothing yet."""


class Exercise(NamedTuple):
    """It has one right result, so any way of writing it that gives that result passes."""

    solution: Callable[..., Any]
    cases: list[tuple[Any, ...]]
    mistakes: dict[str, Callable[..., Any]]  # what to say, and the wrong answer that earns it
    edge: tuple[tuple[Any, ...], str] | None = None  # an input that is needed later, and advice


class Stage(NamedTuple):
    """It has many right results, so an answer is judged by how it behaves."""

    solution: Callable[..., Any]
    fault: Callable[[Any], str | None]  # what is wrong with an answer, if anything
    mistakes: dict[str, Callable[..., Any]]


A, B, Z = torch.randn(3, 6, 2, generator=torch.Generator().manual_seed(0))
IMAGES = tuple(torch.randn(3, 2, 1, 4, 4, generator=torch.Generator().manual_seed(1)))
