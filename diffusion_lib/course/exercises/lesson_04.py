"""Lesson 04: the v loss, and a target of one's own."""

import torch
from torch import Tensor

from diffusion_lib.course.exercises.calling import call
from diffusion_lib.course.exercises.inputs import IMAGES, A, B
from diffusion_lib.course.exercises.kinds import (
    HALF,
    Exercise,
    Fault,
    Function,
    Stage,
    answered,
    refuse,
)
from diffusion_lib.course.exercises.part_1 import LEVELS, Probe
from diffusion_lib.denoisers import Network
from diffusion_lib.targets import EPS, X0, V
from diffusion_lib.training import Batch, Loss, denoising_loss

MOST_MAGNIFIED = 2.0


def loss_towards(truth: Function) -> Loss:
    """The loss whose right answer is `truth(x0, eps, signal, noise)`."""
    return denoising_loss(V._replace(truth=lambda x0, eps, level: truth(x0, eps, *level[1:])))


def v_loss(network: Network, batch: Batch) -> Tensor:
    return denoising_loss(V)(network, batch)


V_LOSS = Exercise(
    v_loss,
    [(Probe(), Batch(A, torch.arange(6), B, LEVELS))],
    {
        "That is still lesson 02's loss. Compare the answer with v, not ε.": denoising_loss(EPS),
        "You compared the answer with x0. This network predicts v.": denoising_loss(X0),
        "That is −v. In v, ε has the plus sign and x0 the minus.": loss_towards(
            lambda x0, eps, s, n: n * x0 - s * eps
        ),
        "In v, x0 has a minus sign: the turn leads away from it.": loss_towards(
            lambda x0, eps, s, n: s * eps + n * x0
        ),
        "In v the weights change places: signal goes with ε, and noise with x0.": loss_towards(
            lambda x0, eps, s, n: n * eps - s * x0
        ),
        "In v, signal goes with ε and noise with x0, which has the minus sign.": loss_towards(
            lambda x0, eps, s, n: s * x0 - n * eps
        ),
        "v is made from the clean x0, not from x_t.": loss_towards(
            lambda x0, eps, s, n: s * eps - n * (s * x0 + n * eps)
        ),
        "Take no cosine or sine: level.signal is cos φ already, and level.noise is sin φ.": (
            loss_towards(lambda x0, eps, s, n: s.cos() * eps - n.sin() * x0)
        ),
        "Take no roots: level.signal is √ᾱ already.": loss_towards(
            lambda x0, eps, s, n: s.sqrt() * eps - n.sqrt() * x0
        ),
        "Take the mean of the squares, not their sum.": lambda n, b: v_loss(n, b) * b.x0.numel(),
    },
    variants={HALF: lambda n, b: v_loss(n, b) / 2},
    dtype=torch.float32,
)


def own_target() -> tuple[Function, Function]:
    def truth(x0: Tensor, eps: Tensor, signal: Tensor, noise: Tensor) -> Tensor:
        return eps - x0

    def back(y: Tensor, x_t: Tensor, signal: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        return (x_t - noise * y) / (signal + noise), (x_t + signal * y) / (signal + noise)

    return truth, back


def tensor_like(model: Tensor, result: object, name: str) -> Tensor:
    if not isinstance(result, Tensor) or result.shape != model.shape or result.dtype != model.dtype:
        raise Fault(f"{name} must be a float32 tensor with the shape of the inputs.")
    return result


def examine_target(answer: Function) -> None:
    functions = answered(answer())
    if not (isinstance(functions, tuple | list) and [*map(callable, functions)] == [True, True]):
        raise Fault("End with `return truth, back`: the two functions, without calling them.")

    def truth(*given: Tensor) -> Tensor:
        return tensor_like(given[0], answered(call(functions[0], given)), "What `truth` returns")

    def back(*given: Tensor) -> Tensor:
        pair = answered(call(functions[1], given))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise Fault("`back` must return two tensors, x0 and then ε.")
        return torch.stack([tensor_like(given[0], part, "Each result of `back`") for part in pair])

    degrees = torch.linspace(0, 90, 361)[:, None]  # a row for each level, with both ends exact
    weights = signal, noise = (90 - degrees).deg2rad().sin(), degrees.deg2rad().sin()
    x0, eps = torch.randn(2, len(degrees), 2)
    one, x_t = torch.ones_like(x0), signal * x0 + noise * eps
    y, a, b = truth(x0, eps, *weights), truth(one, 0 * one, *weights), truth(0 * one, one, *weights)
    refuse(
        {
            "Rule 1: y must be a·x0 + b·ε, where a and b depend on nothing but the level, and "
            "are finite at every level.": not torch.allclose(y, a * x0 + b * eps, atol=1e-4),
            "Rule 1: a and b must lie between −1 and 1. A larger y would only hide its errors in "
            "smaller units.": torch.stack([a, b]).abs().max() > 1.001,
        }
    )

    # The best that any `back` could do follows from `truth` alone.
    magnified = (torch.maximum(signal, noise) / (signal * b - noise * a).abs()).amax(1)
    worst = int(magnified.argmax())
    if magnified[worst] > MOST_MAGNIFIED + 0.01:
        raise Fault(
            f"Rule 3: near φ = {float(degrees[worst]):.0f}°, an error in your y is magnified "
            f"{'over 100' if magnified[worst] > 100 else f'{magnified[worst]:.1f}'} times. There, "
            "y tells too little that x_t does not. Draw both as arrows, and keep them apart."
        )
    if (signal * a + noise * b).abs().max() < 0.01:
        raise Fault("Rule 4: that is v, or a multiple of it. Try weights that are constants.")

    found, right = back(y, x_t, *weights), torch.stack([x0, eps])
    inside = torch.isclose(found, right, atol=1e-3)[:, 20:-20].flatten(1).all(1)
    refuse(
        {
            "Rule 2: `back` must return x0 first, then ε.": torch.allclose(
                found.flip(0)[:, 20:-20], right[:, 20:-20], atol=1e-3
            ),
            "Rule 2: `truth` is good, but `back` does not give x0 again. Solve your y and "
            "x_t = signal·x0 + noise·ε together.": not inside[0],
            "Rule 2: `back` gives x0 again, but not ε.": not inside[1],
            "Rule 2: `back` is right, except at the ends, where it divides by a weight that is 0. "
            "Simplify that division away.": not torch.allclose(found, right, atol=1e-3),
        }
    )
    level = signal[100, 0], noise[100, 0]  # a sampler has one level for all its samples
    back(truth(IMAGES[0], IMAGES[1], *level), IMAGES[2], *level)


EXERCISES: dict[str, Exercise | Stage] = {
    "v_loss": V_LOSS,
    "own_target": Stage(own_target, examine_target),
}
