import pytest
import torch
from torch.nn import functional as F

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.schedules import add_noise
from diffusion_lib.targets import V


def moving(
    move=lambda x, x_t, real, drawn: x + real - drawn,
    draw=torch.randn_like,
    critic_of=lambda x, x_t, start: x,
):
    def answer(teacher, points, levels):
        x = points
        for level in levels:
            x_t = add_noise(x, draw(x), level)
            critic = exact_denoiser(critic_of(x, x_t, points))
            x = move(x, x_t, teacher(x_t, level).x0, critic(x_t, level).x0)
        return x

    return answer


def in_place(teacher, points, levels):
    for level in levels:
        noisy = level.signal * points + level.noise * torch.randn(points.shape)
        points -= exact_denoiser(points)(noisy, level).x0 - teacher(noisy, level).x0
    return points


def cutting(*cuts):
    """The critic's loss, with the gradient stopped at the places that are named."""

    def answer(critic, drawn, eps, level):
        def at(place, value):
            return value.detach() if place in cuts else value

        x_t, labels = at("input", add_noise(drawn, eps, level)), torch.zeros(len(drawn)).long()
        v = at("output", critic(x_t, level.t.flatten(), labels))
        return at("loss", F.mse_loss(v, at("target", V.truth(drawn, eps, level))))

    return answer


def without_grad(critic, drawn, eps, level):
    with torch.no_grad():
        x_t, v = add_noise(drawn, eps, level), level.signal * eps - level.noise * drawn
    return ((critic(x_t, level.t[:, 0], torch.zeros(len(drawn)).long()) - v) ** 2).mean()


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("move_crowd", in_place),
        ("move_crowd", moving(lambda x, x_t, real, drawn: x + 0.5 * (real - drawn))),
        ("critic_loss", cutting("input", "target")),
        ("critic_loss", without_grad),
    ],
)
def test_other_right_answers_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("move_crowd", moving(draw=torch.zeros_like), "Noise each point"),
        (
            "move_crowd",
            moving(lambda x, x_t, real, drawn: x - real + drawn),
            "towards the teacher's",
        ),
        ("move_crowd", moving(lambda x, x_t, real, drawn: real), "Subtract the critic's"),
        ("move_crowd", moving(lambda x, x_t, real, drawn: x + real), "away from the critic's"),
        ("move_crowd", moving(lambda x, x_t, real, drawn: x_t + real - drawn), "clean"),
        ("move_crowd", moving(lambda x, x_t, real, drawn: x), "hardly move"),
        ("move_crowd", moving(critic_of=lambda x, x_t, start: start), "anew"),
        ("move_crowd", moving(critic_of=lambda x, x_t, start: x_t), "clean"),
        ("critic_loss", cutting(), "still there"),
        ("critic_loss", cutting("input"), "used twice"),
        ("critic_loss", cutting("target"), "used twice"),
        ("critic_loss", cutting("output"), "critic does not learn"),
        ("critic_loss", cutting("loss"), "nothing learns"),
    ],
)
def test_a_slip_is_named(name, answer, message):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict.passed and message in verdict.message, verdict.message
