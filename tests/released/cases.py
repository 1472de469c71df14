"""What was asked of release 0.2.0. Every argument is spelled out, since defaults may change."""

from pathlib import Path

import numpy as np
from PIL import Image

from diffusion_lib.models.recipes import Distillation, Recipe
from diffusion_lib.models.settings import Settings

CHECKPOINTS = Path(__file__).with_name("checkpoints")

# The arguments of `dl.train` for each model. The paths are relative to the working folder.
RUNS = {
    "digits": {
        "recipe": Recipe(
            "quick",
            widths=(8, 8),
            depths=(1, 1),
            steps=20,
            batch_size=8,
            learning_rate=6e-3,
            target="v",
            schedule="cosine",
            optimizer="muon",
            decay="linear",
            weight_decay=0.05,
            t_focus=(0.58, 0.18),
            label_dropout=0.1,
            ema_decay=0.9,
            sampling=Settings("dpmpp2m", 5, 0.85, 1.55, (300, 750), bfloat16=True),
            compile=False,
        ),
    },
    "folder": {
        "recipe": Recipe(
            "mine",
            widths=(8,),
            depths=(1,),
            steps=20,
            batch_size=4,
            learning_rate=6e-3,
            target="x0",
            schedule="linear",
            optimizer="adam",
            decay="cosine",
            weight_decay=0.1,
            t_focus=None,
            label_dropout=0.25,
            ema_decay=0.9,
            sampling=Settings("ddim", 4, 1.0, 1.0, None, bfloat16=False),
            compile=False,
        ),
        "data": "pictures",
        "size": 8,
        "seed": 5,
    },
    "student": {
        "recipe": Distillation(
            "1step",
            steps=20,
            batch_size=4,
            learning_rate=1e-3,
            teacher="teacher.safetensors",  # a copy of the "folder" model
            start=750,
            guidance=1.08,
            critic_pace=5.0,
            ema_decay=0.9,
            compile=False,
        ),
    },
}

# The options of `dl.sample` for each drawing, by the name that it has in samples.safetensors.
DRAWINGS = {
    "first/defaults": {"labels": [3]},
    "digits/defaults": {"labels": [3, 1]},
    "digits/ddim": {"labels": 7, "n": 1, "sampler": "ddim", "steps": 4, "guidance": 2.0},
    "digits/ddpm": {"n": 1, "sampler": "ddpm", "steps": 7},
    "folder/defaults": {"labels": ["cat", "dog"]},
    "folder/positions": {"labels": [1, 0], "sampler": "dpmpp2m", "steps": 6, "eta": 0.0},
    "student/defaults": {"labels": ["dog", "cat"]},
    "student/unlabelled": {"n": 4},
    "points/defaults": {"n": 16},
    "points/ddpm": {"n": 16, "sampler": "ddpm"},
}


def write_pictures(folder: Path) -> None:
    """Six cats and six dogs: 8×8 colour ramps, which no reader needs to resize."""
    for index in range(12):
        path = folder / ("cat", "dog")[index % 2] / f"{index:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.arange(8 * 8 * 3).reshape(8, 8, 3) * (index + 1) % 256
        Image.fromarray(pixels.astype(np.uint8)).save(path)
