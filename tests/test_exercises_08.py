import math

import pytest
import torch

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES


def annealing(size=lambda noise: 0.2 * noise**2, kick=2, sign=1, draw=torch.randn_like, order=list):
    def answer(score, x, levels, steps):
        for level in order(levels):
            h = size(level.noise)
            for _ in range(steps):
                x = x + sign * h * score(x, level) + (kick * h) ** 0.5 * draw(x)
        return x

    return answer


def in_place(score, x, levels, steps):
    for i in range(len(levels) * steps):
        level = levels[i // steps]
        h = 0.1 * (1 - level.alpha_bar.item())
        x += h * score(x, level) + math.sqrt(2 * h) * torch.randn(x.shape)
    return x


def one_score_a_level(score, x, levels, steps):
    for level in levels:
        h, uphill = 0.2 * level.noise**2, score(x, level)
        for _ in range(steps):
            x = x + h * uphill + (2 * h) ** 0.5 * torch.randn_like(x)
    return x


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("annealed_langevin", in_place),
        ("annealed_langevin", annealing(lambda noise: noise**2 / 10)),
        ("annealed_langevin", annealing(lambda noise: 0.5 * noise**2)),
        ("annealed_langevin", annealing(lambda noise: noise**2 / 5 + 1e-4)),
        ("score_weight", lambda k: 0.5 + 0.5 * k * k),
        ("score_weight", lambda k: (1 + math.pow(k, 2)) / 2),
    ],
)
def test_other_right_answers_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("annealed_langevin", annealing(lambda noise: 0.008), "grow with the level"),
        ("annealed_langevin", annealing(lambda noise: 1e-5), "longer step"),
        ("annealed_langevin", annealing(lambda noise: 0.2 * noise), "variance"),
        ("annealed_langevin", annealing(lambda noise: noise**2 / 20), "too short"),
        ("annealed_langevin", annealing(lambda noise: 1e-4), "too short"),
        ("annealed_langevin", annealing(kick=4), "variance 2h"),
        ("annealed_langevin", annealing(kick=0), "on the peaks"),
        ("annealed_langevin", annealing(kick=1), "variance 2h"),
        ("annealed_langevin", annealing(sign=-1), "downhill"),
        ("annealed_langevin", annealing(draw=torch.rand_like), "Gaussian"),
        ("annealed_langevin", annealing(order=reversed), "noisiest first"),
        ("annealed_langevin", annealing(order=lambda levels: levels[:1]), "after both loops"),
        ("annealed_langevin", one_score_a_level, "ask again"),
        ("score_weight", lambda k: (1 + k) / 2, "k = 0 and k = 1 only"),
        ("score_weight", lambda k: k**2 / 2, "Add the ODE's"),
        ("score_weight", lambda k: 0.5 + k**2, "halve"),
    ],
)
def test_a_slip_is_named(name, answer, message):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict.passed and message in verdict.message, verdict.message
