"""The sampling loop, and the steps that plug into it."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from diffusion_lib.denoisers import Denoiser
from diffusion_lib.schedules import Level
from diffusion_lib.targets import Estimate, estimate_from_x0


class State(NamedTuple):
    """Where the sampler is, and what the denoiser makes of it."""

    x: Tensor
    level: Level
    estimate: Estimate


DrawNoise = Callable[[], Tensor]
Step = Callable[[State, Level, State | None, DrawNoise], Tensor]  # now, to, previous, draw_noise


@torch.no_grad()
def trajectory(
    denoiser: Denoiser, step: Step, x: Tensor, levels: Sequence[Level], draw_noise: DrawNoise
) -> Iterator[State]:
    """The sampling loop: carry x from the first level to the last, and yield every state."""
    previous, now = None, state_at(denoiser, x, levels[0])
    yield now
    for to in levels[1:]:
        x = step(now, to, previous, draw_noise)
        previous, now = now, state_at(denoiser, x, to)
        yield now


def state_at(denoiser: Denoiser, x: Tensor, level: Level) -> State:
    """Ask the denoiser about x. Clean data is its own estimate."""
    estimate = denoiser(x, level) if level.noise > 0 else Estimate(x, torch.zeros_like(x))
    return State(x, level, estimate)


def final(states: Iterable[State]) -> Tensor:
    """Run a trajectory to its end, and keep only the last x."""
    return deque(states, maxlen=1)[0].x


def ddpm(variance: str = "posterior") -> Step:
    """Draw from q(x_to | x_now, x0), with the estimate for x0 (Ho et al. 2020, eq. 6–7).

    The step's variance is β̃ ("posterior") or β ("beta").
    """
    if variance not in ("posterior", "beta"):
        raise ValueError(f"variance must be 'posterior' or 'beta', not {variance!r}")

    def step(now: State, to: Level, previous: State | None, draw_noise: DrawNoise) -> Tensor:
        if to.noise == 0:
            return now.estimate.x0
        if to.noise > now.level.noise:
            raise ValueError("DDPM only removes noise: invert with DDIM at η = 0")
        alpha = now.level.signal**2 / to.signal**2  # of the whole stride
        beta = now.level.noise**2 - alpha * to.noise**2  # 1 − α, if the variance is preserved
        x0_weight = to.signal * beta / now.level.noise**2
        x_weight = alpha.sqrt() * to.noise**2 / now.level.noise**2
        beta_tilde = beta * to.noise**2 / now.level.noise**2
        sigma = (beta_tilde if variance == "posterior" else beta).sqrt()
        return x0_weight * now.estimate.x0 + x_weight * now.x + sigma * draw_noise()

    return step


def ddim(eta: float = 0.0) -> Step:
    """Mix the estimates again at the new level (Song et al. 2021, eq. 12 and 16).

    η = 0 keeps the estimated noise. η = 1 replaces as much of it as DDPM does.
    """
    if not 0 <= eta <= 1:
        raise ValueError(f"eta must be from 0 to 1, not {eta}")

    def step(now: State, to: Level, previous: State | None, draw_noise: DrawNoise) -> Tensor:
        x0, eps = now.estimate
        if eta > 0:
            if to.snr < now.level.snr:
                raise ValueError("only η = 0 can run towards more noise")
            ratio = now.level.snr / to.snr
            kept, fresh = 1 - eta**2 + eta**2 * ratio, eta**2 * (1 - ratio)  # they add up to 1
            eps = kept.sqrt() * eps + fresh.sqrt() * draw_noise()
        return to.signal * x0 + to.noise * eps

    return step


def midpoint_x0(x0: Tensor, x0_before: Tensor, h: Tensor, h_before: Tensor) -> Tensor:
    """Extend the line through the last two estimates, h_before apart, by half of h."""
    return x0 + h / 2 * (x0 - x0_before) / h_before


def dpmpp2m(eta: float = 0.0) -> Step:
    """DPM-Solver++(2M) (Lu et al. 2022, algorithm 2): DDIM, with x0 read at the stride's middle.

    The last two estimates give a straight line in log-SNR, so it costs no extra network call.
    η = 1 is the paper's SDE solver.
    """
    first_order = ddim(eta)

    def step(now: State, to: Level, previous: State | None, draw_noise: DrawNoise) -> Tensor:
        if previous is not None and to.noise > 0:
            stride = (to.snr / now.level.snr).log()
            last_stride = (now.level.snr / previous.level.snr).log()
            x0 = midpoint_x0(now.estimate.x0, previous.estimate.x0, stride, last_stride)
            now = now._replace(estimate=estimate_from_x0(x0, now.x, now.level))
        return first_order(now, to, previous, draw_noise)

    return step


class Sampler(NamedTuple):
    """A step with a name, which `sample`, the command and the playground all offer."""

    make_step: Callable[..., Step]
    steps: int | None  # the textbook number; None is every timestep
    takes_eta: bool = True


SAMPLERS = {
    "ddpm": Sampler(ddpm, None, takes_eta=False),
    "ddim": Sampler(ddim, 50),
    "dpmpp2m": Sampler(dpmpp2m, 20),
}


def noise_source(
    shape: Sequence[int], seed: int, device: torch.device | str = "cpu", stream: int = 0
) -> DrawNoise:
    """Fresh N(0, 1) noise at each call. Row i is the same at any batch size, on any device."""
    draws = itertools.count()

    def draw_noise() -> Tensor:
        generator = np.random.default_rng([next(draws), stream, seed])
        return torch.from_numpy(generator.standard_normal(tuple(shape), np.float32)).to(device)

    return draw_noise
