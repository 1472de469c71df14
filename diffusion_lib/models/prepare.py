"""From a recipe to a run: the networks, the loss, the batches and the optimizer that it names."""

import copy
import dataclasses
import hashlib
import json
from collections.abc import Callable
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from diffusion_lib.data import mnist
from diffusion_lib.denoisers import Network
from diffusion_lib.distillation import distribution_matching
from diffusion_lib.guidance import guided_network
from diffusion_lib.models import devices
from diffusion_lib.models.checkpoints import Model, load
from diffusion_lib.models.muon import Muon
from diffusion_lib.models.recipes import Distillation, Recipe
from diffusion_lib.models.run import Run
from diffusion_lib.models.settings import (
    MAX_SEED,
    Settings,
    choose,
    require_number,
    require_whole,
)
from diffusion_lib.schedules import SCHEDULES, Level, Schedule
from diffusion_lib.targets import TARGETS
from diffusion_lib.training import (
    EMA,
    Batch,
    cosine_decay,
    denoising_loss,
    linear_decay,
    noisy_batches,
)
from diffusion_lib.unet import UNet

DECAYS = {"linear": linear_decay, "cosine": cosine_decay}


def prepare(recipe: Recipe | Distillation, seed: int, device: torch.device) -> Run:
    require_whole("seed", seed, 0, MAX_SEED)
    require_whole("the recipe's steps", recipe.steps, 1, 10**9)
    require_whole("the recipe's batch_size", recipe.batch_size, 2, 8192)
    require_number("the recipe's learning_rate", recipe.learning_rate, 0, 10**6)
    require_number("the recipe's ema_decay", recipe.ema_decay, 0, 0.99999)
    if isinstance(recipe, Distillation):
        return from_teacher(recipe, seed, device)
    return from_scratch(recipe, seed, device)


def from_scratch(recipe: Recipe, seed: int, device: torch.device) -> Run:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = UNet(recipe.widths, recipe.depths).to(device)
    networks, ema = nn.ModuleDict({"live": network}), EMA(network, recipe.ema_decay)
    model = Model(
        ema.network,
        choose("schedule", recipe.schedule, SCHEDULES),
        choose("target", recipe.target, TARGETS),
        shape=(1, 28, 28),
        data_range=(-1.0, 1.0),
        classes=tuple("0123456789"),
        label_dropout=recipe.label_dropout,
        defaults=recipe.sampling,
        training=record(recipe, seed, device),
    )
    fast, loss = accelerated(network, recipe, device), denoising_loss(model.target)
    use_muon = choose("optimizer", recipe.optimizer, {"muon": True, "adam": False})
    return Run(
        model,
        networks,
        ema,
        lambda _, batch: loss(fast, batch),
        digit_batches(recipe, model.schedule, seed, device),
        Muon({network: 1.0}, recipe.weight_decay)
        if use_muon
        else torch.optim.Adam(networks.parameters(), fused=True),
        choose("decay", recipe.decay, DECAYS)(recipe.learning_rate, recipe.steps),
        recipe.steps,
    )


def from_teacher(recipe: Distillation, seed: int, device: torch.device) -> Run:
    teacher = load(recipe.teacher, device)
    if teacher.one_step or teacher.data_range != (-1, 1):
        raise ValueError(f"{recipe.teacher} cannot be a teacher: give a many-step model of images")
    require_whole("the recipe's start", recipe.start, 0, teacher.schedule.T - 1)
    student, critic = (copy.deepcopy(teacher.network).requires_grad_() for _ in range(2))
    ema, betas = EMA(student, recipe.ema_decay), teacher.schedule.betas
    model = dataclasses.replace(
        teacher,
        network=ema.network,
        schedule=Schedule(teacher.schedule.name, betas[: recipe.start + 1]),  # it ends at the start
        label_dropout=0.0,
        defaults=Settings("ddim", 1, bfloat16=True),
        training=record(recipe, seed, device) | {"teacher": fingerprint(teacher.network)},
        one_step=True,
    )
    teach = accelerated(teacher.network, recipe, device)
    loss = distribution_matching(
        guided_network(teach, teacher.null, recipe.guidance) if teacher.label_dropout else teach,
        accelerated(critic, recipe, device),
        teacher.target,
        Level(*(part.to(device) for part in teacher.schedule.level(recipe.start))),
    )
    fast = accelerated(student, recipe, device)
    labels = torch.arange(1000 * recipe.batch_size) % max(1, len(teacher.classes))
    blanks = torch.zeros((), device=device).expand(len(labels), *teacher.shape)  # no data is needed
    return Run(
        model,
        nn.ModuleDict({"live": student, "critic": critic}),
        ema,
        lambda _, batch: loss(fast, batch),
        noisy_batches(blanks, teacher.schedule, recipe.batch_size, seed, labels),
        # Little momentum, since each of the two chases a goal that the other keeps moving.
        Muon({student: 1.0, critic: recipe.critic_pace}, weight_decay=0.0, momentum=0.5),
        linear_decay(recipe.learning_rate, recipe.steps),
        recipe.steps,
    )


def accelerated(network: Network, recipe: Recipe | Distillation, device: torch.device) -> Network:
    """The same network, as fast as this device can run it."""
    network = devices.compiled(network, device) if recipe.compile else network
    return devices.in_bfloat16(network, device) if devices.has_bfloat16(device) else network


def digit_batches(
    recipe: Recipe, schedule: Schedule, seed: int, device: torch.device
) -> Callable[[int], Batch]:
    images, labels = mnist()
    weights = t_weights(schedule.T, *recipe.t_focus) if recipe.t_focus else None
    size, dropout = recipe.batch_size, recipe.label_dropout
    return noisy_batches(images.to(device), schedule, size, seed, labels, dropout, weights)


def t_weights(T: int, centre: float, width: float) -> Tensor:
    """Practise most where a digit's shape is decided, and a little everywhere."""
    return 0.1 + torch.exp(-(((torch.arange(T) / T - centre) / width) ** 2) / 2)


def record(recipe: Recipe | Distillation, seed: int, device: torch.device) -> dict[str, Any]:
    """What a checkpoint says about how it was made."""
    return {
        "recipe": json.loads(json.dumps(dataclasses.asdict(recipe))),
        "seed": int(seed),
        "hardware": devices.describe(device),
        "precision": "bfloat16" if devices.has_bfloat16(device) else "float32",
        "torch": torch.__version__,
        "seconds": 0.0,
    }


def fingerprint(network: nn.Module) -> str:
    """A checksum of the weights alone."""
    weights = {name: weight.cpu().contiguous() for name, weight in network.state_dict().items()}
    return hashlib.sha256(safetensors.torch.save(weights)).hexdigest()
