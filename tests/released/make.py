"""How `checkpoints/` was made. It runs only with release 0.2.0 on the path, in an empty folder."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import safetensors.torch
import torch
from cases import CHECKPOINTS, DRAWINGS, RUNS, write_pictures
from diffusion_lib.models.run import Run

import diffusion_lib as dl
from diffusion_lib.mlp import MLP
from diffusion_lib.models.settings import Settings
from diffusion_lib.schedules import from_alpha_bars
from diffusion_lib.targets import V

os.environ.update(DIFFUSION_DEVICE="cpu", DIFFUSION_PRECISION="float32")
torch.manual_seed(0)
write = Run.write


def write_and_stop(run, path):
    """The weights are nudged, so that a run that starts again cannot reach the same end."""
    with torch.no_grad():
        for weight in run.networks.parameters():
            weight += 0.05 * torch.randn_like(weight)
    write(run, path)
    raise KeyboardInterrupt


write_pictures(Path("pictures"))
for name, arguments in RUNS.items():
    out = f"{name}.safetensors"
    with (
        patch("diffusion_lib.models.train.SAVE_EVERY", 0),
        patch.object(Run, "write", write_and_stop),
        suppress(KeyboardInterrupt),
    ):
        dl.train(out=out, **arguments)
    shutil.copy(f"{out}.resume", CHECKPOINTS)
    dl.train(out=out, **arguments)
    shutil.copy(out, CHECKPOINTS)
    shutil.copy(out, "teacher.safetensors")

schedule = from_alpha_bars("mine", torch.linspace(0.99, 0.001, 30))
points = dl.Model(MLP(width=8, depth=2), schedule, V, (2,), defaults=Settings("ddim", 10))
dl.save(points, CHECKPOINTS / "points.safetensors")

samples = {
    name: dl.sample(dl.load(CHECKPOINTS / f"{Path(name).parent}.safetensors"), seed=0, **options)
    for name, options in DRAWINGS.items()
}
safetensors.torch.save_file(samples, CHECKPOINTS / "samples.safetensors")
