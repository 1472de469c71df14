"""Training from scratch: a network learns to denoise the data."""

import copy
import dataclasses
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from diffusion_lib.data.digits import mnist_pictures
from diffusion_lib.mlp import MLP
from diffusion_lib.models.conditions import Condition
from diffusion_lib.models.model import Model
from diffusion_lib.models.muon import Muon
from diffusion_lib.models.recipes import Recipe, schedule_of, target_of
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime.arguments import choose, first_line
from diffusion_lib.runtime.devices import own_randomness
from diffusion_lib.trainer.examples import Examples, examples_of
from diffusion_lib.trainer.run import Decay, Job, Run
from diffusion_lib.training import (
    EMA,
    Batch,
    cosine_decay,
    denoising_loss,
    linear_decay,
    noisy_batches,
)
from diffusion_lib.unet import UNet

DECAYS: dict[str, Decay] = {"linear": linear_decay, "cosine": cosine_decay}
OPTIMIZERS: dict[str, Callable[[nn.Module, Recipe], torch.optim.Optimizer]] = {
    "muon": lambda network, recipe: Muon({network: 1.0}, recipe.weight_decay),
    "adam": lambda network, recipe: torch.optim.Adam(network.parameters(), fused=True),
}
ROW_STEPS = 100  # to sample rows: they cost little, and few steps would shrink their spread
ROW_BATCHES = 4  # the MLP takes batches this many times as large, at little cost
MAX_SIDE, MAX_COLUMNS = 64, 1024  # for the course's own networks


def prepare(recipe: Recipe, job: Job) -> Run:
    """The data is MNIST, and the network the course's, unless the job has its own."""
    data = job.data or examples_of(mnist_pictures())
    with own_randomness(job.seed):
        network = network_for(recipe, data) if job.network is None else trainable(job.network)
    defaults = dataclasses.replace(
        recipe.sampling, bfloat16=recipe.sampling.bfloat16 and job.network is None
    )
    if not data.are_pictures:  # guidance of either kind would narrow a table's spread
        defaults = Settings(defaults.sampler, max(defaults.steps, ROW_STEPS), defaults.eta)
    defaults.check()
    model = Model(
        network.to(job.device),
        schedule_of(recipe),
        target_of(recipe),
        data.shape,
        data.data_range,
        label_dropout=0.0 if type(data.condition) is Condition else recipe.label_dropout,
        defaults=dataclasses.replace(defaults, autoguidance=1.0),
        training=job.record(recipe),
        codec=data.codec,
        condition=data.condition,
    )
    model.probe()
    if model.needs_labels and defaults.guidance != 1:
        raise ValueError("a recipe without label dropout cannot sample with guidance: set it to 1")
    ema = EMA(network, recipe.ema_decay)
    run = Run(
        recipe,
        dataclasses.replace(model, network=ema.network),
        nn.ModuleDict({"live": network}),
        job.accelerated(network, recipe),
        ema,
        denoising_loss(model.target),
        batches_of(data, recipe, model, job),
        choose("optimizer", recipe.optimizer, OPTIMIZERS)(network, recipe),
        choose("decay", recipe.decay, DECAYS),
        defaults.autoguidance,
    )
    if job.network is not None:
        rehearse(run)
    return run


def network_for(recipe: Recipe, data: Examples) -> nn.Module:
    """The U-Net for pictures, and an MLP of a like size for rows."""
    classes, vector = len(data.condition.names), math.prod(data.conditions.shape[1:])
    vector *= data.conditions.is_floating_point()
    if data.are_pictures and max(data.shape[1:]) <= MAX_SIDE:
        return UNet(recipe.widths, recipe.depths, data.shape, classes, vector)
    if len(data.shape) == 1 and data.shape[0] <= MAX_COLUMNS:
        width = 2 * max(recipe.widths[-1], data.shape[0])  # wide enough to pass a whole row on
        return MLP(data.shape[0], classes, width, sum(recipe.depths) + 1, vector, octaves=4)
    hint = " (for grey pictures, give data[:, None])" if len(data.shape) == 2 else ""
    raise ValueError(
        f"data has the shape {tuple(data.values.shape)}{hint}, but the course's networks take "
        f"pictures (N, C, H, W) up to {MAX_SIDE} a side, or rows (N, D) up to {MAX_COLUMNS:,} long"
    )


