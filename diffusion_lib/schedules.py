"""Schedules: how much signal is left at time t.

Time counts from 0 (barely noised) to T − 1 (almost pure noise).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Level(NamedTuple):
    """One amount of noise, or a batch of them: x_t = signal·x0 + noise·ε."""

    t: Tensor
    signal: Tensor  # √ᾱ, or 1 − u on a straight path
    noise: Tensor  # √(1 − ᾱ), or u

    @property
    def alpha_bar(self) -> Tensor:
        """The signal's share of the variance. Unless the path is straight, that is signal²."""
        return self.signal**2 / (self.signal**2 + self.noise**2)

    @property
    def snr(self) -> Tensor:
        """The signal-to-noise ratio, ᾱ / (1 − ᾱ)."""
        return (self.signal / self.noise) ** 2


def level_at(alpha_bar: float | Tensor, t: float | Tensor = math.nan) -> Level:
    """The level with this ᾱ, from 0 to 1.

    Only a schedule knows its t. A network must be told t, so give it `schedule.level_at(ᾱ)`.
    """
    alpha_bar = torch.as_tensor(alpha_bar, dtype=torch.float64)  # since 1 − ᾱ can be tiny
    signal, noise = alpha_bar.sqrt(), (1 - alpha_bar).sqrt()
    return Level(torch.as_tensor(t).float(), signal.float(), noise.float())


CLEAN = level_at(1.0, t=-1)  # the data itself, one step before t = 0


def add_noise(x0: Tensor, eps: Tensor, level: Level) -> Tensor:
    """Jump from clean data to any level (Ho et al. 2020, eq. 4)."""
    return level.signal * x0 + level.noise * eps


@dataclass(frozen=True, eq=False)
class Schedule:
    """The variance β_t that each of T steps adds, and what follows from it."""

    name: str
    betas: Tensor  # (T,), float64
    straight: bool = False  # rescale each level so that signal + noise = 1

    @property
    def T(self) -> int:
        return len(self.betas)

    @cached_property
    def alpha_bars(self) -> Tensor:
        return (1 - self.betas.double()).cumprod(0)

    def level(self, t: float | Tensor) -> Level:
        """The level at a time from 0 to T − 1, or at each of a tensor of times.

        Between two whole timesteps, ᾱ follows a straight line.
        """
        t = torch.as_tensor(t)
        if not ((t >= 0) & (t <= self.T - 1)).all():
            raise ValueError(f"t must be from 0 to {self.T - 1}")
        before, after = self.alpha_bars[t.floor().long()], self.alpha_bars[t.ceil().long()]
        level = level_at(before.lerp(after, t.double().frac()), t)
        total = level.signal + level.noise if self.straight else 1
        return Level(level.t, level.signal / total, level.noise / total)

    def level_at(self, alpha_bar: float | Tensor) -> Level:
        """The level with this ᾱ, with the t at which this schedule gets there."""
        wanted, falling = torch.as_tensor(alpha_bar, dtype=torch.float64), self.alpha_bars
        if not ((wanted >= falling[-1]) & (wanted <= falling[0])).all():
            raise ValueError(f"this schedule's ᾱ runs from {falling[0]:.6g} to {falling[-1]:.3g}")
        return self.level(torch.as_tensor(np.interp(-wanted, -falling, range(self.T))))

    def levels(self, steps: int, spacing: str | Spacing = "even") -> list[Level]:
        """A way down in `steps` strides, from the noisiest level to CLEAN.

        `spacing` says where the steps fall: "even" in t, "log-snr", or a function of your own.
        """
        if not 1 <= steps <= self.T:
            raise ValueError(f"steps must be from 1 to {self.T}, not {steps}")
        if not callable(spacing) and spacing not in list(SPACINGS):
            raise ValueError(
                f"no spacing {spacing!r}; choose from {', '.join(SPACINGS)} or a function"
            )
        times = torch.as_tensor((spacing if callable(spacing) else SPACINGS[spacing])(self, steps))
        if times.shape != (steps,) or (times.diff() >= 0).any():
            raise ValueError(f"a spacing must give {steps} times, each below the one before")
        if times[0] <= 1 < self.T - 1:
            raise ValueError(f"a spacing must give timesteps, up to {self.T - 1}, not fractions")
        return [self.level(t) for t in times] + [CLEAN]

    def inversion_levels(self, steps: int) -> list[Level]:
        """The same way, upwards. It starts at t = 0, because ε is undefined at CLEAN."""
        return [self.level(0)] + [level for level in self.levels(steps)[::-1] if level.t > 0]


