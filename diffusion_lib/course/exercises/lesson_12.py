"""Lesson 12: moving a crowd of points with two denoisers, and the critic's loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from diffusion_lib.course.exercises.kinds import (
    Exercise,
    Fault,
    Function,
    Planted,
    Stage,
    answered,
    refuse,
)
from diffusion_lib.data import five_modes
from diffusion_lib.denoisers import Denoiser, Network, exact_denoiser
from diffusion_lib.schedules import Level, add_noise, cosine
from diffusion_lib.targets import Estimate, V


def move_crowd(teacher: Denoiser, points: Tensor, levels: Sequence[Level]) -> Tensor:
    for level in levels:
        x_t = add_noise(points, torch.randn_like(points), level)
        points = points + teacher(x_t, level).x0 - exact_denoiser(points)(x_t, level).x0
    return points


def examine_crowd(answer: Function) -> None:
    mixture, schedule = five_modes(std=0.3), cosine()
    levels = [schedule.level(t) for t in torch.linspace(900, 30, 150)]
    start, denoiser = mixture.means[3] + 0.1 * torch.randn(300, 2), mixture.denoiser
    asked: list[Tensor] = []

    def teacher(x: Tensor, level: Level) -> Estimate:
        asked.append(x.clone())
        return denoiser(x, level)

    points = answered(answer(teacher, start, levels))
    if not isinstance(points, Tensor) or points.shape != start.shape:
        raise Fault("Return the points at the end: one tensor, shaped like `points`.")
    if len(asked) < len(levels):
        raise Fault("Ask the teacher at every level, and return after the loop.")
    refuse(
        {
            "Both denoisers expect a noisy point. Noise each point to the level first, with "
            "Gaussian noise of its own.": asked[0].std(0).min() < 0.7,
            "The points fly off. Move towards the teacher's estimate and away from the critic's, "
            "and make the critic anew from the points as they are now.": not points.abs().max() < 6,
            "The points hardly move. Add each move to them, and go on from there.": (
                (points - start).std() < 0.15
            ),
        }
    )
    width = (points - mixture.means[mixture.mode_of(points)]).std() / mixture.std
    share_gap = (mixture.shares(points) - mixture.weights).abs().max()
    refuse(
        {
            "The points huddle on the peaks. Subtract the critic's estimate, which pushes them "
            "apart, and add the difference to the clean points.": width < 0.75,
            f"The modes are {width:.2g} times too wide. Give both denoisers the same noisy "
            "points, make the critic from the clean ones, and move the clean ones.": width > 1.25,
            f"A mode's share is off by {share_gap:.0%}. In every round, make the critic anew from "
            "the clean points, and give it what the teacher gets.": share_gap > 0.04,
        }
    )
    after = answer(exact_denoiser(points), points.clone(), levels[70:72])
    if (after - points).std() > 0.05:
        raise Fault(
            "A crowd that is already the teacher's data should stay where it is, and yours moves. "
            "Give both denoisers the same noisy points, and add the difference to the clean ones."
        )


def v_loss(critic: Network, drawn: Tensor, eps: Tensor, level: Level) -> Tensor:
    no_label = torch.zeros(len(drawn), dtype=torch.long)
    v = critic(add_noise(drawn, eps, level), level.t.flatten(), no_label)
    return (v - V.truth(drawn, eps, level)).square().mean()


def critic_loss(critic: Network, drawn: Tensor, eps: Tensor, level: Level) -> Tensor:
    return v_loss(critic, drawn.detach(), eps, level)


class TinyCritic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(2, 2)

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        return self.layer(x) + t[:, None] / 1000


def examine_critic_loss(answer: Function) -> None:
    critic, (drawn, eps) = TinyCritic(), torch.randn(2, 8, 2)
    case = critic, drawn.requires_grad_(), eps, cosine().level(torch.randint(1000, (8, 1)))
    loss, right = answered(answer(*case)), critic_loss(*case)
    if not isinstance(loss, Tensor) or loss.ndim or not torch.isclose(loss, right, rtol=1e-3):
        raise Fault("The loss's value was right as it stood: the mean squared error in v.")
    if not loss.requires_grad:
        raise Fault("Now nothing learns. The critic still needs this loss's gradient.")
    weight = critic.layer.weight
    to_student, to_critic = torch.autograd.grad(loss, [drawn, weight], materialize_grads=True)
    (unmended,) = torch.autograd.grad(v_loss(*case), drawn)
    refuse(
        {
            "Now the critic does not learn. It still needs this loss's gradient.": (
                not torch.allclose(to_critic, torch.autograd.grad(right, weight)[0], atol=1e-4)
            ),
            "Follow this loss's gradient.": torch.allclose(to_student, unmended, atol=1e-5),
            "Some gradient still reaches the student. `drawn` is used twice: in the critic's "
            "input, and in its target.": to_student.any(),
        }
    )


EXERCISES: dict[str, Exercise | Stage] = {
    "move_crowd": Stage(move_crowd, examine_crowd),
    "critic_loss": Stage(
        critic_loss,
        examine_critic_loss,
        planted=Planted(v_loss, "The student draws one point, whatever its noise."),
    ),
}