def trainable(network: nn.Module) -> nn.Module:
    """A copy of the user's network, so that theirs is left as it was."""
    if not isinstance(network, nn.Module):
        raise ValueError(f"network must be a module such as MyNet(), not {network!r}")
    if not list(network.parameters()):
        raise ValueError(f"{type(network).__name__} has no parameters to train")
    try:
        network = copy.deepcopy(network).train()
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"the network cannot be copied: give a new one ({first_line(error)})"
        ) from None
    if not any(weight.requires_grad for weight in network.parameters()):  # as `load` leaves it
        network.requires_grad_()
    return network


def rehearse(run: Run) -> None:
    """Take a gradient on a copy, with every label, to find now what would stop a step later."""
    network, batch, model = copy.deepcopy(run.networks["live"]), run.batches(0), run.model
    if model.classes:
        batch.labels[0] = len(model.classes) - 1
    try:
        with own_randomness(0, model.device):
            value = run.loss(network, batch)
            value.backward()
        if not value.isfinite():
            raise ValueError("its answer holds NaN or infinity")
        if mixes_examples(network.eval(), batch):
            raise ValueError(
                "its answer for one example depends on the others in the batch; "
                "torch's attention layers need batch_first=True"
            )
    except Exception as error:  # the user's network may raise any kind
        raise ValueError(
            f"{type(network).__name__} cannot be trained on x of shape {tuple(batch.x0.shape)}: "
            f"{first_line(error)}"
        ) from error


@torch.no_grad()
def mixes_examples(network: nn.Module, batch: Batch) -> bool:
    def first_answer(x: Tensor) -> Tensor:
        with own_randomness(0, x.device):
            return network(x, batch.level.t.flatten(), batch.labels)[0]

    changed = torch.cat([batch.eps[:1], 1 - batch.eps[1:]])
    return not torch.allclose(first_answer(batch.eps), first_answer(changed), atol=1e-4)


def batches_of(data: Examples, recipe: Recipe, model: Model, job: Job) -> Callable[[int], Batch]:
    """Bytes are encoded only when they are drawn, which takes a quarter of the memory."""
    in_bytes = data.values.dtype == torch.uint8
    size = recipe.batch_size * (1 if data.are_pictures or job.network is not None else ROW_BATCHES)
    values, conditions = (
        data.values if in_bytes else data.codec.encode(data.values),
        data.conditions,
    )
    if (repeats := 20 * size // len(values)) > 1:  # so that the batches are full
        values, conditions = torch.cat([values] * repeats), torch.cat([conditions] * repeats)
    if job.network is not None and len(values) % size == 1:  # BatchNorm needs two
        values, conditions = (
            torch.cat([values, values[:1]]),
            torch.cat([conditions, conditions[:1]]),
        )
    focus = recipe.t_focus if data.are_pictures else None
    batches = noisy_batches(
        values.to(job.device),
        model.schedule,
        size,
        job.seed,
        conditions,
        model.label_dropout,
        t_weights(model.schedule.T, *focus) if focus else None,
        model.null,
    )

    def encoded(step: int) -> Batch:
        batch = batches(step)
        return batch._replace(x0=data.codec.encode(batch.x0))

    return encoded if in_bytes else batches


def t_weights(T: int, centre: float, width: float, floor: float = 0.1) -> Tensor:
    """Practise most where a picture's layout is decided, and somewhat everywhere."""
    return floor + torch.exp(-(((torch.arange(T) / T - centre) / width) ** 2) / 2)