Spacing = Callable[[Schedule, int], Sequence[float]]  # (schedule, steps) -> falling times


def even_in_t(schedule: Schedule, steps: int) -> list[float]:
    """Equal strides from the last timestep: "trailing" in Lin et al. 2024."""
    return [round(schedule.T * i / steps) - 1 for i in range(steps, 0, -1)]


def even_in_log_snr(schedule: Schedule, steps: int) -> list[float]:
    """Equal strides in log-SNR, from the last timestep to t = 0 (Lu et al. 2022).

    Below −10 there is no signal to speak of, so the first stride crosses all of that.
    """
    low, high = schedule.alpha_bars[[-1, 0]].logit().tolist()
    log_snrs = torch.linspace(max(low, -10), high, steps, dtype=torch.float64)[1:]
    alpha_bars = log_snrs.sigmoid().clamp(max=schedule.alpha_bars[0])
    return [schedule.T - 1, *schedule.level_at(alpha_bars).t.round(decimals=6).tolist()]


SPACINGS: dict[str, Spacing] = {"even": even_in_t, "log-snr": even_in_log_snr}


def from_alpha_bars(name: str, alpha_bars: Tensor, max_beta: float = 0.999) -> Schedule:
    """The schedule that follows a falling curve ᾱ_0 … ᾱ_{T−1}, with β capped."""
    alpha_bars = alpha_bars.double()
    before = torch.cat([torch.ones(1), alpha_bars[:-1]])
    betas = 1 - alpha_bars / before
    if not ((betas > 0) & (betas <= 1)).all():
        raise ValueError("ᾱ must start below 1, fall at every step and never be negative")
    return Schedule(name, betas.clamp(max=max_beta))


def linear(T: int = 1000) -> Schedule:
    """β from 1e-4 to 0.02 (Ho et al. 2020), rescaled so that any T adds as much noise."""
    if T <= 20:
        raise ValueError(f"a linear schedule needs T > 20: with T = {T}, β would reach 1")
    return Schedule("linear", torch.linspace(1e-4, 0.02, T, dtype=torch.float64) * (1000 / T))


def cosine(T: int = 1000, s: float = 0.008) -> Schedule:
    """ᾱ falls like cos², from 1 to 0 (Nichol & Dhariwal 2021, eq. 17)."""
    if T < 5:
        raise ValueError(f"a cosine schedule needs T ≥ 5: with T = {T}, signal would remain")
    u = torch.linspace(0, 1, T + 1, dtype=torch.float64)
    f = torch.cos((u + s) / (1 + s) * math.pi / 2) ** 2
    return from_alpha_bars("cosine", f[1:] / f[0])


def zero_terminal_snr(schedule: Schedule) -> Schedule:
    """Shift and stretch √ᾱ to end at exactly 0, keeping its start (Lin et al. 2024)."""
    signal = schedule.alpha_bars.sqrt()
    first, last = signal[0], signal[-1]
    signal = (signal - last) * first / (first - last)
    return from_alpha_bars(f"{schedule.name}-zero-snr", signal**2, max_beta=1.0)


def flow(T: int = 1000) -> Schedule:
    """x = (1 − u)·x0 + u·ε, with u = (t + 1)/T (Lipman et al. 2023; Liu et al. 2023)."""
    u = torch.arange(1, T + 1, dtype=torch.float64) / T
    same_snr = from_alpha_bars("flow", (1 - u) ** 2 / ((1 - u) ** 2 + u**2), max_beta=1.0)
    return Schedule("flow", same_snr.betas, straight=True)


SCHEDULES = {s.name: s for s in (linear(), cosine(), zero_terminal_snr(linear()), flow())}
