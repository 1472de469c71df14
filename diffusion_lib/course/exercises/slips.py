"""Name a slip that no exercise lists, by experimenting on the learner's function."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from diffusion_lib.course.exercises.kinds import Case, Exercise, Function
from diffusion_lib.course.exercises.trials import (
    Outcome,
    attempt,
    changed,
    close,
    describe,
    gives,
    inputs_of,
    is_small,
    outcome_of,
)

NOT_FINITE = (
    "Your result holds NaN or infinity. Look for a division by 0, or the root or logarithm of a "
    "negative number: is a ratio upside down?"
)
MISUSES: dict[str, Callable[[Any], Any]] = {  # what may be done to one input by mistake
    "Check the sign in front of `{}`.": lambda value: -value,
    "You square `{}` once too often.": lambda value: value**2,
    "You take a root of `{}` that does not belong.": lambda value: torch.as_tensor(value).sqrt(),
    "You use 1 − {0} where `{0}` belongs.": lambda value: 1 - value,
    "Do not clip `{}`: here it can be any number.": lambda value: value.clamp(-1, 1),
    "Do not detach `{}`: its gradient is needed.": lambda value: value.detach(),
}


def name_slip(exercise: Exercise, answer: Function, case: Case, outcome: Outcome) -> str:
    """Advice for an answer whose `outcome` on this case is wrong."""
    right = outcome_of(exercise, exercise.solution, case)
    if not gives(exercise, answer, case, outcome):
        return "Your result changes between calls: draw no noise, and use only what you are given."
    if advice := misused_input(exercise, answer):
        return advice
    if not all(value.isfinite().all() for value in outcome.values):
        return f"{NOT_FINITE}\n  with: {describe(inputs_of(exercise, case))}"
    if close(outcome.values, right.values, exercise.tolerance):
        return "The value is right, but not its gradient: check what you detach."
    return (
        wrong_weights(exercise, answer)
        or clamped(exercise, answer)
        or ignored_input(exercise, answer, case, outcome)
        or wrong_value(exercise, case, outcome, right)
    )


def misused_input(exercise: Exercise, answer: Function) -> str | None:
    """Is it the right formula, with two inputs swapped or with one altered?"""

    def swap(a: str, b: str, inputs: dict[str, Any]) -> dict[str, Any]:
        return {a: inputs[b], b: inputs[a]}

    def alter(name: str, misuse: Callable[[Any], Any], inputs: dict[str, Any]) -> dict[str, Any]:
        return {name: misuse(inputs[name])}

    def solution_after(changes: Callable[..., dict[str, Any]], *case: Any) -> Any:
        return exercise.solution(*changed(exercise, case, changes(inputs_of(exercise, case))))

    names = inputs_of(exercise, exercise.cases[0])
    suspects: dict[str, Callable[..., dict[str, Any]]] = {
        f"`{a}` and `{b}` are swapped.": partial(swap, a, b)
        for a, b in itertools.combinations(names, 2)
    }
    for (advice, misuse), name in itertools.product(MISUSES.items(), names):
        suspects[advice.format(name)] = partial(alter, name, misuse)
    tried = [(case, attempt(exercise, answer, case)) for case in exercise.cases]
    for advice, changes in suspects.items():
        if all(gives(exercise, partial(solution_after, changes), *pair) for pair in tried):
            return advice
    return None


def ignored_input(exercise: Exercise, answer: Function, case: Case, outcome: Outcome) -> str | None:
    right = attempt(exercise, exercise.solution, case)
    for name, value in inputs_of(exercise, case).items():
        if isinstance(value, float | Tensor):
            other = changed(exercise, case, {name: value / 2})
            matters = not gives(exercise, exercise.solution, other, right)
            if matters and gives(exercise, answer, other, outcome):
                return f"Your result does not depend on `{name}`, and it must."
    return None


def clamped(exercise: Exercise, answer: Function) -> str | None:
    """Is it the right result, cut off at some value?"""
    for case in exercise.cases:
        if isinstance(outcome := attempt(exercise, answer, case), Exception):
            continue
        right = outcome_of(exercise, exercise.solution, case)
        for ours, theirs in zip(outcome.values, right.values, strict=True):
            low, high = ours.min(), ours.max()
            if len(ours.unique()) < 3 or close([ours], [theirs], exercise.tolerance):
                continue
            if close([ours], [theirs.clamp(low, high)], exercise.tolerance):
                below = low - theirs.min() > theirs.max() - high
                side, limit = ("below", low) if below else ("above", high)
                return f"Your result is clamped {side} at {limit:.4g}. The right one goes further."
    return None


def relations(
    ours: Tensor, theirs: Tensor, settings: dict[str, Tensor]
) -> Iterator[tuple[str, Tensor]]:
    """Ways in which our numbers may have come from the right ones, and what each would give."""
    yield "is missing", 0 * theirs
    yield "has the wrong sign", -theirs
    factor = (ours * theirs).sum() / theirs.square().sum()
    yield f"is {factor:.3g} times what it should be", factor * theirs
    yield "lacks a square root", theirs**2
    yield "has a square root too many", theirs.sqrt()
    yield "is upside down", 1 / theirs
    yield "is 1 minus what it should be", 1 - theirs
    for name, value in settings.items():
        factors = {name: value, f"(1 − {name})": 1 - value}
        factors |= {f"√{factor_name}": factor.sqrt() for factor_name, factor in factors.items()}
        for factor_name, factor in factors.items():
            yield f"has a factor {factor_name} too many", theirs * factor
            yield f"lacks a factor {factor_name}", theirs / factor
            yield f"is multiplied by {factor_name}, and should be divided", theirs * factor**2
            yield f"is divided by {factor_name}, and should be multiplied", theirs / factor**2
    offset = (ours - theirs).mean()
    yield f"is too {'large' if offset > 0 else 'small'} by {offset.abs():.3g}", theirs + offset


def relation(ours: Tensor, theirs: Tensor, settings: dict[str, Tensor]) -> str | None:
    for words, values in relations(ours, theirs, settings):
        if torch.allclose(ours, values, rtol=1e-3, atol=1e-5):
            return words
    return None


def weights_of(exercise: Exercise, function: Function, case: Case) -> Tensor | None:
    """(inputs, parts): what each input is multiplied by. None if it is no weighted sum of them."""
    inputs = {name: inputs_of(exercise, case)[name] for name in exercise.linear_in}
    rows = []
    for chosen in inputs:
        alone = {name: torch.full_like(value, name == chosen) for name, value in inputs.items()}
        outcome = attempt(exercise, function, changed(exercise, case, alone))
        if isinstance(outcome, Exception):
            return None
        rows.append(torch.stack([value.flatten()[0] for value in outcome.values]))
    weights = torch.stack(rows)
    sums = torch.stack(list(inputs.values()), -1) @ weights
    return weights if gives(exercise, function, case, Outcome(list(sums.unbind(-1)), [])) else None


def wrong_weights(exercise: Exercise, answer: Function) -> str | None:
    """Read off what each input is multiplied by, and say which weights are wrong, and how."""
    if not exercise.linear_in:
        return None
    settings, found, right = [], [], []
    for case in exercise.cases:
        inputs = inputs_of(exercise, case)
        if all(map(is_small, inputs.values())):
            ours, theirs = (weights_of(exercise, f, case) for f in (answer, exercise.solution))
            if ours is not None and theirs is not None:
                settings.append({n: v for n, v in inputs.items() if n not in exercise.linear_in})
                found.append(ours)
                right.append(theirs)
    if len(found) < 3:  # too few to tell one relation from another
        return None
    numbers = {
        name: torch.tensor([float(setting[name]) for setting in settings])
        for name, value in settings[0].items()
        if not torch.as_tensor(value).ndim
    }
    all_ours, all_theirs, lines = torch.stack(found), torch.stack(right), []
    count = all_ours.shape[2]
    for part, (row, name) in itertools.product(range(count), enumerate(exercise.linear_in)):
        ours, theirs = all_ours[:, row, part], all_theirs[:, row, part]
        if (off := (ours - theirs).abs() > exercise.tolerance).any():
            i = int(off.nonzero()[0])
            where = f" in your {('first', 'second')[part]} result" if count > 1 else ""
            lines.append(
                f"The weight of `{name}`{where} {relation(ours, theirs, numbers) or 'is wrong'}: "
                f"with {describe(settings[i])} it is {ours[i]:.4g}, where {theirs[i]:.4g} is right."
            )
    if 0 < len(lines) < all_ours[0].numel():
        lines.append("The rest is right.")
    return "\n  ".join(lines)


def wrong_value(exercise: Exercise, case: Case, outcome: Outcome, right: Outcome) -> str:
    """The last resort. Numbers are given only if every input can be."""
    part, ours, theirs = next(
        (part, a.flatten(), b.flatten())
        for part, (a, b) in enumerate(zip(outcome.values, right.values, strict=True))
        if not close([a], [b], exercise.tolerance)
    )
    result = f"{('first', 'second')[part]} result" if len(right.values) > 1 else "result"
    inputs = inputs_of(exercise, case)
    if all(map(is_small, inputs.values())):
        rows = {n: v for n, v in inputs.items() if torch.as_tensor(v).shape == ours.shape}
        how = relation(ours, theirs, rows) if len(ours) > 2 else None
        i = int((ours - theirs).abs().argmax())
        return (
            f"Your {result} {how or 'is not right yet'}. With {describe(inputs)}, you give "
            f"{ours[i]:.4g} where {theirs[i]:.4g} is right"
        ) + (f" (entry {i})." if len(ours) > 1 else ".")
    if case is not exercise.cases[0]:
        return (
            f"Your {result} is right on the first test, but not with {describe(inputs)}. "
            "Check how the shapes broadcast, and clamp nothing."
        )
    return f"Your {result} is not right yet. Compare it with the hint, line by line."
