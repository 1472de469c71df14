"""`train`: a recipe in the training loop, with progress, checkpoints and a picture at the end."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from diffusion_lib.models.checkpoints import SHIPPED, contents, load
from diffusion_lib.models.images import png
from diffusion_lib.models.model import Model
from diffusion_lib.models.recipes import NEED_A_GPU, AnyRecipe, recipe_for
from diffusion_lib.runtime import devices
from diffusion_lib.runtime.arguments import require_number
from diffusion_lib.runtime.files import Exists, check_writable, reserved, write_atomically
from diffusion_lib.runtime.stopping import Stopped
from diffusion_lib.runtime.tensors import serialised
from diffusion_lib.schedules import Schedule
from diffusion_lib.targets import Target
from diffusion_lib.trainer.examples import examples_of
from diffusion_lib.trainer.methods import prepare
from diffusion_lib.trainer.progress import finish
from diffusion_lib.trainer.report import report
from diffusion_lib.trainer.resuming import AnotherRun, request, resumed
from diffusion_lib.trainer.run import Job, Run
from diffusion_lib.trainer.sizing import sized_for

MAX_MINUTES = 7 * 24 * 60


def train(
    recipe: str | AnyRecipe,
    out: str | Path,
    *,
    data: Any = None,
    labels: Any = None,
    size: int | None = None,
    network: nn.Module | None = None,
    target: str | Target | None = None,
    schedule: str | Schedule | None = None,
    teacher: str | Path | None = None,
    minutes: float | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    overwrite: bool = False,
) -> Model:
    """Train a model, write it to `out` and a picture of its samples to `out`.png, and return it.

    If the run is stopped, the same call takes it up from the last saved step.

    - `recipe`: a name such as "quick", or a recipe object.
    - `data`: a folder, a `Dataset`, pictures (N, C, H, W) or rows (N, D). By default, MNIST.
    - `labels`: for each example a whole number, a name or a row of numbers.
    - `size`: pixels a side, for a folder or a `Dataset` of PIL images: even, from 8 to 64.
    - `network`: any module with `forward(x, t, labels)`. A copy of it is trained.
    - `target`, `schedule`: a name or an object, in place of the recipe's.
    - `teacher`: the model that a one-step recipe distils.
    - `minutes`: train for about this long, in place of the recipe's steps.
    - `overwrite`: replace `out`, its picture, and an unfinished run that is not this one.
    """
    recipe = recipe_for(recipe, target, schedule, teacher)
    if data is None and (size is not None or labels is not None):
        raise ValueError("size and labels describe your own data: give data too")
    if data is not None and not recipe.takes_data:
        raise ValueError("distillation needs no data: train on the data, and make that the teacher")
    if minutes is not None:
        require_number("minutes", minutes, 0.01, MAX_MINUTES)
    if str(out) in SHIPPED:
        raise ValueError(f"{out} is the name of a shipped model: call yours {out}.safetensors")
    device = devices.pick_device(device, need_gpu=recipe.name in NEED_A_GPU)
    out = Path(out).expanduser()
    picture, unfinished = Path(f"{out}.png"), Path(f"{out}.resume")
    for path in out, picture, unfinished:
        check_writable(path)

    with reserved(out, picture, unfinished):
        check_writable(out, overwrite)
        # A picture beside an unfinished run may be that run's own, since `out` is written last.
        check_writable(picture, overwrite or unfinished.exists())
        try:
            examples = None if data is None else examples_of(data, labels, size)
            job = Job(seed, device, examples and examples.in_the_rows_of(network), network)
            run = begin(recipe, job, minutes, unfinished, overwrite)
            run.model.training.update(request(recipe, minutes))
            finish(run, unfinished, private_as=out)
            drawn, words, figures = report(run.model, job.data)
            run.model.training.update(figures)
            dtype = torch.float16 if network is None else torch.float32
            checkpoint = serialised("checkpoint", *contents(run.model, dtype))
            deliver({picture: png(drawn), out: checkpoint}, unfinished, overwrite)
        except KeyboardInterrupt:
            raise Stopped(
                "Stopped. Run it again, and it goes on from the last saved step."
            ) from None
        if words:
            print(f"In {picture.name}, {words}")
        return load(out, device, network=network, target=run.model.target)


def begin(
    recipe: AnyRecipe,
    job: Job,
    minutes: float | None,
    unfinished: Path,
    overwrite: bool,
) -> Run:
    """The unfinished run, if it is this one, or else a new run."""
    if unfinished.exists():
        try:
            run = resumed(unfinished, recipe, job, minutes)
        except AnotherRun as reason:
            if not overwrite:
                raise ValueError(
                    f"{reason}: repeat that command, choose another name, or replace it with "
                    "--overwrite (in Python, overwrite=True)"
                ) from None
            print(f"{reason}. It will be replaced: starting again from step 0.", flush=True)
        else:
            print(f"Going on from step {run.step:,} of {run.steps:,}.", flush=True)
            return run
    run = prepare(recipe if minutes is None else sized_for(minutes, recipe, job), job)
    contents(run.model, torch.float32)  # what cannot be saved is refused before the work
    if minutes is not None:
        print(f"For {minutes:g} minutes: {run.model}", flush=True)
    return run


def deliver(files: dict[Path, bytes], unfinished: Path, overwrite: bool) -> None:
    """Write the finished files, as private as the run's own state, and only then delete that."""
    for path, content in files.items():
        try:
            same = path.is_file() and path.read_bytes() == content
            write_atomically(path, content, overwrite or same, private_as=unfinished)
        except Exists:
            raise ValueError(
                f"{path} was made by something else meanwhile. The finished run is safe in "
                f"{unfinished}: move {path.name} away, and repeat the command"
            ) from None
    unfinished.unlink()
