"""Networks from diffusers, as denoisers for the course's own samplers."""

import warnings
from typing import Any

from torch import Tensor

from diffusion_lib.denoisers import Denoiser
from diffusion_lib.schedules import Level
from diffusion_lib.targets import Estimate, estimate_from_eps

CIFAR = "google/ddpm-cifar10-32"  # predicts ε on the linear schedule, with no labels


def foreign_estimate(unet: Any, x: Tensor, level: Level) -> Estimate:
    """Ask an ε-predicting `UNet2DModel`. It takes whole timesteps, and wraps its answer."""
    return estimate_from_eps(unet(x, level.t.long()).sample, x, level)


def foreign_denoiser(unet: Any) -> Denoiser:
    return lambda x, level: foreign_estimate(unet, x, level)


def published_unet(name: str = CIFAR) -> Any:
    """A model from the Hugging Face hub or from a folder. The first use downloads it."""
    try:
        from diffusers import UNet2DModel
    except ImportError:
        raise ValueError(
            "diffusers is not installed: run `%pip install diffusers` in a cell, and try again"
        ) from None
    try:
        with warnings.catch_warnings(action="ignore"):  # the hub's notes to diffusers' authors
            return UNet2DModel.from_pretrained(name, use_safetensors=True, low_cpu_mem_usage=False)
    except OSError:
        raise ValueError(
            f"{name} is not on this computer and could not be downloaded: "
            "run this once while you are online"
        ) from None
