"""From a recipe to a run: the networks, the loss, the batches and the optimizer that it names."""

import copy
import dataclasses
import hashlib
import json
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from diffusion_lib.data.digits import mnist_pictures
from diffusion_lib.data.folder import Pictures
from diffusion_lib.denoisers import Network
from diffusion_lib.distillation import distribution_matching
from diffusion_lib.guidance import guided_network
from diffusion_lib.models.checkpoints import Model, load
from diffusion_lib.models.images import from_pixels
from diffusion_lib.models.muon import Muon
from diffusion_lib.models.recipes import Distillation, Recipe
from diffusion_lib.models.sampling import sample
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime import devices
from diffusion_lib.runtime.arguments import MAX_SEED, choose, require_number, require_whole
from diffusion_lib.schedules import SCHEDULES, Level
from diffusion_lib.targets import TARGETS
from diffusion_lib.trainer.run import Run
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


def prepare(
    recipe: Recipe | Distillation, seed: int, device: torch.device, data: Pictures | None = None
) -> Run:
    """A run that has taken no step yet. The data is MNIST unless given."""
    require_whole("seed", seed, 0, MAX_SEED)
    require_whole("the recipe's steps", recipe.steps, 1, 10**9)
    require_whole("the recipe's batch_size", recipe.batch_size, 2, 8192)
    require_number("the recipe's learning_rate", recipe.learning_rate, 0, 10**6)
    require_number("the recipe's ema_decay", recipe.ema_decay, 0, 0.99999)
    if isinstance(recipe, Distillation):
        return from_teacher(recipe, seed, device)
    run = from_scratch(recipe, seed, device, data or mnist_pictures())
    if data:
        run.model.training["data"] = [fingerprint(data.pixels, data.labels), *data.classes]
    return run


def from_scratch(recipe: Recipe, seed: int, device: torch.device, data: Pictures) -> Run:
    shape = tuple(data.pixels.shape[1:])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = UNet(recipe.widths, recipe.depths, shape, len(data.classes)).to(device)
    networks, ema = nn.ModuleDict({"live": network}), EMA(network, recipe.ema_decay)
    model = Model(
        ema.network,
        choose("schedule", recipe.schedule, SCHEDULES),
        choose("target", recipe.target, TARGETS),
        shape=shape,
        data_range=(-1.0, 1.0),
        classes=data.classes,
        label_dropout=recipe.label_dropout if data.classes else 0.0,
        defaults=recipe.sampling,
        training=training_facts(recipe, seed, device),
    )
    # One step now, since settings that cannot work would otherwise show only after the training.
    require_whole("the recipe's sampling steps", recipe.sampling.steps, 1, 10**9)
    sample(model, model.classes[:1] or None, n=1, steps=1, seed=0)
    fast, loss = accelerated(network, recipe, device), denoising_loss(model.target)
    use_muon = choose("optimizer", recipe.optimizer, {"muon": True, "adam": False})
    return Run(
        model,
        networks,
        ema,
        lambda _, batch: loss(fast, batch),
        picture_batches(recipe, data, model, seed),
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
        schedule=dataclasses.replace(teacher.schedule, betas=betas[: recipe.start + 1]),
        label_dropout=0.0,
        defaults=Settings("ddim", 1, bfloat16=True),
        training=training_facts(recipe, seed, device)
        | {"teacher": fingerprint(*teacher.network.parameters())},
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


def picture_batches(
    recipe: Recipe, data: Pictures, model: Model, seed: int
) -> Callable[[int], Batch]:
    """The pictures stay bytes until they are drawn, which takes a quarter of the memory."""
    pixels, labels = data.pixels.to(model.device), data.labels
    if (repeats := 20 * recipe.batch_size // len(pixels)) > 1:  # so that the batches are full
        pixels, labels = pixels.repeat(repeats, 1, 1, 1), labels.repeat(repeats)
    weights = t_weights(model.schedule.T, *recipe.t_focus) if recipe.t_focus else None
    batches = noisy_batches(
        pixels,
        model.schedule,
        recipe.batch_size,
        seed,
        labels,
        model.label_dropout,
        weights,
        model.null,
    )

    def batch(step: int) -> Batch:
        drawn = batches(step)
        return drawn._replace(x0=from_pixels(drawn.x0))

    return batch


def t_weights(T: int, centre: float, width: float) -> Tensor:
    """Practise most where a digit's shape is decided, and a little everywhere."""
    return 0.1 + torch.exp(-(((torch.arange(T) / T - centre) / width) ** 2) / 2)


def training_facts(
    recipe: Recipe | Distillation, seed: int, device: torch.device
) -> dict[str, Any]:
    """What a checkpoint says about how it was made."""
    return {
        "recipe": json.loads(json.dumps(dataclasses.asdict(recipe))),
        "seed": int(seed),
        "hardware": devices.describe(device),
        "precision": "bfloat16" if devices.has_bfloat16(device) else "float32",
        "torch": torch.__version__,
        "seconds": 0.0,
    }


def fingerprint(*tensors: Tensor) -> str:
    """A checksum of these numbers."""
    digest = hashlib.sha256()
    for part in (part for tensor in tensors for part in tensor.detach().split(4096)):
        digest.update(part.cpu().numpy().tobytes())
    return digest.hexdigest()
