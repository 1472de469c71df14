"""What lesson 15's checks hand to a loss or a sampler: schedules, and a network that watches."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from diffusion_lib.course.exercises.kinds import Fault, refuse
from diffusion_lib.schedules import linear

Predictor = Callable[[Tensor, Tensor], Tensor]
LINEAR_BARS = linear().alpha_bars.float()
COSINE_BARS = torch.linspace(0.01, 1.565, 1000).cos() ** 2


class Call(NamedTuple):
    x: Tensor
    t: Tensor
    eps: Tensor


class Spy(nn.Module):
    """A network that answers with `predict`. It refuses what a real one would, and keeps notes."""

    def __init__(self, predict: Predictor, d: int) -> None:
        super().__init__()
        self.predict, self.d, self.gain = predict, d, nn.Parameter(torch.ones(()))
        self.calls: list[Call] = []

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        if not isinstance(x, Tensor) or x.shape[1:] != (self.d,):
            raise Fault(f"The network wants x first, of shape (n, d). Here d is {self.d}.")
        if not isinstance(t, Tensor) or t.shape != (len(x),) or t.is_floating_point():
            raise Fault("The network wants t as a row of whole numbers, one for each point.")
        refuse(
            {
                "The network's weights are float32, so x must be too.": x.dtype != torch.float32,
                "t runs from 0 to T − 1, and yours leaves that range.": (
                    t.min() < 0 or t.max() >= len(LINEAR_BARS)
                ),
            }
        )
        eps = self.gain * self.predict(x, t)
        self.calls.append(Call(x.detach().clone(), t.clone(), eps))
        return eps.clone()


def examine_noise(noise: Tensor, name: str) -> None:
    """Refuse `noise`, of shape (n, d) with thousands of entries, unless it is standard Gaussian."""
    mean, std = noise.mean(), noise.std()
    standard = (noise - mean) / std
    refuse(
        {
            f"{name} is one number throughout. Draw it with torch.randn.": std < 1e-3,
            f"{name} is the same for every point. Draw it in the shape (n, d).": (
                noise.std(0).max() < 0.1 * std or noise.std(0).max() < 1e-3
            ),
            f"{name} is the same in every coordinate. Draw it in the shape (n, d).": (
                noise.std(1).max() < 0.1 * std
            ),
            f"{name} is uniform: that is rand or rand_like. Gaussian noise is randn or "
            "randn_like.": standard.pow(4).mean() < 2.1,  # 1.8 if uniform, and 3 if Gaussian
            f"{name} must have mean 0 and standard deviation 1, and has {mean:.2f} and "
            f"{std:.2f}.": mean.abs() > 0.08 or (std - 1).abs() > 0.06,
        }
    )
