"""Targets: what the network predicts, and how any prediction gives both x0 and ε."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from diffusion_lib.schedules import Level


class Estimate(NamedTuple):
    """A guess at the two ingredients of x_t = signal·x0 + noise·ε."""

    x0: Tensor
    eps: Tensor


def velocity(x0: Tensor, eps: Tensor, level: Level) -> Tensor:
    """v, the direction in which x_t turns as the noise grows (Salimans & Ho 2022)."""
    return level.signal * eps - level.noise * x0


def estimate_from_eps(eps: Tensor, x_t: Tensor, level: Level) -> Estimate:
    """Take the noise away, and scale what is left back up."""
    if (level.signal == 0).any():
        raise ValueError("ε says nothing about x0 at zero SNR: predict v or x0 instead")
    return Estimate((x_t - level.noise * eps) / level.signal, eps)


def estimate_from_x0(x0: Tensor, x_t: Tensor, level: Level) -> Estimate:
    """Whatever the image does not explain is noise."""
    if (level.noise == 0).any():
        raise ValueError("ε is undefined where there is no noise (ᾱ = 1): start from t = 0")
    return Estimate(x0, (x_t - level.signal * x0) / level.noise)


def estimate_from_v(v: Tensor, x_t: Tensor, level: Level) -> Estimate:
    """Rotate (x_t, v) back to the image and the noise."""
    x0 = level.signal * x_t - level.noise * v
    eps = level.noise * x_t + level.signal * v
    total = level.signal**2 + level.noise**2  # 1, unless the path is straight
    return Estimate(x0 / total, eps / total)


def estimate_from_flow(flow: Tensor, x_t: Tensor, level: Level) -> Estimate:
    """Follow the straight line's velocity, ε − x0, to each of its ends."""
    total = level.signal + level.noise  # 1 on a straight path
    return Estimate((x_t - level.noise * flow) / total, (x_t + level.signal * flow) / total)


class Target(NamedTuple):
    """What to train towards, and how to read the network's answer."""

    name: str
    truth: Callable[[Tensor, Tensor, Level], Tensor]  # (x0, ε, level) -> the right answer
    estimate: Callable[[Tensor, Tensor, Level], Estimate]  # (answer, x_t, level) -> x0 and ε


EPS = Target("eps", lambda x0, eps, level: eps, estimate_from_eps)
X0 = Target("x0", lambda x0, eps, level: x0, estimate_from_x0)
V = Target("v", velocity, estimate_from_v)
FLOW = Target("flow", lambda x0, eps, level: eps - x0, estimate_from_flow)

TARGETS = {target.name: target for target in (EPS, X0, V, FLOW)}
