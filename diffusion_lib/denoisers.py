"""Denoisers: anything that looks at x_t and estimates the data and the noise in it."""

from collections.abc import Callable

import torch
from torch import Tensor

from diffusion_lib.schedules import Level
from diffusion_lib.targets import Estimate, Target, estimate_from_x0

Denoiser = Callable[[Tensor, Level], Estimate]
Network = Callable[[Tensor, Tensor, Tensor], Tensor]  # (x_t, t, labels) -> prediction


def network_denoiser(network: Network, target: Target, labels: Tensor | int = 0) -> Denoiser:
    """A trained network, read through its target. Give one label, or one for each sample."""

    def denoiser(x: Tensor, level: Level) -> Estimate:
        if level.t.isnan().any():
            raise ValueError("a network must be told t: make the level with schedule.level_at(ᾱ)")
        t = level.t.to(x.device).flatten().expand(len(x))
        c = torch.as_tensor(labels, device=x.device)
        c = c.expand(len(x), *c.shape[1:])
        return target.estimate(network(x, t, c), x, level)

    return denoiser


def clipped(denoiser: Denoiser, low: float = -1.0, high: float = 1.0) -> Denoiser:
    """Keep x0 inside the data's range, and recompute ε so that the two still add up to x_t."""

    def clipped_denoiser(x: Tensor, level: Level) -> Estimate:
        return estimate_from_x0(denoiser(x, level).x0.clamp(low, high), x, level)

    return clipped_denoiser


def log_joint(x: Tensor, level: Level, means: Tensor, std: float, weights: Tensor) -> Tensor:
    """log p(x_t, mode) in a Gaussian mixture, up to a constant: (samples, modes)."""
    x, means = x.flatten(1), means.flatten(1)
    signal, noise = level.signal.view(-1, 1), level.noise.view(-1, 1)
    # |x − signal·mean|², multiplied out so that it is one matrix product.
    gap = x.square().sum(1, True) - 2 * signal * (x @ means.T) + signal**2 * means.square().sum(1)
    return weights.log() - gap / (2 * ((signal * std) ** 2 + noise**2))


def exact_denoiser(means: Tensor, std: float = 0.0, weights: Tensor | None = None) -> Denoiser:
    """E[x0 | x_t] for a mixture of Gaussians: the best that any network could do.

    With std = 0 the modes are single points, and this is the exact denoiser of a data set.
    """
    prior = torch.ones(len(means), device=means.device) if weights is None else weights

    def denoiser(x: Tensor, level: Level) -> Estimate:
        share = log_joint(x, level, means, std, prior).softmax(1)  # p(mode | x_t)
        mean = (share @ means.flatten(1)).view_as(x)
        # What the modes leave unexplained is split between x0 and ε by their variances.
        rest = (x - level.signal * mean) / ((level.signal * std) ** 2 + level.noise**2)
        return Estimate(mean + level.signal * std**2 * rest, level.noise * rest)

    return denoiser
