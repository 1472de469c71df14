"""Lesson 02's denoiser for two points, and its two loops written out with plain tensors."""

from typing import Any

import torch
from torch import Tensor

from diffusion_lib.course.exercises.inputs import tensors
from diffusion_lib.course.exercises.kinds import Exercise, Function, Stage, answered, refuse
from diffusion_lib.denoisers import Network, exact_denoiser
from diffusion_lib.samplers import State, ddpm
from diffusion_lib.schedules import CLEAN, add_noise, level_at, linear
from diffusion_lib.targets import estimate_from_eps

SCHEDULE = linear()
STEPS, TIMES = 20, [900, 500, 300, 100, 20]
SPACING = 1000.0  # between the check's data points: so wide that x_t gives its x0 away


def two_point_x0(x_t: Tensor, signal: Tensor, noise: Tensor) -> Tensor:
    return (signal * x_t / noise**2).tanh()


TWO_POINT_X0 = Exercise(
    two_point_x0,
    [
        (x_t, *weights)
        for x_t in (torch.tensor([0.4, -1.0]), torch.linspace(-2.5, 2.5, 11))
        for weights in (tensors(0.8, 0.6), tensors(0.28, 0.96))
    ],
    {
        "That is the share of +1. The mean counts −1 too, with the other share.": (
            lambda x, s, n: (two_point_x0(x, s, n) + 1) / 2
        ),
        "That is the likelier of the two. The MSE learns their mean.": lambda x, s, n: x.sign(),
        "That is the estimate of ε. Return that of x0.": (
            lambda x, s, n: (x - s * two_point_x0(x, s, n)) / n
        ),
        "The bumps are at ±signal, not at ±1.": lambda x, s, n: (x / n**2).tanh(),
        "A bump's exponent is divided by the variance, noise².": (
            lambda x, s, n: (s * x / n).tanh()
        ),
        "A bump's height is exp(−ε²/2): mind the half.": lambda x, s, n: (2 * s * x / n**2).tanh(),
    },
    edges={
        "Right, but at low noise both heights round to 0, and you get 0/0. Cancel what they have "
        "in common, and use tanh or sigmoid.": [(torch.tensor([2.5, -2.5]), *tensors(0.995, 0.1))]
    },
)


def training_loop(
    network: Network, optimizer: torch.optim.Optimizer, data: Tensor, alpha_bars: Tensor, steps: int
) -> list[float]:
    losses = []
    for _ in range(steps):
        x0, t = data[torch.randint(len(data), (512,))], torch.randint(len(alpha_bars), (512,))
        eps = torch.randn_like(x0)
        x_t = add_noise(x0, eps, level_at(alpha_bars[t, None]))
        loss = (network(x_t, t, torch.zeros_like(t)) - eps).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def sampling_loop(
    network: Network, x: Tensor, alpha_bars: Tensor, times: list[int]
) -> list[Tensor]:
    xs, levels = [x], [level_at(alpha_bars[t]) for t in times] + [CLEAN]
    for time, level, to in zip(times, levels, levels[1:], strict=False):
        x, t = xs[-1], torch.full((len(x),), time)
        now = State(x, level, estimate_from_eps(network(x, t, torch.zeros_like(t)), x, level))
        xs.append(ddpm()(now, to, None, lambda: torch.randn_like(xs[0])))
    return xs


def is_standard(noise: Tensor) -> bool:
    return bool(noise.mean().abs() < 0.1 and (noise.std() - 1).abs() < 0.08)


def alike(a: Tensor, b: Tensor) -> float:
    """The cosine of the angle between them."""
    return float(torch.cosine_similarity(a.flatten(), b.flatten(), 0, eps=1e-20))


def examine_call(x: Any, t: Any, labels: Any) -> None:
    """Refuse what the lesson's network could not take."""
    refuse(
        {
            "The network wants a batch of float32 points, of shape (n, 2).": not (
                isinstance(x, Tensor) and x.shape[1:] == (2,) and x.dtype == torch.float32
            )
        }
    )
    refuse(
        {
            "The network wants one t for each point: a tensor of shape (n,).": not (
                isinstance(t, Tensor) and t.shape == (len(x),)
            ),
            "The labels are a whole-number 0 for each point: torch.zeros(n, dtype=torch.long).": (
                not isinstance(labels, Tensor)
                or labels.shape != (len(x),)
                or labels.is_floating_point()
                or labels.any()
            ),
        }
    )


