"""The pictures in the README: its banner, and a thumbnail taken from each lesson."""

import base64
import io

import nbformat
import torch
from PIL import Image, ImageOps

import diffusion_lib as dl
from authoring import ROOT
from authoring.notebooks import SOURCES, built_path
from diffusion_lib.models.images import tile, to_picture
from diffusion_lib.samplers import noise_source, trajectory

FIGURES = ROOT / "figures"


def banner() -> Image.Image:
    """Four runs of the shipped model, with time going to the right."""
    model, draw_noise = dl.load("mnist"), noise_source((4, 1, 28, 28), seed=0)
    denoiser = model.denoiser([2, 0, 2, 7], model.defaults.guidance, model.defaults.guide_between)
    levels = model.schedule.levels(26)
    states = list(trajectory(denoiser, model.defaults.step, draw_noise(), levels, draw_noise))[::2]
    runs = torch.stack([state.x for state in states], 1).flatten(0, 1)
    return to_picture(tile(runs, len(states), gap=1, fill=1), zoom=2)


def rebuild(prefixes: tuple[str, ...]) -> None:
    if "noise_to_digits".startswith(prefixes):
        banner().save(FIGURES / "noise_to_digits.png")
    for source in (source for source in SOURCES if source.name.startswith(prefixes)):
        cells = nbformat.read(built_path(source), as_version=4).cells
        (cell,) = (cell for cell in cells if "thumbnail" in cell.metadata.get("tags", []))
        picture = Image.open(io.BytesIO(base64.b64decode(cell.outputs[-1].data["image/png"])))
        thumbnail = ImageOps.pad(picture.convert("RGB"), (400, 160), color="white")
        thumbnail.save(FIGURES / f"{source.stem}.png")
