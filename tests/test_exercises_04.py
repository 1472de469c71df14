import pytest
import torch
import torch.nn.functional as F

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES


def by_angle(network, batch):
    x0, labels, eps, level = batch
    phi = torch.atan2(level.noise, level.signal)
    answer = network(phi.cos() * x0 + phi.sin() * eps, level.t[:, 0], labels)
    return F.mse_loss(phi.cos() * eps - phi.sin() * x0, answer)


def from_x_t(network, batch):
    x0, labels, eps, (t, signal, noise) = batch
    x_t = signal * x0 + noise * eps
    return (network(x_t, t.flatten(), labels) - (signal * x_t - x0) / noise).pow(2).mean()


@pytest.mark.parametrize("answer", [by_angle, from_x_t])
def test_other_v_losses_pass(answer):
    assert judge(EXERCISES["v_loss"], answer).passed


def weighted(weights):
    """The target whose (a, b) are `weights(signal, noise)`, turned back by Cramer's rule."""

    def truth(x0, eps, s, n):
        a, b = weights(s, n)
        return a * x0 + b * eps

    def back(y, x_t, s, n):
        a, b = weights(s, n)
        return [(b * x_t - n * y) / (s * b - n * a), (s * y - a * x_t) / (s * b - n * a)]

    return truth, back


@pytest.mark.parametrize(
    "weights",
    [
        lambda s, n: (1, -1),
        lambda s, n: (-0.5, 0.5),
        lambda s, n: (-0.6, 0.8),
        lambda s, n: (-(n**2), s**2),
        lambda s, n: ((s < n).float(), (s >= n).float()),  # x0 at high noise, and ε at low
    ],
)
def test_any_target_within_the_rules_passes(weights):
    verdict = judge(EXERCISES["own_target"], lambda: weighted(weights))
    assert verdict.passed, verdict.message


TRUTH, BACK = weighted(lambda s, n: (-1, 1))


def by_division(y, x_t, s, n):
    x0 = BACK(y, x_t, s, n)[0]
    return x0, (x_t - s * x0) / n


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ((lambda *given: None, lambda *given: None), "Not answered"),
        ((TRUTH, lambda *given: None), "Not answered"),
        (TRUTH, "return truth, back"),
        (weighted(lambda s, n: (0, 1)), "near φ = 90°"),
        (weighted(lambda s, n: (1, 0)), "near φ = 0°"),
        (weighted(lambda s, n: (1, 1)), "near φ = 45°"),
        (weighted(lambda s, n: (-0.25, 0.25)), "magnified 4.0 times"),
        (weighted(lambda s, n: (-100, 100)), "between −1 and 1"),
        (weighted(lambda s, n: (-n, s)), "that is v"),
        (weighted(lambda s, n: (0.7 * n, -0.7 * s)), "that is v"),
        ((lambda x0, eps, s, n: x0 * eps, BACK), "must be a·x0"),
        ((TRUTH, lambda *given: BACK(*given)[::-1]), "x0 first"),
        ((TRUTH, lambda *given: BACK(*given)[0]), "two tensors"),
        ((TRUTH, lambda y, x, s, n: (x - n * y, x + s * y)), "does not give x0"),
        ((TRUTH, lambda y, x, s, n: (BACK(y, x, s, n)[0], y)), "but not ε"),
        ((TRUTH, by_division), "except at the ends"),
    ],
)
def test_a_targets_slip_is_named(functions, message):
    verdict = judge(EXERCISES["own_target"], lambda: functions)
    assert not verdict.passed and message in verdict.message, verdict.message
