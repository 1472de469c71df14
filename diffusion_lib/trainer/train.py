"""`train`: a recipe in the training loop, with progress, checkpoints and a grid of samples."""

import math
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import torch
from tqdm import tqdm

from diffusion_lib.data.folder import Pictures, describe, read_folder
from diffusion_lib.models.checkpoints import SHIPPED, Model, load, save
from diffusion_lib.models.copies import nearest, verdict
from diffusion_lib.models.images import save_grid
from diffusion_lib.models.recipes import Distillation, Recipe, recipe_for
from diffusion_lib.models.sampling import sample
from diffusion_lib.runtime.devices import pick_device
from diffusion_lib.runtime.files import check_writable
from diffusion_lib.trainer.prepare import prepare
from diffusion_lib.trainer.run import Run

SAVE_EVERY = 10.0  # seconds
REPORT_EVERY = 10  # steps: reading a loss makes the CPU wait for a GPU


def train(
    recipe: str | Recipe | Distillation,
    out: str | Path,
    *,
    target: str | None = None,
    schedule: str | None = None,
    teacher: str | Path | None = None,
    data: str | Path | None = None,
    size: int | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    overwrite: bool = False,
) -> Model:
    """Train on MNIST, or on the folder `data`. Write the model to `out`, and samples beside it.

    If the run is stopped, the same call takes it up from the last saved step.
    """
    if isinstance(recipe, str):
        recipe = recipe_for(recipe, target, schedule, teacher)
    elif target or schedule or teacher:
        raise ValueError("a recipe object has its own target, schedule or teacher: set them there")
    if data is not None and isinstance(recipe, Distillation):
        raise ValueError(
            "distillation needs no data: train on the folder, and make that the teacher"
        )
    if size is not None and data is None:
        raise ValueError("size is for a folder of pictures: give data too")
    if str(out) in SHIPPED:
        raise ValueError(f"{out} is the name of a shipped model: call yours {out}.safetensors")
    out = Path(out).expanduser()
    grid, unfinished = Path(f"{out}.png"), Path(f"{out}.resume")
    for path in out, grid, unfinished:
        check_writable(path)
    # A grid beside an unfinished run is that run's own, since the checkpoint is written last.
    for path in [out] if unfinished.exists() else [out, grid]:
        if path.exists() and not overwrite:
            raise ValueError(
                f"{path} exists: choose another name, or "
                "replace it with --overwrite (in Python, overwrite=True)"
            )

    device = pick_device(device)
    pictures = None if data is None else read_folder(data, 32 if size is None else size)
    if pictures:
        print(describe(pictures), flush=True)
    run = prepare(recipe, seed, device, pictures)
    if unfinished.exists():
        with suppress(ValueError) if overwrite else nullcontext():  # another run's may be replaced
            run.read(unfinished)
    finish(run, recipe.name, unfinished)
    run.model.training.update(show_samples(run.model, pictures, grid))
    save(run.model, out, torch.float16)
    unfinished.unlink()
    return load(out, device)


def show_samples(model: Model, pictures: Pictures | None, path: Path) -> dict[str, float]:
    """A column for each of the first classes.

    Given pictures, each row stands above its nearest ones, and the share of copies is returned.
    """
    columns = min(len(model.classes), 20) or 10
    columns *= max(1, 10 // columns)
    labels = torch.arange(columns).repeat(4 if pictures else 8)
    told = labels % len(model.classes) if model.classes else None
    samples = sample(model, told, n=len(labels), seed=0)
    if not pictures:
        save_grid(samples, path, columns)
        return {}
    found = nearest(samples, pictures.pixels)
    pairs = [images.unflatten(0, (-1, columns)) for images in (samples, found.images)]
    gap = torch.zeros_like(pairs[0])
    save_grid(torch.stack([*pairs, gap], 1).flatten(0, 2)[:-columns], path, columns)
    print(verdict(found))
    print(f"In {path.name}, each row of samples is above its nearest training pictures.")
    return {"copies": float(found.is_copy.float().mean())}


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
                kept = f"; the last good state is in {unfinished}" if unfinished.exists() else ""
                raise ValueError(
                    f"the loss became {mean} by step {run.step}: "
                    f"start again with a lower learning rate{kept}"
                )
            bar.set_postfix_str(f"loss {mean:.4f}", refresh=False)
            bar.update(len(recent))
            recent.clear()
            record["seconds"] = round(time.monotonic() - started, 1)
            if time.monotonic() - saved >= SAVE_EVERY or run.step == run.steps:
                run.write(unfinished)
                saved = time.monotonic()
