"""`check`: run a learner's function, and say what is wrong with it."""

import copy
import inspect
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.course.exercises.kinds import Exercise, Stage, Unanswered
from diffusion_lib.runtime.arguments import choose


class Verdict(NamedTuple):
    passed: bool
    message: str


class Checked(NamedTuple):
    """The function that a lesson goes on with, and whose it is."""

    function: Callable[..., Any]
    whose: str  # "your" or "the library's"

    def __call__(self, *arguments: Any) -> Any:
        # Copies, so that an answer which works in place cannot spoil the lesson's data.
        return self.function(*(a.clone() if isinstance(a, Tensor) else a for a in arguments))


def check(name: str, answer: Callable[..., Any]) -> Checked:
    """Print the verdict. Return the answer if it is right, and the library's version if not."""
    exercise = choose("exercise", name, EXERCISES)
    verdict = judge(exercise, answer)
    if verdict.passed:
        print(f"✓ {verdict.message} The lesson goes on with your function.")
        return Checked(answer, "your")
    print(f"{verdict.message}\nUntil it passes, the lesson goes on with the library's version.")
    return Checked(exercise.solution, "the library's")


def results(function: Callable[..., Any], exercise: Exercise) -> list[Any]:
    return [function(*copy.deepcopy(case)) for case in exercise.cases]


def gradients(function: Callable[..., Any], exercise: Exercise) -> list[Any]:
    """For each case, the gradient in the inputs that ask for one. Equal losses can differ in it."""
    found = []
    for case in copy.deepcopy(exercise.cases):
        inputs = [value for value in case if isinstance(value, Tensor) and value.requires_grad]
        found.append(torch.autograd.grad(function(*case), inputs) if inputs else ())
    return found


def parts(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def agree(ours: list[Any], theirs: list[Any]) -> bool:
    pairs = [
        pair
        for a, b in zip(ours, theirs, strict=True)
        for pair in zip(parts(a), parts(b), strict=True)
    ]
    return all(
        a.shape == b.shape and torch.allclose(a.double(), b.double(), rtol=2e-4, atol=2e-5)
        for a, b in pairs
    )


def form_problem(given: Any, expected: Any) -> str | None:
    """Why the two cannot even be compared, if they cannot."""
    if len(parts(given)) != len(parts(expected)):
        return f"Return {len(parts(expected))} tensor(s), not {len(parts(given))} value(s)."
    for ours, theirs in zip(parts(given), parts(expected), strict=True):
        if not isinstance(ours, Tensor):
            return f"Return a tensor, not {type(ours).__name__}: stay with torch operations."
        if ours.ndim and not theirs.ndim:
            return f"Return one number, not shape {tuple(ours.shape)}: take the mean."
        if ours.shape != theirs.shape:
            return f"Your result has shape {tuple(ours.shape)}; it needs {tuple(theirs.shape)}."
        if not ours.isfinite().all():
            return (
                "Your result holds NaN or infinity. Look for a division by 0, or the root of a "
                "negative number: is a ratio upside down?"
            )
        if theirs.requires_grad and not ours.requires_grad:
            return "No gradient reaches the network: do not use .item(), .detach() or no_grad."
    return None


def judge(exercise: Exercise | Stage, answer: Callable[..., Any]) -> Verdict:
    try:
        with torch.random.fork_rng(devices=[]):  # the same verdict each time, and no side effect
            torch.default_generator.manual_seed(0)
            if isinstance(exercise, Exercise):
                return compare_with_edge(exercise, answer)
            fault = exercise.fault(answer)
            return Verdict(not fault, f"✗ {fault}" if fault else "Correct.")
    except Unanswered:
        return Verdict(False, "○ Not answered yet: your function returns nothing.")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        filename = getattr(getattr(inspect.unwrap(answer), "__code__", None), "co_filename", None)
        lines = [frame.line for frame in frames if frame.filename == filename]
        where = f"\n  at: {lines[-1]}" if lines else ""
        return Verdict(False, f"✗ Your function raised {type(error).__name__}: {error}{where}")


def compare_with_edge(exercise: Exercise, answer: Callable[..., Any]) -> Verdict:
    verdict = compare(exercise, answer)
    if verdict.passed and exercise.edge:
        case, advice = exercise.edge
        if not judge(exercise._replace(cases=[case], edge=None), answer).passed:
            return Verdict(False, f"✗ {advice}")
    return verdict


def compare(exercise: Exercise, answer: Callable[..., Any]) -> Verdict:
    expected = results(exercise.solution, exercise)
    given, again = results(answer, exercise), results(answer, exercise)
    if all(result is None or result is ... for result in given):
        raise Unanswered
    for ours, theirs in zip(given, expected, strict=True):
        if problem := form_problem(ours, theirs):
            return Verdict(False, f"✗ {problem}")
    slopes = gradients(answer, exercise)

    def same_as(function: Callable[..., Any], values: list[Any]) -> bool:
        return agree(given, values) and agree(slopes, gradients(function, exercise))

    if same_as(exercise.solution, expected):
        return Verdict(True, "Correct.")
    if not agree(given, again):
        return Verdict(
            False, "✗ Your result changes between calls: use only the noise you are given."
        )
    for advice, mistake in exercise.mistakes.items():
        if same_as(mistake, results(mistake, exercise)):
            return Verdict(False, f"✗ {advice}")
    if agree(given, expected):
        return Verdict(False, "✗ The value is right, but not its gradient: check what you detach.")
    return Verdict(False, f"✗ Not right yet. {first_difference(exercise, given, expected)}")


def first_difference(exercise: Exercise, given: list[Any], expected: list[Any]) -> str:
    case, ours, theirs = next(
        (case, a.detach().flatten(), b.detach().flatten())
        for case, yours, right in zip(exercise.cases, given, expected, strict=True)
        for a, b in zip(parts(yours), parts(right), strict=True)
        if not agree([a], [b])
    )
    worst = int((ours - theirs).abs().argmax())
    inputs = []
    for name, value in zip(inspect.signature(exercise.solution).parameters, case, strict=True):
        if isinstance(value, int | float | Tensor):
            numbers = torch.as_tensor(value).flatten()
            if len(numbers) in (1, len(ours)):
                inputs.append(f"{name} = {numbers[worst % len(numbers)]:.4g}")
    where = f"With {', '.join(inputs)}" if inputs else "On a test batch"
    return f"{where}, you give {ours[worst]:.4g} where {theirs[worst]:.4g} is right."
