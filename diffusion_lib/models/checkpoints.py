"""A model in one file, and the way back. The format is in docs/library.md."""

import copy
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from diffusion_lib.mlp import MLP
from diffusion_lib.models.codecs import CODECS
from diffusion_lib.models.conditions import CONDITIONS
from diffusion_lib.models.model import OPTIONS, Model
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime.arguments import first_line
from diffusion_lib.runtime.devices import own_randomness, pick_device
from diffusion_lib.runtime.files import ASSETS, remedy_for, write_atomically
from diffusion_lib.runtime.tensors import (
    Description,
    Tensors,
    holds,
    read_tensors,
    serialised,
    without_prefix,
)
from diffusion_lib.schedules import Schedule, level_at
from diffusion_lib.targets import TARGETS, Target
from diffusion_lib.unet import UNet

MATCHED = ("eps-linear", "x0-linear", "v-linear", "eps-cosine", "x0-cosine", "v-cosine")
SHIPPED = ("mnist", "mnist-1step", *MATCHED, "flow")

# The only classes that a file can ask for, for each part of a model that has tensors.
PARTS: dict[str, Mapping[str, type[nn.Module]]] = {
    "network": {"UNet": UNet, "MLP": MLP},
    "codec": CODECS,
    "condition": CONDITIONS,
}


def shipped_path(name: str) -> Path:
    return ASSETS / "weights" / f"{name}.safetensors"


def save(
    model: Model, path: str | Path, dtype: torch.dtype = torch.float32, *, overwrite: bool = False
) -> None:
    """Write the model to one safetensors file, with the network's weights in `dtype`.

    A checkpoint at `path` is replaced, and any other file only if `overwrite`.
    """
    path = Path(path).expanduser()
    empty = path.is_file() and not path.stat().st_size
    content = serialised("checkpoint", *contents(model, dtype))
    write_atomically(path, content, overwrite or empty or holds(path, "checkpoint"))


def load(
    name: str | Path = "mnist",
    device: str | torch.device | None = None,
    *,
    network: nn.Module | None = None,
    target: Target | None = None,
) -> Model:
    """A shipped model by name, or a checkpoint by path, on `device` or the best one here.

    A file holds no code. So if it was made with a `network` or a `target` of your own, give one
    like it: the weights go into a copy of that network.
    """
    path = shipped_path(str(name)) if name in SHIPPED else Path(name).expanduser()
    if name not in SHIPPED and not path.is_file():
        raise ValueError(
            f"no model or file {str(name)!r}; the shipped models: {', '.join(SHIPPED)}"
        )
    device = pick_device(device)
    tensors, description = read_tensors(path, "checkpoint")
    try:
        model = assemble(tensors, lifted(description), network, target)
    except NeedsOwnPiece as error:
        raise ValueError(f"{path} {error}") from None
    except Exception as error:  # the description may hold anything at all
        raise ValueError(
            f"{path} does not hold the model that it describes ({first_line(error)}): "
            f"{remedy_for(path)}"
        ) from None
    nn.ModuleList([model.network, model.early]).to(device).eval().requires_grad_(False)  # type: ignore[list-item]
    return model


class NeedsOwnPiece(Exception):
    """The file is sound, but the user's network or target is missing or is another one."""


def contents(model: Model, dtype: torch.dtype) -> tuple[Tensors, Description]:
    """A checkpoint's tensors and description. `assemble` is the way back."""
    if callable(model.defaults.sampler):
        raise ValueError("a checkpoint holds no code, so its default sampler must have a name")
    tensors = {"schedule.betas": model.schedule.betas}
    description: Description = {
        "schedule": model.schedule.name,
        "straight": model.schedule.straight,
        "target": model.target.name,
        "shape": model.shape,
        "data_range": model.data_range,
        "label_dropout": model.label_dropout,
        "defaults": dataclasses.asdict(model.defaults),
        "options": model.options,
        "training": model.training,
    }
    for name in PARTS:
        part = getattr(model, name)
        tensors |= part.state_dict(prefix=f"{name}.")
        description[name] = {"class": type(part).__name__}
        if name == "network" and not rebuilds(model):
            tensors["probe.network"] = model.probe()
        elif type(part) in PARTS[name].values():
            description[name] |= part.config
        else:
            raise ValueError(f"`load` could not rebuild a {name} of your own, so it is not saved")
    if model.early is not None:
        tensors |= model.early.state_dict(prefix="early.")
    for key, tensor in tensors.items():
        if key.startswith(("network.", "early.")) and tensor.is_floating_point():
            tensors[key] = tensor.to(dtype)
    if model.target.name not in TARGETS:
        tensors["probe.target"] = probe_target(model.target)
    elif not agree(probe_target(model.target), probe_target(TARGETS[model.target.name])):
        raise ValueError(
            f"your target differs from the library's {model.target.name!r}, which `load` would "
            "use: give it a name of its own"
        )
    return tensors, description


