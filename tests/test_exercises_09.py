import math

import numpy as np
import pytest
import torch

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.samplers import ddim, midpoint_x0
from diffusion_lib.targets import Estimate, estimate_from_eps, estimate_from_x0


def stepping(estimate):
    def answer(now, to, previous, draw_noise):
        if previous is not None and to.noise > 0:
            h, h_before = (to.snr / now.level.snr).log(), (now.level.snr / previous.level.snr).log()
            x0 = midpoint_x0(now.estimate.x0, previous.estimate.x0, h, h_before)
            now = now._replace(estimate=estimate(x0, now, to))
        return ddim()(now, to, previous, draw_noise)

    return answer


def as_in_the_paper(now, to, previous, draw_noise):
    x0, h = now.estimate.x0, (to.snr / now.level.snr).log() / 2
    if previous is not None and to.noise > 0:
        r = (now.level.snr / previous.level.snr).log() / 2 / h
        x0 = (1 + 1 / (2 * r)) * x0 - previous.estimate.x0 / (2 * r)
    return to.noise / now.level.noise * now.x - to.signal * torch.expm1(-h) * x0


def ratio(solve, rough=32, fine=64, truth=1024, power=1):
    errors = [((solve(n) - solve(truth)).abs() ** power).mean() for n in (rough, fine)]
    return errors[0] / errors[1]


def slope(solve):
    counts = np.array([16, 32, 64, 128])
    errors = [(solve(n) - solve(1000)).norm(dim=1).mean().item() for n in counts]
    return np.polyfit(np.log(counts), np.log(errors), 1)[0]


def with_no_truth(solve):
    a, b, c = map(solve, (100, 200, 400))
    return math.log((a - b).norm() / (b - c).norm(), 2)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("second_order", as_in_the_paper),
        ("second_order", stepping(lambda x0, now, to: estimate_from_x0(x0, now.x, now.level))),
        ("measure_order", lambda solve: -slope(solve)),
        ("measure_order", with_no_truth),
        ("measure_order", lambda solve: ratio(solve, 10, 20).log2()),
        ("measure_order", lambda solve: round(math.log10(ratio(solve, 10, 100)))),
    ],
)
def test_other_right_answers_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        (
            "second_order",
            stepping(lambda x0, now, to: Estimate(x0, now.estimate.eps)),
            "still there",
        ),
        ("second_order", stepping(lambda x0, now, to: now.estimate), "plain DDIM"),
        (
            "second_order",
            stepping(lambda x0, now, to: estimate_from_eps(now.estimate.eps, now.x, now.level)),
            "Keep the new x0",
        ),
        (
            "second_order",
            stepping(lambda x0, now, to: estimate_from_x0(x0, now.x, to)),
            "at now.level",
        ),
        ("measure_order", slope, "minus that"),
        ("measure_order", ratio, "Return p"),
        ("measure_order", lambda solve: ratio(solve).log(), "base 2"),
        ("measure_order", lambda solve: ratio(solve, power=2).log2(), "square the distances"),
        ("measure_order", lambda solve: ratio(solve, truth=64).log2(), "its own truth"),
        ("measure_order", lambda solve: ratio(solve, 256, 512).log2(), "many times more steps"),
        ("measure_order", lambda solve: ratio(solve, truth=5000).log2(), "from 1 to 1,024"),
        ("measure_order", lambda solve: (solve(32) - solve(64)).norm(dim=1), "one number"),
    ],
)
def test_a_slip_is_named(name, answer, message):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict.passed and message in verdict.message, verdict.message
