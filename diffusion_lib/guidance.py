"""Classifier-free guidance (Ho & Salimans 2022): how hard to push towards a label.

w = 0 is the unconditional model and w = 1 the conditional one. The paper's w is ours minus 1.
"""

import torch
from torch import Tensor

from diffusion_lib.denoisers import Denoiser, Network
from diffusion_lib.schedules import Level
from diffusion_lib.targets import Estimate


def drop_labels(
    labels: Tensor, p: float, null: int, generator: torch.Generator | None = None
) -> Tensor:
    """Replace each label by the null label with probability p."""
    if not 0 <= p <= 1:
        raise ValueError(f"label dropout must be from 0 to 1, not {p}")
    dropped = torch.rand(labels.shape, generator=generator, device=labels.device) < p
    return labels.masked_fill(dropped, null)


def guide(unconditional: Tensor, conditional: Tensor, w: float) -> Tensor:
    """Start at the unconditional prediction, and go w times the way to the conditional one."""
    return unconditional + w * (conditional - unconditional)


def guided(unconditional: Denoiser, conditional: Denoiser, w: float) -> Denoiser:
    """One denoiser from any two."""

    def denoiser(x: Tensor, level: Level) -> Estimate:
        u, c = unconditional(x, level), conditional(x, level)
        return Estimate(guide(u.x0, c.x0, w), guide(u.eps, c.eps, w))

    return denoiser


def guided_network(network: Network, null: int, w: float) -> Network:
    """The same for one network that knows both, in a single call on a doubled batch."""

    def both(x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        labels = torch.cat([torch.full_like(labels, null), labels])
        unconditional, conditional = network(torch.cat([x, x]), torch.cat([t, t]), labels).chunk(2)
        return guide(unconditional, conditional, w)

    return both


def only_between(low: int, high: int, pushed: Denoiser, plain: Denoiser) -> Denoiser:
    """Guide only where low ≤ t < high (Kynkäänniemi et al. 2024).

    Early guidance mostly costs variety, and late guidance mostly costs time.
    """
    return lambda x, level: (pushed if low <= level.t < high else plain)(x, level)
