"""Distillation: a loss that teaches a student to do in one call what its teacher does in many."""

import torch
from torch import Tensor

from diffusion_lib.denoisers import Network
from diffusion_lib.schedules import Level, add_noise
from diffusion_lib.targets import Target
from diffusion_lib.training import Batch, Loss


def student_loss(drawn: Tensor, towards_real: Tensor, towards_drawn: Tensor) -> Tensor:
    """Its gradient moves each drawn image along the difference of the two estimates."""
    return (drawn - (drawn.detach() + towards_real - towards_drawn)).square().mean()


def distribution_matching(teacher: Network, critic: Network, target: Target, start: Level) -> Loss:
    """Move the student's images until they are denoised as real ones are (Yin et al. 2024).

    The teacher denoises towards real images. The critic, trained alongside, denoises towards the
    student's. Their difference points from where the student has too many to where it has too few.
    """

    def loss(student: Network, batch: Batch) -> Tensor:
        _, labels, eps, level = batch  # no real image is used
        z = eps.roll(1, 0)  # a neighbour's noise, so independent of this sample's ε
        answer = student(z, start.t.expand(len(z)), labels)
        drawn = target.estimate(answer, z, start).x0.clamp(-1, 1)

        x0, t = drawn.detach(), level.t.flatten()
        x_t = add_noise(x0, eps, level)
        prediction = critic(x_t, t, labels)
        critic_loss = (prediction - target.truth(x0, eps, level)).square().mean()

        with torch.no_grad():
            towards_real = target.estimate(teacher(x_t, t, labels), x_t, level).x0
            towards_drawn = target.estimate(prediction, x_t, level).x0
        return student_loss(drawn, towards_real, towards_drawn) + critic_loss

    return loss
