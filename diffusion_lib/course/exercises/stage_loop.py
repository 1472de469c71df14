"""Lesson 15, stage 4: the training loop."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from diffusion_lib.course.exercises.kinds import Fault, Function, Unanswered, refuse
from diffusion_lib.course.exercises.stage_loss import loss
from diffusion_lib.course.exercises.stage_network import ResidualMLP
from diffusion_lib.course.exercises.stand_ins import LINEAR_BARS

STEPS, ROWS = 200, 5000


def train(
    network: nn.Module, batch_loss: Callable[[Tensor], Tensor], data: Tensor, steps: int
) -> nn.Module:
    optimizer = torch.optim.Adam(network.parameters())
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 3e-3 * (1 - step / steps)
        optimizer.zero_grad()
        batch_loss(data[torch.randint(len(data), (256,))]).backward()
        optimizer.step()
    return network


def examine_loop(answer: Function) -> str | None:
    network, data = ResidualMLP(2, 32), 1.5 + 0.5 * torch.randn(ROWS, 2)
    untrained, bias = copy.deepcopy(network), network.leave.bias
    batches, losses, gradients, piled = [], [], [], []
    bias.register_hook(lambda gradient: gradients.append(gradient.clone()))
    bias.register_post_accumulate_grad_hook(lambda b: piled.append(not b.grad.equal(gradients[-1])))

    def batch_loss(x0: Tensor) -> Tensor:
        if not isinstance(x0, Tensor) or x0.shape[1:] != (2,) or x0.dtype != data.dtype:
            raise Fault("batch_loss wants rows of the data, as one tensor of shape (batch, d).")
        if not len(x0):
            raise Fault("Your batches run off the end of the data, and one is empty.")
        value = loss(network, x0, LINEAR_BARS)
        if value.requires_grad:  # and not a test loss, taken to watch the run
            value.register_hook(lambda _: batches.append(x0.clone()))
        losses.append(value.item())
        return value

    trained = answer(network, batch_loss, data, STEPS)
    if (trained is None or trained is ...) and not losses:
        raise Unanswered
    refuse(
        {
            "No gradient is computed: call backward() on what batch_loss returns.": not batches,
            f"Take one batch and one backward() for each step. Asked for {STEPS} steps, you made "
            f"{len(batches)} calls of backward().": len(batches) != STEPS,
            "Return the network, and nothing else.": not isinstance(trained, nn.Module),
            "The weights never change. Give the optimizer this network's parameters, and call "
            "zero_grad(), backward() and step() in that order.": bias.equal(untrained.leave.bias),
            "The gradients pile up from step to step: clear them with zero_grad().": any(piled),
            "The loss explodes. Lower the learning rate, and check that you step downhill.": (
                not all(value < 100 * losses[0] for value in losses)
            ),
        }
    )
    examine_batches(torch.cat(batches))
    return examine_progress(*(score(n, data) for n in (untrained, network, trained)))


def examine_batches(rows: Tensor) -> None:
    expected = ROWS * (1 - math.exp(-len(rows) / ROWS))  # different rows, if drawn at random
    refuse(
        {
            "Each step takes all the data, and the lesson has 60,000 rows: draw a small batch.": (
                len(rows) >= STEPS * ROWS
            ),
            "It sees only a part of the data: draw a new batch at each step, from all the rows.": (
                len(rows[:, 0].unique()) < 0.7 * expected
            ),
        }
    )


@torch.no_grad()
def score(network: nn.Module, data: Tensor) -> float:
    """The loss, with the same times and noise for every network."""
    torch.default_generator.manual_seed(0)
    return loss(network, data, LINEAR_BARS).item()


def examine_progress(before: float, live: float, returned: float) -> str | None:
    """A slow loop is right, so it passes with a remark. It may return an average of the weights."""
    fall = f"In the check's {STEPS} steps the loss goes from {before:.2f} to {returned:.2f}"
    refuse(
        {
            f"{fall}. Lower the learning rate, and check that you step downhill.": live > before,
            f"{fall}, and must fall by 2%. Raise the learning rate.": live > 0.98 * before,
            "The network that you return has not learned: return the one that you trained, or "
            "an average of its weights.": not returned < 0.999 * before,
        }
    )
    if returned < 0.4 * before:
        return None
    remedy = "lower your EMA's decay" if returned > 1.1 * live else "try Adam at 0.003"
    return f"{fall}, which is slow. If the samples below are poor, {remedy}."