def rebuilds(model: Model) -> bool:
    """Whether the library's class, with these weights, answers just as this network does."""
    kind, network = type(model.network), model.network
    if kind not in PARTS["network"].values():
        return False
    with own_randomness(0):
        rebuilt = kind(**network.config)  # type: ignore[arg-type]
    try:
        rebuilt.load_state_dict(network.state_dict())
    except RuntimeError:  # a layer was swapped
        return False
    return agree(model.probe(), dataclasses.replace(model, network=rebuilt).probe())


def probe_target(target: Target) -> Tensor:
    """How a target reads one fixed answer."""
    answer, x_t = torch.linspace(-1, 2, 6).view(2, 3, 1)
    return torch.cat(tuple(target.estimate(answer, x_t, level_at(0.3, 500))))


def agree(a: Tensor, b: Tensor) -> bool:
    """To 1%, which leaves room for 16-bit weights and for other hardware."""
    return a.shape == b.shape and not (a - b).norm() > 0.01 * b.norm()


def lifted(description: Description) -> Description:
    """A description in today's format, whichever it was written in."""
    if description["format"] > 1:
        return description
    classes, one_step = description["classes"], description["one_step"]
    recipe = description["training"].get("recipe", {})
    if "teacher" in recipe:
        recipe["teacher"] = public_name(recipe["teacher"])
    return {
        "straight": False,
        **description,
        "codec": {"class": "Codec"},
        "condition": {"class": "Classes", "names": classes} if classes else {"class": "Condition"},
        "options": () if one_step else OPTIONS,
    }


def public_name(model: str | Path) -> str:
    """What a checkpoint may call another model: a path would tell of the user's disk."""
    return str(model) if model in SHIPPED else "a checkpoint"


def assemble(
    tensors: Tensors, description: Description, network: nn.Module | None, target: Target | None
) -> Model:
    own = {name for name in ("network", "target") if f"probe.{name}" in tensors}
    names = {"network": description["network"]["class"], "target": description["target"]}
    for piece, given, example in ("network", network, "{}()"), ("target", target, "my_target"):
        if piece in own and given is None:
            raise NeedsOwnPiece(
                f"was made with a {piece} of its maker's own, {names[piece]!r}: in Python, open it "
                f"with dl.load(path, {piece}={example.format(names[piece])})"
            )
    weights = {name: without_prefix(f"{name}.", tensors) for name in PARTS}
    parts: dict[str, Any] = {
        name: build(kinds, description[name], weights[name])
        for name, kinds in PARTS.items()
        if name != "network" or network is None
    }
    if network is not None:
        try:
            parts["network"] = copy.deepcopy(network).cpu()
            parts["network"].load_state_dict(weights["network"])
        except (RuntimeError, TypeError, AttributeError) as error:
            raise NeedsOwnPiece(
                f"holds the weights of a {names['network']!r}, which do not fit the network "
                f"given: {' '.join(str(error).split())[:300]}"
            ) from None
    model = Model(
        **parts,
        schedule=Schedule(
            str(description["schedule"]), tensors["schedule.betas"], description["straight"] is True
        ),
        target=target or TARGETS[names["target"]],
        shape=tuple(description["shape"]),
        data_range=description["data_range"] and tuple(description["data_range"]),
        label_dropout=description["label_dropout"],
        defaults=Settings.from_json(description["defaults"]),
        training=dict(description["training"]),
        options=tuple(description["options"]),
        early=early_network(parts["network"], tensors),
    )
    model.codec.decode(answer := model.probe())
    if "network" in own and not agree(answer, tensors["probe.network"]):
        raise NeedsOwnPiece(
            f"was saved from a {names['network']!r} that answers otherwise than the network given: "
            "its forward or its settings have changed"
        )
    if target is not None:
        reading = (
            tensors["probe.target"] if "target" in own else probe_target(TARGETS[names["target"]])
        )
        if not agree(probe_target(target), reading):
            raise NeedsOwnPiece(f"was made with the target {names['target']!r}, not the one given")
    return model


def early_network(network: nn.Module, tensors: Tensors) -> nn.Module | None:
    if not (weights := without_prefix("early.", tensors)):
        return None
    early = copy.deepcopy(network)
    early.load_state_dict(weights)
    return early


def build(kinds: Mapping[str, type[nn.Module]], described: Description, weights: Tensors) -> Any:
    """One part, from its class's name, that class's arguments and its tensors."""
    arguments = dict(described)
    with own_randomness(0), NoLargerThan(weights):
        part = kinds[arguments.pop("class")](**arguments)
    part.load_state_dict(weights)
    return part


class NoLargerThan(TorchFunctionMode):
    """Stops a constructor before it makes more than these tensors, as a false size would."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.count, self.size = len(tensors), sum(tensor.numel() for tensor in tensors.values())

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (torch.empty, torch.zeros):
            self.count -= 1
            self.size -= torch.empty(*args, device="meta").numel()
            if min(self.count, self.size) < 0:
                raise ValueError("it holds fewer weights than that")
        return function(*args, **kwargs or {})
