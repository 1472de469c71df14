"""The training loop, with the batches, loss and average of weights that go with it."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from diffusion_lib.denoisers import Network
from diffusion_lib.guidance import drop_labels
from diffusion_lib.schedules import Level, Schedule, add_noise
from diffusion_lib.targets import Target


class Batch(NamedTuple):
    """Everything that is random in one training step."""

    x0: Tensor  # (B, …)
    labels: Tensor  # (B,), or (B, …)
    eps: Tensor  # like x0
    level: Level  # one for each sample, shaped (B, 1, …) to multiply x0


Loss = Callable[[Network, Batch], Tensor]


def fit(
    network: Network,
    loss: Loss,
    batches: Callable[[int], Batch],
    optimizer: torch.optim.Optimizer,
    learning_rate: Callable[[int], float],
    steps: Iterable[int],
) -> Iterator[Tensor]:
    """The training loop. It yields each loss; the caller plots, saves and stops."""
    for step in steps:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(step)
        value = loss(network, batches(step))
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        yield value.detach()


def denoising_loss(target: Target) -> Loss:
    """Noise the batch, predict the target, take the mean squared error."""

    def loss(network: Network, batch: Batch) -> Tensor:
        x0, labels, eps, level = batch
        x_t = add_noise(x0, eps, level)
        prediction = network(x_t, level.t.flatten(), labels)
        return (prediction - target.truth(x0, eps, level)).square().mean()

    return loss


def noisy_batches(
    data: Tensor,
    schedule: Schedule,
    size: int,
    seed: int = 0,
    labels: Tensor | None = None,
    label_dropout: float = 0.0,
    t_weights: Tensor | None = None,
    null: int | Tensor | None = None,
) -> Callable[[int], Batch]:
    """Batch number `step`, which depends on nothing but the seed and that number.

    Dropped labels become `null`, by default the one after the largest. Without labels, every
    sample has label 0. Every t is equally likely, unless `t_weights` says otherwise.
    """
    device = data.device  # all is kept and drawn there, so that a GPU never waits for a copy
    if labels is not None and len(labels) != len(data):
        raise ValueError(f"there are {len(labels):,} labels for {len(data):,} examples")
    if null is None:
        if label_dropout and labels is not None and (labels.ndim > 1 or labels.is_floating_point()):
            raise ValueError("these labels are not class numbers: say which `null` stands for none")
        null = 0 if labels is None else int(labels.max()) + 1
    null = torch.as_tensor(null, device=device)
    all_labels = (torch.zeros(len(data), dtype=torch.long) if labels is None else labels).to(device)
    levels = [part.to(device) for part in schedule.level(torch.arange(schedule.T))]
    t_weights = torch.ones(schedule.T) if t_weights is None else t_weights
    t_cdf = (t_weights.cumsum(0) / t_weights.sum()).to(device)
    steps_per_epoch = math.ceil(len(data) / size)

    def seeded(*key: int) -> torch.Generator:
        """An independent random stream for each key."""
        state = np.random.SeedSequence([seed, *key]).generate_state(1)
        return torch.Generator(device).manual_seed(int(state[0]))

    @lru_cache(maxsize=1)
    def order(epoch: int) -> tuple[Tensor, ...]:
        return torch.randperm(len(data), generator=seeded(0, epoch), device=device).split(size)

    def batch(step: int) -> Batch:
        chosen = order(step // steps_per_epoch)[step % steps_per_epoch]
        x0, n, generator = data[chosen], len(chosen), seeded(1, step)
        # One t from each nth of the distribution, which steadies the gradient.
        u = (torch.arange(n, device=device) + torch.rand(n, generator=generator, device=device)) / n
        t = torch.searchsorted(t_cdf[:-1], u).view(n, *[1] * (x0.ndim - 1))
        eps = torch.randn(x0.shape, generator=generator, device=device)
        c = drop_labels(all_labels[chosen], label_dropout, null, generator)
        return Batch(x0, c, eps, Level(*(part[t] for part in levels)))

    return batch


def linear_decay(peak: float, steps: int, warmup: float = 0.02) -> Callable[[int], float]:
    """A learning rate that climbs briefly, then falls in a straight line to zero."""
    return lambda step: peak * min((step + 1) / (warmup * steps), 1 - step / steps)


def cosine_decay(peak: float, steps: int) -> Callable[[int], float]:
    """A learning rate that falls to zero along half a cosine wave."""
    return lambda step: peak * (1 + math.cos(math.pi * step / steps)) / 2


class EMA[Module: nn.Module]:
    """A moving average of a network's weights, kept in a copy of it."""

    def __init__(self, network: Module, decay: float) -> None:
        self.network = copy.deepcopy(network).requires_grad_(False).eval()
        self.decay = decay
        self.updates = 0

    @torch.no_grad()
    def update(self, network: nn.Module) -> None:
        self.updates += 1
        # As in Adam's bias correction, the first update replaces the random initial weights.
        share = (1 - self.decay) / (1 - self.decay**self.updates)
        for average, weight in zip(self.network.parameters(), network.parameters(), strict=True):
            average.lerp_(weight, share)
        for kept, buffer in zip(self.network.buffers(), network.buffers(), strict=True):
            kept.copy_(buffer)  # such as BatchNorm's statistics, which are averages already
