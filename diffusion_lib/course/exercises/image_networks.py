"""How a learner's network for digits is examined, in lessons 07 and 15."""

import copy

import torch
from torch import Tensor, nn

from diffusion_lib.course.exercises.kinds import Fault, answered, refuse
from diffusion_lib.course.exercises.stage_network import shaken
from diffusion_lib.course.exercises.trials import NO_GRADIENT

TIMES, LABELS = torch.tensor([0, 420, 999]), torch.tensor([0, 9, 10])


def noisy_digits() -> Tensor:
    return torch.randn(len(TIMES), 1, 28, 28)


def examine_image_network(network: object) -> nn.Module:
    """Refuse one that could not learn digits. Return a copy whose weights are as if trained."""
    if isinstance(answered(network), type):
        raise Fault("Return a network, not its class: put brackets after the name.")
    if not isinstance(network, nn.Module):
        raise Fault(f"Return an nn.Module, not a {type(network).__name__}.")
    x = noisy_digits()
    examine_first_answer(network, x)
    with torch.no_grad():
        examine_range(network, x)
        as_if_trained = shaken(network, 0.5)
        examine_dependence(as_if_trained, x)
    examine_gradients(as_if_trained, x)
    return as_if_trained


@torch.no_grad()
def examine_first_answer(network: nn.Module, x: Tensor) -> None:
    given = x.clone()
    try:
        guess = answered(network(given, TIMES.clone(), LABELS.clone()))
    except IndexError as error:
        error.add_note("There are 11 labels: the ten digits, and 10 for the null label.")
        error.add_note("If there is room for all 11, have t and the labels changed places?")
        raise
    if not isinstance(guess, Tensor):
        raise Fault(f"forward must return a tensor, not a {type(guess).__name__}.")
    refuse(
        {
            f"For x of shape {tuple(x.shape)} it answers {tuple(guess.shape)}, and the two must "
            "agree. Print h.shape after each layer.": guess.shape != x.shape,
            "It changes x in place, and the sampler still needs it.": not given.equal(x),
            "Its answer holds NaN or infinity. Does it cope with t = 0?": (
                not guess.isfinite().all()
            ),
            "Its numbers are huge. Does t go in unscaled, as a number up to 999?": (
                guess.abs().max() > 30
            ),
        }
    )


def examine_range(network: nn.Module, x: Tensor) -> None:
    """With large weights, only a last activation can keep every answer in bounds."""
    guess = torch.cat([shaken(network, 10.0)(x[:1], TIMES[:1], LABELS[:1]) for _ in range(8)])
    if guess.min() > -4:
        raise Fault(
            "Its answers are kept in bounds, which slows or stops learning. Put no Tanh, Sigmoid, "
            "ReLU or SiLU after the last layer."
        )


def examine_dependence(network: nn.Module, x: Tensor) -> None:
    guess = network(x, TIMES, LABELS)
    if not guess.equal(network(x, TIMES, LABELS)):
        raise Fault("Its answer changes between calls. Make every layer in __init__.")
    ahead, middle, behind = (network(factor * x, TIMES, LABELS) for factor in (1, 0, -1))
    refuse(
        {
            "Its answer does not depend on t.": guess.equal(network(x, TIMES.flip(0), LABELS)),
            "Its answer does not depend on the label.": (
                guess.equal(network(x, TIMES, LABELS.flip(0)))
            ),
            "Its answer does not depend on x.": ahead.equal(behind),
            "Its answer for one image depends on the other images. Look for t[0] or labels[0].": (
                (guess[1:] - network(x[1:], TIMES[1:], LABELS[1:])).norm() > 1e-3 * guess.norm()
            ),
            "It is linear in x: put a nonlinearity between its layers.": (
                (ahead + behind - 2 * middle).norm() < 1e-4 * (ahead - behind).norm()
            ),
        }
    )


def examine_gradients(network: nn.Module, x: Tensor) -> None:
    if copy.deepcopy(network).requires_grad_(False)(x, TIMES, LABELS).requires_grad:
        raise Fault(
            "Some of its layers are not among its parameters, so they would never learn. Keep a "
            "list of layers in nn.ModuleList."
        )
    if not network(x, TIMES, LABELS).requires_grad:
        raise Fault(NO_GRADIENT)
