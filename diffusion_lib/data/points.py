"""Distributions in the plane, small enough to see whole and to denoise exactly."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from diffusion_lib.denoisers import Denoiser, exact_denoiser, log_joint
from diffusion_lib.schedules import CLEAN, Level


@dataclass(frozen=True)
class Mixture:
    """Round Gaussian modes of one width."""

    means: Tensor  # (modes, dimensions)
    std: float
    weights: Tensor  # (modes,), adding up to 1

    def sample(self, n: int, seed: int = 0) -> Tensor:
        generator = torch.Generator().manual_seed(seed)
        centres = self.means[torch.multinomial(self.weights, n, True, generator=generator)]
        return centres + self.std * torch.randn(centres.shape, generator=generator)

    @property
    def denoiser(self) -> Denoiser:
        return exact_denoiser(self.means, self.std, self.weights)

    def log_joint(self, x: Tensor, level: Level) -> Tensor:
        """log p(x_t, mode), up to a constant: (samples, modes)."""
        return log_joint(x, level, self.means, self.std, self.weights)

    def mode_of(self, x: Tensor) -> Tensor:
        """The most probable mode of each clean point."""
        return self.log_joint(x, CLEAN).argmax(1)

    def shares(self, x: Tensor) -> Tensor:
        """The fraction of the points in each mode."""
        return self.mode_of(x).bincount(minlength=len(self.means)) / len(x)

    def only(self, modes: list[int]) -> Mixture:
        """The distribution of the points that come from these modes."""
        return Mixture(self.means[modes], self.std, self.weights[modes] / self.weights[modes].sum())


def five_modes(std: float = 0.2) -> Mixture:
    """Five modes on a ring, of unequal weight: clockwise from the top, 35% down to 10%."""
    angles = torch.arange(5) * 2 * math.pi / 5
    means = 2 * torch.stack([angles.sin(), angles.cos()], 1)
    return Mixture(means, std, torch.tensor([0.35, 0.25, 0.15, 0.15, 0.10]))


def spiral(modes: int = 120, std: float = 0.06) -> Mixture:
    """A thin spiral: a chain of modes that overlap."""
    u = torch.linspace(0.03, 1, modes).sqrt()  # evenly spaced along the curve
    angles = 3.5 * math.pi * u
    means = 2.6 * u[:, None] * torch.stack([angles.cos(), angles.sin()], 1)
    return Mixture(means, std, torch.full((modes,), 1 / modes))
