import random

import pytest
import torch
from torch.testing import assert_close

from diffusion_lib.schedules import (
    CLEAN,
    SCHEDULES,
    add_noise,
    cosine,
    from_alpha_bars,
    level_at,
    linear,
    zero_terminal_snr,
)
from diffusion_lib.targets import EPS, TARGETS, X0, V


def times(levels):
    return [int(level.t) for level in levels]


def test_known_values():
    assert linear().betas[[0, -1]].tolist() == pytest.approx([1e-4, 0.02])
    assert linear().alpha_bars[-1] == pytest.approx(4.0358e-5, rel=1e-4)
    assert cosine().alpha_bars[0] == pytest.approx(0.9999587, abs=1e-7)
    assert cosine().alpha_bars[-1] == pytest.approx(2.43e-9, rel=1e-2)


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_levels_are_computed_in_float64_and_used_in_float32(schedule):
    level = schedule.level(torch.arange(1000))
    assert schedule.alpha_bars.dtype == torch.float64
    assert all(part.dtype == torch.float32 and part.isfinite().all() for part in level)
    signal, noise = schedule.alpha_bars.sqrt(), (1 - schedule.alpha_bars).sqrt()
    scale = signal + noise if schedule.straight else 1
    assert_close(level.noise.double(), noise / scale, rtol=3e-7, atol=0)


def test_timestep_lists():
    assert times(linear().levels(1)) == [999, -1]
    assert times(linear().levels(3)) == [999, 666, 332, -1]
    assert times(linear().levels(1000)) == list(range(999, -2, -1))
    assert times(linear().inversion_levels(4)) == [0, 249, 499, 749, 999]
    assert times(linear().inversion_levels(1000)) == list(range(1000))


@pytest.mark.parametrize("seed", range(25))
def test_any_list_starts_at_the_top_and_falls_evenly_to_clean(seed):
    draw = random.Random(seed)
    T = draw.choice([1000, draw.randint(21, 2000)])
    steps = draw.randint(1, T)
    levels = draw.choice([linear, cosine])(T).levels(steps)
    strides = -torch.tensor(times(levels)).diff()
    assert len(levels) == steps + 1 and levels[0].t == T - 1 and levels[-1].alpha_bar == 1
    assert strides.min() >= 1 and strides.max() - strides.min() <= 2


@pytest.mark.parametrize("steps", [0, -1, 1001])
def test_impossible_steps(steps):
    with pytest.raises(ValueError, match="from 1 to 1000"):
        linear().levels(steps)


@pytest.mark.parametrize("t", [-1, 1000, 999.5, torch.nan, torch.tensor([0, 1000])])
def test_the_table_is_not_overrun(t):
    with pytest.raises(ValueError, match="from 0 to 999"):
        linear().level(t)


@pytest.mark.parametrize(
    ("make", "T"),
    [(linear, 21), (linear, 100), (linear, 4000), *((cosine, T) for T in (5, 10, 20, 100))],
)
def test_any_length_ends_in_noise(make, T):
    schedule = make(T)
    assert schedule.alpha_bars[-1] < 1e-4
    assert ((schedule.betas > 0) & (schedule.betas < 1)).all()


@pytest.mark.parametrize(("make", "T"), [(linear, 10), (linear, 20), (cosine, 2)])
def test_too_short_a_schedule_is_refused(make, T):
    with pytest.raises(ValueError, match="needs T"):
        make(T)


@pytest.mark.parametrize("curve", [[1.0, 0.5], [0.5, 0.6], [0.5, -0.1], [0.5, float("nan")]])
def test_a_curve_that_is_no_schedule_is_refused(curve):
    with pytest.raises(ValueError, match="fall at every step"):
        from_alpha_bars("bad", torch.tensor(curve))


@pytest.mark.parametrize("make", [linear, cosine])
def test_zero_terminal_snr(make):
    schedule, x = zero_terminal_snr(make()), torch.randn(4)
    assert schedule.alpha_bars[-1] == 0
    assert_close(schedule.alpha_bars[0], make().alpha_bars[0])
    for target in V, X0:
        assert torch.stack(target.estimate(x, x, schedule.level(999))).isfinite().all()
    with pytest.raises(ValueError, match="zero SNR"):
        EPS.estimate(x, x, schedule.level(999))


def test_there_is_no_noise_to_estimate_in_clean_data():
    with pytest.raises(ValueError, match="undefined"):
        X0.estimate(torch.ones(1), torch.ones(1), CLEAN)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("source", TARGETS.values(), ids=TARGETS)
def test_every_conversion(source, seed):
    torch.manual_seed(seed)
    x0, eps = torch.randn(2, 50, 3)
    level = level_at(torch.rand(50, 1) * 0.998 + 0.001)
    estimate = source.estimate(source.truth(x0, eps, level), add_noise(x0, eps, level), level)
    for target in TARGETS.values():
        assert_close(
            target.truth(*estimate, level), target.truth(x0, eps, level), atol=1e-4, rtol=0
        )
