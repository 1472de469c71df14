import pytest
import torch
from pytest import approx
from torch import tensor
from torch.testing import assert_close

from diffusion_lib.data import Mixture, five_modes
from diffusion_lib.denoisers import clipped, exact_denoiser
from diffusion_lib.guidance import drop_labels, guide, guided, guided_network
from diffusion_lib.samplers import State, ddim, ddpm, dpmpp2m, final, noise_source, trajectory
from diffusion_lib.schedules import SCHEDULES, cosine, level_at, linear
from diffusion_lib.targets import EPS, X0, Estimate, V


def run(denoiser, step, shape, levels):
    draw_noise = noise_source(shape, 0)
    return final(trajectory(denoiser, step, draw_noise(), levels, draw_noise))


def one_step(step, denoiser, x, alpha_bar, to, z=0.0):
    x, level = tensor([x]), level_at(alpha_bar)
    return step(State(x, level, denoiser(x, level)), level_at(to), None, lambda: z).item()


def says(target, value):
    return lambda x, level: target.estimate(tensor([value]), x, level)


@pytest.mark.parametrize(
    ("step", "mean", "sigma"),
    [
        (ddim(0), 1.2072, 0),
        (ddim(0.5), 1.1750, 0.2704),
        (ddim(1), 1.0371, 0.5408),
        (ddpm(), 1.0371, 0.5408),
        (ddpm("beta"), 1.0371, (1 - 0.25 / 0.64) ** 0.5),
    ],
)
def test_mean_and_deviation_of_one_step(step, mean, sigma):
    landed = [one_step(step, says(EPS, 0.5), 1.0, 0.25, 0.64, z) for z in (0.0, 1.0)]
    assert landed == approx([mean, mean + sigma], abs=1e-4)


def test_clipping_recomputes_the_noise():
    assert one_step(ddim(), clipped(says(EPS, -0.25)), 1.0, 0.36, 0.64) == approx(1.10)


@pytest.mark.parametrize(("target", "value"), [(EPS, 1.0), (X0, 0.5), (V, 0.2)])
def test_the_step_is_the_same_for_every_target(target, value):
    assert one_step(ddim(), says(target, value), 1.1, 0.36, 0.64) == approx(1.0)


@pytest.mark.parametrize("steps", [1, 4, 5, 13, 17, 1000])
@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_eta_one_is_ddpm_and_finite(schedule, steps):
    smooth = exact_denoiser(torch.ones(1, 2), std=0.5)
    a, b = (run(smooth, step, (20, 2), schedule.levels(steps)) for step in (ddim(1), ddpm()))
    assert_close(a, b, atol=1e-3, rtol=0)  # NaN fails this too


@pytest.mark.parametrize("eta", [-0.1, 1.1, float("nan")])
def test_impossible_eta(eta):
    with pytest.raises(ValueError, match="from 0 to 1"):
        ddim(eta)


@pytest.mark.parametrize("step", [ddim(0.5), ddpm()])
def test_a_noisy_step_refuses_to_run_backwards(step):
    with pytest.raises(ValueError, match="η = 0"):
        one_step(step, says(EPS, 0.0), 1.0, 0.64, 0.36)


@pytest.mark.parametrize("step", [ddpm(), ddpm("beta"), ddim(0), ddim(0.5), dpmpp2m(), dpmpp2m(1)])
@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_a_known_mixture_is_recovered(schedule, step):
    mixture = Mixture(tensor([[4.0, 0], [-2, 2], [0, -3]]), 0.4, tensor([0.5, 0.3, 0.2]))
    x = run(mixture.denoiser, step, (4000, 2), schedule.levels(400))
    misses = x - mixture.means[mixture.mode_of(x)]
    assert_close(mixture.shares(x), mixture.weights, atol=0.03, rtol=0)
    assert misses.mean(0).abs().max() < 0.03 and misses.std() == approx(0.4, rel=0.06)


@pytest.mark.parametrize(("step", "order"), [(ddim(), 1), (dpmpp2m(), 2)])
def test_order_of_convergence(step, order):
    """For Gaussian data the exact path only rescales x, by the ratio of the marginal deviations."""
    gaussian, errors = exact_denoiser(torch.zeros(1, 1), std=0.5), []
    for steps in 16, 32, 64:
        levels = [level_at(log_snr.sigmoid()) for log_snr in torch.linspace(-6, 6, steps + 1)]
        first, last = ((0.25 * lv.signal**2 + lv.noise**2).sqrt() for lv in (levels[0], levels[-1]))
        x = final(trajectory(gaussian, step, torch.ones(1, 1), levels, None))
        errors.append(abs(float(x - last / first)))
    assert tensor(errors).log2().diff().tolist() == approx([-order] * 2, abs=0.2)


