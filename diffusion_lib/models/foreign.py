"""Networks from diffusers, for the course's own samplers."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from diffusion_lib.denoisers import Denoiser, network_denoiser
from diffusion_lib.models.model import Model
from diffusion_lib.runtime.arguments import choose, first_line
from diffusion_lib.runtime.devices import own_randomness, pick_device
from diffusion_lib.schedules import Level, Schedule
from diffusion_lib.targets import EPS, X0, Estimate, V, estimate_from_eps

CIFAR = "google/ddpm-cifar10-32"  # predicts ε on the linear schedule, with no labels
PREDICTION_TYPES = {"epsilon": EPS, "sample": X0, "v_prediction": V}
# Where a repository keeps its network and its scheduler: in a pipeline's folders, or side by side.
CONFIGS = {
    "unet": ["unet/config.json", "config.json"],
    "scheduler": ["scheduler/scheduler_config.json", "scheduler_config.json"],
    "pipeline": ["model_index.json"],
}


def foreign_estimate(unet: Any, x: Tensor, level: Level) -> Estimate:
    """Ask an ε-predicting `UNet2DModel`, which wraps its answer."""
    return estimate_from_eps(unet(x, level.t).sample, x, level)


class Foreign(nn.Module):
    """A `UNet2DModel`, called as the course calls a network."""

    def __init__(self, unet: Any) -> None:
        super().__init__()
        self.unet = unet

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        config = self.unet.config
        t = t.round().long() if config.time_embedding_type == "learned" else t
        answer = self.unet(x, t, labels if config.num_class_embeds else None).sample
        return answer[:, : x.shape[1]]  # any further channels are a learned variance


def foreign_denoiser(unet: Any) -> Denoiser:
    """A network from `published_unet`, read through the target that its scheduler names."""
    target = choose("prediction_type", unet.config.get("predicts", "epsilon"), PREDICTION_TYPES)
    return network_denoiser(Foreign(unet), target)


def from_diffusers(name: str | Path = CIFAR, device: str | torch.device | None = None) -> Model:
    """A pipeline from the Hugging Face hub or from a folder, as a `Model` for `sample`.

    It must be one `UNet2DModel` on pixels. The schedule, the target and the clipping come from
    its scheduler's config. A learned variance is not used: each step brings its own.
    """
    scheduler = scheduler_of(name)
    config = scheduler.config
    target = choose("prediction_type", config.get("prediction_type", "epsilon"), PREDICTION_TYPES)
    limit = config.get("clip_sample_range", 1.0)
    unet = published_unet(name)
    size, classes = unet.config.sample_size, unet.config.num_class_embeds or 0
    if size is None:
        raise ValueError(f"{name} does not say how large its pictures are: it has no sample_size")
    return Model(
        Foreign(unet).to(pick_device(device)).eval().requires_grad_(False),
        Schedule(config.get("beta_schedule", "diffusers"), scheduler.betas.double()),
        target,
        (unet.config.in_channels, *((size, size) if isinstance(size, int) else size)),
        (-limit, limit) if config.get("clip_sample") else None,
        tuple(map(str, range(classes))),
    )


def scheduler_of(name: str | Path) -> Any:
    """The pipeline's own scheduler, which works out β from any of diffusers' formulas or lists."""
    schedulers, folder = import_diffusers().schedulers, folder_of(name)
    if not (config := read_config(folder, "scheduler")):
        raise ValueError(f"{name} has no scheduler_config.json: give the pipeline's whole folder")
    kind = str(config.get("_class_name"))
    try:
        scheduler = getattr(schedulers, kind).from_config(config)
    except Exception as error:  # each of diffusers' classes refuses in its own way
        raise ValueError(f"{name}'s scheduler cannot be set up: {first_line(error)}") from None
    if not hasattr(scheduler, "betas") or config.get("use_flow_sigmas"):
        raise ValueError(f"{name} uses {kind} with no schedule of β, which the course needs")
    if config.get("thresholding") or config.get("timestep_type") == "continuous":
        raise ValueError(f"{name} asks for thresholding or continuous time, which the course lacks")
    return scheduler


def published_unet(name: str | Path = CIFAR) -> Any:
    """The `UNet2DModel` in a folder or on the hub, from where the first use downloads it."""
    diffusers, folder = import_diffusers(), folder_of(name)
    config = read_config(folder, "unet")
    parts = [part for part, kind in read_config(folder, "pipeline").items() if type(kind) is list]
    if config.get("_class_name") != "UNet2DModel" or set(parts) - {"unet", "scheduler"}:
        found = ", ".join(parts) or config.get("_class_name", "no network")
        raise ValueError(f"{name} holds {found}; the course opens a lone UNet2DModel on pixels")
    if config.get("out_channels", 3) / config.get("in_channels", 3) not in (1, 2):
        raise ValueError(f"{name} answers with other channels than it is given")
    place = "unet/" if (folder / CONFIGS["unet"][0]).exists() else ""
    folder_of(name, [f"{place}diffusion_pytorch_model.safetensors"])
    try:
        with warnings.catch_warnings(action="ignore"), own_randomness(0):
            unet = diffusers.UNet2DModel.from_pretrained(
                folder / place, use_safetensors=True, low_cpu_mem_usage=False
            )
    except (OSError, RuntimeError) as error:
        raise ValueError(
            f"{name} has no weights in safetensors that fit, and nothing is unpickled "
            f"({first_line(error)})"
        ) from None
    predicts = read_config(folder, "scheduler").get("prediction_type", "epsilon")
    unet.register_to_config(predicts=predicts)
    return unet


def import_diffusers() -> Any:
    try:
        import diffusers
    except ImportError:
        raise ValueError(
            "diffusers is not installed: run `%pip install diffusers` in a cell, and try again"
        ) from None
    return diffusers


def folder_of(name: str | Path, files: list[str] | None = None) -> Path:
    """The folder of this name, or the hub's copy of these files: by default, the configs."""
    from huggingface_hub import snapshot_download

    if (folder := Path(name).expanduser()).is_dir():
        return folder
    try:
        with warnings.catch_warnings(action="ignore"):  # the hub's notes to diffusers' authors
            return Path(
                snapshot_download(str(name), allow_patterns=files or sum(CONFIGS.values(), []))
            )
    except Exception:  # the hub's client has many kinds
        raise ValueError(
            f"{name} is not on this computer and could not be downloaded: "
            "check its name, and run this once while you are online"
        ) from None


def read_config(folder: Path, part: str) -> dict[str, Any]:
    """A part's config, or an empty one."""
    for path in (folder / name for name in CONFIGS[part]):
        if path.is_file():
            try:
                return dict(json.loads(path.read_bytes()))
            except ValueError, TypeError:
                raise ValueError(f"{path} is damaged: it is not a config in JSON") from None
    return {}
