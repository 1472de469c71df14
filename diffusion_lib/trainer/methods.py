"""The methods of training. Each makes a `Run` of its own kind of recipe."""

from collections.abc import Callable
from typing import Any

from diffusion_lib.models.recipes import AnyRecipe
from diffusion_lib.runtime.arguments import MAX_SEED, require_number, require_whole
from diffusion_lib.trainer import from_scratch, from_teacher
from diffusion_lib.trainer.run import Job, Run

METHODS: dict[str, Callable[[Any, Job], Run]] = {
    "from scratch": from_scratch.prepare,
    "from a teacher": from_teacher.prepare,
}


def prepare(recipe: AnyRecipe, job: Job) -> Run:
    """A run that has taken no step yet."""
    require_whole("seed", job.seed, 0, MAX_SEED)
    require_whole("the recipe's steps", recipe.steps, 1, 10**9)
    require_whole("the recipe's batch_size", recipe.batch_size, 2, 8192)
    require_number("the recipe's learning_rate", recipe.learning_rate, 0, 10**6)
    require_number("the recipe's ema_decay", recipe.ema_decay, 0, 0.99999)
    return METHODS[recipe.method](recipe, job)
