"""Judge an answer to an exercise that has one right result."""

from contextlib import suppress

from diffusion_lib.course.exercises.calling import call
from diffusion_lib.course.exercises.kinds import Case, Exercise, Fault, Function, Unanswered
from diffusion_lib.course.exercises.slips import name_slip
from diffusion_lib.course.exercises.trials import Outcome, attempt, describe, gives, inputs_of


def compare(exercise: Exercise, answer: Function) -> str | None:
    """Raise what is wrong with the answer. If it passes, there may be a remark."""
    with suppress(Exception):  # once aloud, for a learner who debugs with print
        call(answer, exercise.cases[0])

    def failures(right: Function, cases: list[Case]) -> list[tuple[Case, Outcome | Exception]]:
        tried = [(case, attempt(exercise, answer, case)) for case in cases]
        return [pair for pair in tried if not gives(exercise, right, *pair)]

    if wrong := failures(exercise.solution, exercise.cases):
        for remark, variant in exercise.variants.items():
            if not failures(variant, exercise.cases):
                return remark
        raise diagnosis(exercise, answer, wrong)
    for advice, cases in exercise.edges.items():
        if failures(exercise.solution, cases):
            raise Fault(advice)
    if exercise.examine:
        exercise.examine(answer)
    return None


def agree(exercise: Exercise, answer: Function, other: Function) -> bool:
    """Whether the two give the same result on every case."""
    return all(
        gives(exercise, other, case, attempt(exercise, answer, case)) for case in exercise.cases
    )


def diagnosis(
    exercise: Exercise, answer: Function, wrong: list[tuple[Case, Outcome | Exception]]
) -> Exception:
    """The most useful thing to say about the cases that went wrong."""
    # Most cases are enough: a slip can take another form at an end, as index −1 does at t = 0.
    matches = {
        advice: sum(gives(exercise, mistake, *pair) for pair in wrong)
        for advice, mistake in exercise.mistakes.items()
    }
    best = max(matches, key=matches.__getitem__, default="")
    if best and matches[best] > len(wrong) / 2:
        return Fault(best)
    case, outcome = wrong[0]
    if isinstance(outcome, Outcome):
        return Fault(name_slip(exercise, answer, case, outcome))
    inputs = describe(inputs_of(exercise, case))
    if isinstance(outcome, Unanswered) and len(wrong) < len(exercise.cases):
        return Fault(f"Your function returns nothing with {inputs}.")
    if not isinstance(outcome, Fault) or case is not exercise.cases[0]:
        outcome.add_note(f"with: {inputs}")
    return outcome
