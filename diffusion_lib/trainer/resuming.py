"""Taking up an unfinished run, if it is the one that was asked for."""

import dataclasses
from pathlib import Path

from diffusion_lib.models.checkpoints import agree, lifted
from diffusion_lib.models.recipes import RECIPES, AnyRecipe, as_json, edition_of, from_json
from diffusion_lib.runtime.arguments import first_line
from diffusion_lib.runtime.tensors import read_tensors
from diffusion_lib.trainer.methods import prepare
from diffusion_lib.trainer.run import Job, Run

# What the user chooses beside a recipe's name. The rest of a named recipe may change in a release.
CHOICES = ("name", "target", "schedule", "teacher")


class AnotherRun(ValueError):
    """The unfinished run is not the one that was asked for, or cannot be read."""


def resumed(path: Path, asked: Run, job: Job, minutes: float | None) -> Run:
    """The run in `path`, at its last saved step and with the recipe that it stored."""
    try:
        tensors, description = read_tensors(path, "checkpoint")
    except ValueError as error:
        raise AnotherRun(str(error)) from None
    try:
        record = lifted(description)["training"]
        recipe = stored_recipe(record["recipe"], asked.recipe)
        ours, theirs = as_json(asked.recipe), as_json(from_json(type(recipe), record["recipe"]))
        fields = CHOICES if minutes else chosen_fields(asked.recipe, record.get("edition"))
        changed = {
            "recipe": any(ours.get(field) != theirs.get(field) for field in fields),
            "time in minutes": record.get("minutes") != minutes,
            **{
                key: record.get(key) != asked.model.training.get(key)
                for key in ("seed", "data", "teacher", "network")
            },
        }
        if not any(changed.values()):
            run = asked if recipe == asked.recipe else prepare(recipe, job)
            run.restore(tensors, description)
            probe = tensors.get("probe.network")
            changed["network"] = probe is not None and not agree(run.model.probe(), probe)
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise AnotherRun(f"{path} is not a run that fits this one ({first_line(error)})") from None
    if any(changed.values()):
        what = ", ".join(name for name in changed if changed[name])
        raise AnotherRun(
            f"{path} holds an unfinished run with another recipe, seed or data "
            f"(what differs: {what})"
        )
    return run


def chosen_fields(asked: AnyRecipe, edition: str | None) -> list[str]:
    """All of them, unless the named recipe has changed since: then, those that the user set."""
    ours = as_json(asked)
    if edition == edition_of(asked):
        return list(ours)
    named = as_json(RECIPES[asked.name]) if asked.name in RECIPES else {}
    return [field for field in ours if field in CHOICES or ours[field] != named.get(field)]


def stored_recipe(stored: dict, asked: AnyRecipe) -> AnyRecipe:
    """A file only names the user's choices, so those come from the recipe that was asked for."""
    fields = {field.name for field in dataclasses.fields(asked)}
    choices = {name: getattr(asked, name) for name in fields.intersection(CHOICES)}
    return dataclasses.replace(from_json(type(asked), stored), **choices)