@pytest.mark.parametrize("eta", [0, 1])
@pytest.mark.parametrize("steps", [1, 2, 3, 13, 1000])
@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_dpmpp2m_stays_finite_and_near_the_data(schedule, steps, eta):
    x = run(
        exact_denoiser(torch.ones(1, 2), std=0.5), dpmpp2m(eta), (200, 2), schedule.levels(steps)
    )
    assert (x.mean() - 1).abs() < 0.15 and x.std() < 0.7


def test_a_deviation_is_not_a_variance():
    wide = exact_denoiser(torch.zeros(1, 1), std=3)
    assert wide(tensor([[1.0]]), level_at(0.36)).x0.item() == approx(1.3918, abs=1e-4)
    assert run(wide, ddpm(), (10_000, 1), linear().levels(1000)).std() == approx(3, rel=0.03)


def test_the_exact_denoiser_of_a_data_set_copies_it():
    data = torch.randn(5, 1, 4, 4)
    x = run(exact_denoiser(data), ddim(), (40, 1, 4, 4), cosine().levels(50))
    nearest = (x[:, None] - data).flatten(2).norm(dim=2).min(1)
    assert nearest.values.max() < 1e-3 and len(nearest.indices.unique()) == 5


def test_the_exact_denoiser_takes_a_level_for_each_sample():
    x, alpha_bars, exact = torch.randn(3, 2), tensor([[0.1], [0.5], [0.9]]), five_modes().denoiser
    singly = [exact(x[i : i + 1], level_at(alpha_bars[i, 0])).x0 for i in range(3)]
    assert_close(exact(x, level_at(alpha_bars)).x0, torch.cat(singly))


def test_clipping_rescues_eps_on_cosine():
    exact = exact_denoiser(tensor([[-0.5], [0.5]]), std=0.05)

    def biased(x, level):
        return EPS.estimate(exact(x, level).eps + 0.01, x, level)

    right = [
        (run(denoiser, ddim(), (2000, 1), cosine().levels(50)) > 0).float().mean()
        for denoiser in (clipped(biased), biased)
    ]
    assert 0.35 < right[0] < 0.65 and right[1] == 0


def test_inversion_sees_real_timesteps_and_improves_with_steps():
    mixture, schedule, errors = five_modes(0.5), linear(), []
    x0 = mixture.sample(100)
    for steps in 10, 50, 250:
        up = list(trajectory(mixture.denoiser, ddim(), x0, schedule.inversion_levels(steps), None))
        assert [int(s.level.t) for s in up] == [0, *range(1000 // steps - 1, 1000, 1000 // steps)]
        back = final(trajectory(mixture.denoiser, ddim(), up[-1].x, schedule.levels(steps), None))
        errors.append((back - x0).norm())
    assert errors[0] > 2 * errors[1] > 4 * errors[2]


def test_the_loop_hands_each_step_the_state_before():
    seen = []

    def step(now, to, previous, draw_noise):
        seen.append((previous and int(previous.level.t), int(now.level.t), int(to.t)))
        return now.x

    run(five_modes().denoiser, step, (1, 2), linear().levels(3))
    assert seen == [(None, 999, 666), (999, 666, 332), (666, 332, -1)]


@pytest.mark.parametrize(("w", "expected"), [(0, 1), (0.5, 2), (1, 3), (2, 5)])
def test_guidance(w, expected):
    one, three, calls = tensor([1.0]), tensor([3.0]), []

    def network(x, t, labels):
        calls.append(labels.tolist())
        return torch.where(labels == 10, 1.0, 3.0)

    assert guide(one, three, w) == expected
    both = guided(lambda *_: Estimate(one, -one), lambda *_: Estimate(three, -three), w)
    assert both(one, None) == (expected, -expected)
    assert guided_network(network, 10, w)(one, one, tensor([0])) == expected
    assert calls == [[10, 0]]


def test_label_dropout():
    labels = torch.arange(10).repeat(1000)
    assert torch.equal(drop_labels(labels, 0, 10), labels)
    assert (drop_labels(labels, 1, 10) == 10).all()
    assert (drop_labels(labels, 0.1, 10) == 10).float().mean() == approx(0.1, abs=0.01)
