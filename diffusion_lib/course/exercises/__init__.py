"""For each exercise: the right answer, a way to test one, and the usual wrong answers.

A file here that is named `lesson_…` is found by itself, and lists its own in `EXERCISES`.
"""

import importlib
import pkgutil

from diffusion_lib.course.exercises import capstone, part_1, part_2
from diffusion_lib.course.exercises.kinds import Exercise, Stage, merged

LESSONS = [
    importlib.import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
    if module.name.startswith("lesson_")
]
EXERCISES: dict[str, Exercise | Stage] = merged(
    capstone.STAGES, *(module.EXERCISES for module in (part_1, part_2, *LESSONS))
)
