"""`train`: a recipe in the training loop, with progress, checkpoints and a grid of samples."""

import math
import time
from pathlib import Path

import torch
from tqdm import tqdm

from diffusion_lib.models.checkpoints import Model, load, save
from diffusion_lib.models.devices import pick_device
from diffusion_lib.models.files import check_writable
from diffusion_lib.models.images import save_grid
from diffusion_lib.models.prepare import prepare
from diffusion_lib.models.recipes import Distillation, Recipe, recipe_for
from diffusion_lib.models.run import Run
from diffusion_lib.models.sampling import sample

SAVE_EVERY = 10.0  # seconds
REPORT_EVERY = 10  # steps: reading a loss makes the CPU wait for a GPU


def train(
    recipe: str | Recipe | Distillation,
    out: str | Path,
    *,
    target: str | None = None,
    schedule: str | None = None,
    teacher: str | Path | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    overwrite: bool = False,
) -> Model:
    """Train a U-Net on MNIST. Write it to `out`, and a grid of its samples beside that.

    If the run is stopped, the same call takes it up from the last saved step.
    """
    if isinstance(recipe, str):
        recipe = recipe_for(recipe, target, schedule, teacher)
    elif target or schedule or teacher:
        raise ValueError("a recipe object has its own target, schedule or teacher: set them there")
    out = Path(out).expanduser()
    check_writable(out)
    grid, unfinished = Path(f"{out}.png"), Path(f"{out}.resume")
    check_writable(grid)
    # A grid beside an unfinished run is that run's own, since the checkpoint is written last.
    for path in [out] if unfinished.exists() else [out, grid]:
        if path.exists() and not overwrite:
            raise ValueError(f"{path} exists: choose another name, or replace it with --overwrite")

    run = prepare(recipe, seed, pick_device(device))
    if unfinished.exists():
        run.read(unfinished)
    finish(run, recipe.name, unfinished)
    classes = run.model.classes
    save_grid(sample(run.model, classes * 8, seed=0), grid, columns=len(classes))
    save(run.model, out, torch.float16)
    unfinished.unlink()
    return load(out, device)


def finish(run: Run, name: str, unfinished: Path) -> None:
    """Take the run's remaining steps, and keep `unfinished` up to date."""
    record, recent = run.model.training, []
    saved = time.monotonic()
    started = saved - record["seconds"]
    layout = "{desc} {percentage:3.0f}% |{bar}| {n}/{total}, {remaining} left{postfix}"
    with tqdm(
        desc=name, initial=run.step, total=run.steps, bar_format=layout, mininterval=1
    ) as bar:
        for value in run.losses():
            recent.append(value)
            if run.step % REPORT_EVERY and run.step < run.steps:
                continue
            if not math.isfinite(mean := float(torch.stack(recent).mean())):
                kept = f"; the last good state is in {unfinished}" * unfinished.exists()
                raise ValueError(
                    f"the loss became {mean} by step {run.step}: lower the learning rate{kept}"
                )
            bar.set_postfix_str(f"loss {mean:.4f}", refresh=False)
            bar.update(len(recent))
            recent.clear()
            record["seconds"] = round(time.monotonic() - started, 1)
            if time.monotonic() - saved >= SAVE_EVERY or run.step == run.steps:
                run.write(unfinished)
                saved = time.monotonic()
