"""A trained model, and the one file that holds it. The format is in docs/library.md."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from diffusion_lib.denoisers import Denoiser, Network, clipped, network_denoiser
from diffusion_lib.guidance import guided_network, only_between
from diffusion_lib.mlp import MLP
from diffusion_lib.models.settings import Label, Settings, label_indices
from diffusion_lib.runtime import devices
from diffusion_lib.runtime.arguments import require_number
from diffusion_lib.runtime.files import ASSETS, remedy_for
from diffusion_lib.runtime.tensors import read_tensors, without_prefix, write_tensors
from diffusion_lib.schedules import Schedule
from diffusion_lib.targets import TARGETS, Target
from diffusion_lib.unet import UNet

MATCHED = ("eps-linear", "x0-linear", "v-linear", "eps-cosine", "x0-cosine", "v-cosine")
SHIPPED = ("mnist", "mnist-1step", *MATCHED, "flow")
NETWORKS: dict[str, type[UNet] | type[MLP]] = {"UNet": UNet, "MLP": MLP}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A network, and all that is needed to read its answers and to train it again."""

    network: UNet | MLP
    schedule: Schedule
    target: Target
    shape: tuple[int, ...]  # of one sample
    data_range: tuple[float, float] | None = None
    classes: tuple[str, ...] = ()
    label_dropout: float = 0.0
    defaults: Settings = field(default_factory=Settings)
    training: dict[str, Any] = field(default_factory=dict)  # recipe, seed, hardware, seconds
    one_step: bool = False  # distilled: it knows only the jump from its noisiest level

    def __post_init__(self) -> None:
        if self.target.name == "eps" and self.schedule.alpha_bars[-1] == 0:
            raise ValueError("ε says nothing about x0 at zero terminal SNR: predict v or x0")
        if self.target.name == "v" and self.schedule.straight:
            raise ValueError("v is the velocity of a rotation: on a straight path, predict flow")

    def __repr__(self) -> str:
        size = sum(weight.numel() for weight in self.network.parameters())
        return (
            f"<{type(self.network).__name__} with {size:,} parameters, predicting "
            f"{self.target.name} on the {self.schedule.name} schedule>"
        )

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def null(self) -> int:
        """The label that means "no label"."""
        return len(self.classes)

    def predict(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        """The network's answer, on the device that x came from."""
        if self.one_step and (t != self.schedule.T - 1).any():
            raise ValueError("a one-step model knows only one level: use schedule.levels(1)")
        return self.network(*(part.to(self.device) for part in (x, t, labels))).to(x.device)

    def denoiser(
        self,
        labels: Label | Sequence[Label] | Tensor | None = None,
        guidance: float = 1.0,
        guide_between: tuple[int, int] | None = None,
        clip: bool = True,
        bfloat16: bool = False,
    ) -> Denoiser:
        """The network as a denoiser: told the labels, guided, and clipped to the data's range."""
        require_number("guidance", guidance, -100, 100)
        if labels is None and guidance not in (0, 1):
            raise ValueError("guidance pushes towards a label, and none was given")
        if self.classes and not self.label_dropout and (labels is None or guidance != 1):
            raise ValueError(
                "this model was trained without label dropout, so it never saw the null label: "
                "give labels, and leave guidance at 1"
            )
        indices = None if labels is None else label_indices(labels, self.classes)
        network: Network = self.predict
        if bfloat16 and devices.has_bfloat16(self.device):
            network = devices.in_bfloat16(network, self.device)
        if guidance not in (0, 1):
            network = guided_network(network, self.null, guidance)
        told = torch.tensor(self.null) if indices is None or guidance == 0 else indices
        denoiser = network_denoiser(network, self.target, told)
        if guide_between is not None:
            plain = self.denoiser(labels, clip=False, bfloat16=bfloat16)
            denoiser = only_between(*guide_between, denoiser, plain)
        return clipped(denoiser, *self.data_range) if clip and self.data_range else denoiser


def shipped_path(name: str) -> Path:
    return ASSETS / "weights" / f"{name}.safetensors"


def save(model: Model, path: str | Path, dtype: torch.dtype = torch.float32) -> None:
    """Write the model to one safetensors file, replacing any that is there."""
    write_tensors(Path(path).expanduser(), "checkpoint", *contents(model, dtype))


def contents(model: Model, dtype: torch.dtype) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A checkpoint's tensors and facts. `assemble` is the way back."""
    if model.target.name not in TARGETS or type(model.network).__name__ not in NETWORKS:
        raise ValueError(
            "a checkpoint names its target and its network's class, so `load` could not rebuild "
            "ones of your own: save `model.network.state_dict()` with torch instead"
        )
    tensors = {f"network.{k}": v.to(dtype) for k, v in model.network.state_dict().items()}
    facts = {
        "network": {"class": type(model.network).__name__, **model.network.config},
        "schedule": model.schedule.name,
        "straight": model.schedule.straight,
        "target": model.target.name,
        "shape": model.shape,
        "data_range": model.data_range,
        "classes": model.classes,
        "label_dropout": model.label_dropout,
        "defaults": dataclasses.asdict(model.defaults),
        "training": model.training,
        "one_step": model.one_step,
    }
    return tensors | {"schedule.betas": model.schedule.betas}, facts


def load(name: str | Path = "mnist", device: str | torch.device | None = None) -> Model:
    """A shipped model by name, or a checkpoint by path."""
    path = shipped_path(str(name)) if name in SHIPPED else Path(name).expanduser()
    if name not in SHIPPED and not path.is_file():
        raise ValueError(
            f"no model or file {str(name)!r}; the shipped models: {', '.join(SHIPPED)}"
        )
    tensors, facts = read_tensors(path, "checkpoint")
    try:
        model = assemble(tensors, facts)
    except (KeyError, TypeError, RuntimeError):
        remedy = remedy_for(path)
        raise ValueError(f"{path} does not hold the model that it describes: {remedy}") from None
    model.network.to(devices.pick_device(device)).eval().requires_grad_(False)
    return model


def assemble(tensors: dict[str, Tensor], facts: dict[str, Any]) -> Model:
    with torch.random.fork_rng(devices=[]):  # loading must not move the user's random stream
        network = NETWORKS[facts["network"].pop("class")](**facts["network"])
    network.load_state_dict(without_prefix("network.", tensors))
    between = facts["defaults"].pop("guide_between")
    return Model(
        network,
        Schedule(facts["schedule"], tensors["schedule.betas"], facts.get("straight", False)),
        TARGETS[facts["target"]],
        tuple(facts["shape"]),
        facts["data_range"] and tuple(facts["data_range"]),
        tuple(facts["classes"]),
        facts["label_dropout"],
        Settings(**facts["defaults"], guide_between=between and tuple(between)),
        facts["training"],
        facts["one_step"],
    )
