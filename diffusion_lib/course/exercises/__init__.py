"""For each exercise: the right answer, a way to test one, and the usual wrong answers."""

from diffusion_lib.course.exercises import capstone, ddpm_loops, part_1, part_2
from diffusion_lib.course.exercises.kinds import Exercise, Stage

EXERCISES: dict[str, Exercise | Stage] = {**part_1.EXERCISES, **part_2.EXERCISES, **capstone.STAGES}
EXERCISES |= ddpm_loops.STAGES
