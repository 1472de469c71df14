"""What makes the library a course: exercise checks, training cells and recorded results."""

from diffusion_lib.course.checks import check
from diffusion_lib.course.results import experiment, recorded
from diffusion_lib.course.resuming import may_stop, resumable, stoppable
from diffusion_lib.runtime.files import unused

__all__ = ["check", "experiment", "may_stop", "recorded", "resumable", "stoppable", "unused"]
