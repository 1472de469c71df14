"""The five stages of lesson 15. The learner designs each, and any sound design passes.

They agree on one thing: the network is called as network(x, t), and predicts ε.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from diffusion_lib.course.exercises.kinds import Stage, Unanswered
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.schedules import level_at, linear
from diffusion_lib.unet import sinusoidal

Predictor = Callable[[Tensor, Tensor], Tensor]
BARS = linear().alpha_bars.float()
MEAN, STD = 1.5, 0.5  # of the Gaussian on which losses, loops and samplers are tried


def gaussian(n: int) -> Tensor:
    return MEAN + STD * torch.randn(n, 2)


class Perfect(nn.Module):
    """The best possible network for that Gaussian. It remembers its last call."""

    def __init__(self, bars: Tensor) -> None:
        super().__init__()
        self.bars, self.gain, self.calls = bars, nn.Parameter(torch.ones(())), 0

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        if not isinstance(t, Tensor) or t.shape != (len(x),) or t.is_floating_point():
            raise ValueError("the network wants t as a row of whole numbers, one for each point")
        exact = exact_denoiser(torch.full_like(x[:1], MEAN), STD)
        self.last = x, t, self.gain * exact(x, level_at(self.bars[t, None])).eps
        self.calls += 1
        return self.last[2]


def first(faults: dict[str, Any]) -> str | None:
    return next((advice for advice, found in faults.items() if found), None)


# 1
def make_alpha_bars(T: int) -> Tensor:
    return linear(T).alpha_bars.float()


RISES = "ᾱ must never rise. Did you return the βs or the αs, and not their running product?"
NOISY_START = "The first ᾱ must be above 0.99 and below 1: start with a little noise."
SIGNAL_LEFT = (
    "The last ᾱ must be under 0.001, or training never sees the noise that sampling starts from."
)
NO_SIGNAL = "The last ᾱ must be at least 1e-6: an error in ε is magnified by 1/√ᾱ."


def schedule_fault(answer: Callable[[int], Tensor]) -> str | None:
    bars = answer(1000)
    if bars is None:
        raise Unanswered
    if not isinstance(bars, Tensor) or bars.shape != (1000,) or bars.dtype != torch.float32:
        return "Return a float32 tensor of T numbers."
    return first(
        {
            RISES: not (bars.diff() <= 0).all(),
            NOISY_START: not 0.99 < bars[0] < 1,
            SIGNAL_LEFT: bars[-1] >= 1e-3,
            NO_SIGNAL: bars[-1] < 1e-6,
        }
    )


SCHEDULE = Stage(
    make_alpha_bars,
    schedule_fault,
    {
        RISES: lambda T: linear(T).betas.float(),
        NOISY_START: lambda T: torch.linspace(1, 1e-4, T),
        SIGNAL_LEFT: lambda T: 1 - linear(T).betas.float(),
        NO_SIGNAL: lambda T: torch.linspace(0.999, 0, T),
    },
)


# 2
class ResidualMLP(nn.Module):
    def __init__(self, d: int, width: int = 256, told_t: bool = True, gain: float = 1) -> None:
        super().__init__()
        self.told_t, self.gain = told_t, gain
        self.enter, self.leave = nn.Linear(d + 32, width), nn.Linear(width, d)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), nn.Linear(width, width)) for _ in range(3)
        )

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        h = self.enter(torch.cat([x, sinusoidal(t * self.told_t, 32)], 1))
        for block in self.blocks:
            h = h + block(h)
        return self.gain * self.leave(h)


IGNORES_T = "Its answer does not depend on t."
HUGE = "Its first answers are huge. Does t go in unscaled, as a number up to 999?"


def network_fault(answer: Callable[[int], nn.Module]) -> str | None:
    for d in 2, 24:
        network, x, t = answer(d), torch.randn(8, d), torch.arange(8) * 140
        if network is None:
            raise Unanswered
        if not isinstance(network, nn.Module) or not list(network.parameters()):
            return "Return an nn.Module that has parameters."
        if (guess := network(x, t)).shape != x.shape:
            return f"For x of shape {tuple(x.shape)} it must answer in that shape."
        if guess.abs().max() > 10:
            return HUGE
        for weight in network.parameters():  # a layer may start at zero
            weight.data += 0.05 * torch.randn_like(weight)
        guess = network.eval()(x, t)
        faults = {
            IGNORES_T: torch.equal(guess, network(x, t.flip(0))),
            "Its answer does not depend on x.": torch.equal(guess, network(x.flip(0), t)),
            "It is linear in x: put a nonlinearity between its layers.": torch.allclose(
                guess + network(-x, t), 2 * network(0 * x, t), atol=1e-4
            ),
        }
        if fault := first(faults):
            return fault
    return None


NETWORK = Stage(
    ResidualMLP,
    network_fault,
    {IGNORES_T: partial(ResidualMLP, told_t=False), HUGE: partial(ResidualMLP, gain=500)},
)


# 3
def loss(
    network: Predictor, x0: Tensor, alpha_bars: Tensor, power: float = 0.5, times: int = 0
) -> Tensor:
    t, eps = torch.randint(times or len(alpha_bars), (len(x0),)), torch.randn_like(x0)
    bar = alpha_bars[t, None]
    return (network(bar**power * x0 + (1 - bar) ** power * eps, t) - eps).square().mean()


NARROW_T = "Draw each point's t from the whole range, 0 to T − 1."
WRONG_JUMP = "The network's input is not √ᾱ·x0 + √(1 − ᾱ)·ε."
WRONG_GOAL = (
    "The loss is not the mean squared error between the network's answer and the ε you added."
)


def loss_fault(answer: Callable[..., Tensor]) -> str | None:
    spy, x0 = Perfect(BARS), gaussian(20_000)
    if (value := answer(spy, x0.clone(), BARS.clone())) is None:
        raise Unanswered
    if not isinstance(value, Tensor) or value.ndim or not value.requires_grad or spy.calls != 1:
        return "Call the network once, and return one number that carries its gradient."
    x, t, guess = spy.last
    eps = (x - BARS[t, None].sqrt() * x0) / (1 - BARS[t, None]).sqrt()
    return first(
        {
            NARROW_T: t.min() > 5 or t.max() < 994,
            WRONG_JUMP: eps.mean().abs() > 0.03 or (eps.std() - 1).abs() > 0.03,
            WRONG_GOAL: not torch.isclose(value, (guess - eps).square().mean(), rtol=0.01),
        }
    )


LOSS = Stage(
    loss,
    loss_fault,
    {
        NARROW_T: partial(loss, times=100),
        WRONG_JUMP: partial(loss, power=1),
        WRONG_GOAL: lambda *given: 2 * loss(*given),
    },
)


# 4
def train(
    network: nn.Module,
    batch_loss: Callable[[Tensor], Tensor],
    data: Tensor,
    steps: int,
    rate: float = 3e-3,
    clear: bool = True,
    pool: int = 0,
) -> nn.Module:
    optimizer = torch.optim.Adam(network.parameters())
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
        if clear:
            optimizer.zero_grad()
        batch_loss(data[torch.randint(pool or len(data), (256,))]).backward()
        optimizer.step()
    return network


PILED_UP = "The gradients pile up from step to step: clear them with zero_grad."
ONE_BATCH = "It sees only a small part of the data: draw a new random batch at each step."
NO_PROGRESS = "The loss hardly falls. Check backward(), step() and the learning rate."


def train_fault(answer: Callable[..., nn.Module]) -> str | None:
    network, data, batches = ResidualMLP(2, 32), gaussian(5000), []
    untrained, fresh, piled = copy.deepcopy(network), [], []
    bias = network.leave.bias
    bias.register_hook(lambda gradient: fresh.append(gradient.clone()))
    bias.register_post_accumulate_grad_hook(lambda b: piled.append(not b.grad.equal(fresh[-1])))

    def batch_loss(x0: Tensor) -> Tensor:
        batches.append(x0)
        return loss(network, x0, BARS)

    trained = answer(network, batch_loss, data, 200)
    if trained is None and not batches:
        raise Unanswered
    if not isinstance(trained, nn.Module) or len(batches) != 200:
        return "Call batch_loss once for each step, and return the network."
    return first(
        {
            PILED_UP: any(piled),
            ONE_BATCH: len(torch.cat(batches).unique(dim=0)) < 1000,
            NO_PROGRESS: not loss(trained, data, BARS) < 0.6 * loss(untrained, data, BARS),
        }
    )


TRAIN = Stage(
    train,
    train_fault,
    {
        PILED_UP: partial(train, clear=False),
        ONE_BATCH: partial(train, pool=256),
        NO_PROGRESS: partial(train, rate=1e-6),
    },
)


# 5
@torch.no_grad()
def sample(network: Predictor, alpha_bars: Tensor, n: int, d: int, keep: float = 1) -> Tensor:
    times = torch.linspace(len(alpha_bars) - 1, 0, 100).long()
    x, bars = torch.randn(n, d), torch.cat([alpha_bars[times], torch.ones(1)])
    for t, bar, to in zip(times, bars, bars[1:], strict=False):
        eps = network(x, t.expand(n))
        x0 = (x - (1 - bar).sqrt() * eps) / bar.sqrt()
        x = to.sqrt() * x0 + keep * (1 - to).sqrt() * eps
    return x


BROKEN = "The samples hold NaN or infinity. Look at the last step, where ᾱ′ = 1."
OFF_CENTRE = "With a perfect network, the samples' mean is wrong. Check the weights in your step."
TOO_NARROW = (
    "With a perfect network, the samples lack variety. Is noise missing, or are the steps too few?"
)
TOO_WIDE = "With a perfect network, the samples are too spread out. Is there too much noise?"


def sample_fault(answer: Callable[..., Tensor]) -> str | None:
    for bars, n, d in (BARS, 4000, 2), (torch.linspace(0.01, 1.55, 1000).cos() ** 2, 1500, 5):
        with torch.no_grad():
            if (x := answer(Perfect(bars), bars.clone(), n, d)) is None:
                raise Unanswered
        if not isinstance(x, Tensor) or x.shape != (n, d):
            return "Return a tensor of shape (n, d)."
        faults = {
            BROKEN: not x.isfinite().all(),
            TOO_NARROW: x.std() < 0.8 * STD,
            TOO_WIDE: x.std() > 1.15 * STD,
            OFF_CENTRE: (x.mean() - MEAN).abs() > 0.05,
        }
        if fault := first(faults):
            return fault if bars is BARS else "Right on one schedule only: use `alpha_bars`."
    return None


SAMPLE = Stage(
    sample,
    sample_fault,
    {
        BROKEN: lambda *given: sample(*given) / 0,
        TOO_NARROW: partial(sample, keep=0),
        TOO_WIDE: partial(sample, keep=1.02),
        OFF_CENTRE: lambda *given: sample(*given) - 0.3,
    },
)

STAGES = {
    "schedule": SCHEDULE,
    "network": NETWORK,
    "loss": LOSS,
    "training_loop": TRAIN,
    "sampler": SAMPLE,
}
