"""`check`: run a learner's function, and say what is wrong with it."""

import dis
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import torch

from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.course.exercises.calling import call
from diffusion_lib.course.exercises.comparison import agree, compare
from diffusion_lib.course.exercises.kinds import Exercise, Fault, Stage, Unanswered
from diffusion_lib.runtime.arguments import choose
from diffusion_lib.runtime.devices import set_up_cpu

LIBRARIES = ("diffusion_lib", "numpy", "torch")
ERROR_ADVICE = {  # a piece of an error's text, and what it means in an exercise
    "numpy()": "Stay with torch operations: no gradient passes through NumPy.",
    "converted to Python scalars": "`math` and `float` take one number. On a tensor, use torch.",
    "cannot be converted to Scalar": "That is a whole tensor, not one number. Use torch on it.",
    "Boolean value of Tensor": "`if`, `min` and `max` take one number. Try `.clamp`.",
    "must be Tensor, not": "That is a plain number. Use `math`, or `** 0.5` for a root.",
    "must match the size": "The shapes do not line up. `a[:, None]` adds an axis of length 1, "
    "and each further `None` adds another.",
    "not implemented for 'Long'": "That needs floats. `rand_like(a)` copies a's whole-number type: "
    "use `torch.rand(a.shape)`, or `a.float()`.",
    "expected a nonnegative input": "That is the root of a negative number. Is a ratio upside "
    "down, or a difference the wrong way round?",
    "bitwise_xor": "A power is written `**`, not `^`.",
    "for ^": "A power is written `**`, not `^`.",
    "inplace operation": "Write `h = h + …`, not `h += …`: the gradient needs the old value.",
    "graph a second time": "Call `backward` once for each loss, and only in the training loop.",
    "'Output'": "The call returns an object, and the tensor is its `.sample`.",
}


class Verdict(NamedTuple):
    passed: bool
    message: str


@dataclass(frozen=True)
class Checked:
    """The function that a lesson goes on with, and whose it is. Call it as you would that."""

    function: Callable[..., Any]
    whose: str  # "your" or "the library's"
    dtype: torch.dtype | None = None  # what the result is converted to, if it is

    def __call__(self, *arguments: Any) -> Any:
        return call(self.function, arguments, self.dtype)


def check(name: str, answer: Callable[..., Any]) -> Checked:
    """Test the function `answer` as the exercise `name`, and print the verdict.

    Returns the answer if it is right, and the library's version if not.
    """
    exercise = choose("exercise", name, EXERCISES)
    set_up_cpu()  # some lessons train without ever loading a model
    verdict = judge(exercise, answer)
    if verdict.passed:
        print(f"✓ {verdict.message} The lesson goes on with your function.")
        return Checked(answer, "your", exercise.dtype)
    print(f"{verdict.message}\nUntil it passes, the lesson goes on with the library's version.")
    return Checked(exercise.solution, "the library's")


def judge(exercise: Exercise | Stage, answer: Callable[..., Any]) -> Verdict:
    """Whether `answer` passes, and what to tell the learner. Only an interrupt gets out."""
    verdict, planted = verdict_on(exercise, answer), exercise.planted
    if verdict.passed or not planted:
        return verdict
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        if isinstance(exercise, Exercise):
            unmended = agree(exercise, answer, planted.function)
        else:
            unmended = verdict == verdict_on(exercise, planted.function)
    if unmended:
        return Verdict(False, f"○ Not answered yet: the fault is still there. {planted.symptom}")
    return verdict


def verdict_on(exercise: Exercise | Stage, answer: Callable[..., Any]) -> Verdict:
    try:
        # The same verdict each time, and the lesson's random numbers stay as they were.
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            if isinstance(exercise, Exercise):
                remark = compare(exercise, answer)
            else:
                remark = exercise.examine(lambda *given: call(answer, given, exercise.dtype))
    except Unanswered:
        return Verdict(False, "○ Not answered yet: your function returns nothing.")
    except Exception as error:
        if is_placeholder(error):
            return Verdict(False, "○ Not answered yet: your function raises NotImplementedError.")
        return Verdict(False, f"✗ {explain(error, exercise.errors)}")
    return Verdict(True, f"Correct. {remark}" if remark else "Correct.")


def is_learners(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in LIBRARIES


def is_placeholder(error: Exception) -> bool:
    """Whether the learner wrote `raise NotImplementedError`. Torch raises it too, for faults."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    return (
        isinstance(error, NotImplementedError)
        and is_learners(frame)
        and instruction == "RAISE_VARARGS"
    )


def explain(error: Exception, own_advice: dict[str, str]) -> str:
    """The error, the learner's line that led to it, the inputs, and any advice."""
    text = str(error)
    if not isinstance(error, Fault):
        text = f"Your function raised {type(error).__name__}: {text}"
    frames = [pair for pair in traceback.walk_tb(error.__traceback__) if is_learners(pair[0])]
    lines = [frame.line for frame in traceback.StackSummary.extract(frames[-1:])]
    where = [f"at: {line}" for line in lines if line]
    known = [*own_advice.items(), *ERROR_ADVICE.items()]
    advice = [advice for piece, advice in known if piece in str(error)]
    return "\n  ".join([text, *where, *getattr(error, "__notes__", []), *advice[:1]])
