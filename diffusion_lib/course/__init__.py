"""What makes the library a course: exercise checks, recorded results and the working copy."""

from diffusion_lib.course.checks import check
from diffusion_lib.course.results import experiment, recorded
from diffusion_lib.runtime.files import unused

__all__ = ["check", "experiment", "recorded", "unused"]
