"""Taking up an unfinished run, if it is the one that was asked for."""

import dataclasses
from pathlib import Path
from typing import Any

import torch

from diffusion_lib.models.checkpoints import agree, contents, lifted
from diffusion_lib.models.recipes import SIZES, AnyRecipe, as_json, edition_of, from_json
from diffusion_lib.runtime.arguments import first_line
from diffusion_lib.runtime.tensors import Tensors, read_tensors
from diffusion_lib.trainer.methods import prepare
from diffusion_lib.trainer.run import Job, Run
from diffusion_lib.trainer.sizing import own_fields

# What the user chooses beside a recipe's name. The rest of a named recipe may change in a release.
CHOICES = ("name", "target", "schedule", "teacher")

Record = dict[str, Any]  # a checkpoint's `training`


class AnotherRun(ValueError):
    """The unfinished run is not the one that was asked for, or cannot be read."""


def request(recipe: AnyRecipe, minutes: float | None) -> Record:
    """What was asked for. A run's own recipe may be resized, or be of an earlier release."""
    asked = {"asked": {"recipe": as_json(recipe), "own": own_fields(recipe)}}
    return asked if minutes is None else asked | {"minutes": float(minutes)}


def resumed(path: Path, asked: AnyRecipe, job: Job, minutes: float | None) -> Run:
    """The run in `path`, at its last saved step and with the recipe that it stored."""
    try:
        tensors, description = read_tensors(path, "checkpoint")
    except ValueError as error:
        raise AnotherRun(str(error)) from None
    try:
        record = lifted(description)["training"]
        changed = changes_to_request(record, asked, minutes)
        if not changed:
            run = prepare(stored_recipe(record["recipe"], asked), job)
            keys = "seed", "data", "teacher", "network"
            changed = [key for key in keys if record.get(key) != run.model.training.get(key)]
        if not changed:
            run.restore(tensors, description)
            changed = changes_to_code(tensors, run)
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise AnotherRun(f"{path} is not a run that fits this one ({first_line(error)})") from None
    if changed:
        raise AnotherRun(
            f"{path} holds an unfinished run with another recipe, seed or data "
            f"(what differs: {'; '.join(changed)})"
        )
    return run


def changes_to_request(record: Record, asked: AnyRecipe, minutes: float | None) -> list[str]:
    """In words. A field that was left to the recipe's name, then and now, is no change."""
    before = record.get("asked") or inferred_request(record, asked)
    now = as_json(asked)
    if before["recipe"]["name"] != asked.name:
        return [f"recipe was {before['recipe']['name']}, and is {asked.name}"]
    then = as_json(from_json(type(asked), before["recipe"]))
    compared = {*CHOICES, *before["own"], *own_fields(asked)} - ({"steps"} if minutes else set())
    changed = [
        f"recipe's {field} was {then[field]}, and is {now[field]}"
        for field in now
        if field in compared and then[field] != now[field]
    ]
    return changed + ["time in minutes"] * (record.get("minutes") != minutes)


def inferred_request(record: Record, asked: AnyRecipe) -> Record:
    """Up to 0.3.0, a run kept only the recipe that it followed, and its name's edition."""
    recipe, now = dict(record["recipe"]), as_json(asked)
    if "minutes" in record and recipe["name"] == asked.name == "quick" and "network" not in record:
        for size in SIZES:
            resized = as_json(dataclasses.replace(asked, **size.changes))
            if all(recipe[field] == resized[field] for field in size.changes):
                recipe |= {field: now[field] for field in size.changes}
    same_edition = record.get("edition") == edition_of(asked)
    return {"recipe": recipe, "own": list(now) if same_edition else []}


def changes_to_code(stored: Tensors, run: Run) -> list[str]:
    """The user's own pieces that have kept their names, and answer otherwise."""
    ours, _ = contents(run.model, torch.float32)
    return [
        piece
        for piece in ("network", "target")
        if (key := f"probe.{piece}") in stored
        and not (key in ours and agree(ours[key], stored[key]))
    ]


def stored_recipe(stored: Record, asked: AnyRecipe) -> AnyRecipe:
    """A file only names the user's choices, so those come from the recipe that was asked for."""
    fields = {field.name for field in dataclasses.fields(asked)}
    choices = {name: getattr(asked, name) for name in fields.intersection(CHOICES)}
    return dataclasses.replace(from_json(type(asked), stored), **choices)
