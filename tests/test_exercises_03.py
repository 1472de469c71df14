from itertools import pairwise

import pytest
import torch

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.samplers import ddim, final, trajectory
from diffusion_lib.schedules import CLEAN


def mix(estimate, to):
    return to.signal * estimate.x0 + to.noise * estimate.eps


def by_library(denoiser, x, levels):
    return final(trajectory(denoiser, ddim(0), x, levels, lambda: 0))


def climbing(step, route=lambda levels: levels[::-1]):
    def invert(denoiser, x, levels):
        for now, to in pairwise(route(levels)):
            x = step(denoiser, x, now, to)
        return x

    return invert


def plain(denoiser, x, now, to):
    return mix(denoiser(x, now), to)


def with_eps(eps, x, now, to):
    return to.signal * (x - now.noise * eps) / now.signal + to.noise * eps


def asking_above(denoiser, x, now, to):
    return with_eps(denoiser(x, to).eps, x, now, to)


def refined(denoiser, x, now, to):
    return with_eps(denoiser(plain(denoiser, x, now, to), to).eps, x, now, to)


def in_place(denoiser, x, levels):
    levels.reverse()
    return by_library(denoiser, x, levels)


def with_fresh_noise(denoiser, x, now, to):
    return to.signal * denoiser(x, now).x0 + to.noise * torch.randn_like(x)


def listed(denoiser, x, schedule, stride):
    return by_library(denoiser, x, [*map(schedule.level, range(999, -1, -stride)), CLEAN])


def past_the_end(denoiser, x, schedule, stride):
    for t in range(999, -1, -stride):
        x = plain(denoiser, x, schedule.level(t), schedule.level(t - stride) if t else CLEAN)
    return x


def ending_at_zero(denoiser, x, schedule, stride):
    for t in range(999, -1, -stride):
        x = plain(denoiser, x, schedule.level(t), schedule.level(max(t - stride, 0)))
    return x


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("skipping", listed),
        ("invert", climbing(plain)),
        ("invert", climbing(asking_above)),
        ("invert", climbing(refined)),
        ("invert", in_place),
    ],
)
def test_right_answers_in_other_styles_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("name", "answer", "advice"),
    [
        ("skipping", lambda d, x, s, stride: listed(d, x, s, 50), "not right yet"),
        ("skipping", ending_at_zero, "must land on CLEAN"),
        ("skipping", past_the_end, "no such t"),
        ("invert", by_library, "went down"),
        ("invert", climbing(plain, lambda levels: levels[:0:-1]), "stop short"),
        ("invert", climbing(plain, lambda levels: levels[-2::-1]), "first step"),
        ("invert", climbing(lambda d, x, now, to: plain(d, x, to, to)), "where it began"),
        ("invert", climbing(plain, lambda levels: [*levels[::-1], levels[-1]]), "Stop at"),
        ("invert", climbing(with_fresh_noise), "no fresh noise"),
        ("invert", lambda d, x, levels: plain(d, x, levels[1], levels[0]), "last one's result"),
        ("invert", lambda d, x, levels: plain(d, x, levels[-1], levels[0]), "at every level"),
        ("invert", lambda d, x, levels: [x], "last x alone"),
    ],
)
def test_a_slip_is_named(name, answer, advice):
    message = judge(EXERCISES[name], answer).message
    assert message.startswith("✗") and advice in message, message
