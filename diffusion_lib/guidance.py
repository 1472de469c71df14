"""Classifier-free guidance (Ho & Salimans 2022): how hard to push towards a label.

w = 0 is the unconditional model and w = 1 the conditional one. The paper's w is ours minus 1.
"""

import torch
from torch import Tensor

from diffusion_lib.denoisers import Denoiser, Network
from diffusion_lib.schedules import Level
from diffusion_lib.targets import Estimate


def drop_labels(
    labels: Tensor, p: float, null: int | Tensor, generator: torch.Generator | None = None
) -> Tensor:
    """Replace each label by the null label with probability p. Labels are (B,), or rows (B, …)."""
    if not 0 <= p <= 1:
        raise ValueError(f"label dropout must be from 0 to 1, not {p}")
    one_each = labels.shape[:1] + (1,) * (labels.ndim - 1)
    dropped = torch.rand(one_each, generator=generator, device=labels.device) < p
    return torch.where(dropped, null, labels)


def guide(unconditional: Tensor, conditional: Tensor, w: float) -> Tensor:
    """Start at the unconditional prediction, and go w times the way to the conditional one."""
    return unconditional + w * (conditional - unconditional)


def guided(unconditional: Denoiser, conditional: Denoiser, w: float) -> Denoiser:
    """One denoiser from any two."""

    def denoiser(x: Tensor, level: Level) -> Estimate:
        u, c = unconditional(x, level), conditional(x, level)
        return Estimate(guide(u.x0, c.x0, w), guide(u.eps, c.eps, w))

    return denoiser


def guided_network(network: Network, null: int | Tensor, w: float) -> Network:
    """The same for one network that knows both, in a single call on a doubled batch."""

    def both(x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        labels = torch.cat([torch.as_tensor(null).to(labels).expand_as(labels), labels])
        unconditional, conditional = network(torch.cat([x, x]), torch.cat([t, t]), labels).chunk(2)
        return guide(unconditional, conditional, w)

    return both


def autoguided(network: Network, early: Network, w: float) -> Network:
    """Push away from the same network as it was early in training (Karras et al. 2024).

    That one makes the same mistakes, only worse. No label is needed.
    """
    return lambda x, t, labels: guide(early(x, t, labels), network(x, t, labels), w)


def only_between(low: int, high: int, pushed: Denoiser, plain: Denoiser) -> Denoiser:
    """Guide only where low ≤ t < high (Kynkäänniemi et al. 2024).

    Early guidance mostly costs variety, and late guidance mostly costs time.
    """
    return lambda x, level: (pushed if low <= level.t < high else plain)(x, level)
