import numpy as np
import pytest
import torch

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES


def pieces(T, low, high, side=0.15, start=10, end=-11, repeat=False):
    n = int(side * T)
    before = torch.linspace(start, high, n + 1 - repeat)[:n]
    band, after = torch.linspace(high, low, T - 2 * n), torch.linspace(low, end, n + 1)[1:]
    return torch.cat([before, band, after]).sigmoid()


def by_density(T, low, high):
    edges = np.linspace(-10.5, 9.5, 2001)
    inside = (edges >= low) & (edges <= high)
    share = (0.7 * inside / inside.sum() + 0.3 / len(edges)).cumsum()
    return 1 / (1 + np.exp(-np.interp(np.linspace(1, share[0], T), share, edges)))


def lopsided(T, low, high):
    return pieces(T, low, (low + high) / 2)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("short_betas", lambda T: torch.linspace(0.1 / T, 20 / T, T)),
        ("short_betas", lambda T: np.linspace(1e-4, 20 / T, T)),
        ("short_betas", lambda T: [20 * (t + 1) / T**2 for t in range(T)]),
        ("short_betas", lambda T: 1 - (1 - torch.linspace(1e-4, 0.02, T)) ** (1000 / T)),
        ("band_schedule", pieces),
        ("band_schedule", lambda *given: pieces(*given, side=0.2, start=9, end=-10).tolist()),
        ("band_schedule", by_density),
    ],
)
def test_other_right_answers_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("short_betas", lambda T: torch.linspace(1e-4, 0.02, T), "the fault is still there"),
        ("short_betas", lambda T: torch.linspace(1e-4, 0.02, T) * T / 1000, "end below 0.0001"),
        ("short_betas", lambda T: torch.linspace(1e-3, 0.2, T), "With T = 250"),
        ("short_betas", lambda T: torch.linspace(1e-4, 0.02, 1000), "a row of 100"),
        ("short_betas", lambda T: torch.linspace(1e-4, 2, T), "between 0 and 1"),
        ("short_betas", lambda T: torch.full((T,), 10 / T), "Keep it a linear"),
        ("band_schedule", lambda *given: pieces(*given).logit(), "their sigmoid"),
        ("band_schedule", lambda *given: pieces(*given).flip(0), "rises"),
        ("band_schedule", lambda *given: pieces(*given)[1:], "a row of 1000"),
        ("band_schedule", lambda *given: pieces(*given, repeat=True), "only once"),
        ("band_schedule", lambda *given: pieces(*given, start=8), "starts at 8.0"),
        ("band_schedule", lambda *given: pieces(*given, end=-9), "ends at -9.0"),
        ("band_schedule", lambda *given: pieces(*given, side=0.25), "50% of the steps"),
        ("band_schedule", lambda *given: pieces(*given, side=0.005), "Rule 4"),
        ("band_schedule", lopsided, "one quarter"),
        ("band_schedule", lambda T, low, high: pieces(T, -4, 0), "band from 3 to 7"),
    ],
)
def test_a_slip_is_named(name, answer, message):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict.passed and message in verdict.message, verdict.message
