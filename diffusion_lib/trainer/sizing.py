"""`minutes`: the network that makes the most of a given time on this machine."""

import dataclasses
import itertools
import time

from diffusion_lib.models.recipes import RECIPES, SIZES, AnyRecipe, Recipe, as_json
from diffusion_lib.trainer.methods import prepare
from diffusion_lib.trainer.run import Job


def sized_for(minutes: float, recipe: AnyRecipe, job: Job) -> AnyRecipe:
    """Time a few steps, then take the largest network that would still get enough of them.

    Whatever the user has set in the recipe is kept.
    """
    affordable = 60 * minutes / seconds_a_step(recipe, job)
    if isinstance(recipe, Recipe) and recipe.name == "quick" and job.network is None:
        size = [size for size in SIZES if size.from_steps <= affordable][-1]
        free = size.changes.keys() - own_fields(recipe)
        recipe = dataclasses.replace(recipe, **{field: size.changes[field] for field in free})
        affordable /= size.cost
    return dataclasses.replace(recipe, steps=max(1, round(affordable)))


def own_fields(recipe: AnyRecipe) -> list[str]:
    """Those in which it departs from the recipe of its name: all, if the name is the user's."""
    named = as_json(RECIPES[recipe.name]) if recipe.name in RECIPES else {}
    return [name for name, value in as_json(recipe).items() if (name, value) not in named.items()]


def seconds_a_step(recipe: AnyRecipe, job: Job) -> float:
    """The quickest of a few, since the first ones set things up."""
    run = prepare(dataclasses.replace(recipe, steps=8), job)
    clock = [time.perf_counter() for value in run.losses() if value.item() is not None]
    return min(after - before for before, after in itertools.pairwise(clock))
