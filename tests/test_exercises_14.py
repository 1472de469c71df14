"""Lesson 14's checks, with right answers in other styles and with likely slips."""

import pytest
import torch

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES


def detective(times=(500,), pick=min, sign=1, score=lambda a, b: (a - b).abs().mean()):
    def answer(network, x0, schedule):
        errors = dict.fromkeys(["eps", "x0", "v"], 0)
        for t in times:
            level, eps = schedule.level(t), torch.randn(x0.shape)
            guess = network(level.signal * x0 + level.noise * eps, t)
            truths = eps, x0, sign * (level.signal * eps - level.noise * x0)
            for name, truth in zip(errors, truths, strict=True):
                errors[name] += score(guess, truth)
        return pick(errors, key=errors.get)

    return answer


def clipping_wrapper(unet, x, level):
    eps = unet(x, level.t).sample
    return ((x - level.noise * eps) / level.signal).clamp(-1, 1), eps


@pytest.mark.parametrize(
    "name, answer",
    [
        ("mended_pictures", lambda p: 2 * (p / 255).movedim(-1, 1) - 1),
        ("mended_pictures", lambda p: torch.stack([p[..., c] for c in range(3)], 1) / 127.5 - 1),
        ("target_of", detective()),
        ("target_of", detective([999])),
        ("target_of", detective(range(0, 1000, 100))),
        ("target_of", detective(pick=max, score=lambda a, b: torch.cosine_similarity(a, b).mean())),
    ],
)
def test_other_right_answers_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    "name, answer, advice",
    [
        ("mended_pictures", lambda p: p.view(len(p), 3, *p.shape[1:3]) / 127.5 - 1, "still there"),
        ("mended_pictures", lambda p: p.transpose(1, 3) / 127.5 - 1, "changed places"),
        ("mended_pictures", lambda p: p.movedim(-1, 1) / 255, "from 0 to 1"),
        ("foreign_estimate", lambda unet, x, level: unet(x, level), "not the whole level"),
        ("foreign_estimate", clipping_wrapper, "Do not clip"),
        ("target_of", detective(pick=max), "largest error"),
        ("target_of", detective(sign=-1), "predicts v"),
        ("target_of", detective([0]), "middling t"),
        ("target_of", lambda *_: "epsilon", "three words"),
        ("target_of", lambda *_: "eps", "predicts v"),
    ],
)
def test_a_slip_is_named(name, answer, advice):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict.passed and advice in verdict.message, verdict.message