def examine_training(answer: Function) -> None:
    data = SPACING * torch.arange(5).repeat_interleave(1000)[:, None].repeat(1, 2)
    weight = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.1)
    calls, gradients, used = [], [], []

    def network(x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        examine_call(x, t, labels)
        guess = (weight - weight.detach()).repeat(len(x), 1)  # 0, so its gradient shows the target
        if guess.requires_grad:
            guess.register_hook(lambda pull: calls.append((x.detach(), t.long(), -pull)))
        return guess

    weight.register_hook(lambda gradient: gradients.append(gradient.clone()))
    optimizer.register_step_pre_hook(
        lambda *_: used.append(torch.zeros(2) if weight.grad is None else weight.grad.clone())
    )
    losses = answer(network, optimizer, data, SCHEDULE.alpha_bars.float(), STEPS)
    if not calls and not used:
        answered(losses)
    refuse(
        {
            "No gradient reaches the network: call backward() on the loss.": not calls,
            "Call step() on the optimizer that you are given, once for each batch.": (
                len(used) != len(calls)
            ),
            f"Asked for {STEPS} steps, you took {len(used)}.": len(used) != STEPS,
            "Each step must use its own batch's gradient: call zero_grad(), backward() and step(), "
            "in that order.": not all(map(torch.allclose, used, gradients, strict=False)),
            "Return a list of plain numbers, with each step's `loss.item()`.": not (
                isinstance(losses, list | tuple)
                and [isinstance(loss, float) for loss in losses] == [True] * STEPS
            ),
            "Take about 512 points in each step.": not all(
                128 <= len(x) <= 2048 for x, _, _ in calls
            ),
        }
    )
    examine_examples(*(torch.cat(parts) for parts in zip(*calls, strict=True)))


def examine_examples(x_t: Tensor, t: Tensor, target: Tensor) -> None:
    """All that the network was shown, and what it was pulled towards, up to a factor."""
    refuse(
        {
            "Draw t from all of 0 to 999, anew for each point of each batch.": (
                t.min() < 0 or t.max() > 999 or len(t.unique()) < 800
            )
        }
    )
    level = SCHEDULE.level(t[:, None])
    x0 = SPACING * (x_t.mean(1, keepdim=True) / level.signal / SPACING).round().clamp(0, 4)
    eps = (x_t - level.signal * x0) / level.noise
    refuse(
        {
            "The network must see √ᾱ·x0 + √(1 − ᾱ)·ε, with ᾱ = alpha_bars[t] and ε from "
            "torch.randn.": not is_standard(eps),
            "It sees only a part of the data: draw new rows at each step, from all of them.": (
                len(x0.unique()) < 5
            ),
            "Draw new noise at each step.": alike(*eps[: len(eps) // 2 * 2].chunk(2)) > 0.5,
            "The loss is the mean squared error between the network's answer and the same ε that "
            "went into x_t.": not alike(target, eps) > 0.98,
        }
    )


@torch.no_grad()
def examine_sampling(answer: Function) -> None:
    exact, calls = exact_denoiser(torch.tensor([[1.5, -1.0]]), std=0.5), []

    def network(x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        examine_call(x, t, labels)
        calls.append((x.clone(), t.unique().tolist()))
        return exact(x, SCHEDULE.level(t[:, None])).eps

    start = torch.randn(2000, 2)
    xs = answered(answer(network, start, SCHEDULE.alpha_bars.float(), list(TIMES)))
    refuse(
        {
            "Call the network once at each of `times`, in their order, and tell it that time.": (
                [told for _, told in calls] != [[time] for time in TIMES]
            ),
            "Return a list: the first x, and then x after each step. That is one more than there "
            "are times.": not isinstance(xs, list | tuple | Tensor) or len(xs) != len(TIMES) + 1,
        }
    )
    refuse(
        {
            "Start from the x that you are given.": not calls[0][0].equal(start),
            "Each step starts where the last one ended. Add each new x to the list, and do not "
            "change it in place afterwards.": not all(
                isinstance(x, Tensor) and x.equal(seen)
                for x, (seen, _) in zip(xs, calls, strict=False)
            ),
        }
    )
    levels, zs = [SCHEDULE.level(time) for time in TIMES] + [CLEAN], []
    for x, after, level, to in zip(xs, xs[1:], levels, levels[1:], strict=False):
        now = State(x, level, exact(x, level))
        mean = ddpm()(now, to, None, lambda: torch.tensor(0.0))
        if to is CLEAN:
            advice = "The last step goes to clean data, where ᾱ′ = 1, and gives just the estimate."
            refuse({advice: not torch.allclose(after, mean, atol=1e-3)})
            break
        zs.append((after - mean) / (ddpm()(now, to, None, lambda: torch.tensor(1.0)) - mean))
        refuse(
            {
                "Your steps add no noise: z is fresh from torch.randn.": zs[-1].abs().max() < 0.01,
                f"The step from t = {level.t:.0f} to {to.t:.0f} is not DDPM's. Turn the network's "
                "ε into x0 first, take ᾱ′ at the next of `times`, and z from torch.randn.": (
                    not is_standard(zs[-1])
                ),
                "Draw a new z for each step.": len(zs) > 1 and alike(zs[-1], zs[-2]) > 0.5,
            }
        )


EXERCISES: dict[str, Exercise | Stage] = {
    "two_point_x0": TWO_POINT_X0,
    "ddpm_training_loop": Stage(training_loop, examine_training),
    "sampling_loop": Stage(sampling_loop, examine_sampling),
}
