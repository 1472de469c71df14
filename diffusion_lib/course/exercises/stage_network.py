"""Lesson 15, stage 2: a network."""

import copy

import torch
from torch import Tensor, nn

from diffusion_lib.course.exercises.kinds import Fault, Function, answered, refuse
from diffusion_lib.course.exercises.trials import NO_GRADIENT
from diffusion_lib.unet import sinusoidal

TIMES = torch.tensor([0, 1, 140, 280, 420, 560, 700, 840, 999])


class ResidualMLP(nn.Module):
    def __init__(self, d: int, width: int = 256) -> None:
        super().__init__()
        self.enter, self.leave = nn.Linear(d + 32, width), nn.Linear(width, d)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), nn.Linear(width, width)) for _ in range(3)
        )

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        h = self.enter(torch.cat([x, sinusoidal(t, 32)], 1))
        for block in self.blocks:
            h = h + block(h)
        return self.leave(h)


def examine_network(answer: Function) -> None:
    for d in 42, 2:  # the lesson's two sizes
        network = answered(answer(d))
        if isinstance(network, type):
            raise Fault(f"Return a network, not its class: {network.__name__}(d).")
        if not isinstance(network, nn.Module):
            raise Fault(f"Return an nn.Module, not a {type(network).__name__}.")
        x = torch.randn(len(TIMES), d)
        examine_first_answer(network, x)
        examine_gradients(copy.deepcopy(network), x)
        with torch.no_grad():
            if d > 2:  # two outputs can have the same sign by chance
                examine_range(shaken(network, 10.0), x)
            examine_dependence(shaken(network, 0.5), x)


def shaken(network: nn.Module, amount: float) -> nn.Module:
    """A copy with noise in its weights, as after training: a layer may start at zero."""
    network = copy.deepcopy(network).eval()
    for weight in network.parameters():
        if weight.requires_grad:
            fan_in = weight[0].numel() if weight.ndim > 1 else 1
            weight.add_(amount * torch.randn_like(weight) / fan_in**0.5)
    return network


@torch.no_grad()
def examine_first_answer(network: nn.Module, x: Tensor) -> None:
    sizes: list[Tensor] = []  # of what goes into each linear layer
    hooks = [
        layer.register_forward_pre_hook(lambda _, given: sizes.append(given[0].abs().max()))
        for layer in network.modules()
        if isinstance(layer, nn.Linear)
    ]
    given = x.clone(), TIMES.clone()
    guess = network(*given)
    for hook in hooks:
        hook.remove()
    if not isinstance(guess, Tensor) or guess.shape != x.shape:
        raise Fault(f"For x of shape {tuple(x.shape)}, forward must return a tensor of that shape.")
    refuse(
        {
            f"It answers in {guess.dtype}, and must in float32, like x.": guess.dtype != x.dtype,
            "It changes x or t in place, and the sampler still needs them. Look for `+=`, `/=` "
            "or inplace=True.": not (given[0].equal(x) and given[1].equal(TIMES)),
            "Its answer holds NaN or infinity. Does it cope with t = 0?": (
                not guess.isfinite().all()
            ),
            "Its numbers are huge. Does t go in unscaled, as a number up to 999?": (
                guess.abs().max() > 20 or any(size > 500 for size in sizes)
            ),
        }
    )


def examine_gradients(network: nn.Module, x: Tensor) -> None:
    frozen = copy.deepcopy(network).requires_grad_(False)
    if frozen(x, TIMES).requires_grad:
        raise Fault(
            "Some of its layers are not among its parameters, so they would never learn. Make "
            "each in __init__, and keep a list of them in nn.ModuleList or nn.Sequential."
        )
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    if not weights:
        raise Fault("Return an nn.Module that has parameters.")
    x = x.clone().requires_grad_()
    if not (guess := network(x, TIMES)).requires_grad:
        raise Fault(NO_GRADIENT)
    if torch.autograd.grad(guess.sum(), [x, *weights], allow_unused=True)[0] is None:
        raise Fault(
            "Its answer does not depend on x, or no gradient gets back that far: "
            "use no NumPy, .detach() or torch.tensor() between its layers."
        )


def examine_range(network: nn.Module, x: Tensor) -> None:
    """With large weights, only a last activation can keep the answers in bounds."""
    guess = network(x / 10, TIMES)
    reaches = torch.stack([-guess.min(), guess.max()])
    advice = "but noise can be any number. End with a linear layer, and no {} after it."
    refuse(
        {
            f"Its answers are bounded, {advice.format('Tanh, Sigmoid or clamp')}": (
                reaches.max() < 4
            ),
            f"Its answers keep to one side of 0, {advice.format('ReLU, SiLU or the like')}": (
                reaches.min() < 0.1 * reaches.max()
            ),
        }
    )


def examine_dependence(network: nn.Module, x: Tensor) -> None:
    guess = network(x, TIMES)
    ahead, middle, behind = (network(factor * x, TIMES) for factor in (3, 0, -3))
    spreads = torch.linalg.svdvals(guess - guess.mean(0))
    refuse(
        {
            "Its answer changes between calls, even after .eval(). Make random things in "
            "__init__, and use nn.Dropout for dropout.": not guess.equal(network(x, TIMES)),
            "Its answer does not depend on t.": guess.equal(network(x, TIMES.flip(0))),
            "Its answer does not depend on x.": ahead.equal(behind),
            "Its answer for one row depends on the other rows. Look for t[0], t.max(), or a "
            "mean or softmax over axis 0.": (
                (guess[2:7] - network(x[2:7], TIMES[2:7])).norm() > 1e-3 * guess.norm()
            ),
            "It is linear in x: put a nonlinearity between its layers.": (
                (ahead + behind - 2 * middle).norm() < 1e-3 * (ahead - behind).norm()
            ),
            "Its answers all lie on one line. End with a linear layer, and no norm after it.": (
                spreads[1] < 1e-4 * spreads[0]
            ),
        }
    )
