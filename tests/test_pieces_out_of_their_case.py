"""Each piece is right, or refuses, outside the case that its lesson shows."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import diffusion_lib as dl
from diffusion_lib.data import five_modes
from diffusion_lib.denoisers import network_denoiser
from diffusion_lib.guidance import autoguided, drop_labels, guided_network
from diffusion_lib.models.muon import Muon, hidden_matrices
from diffusion_lib.samplers import ddim, ddpm, final, noise_source, trajectory
from diffusion_lib.schedules import SCHEDULES, add_noise, cosine, flow, level_at, linear
from diffusion_lib.targets import TARGETS
from diffusion_lib.training import EMA, noisy_batches

each_schedule = pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=list(SCHEDULES))
X = torch.zeros(2, 1, 28, 28)


def test_a_network_is_not_told_a_time_that_nobody_chose(model):
    for denoiser in model.denoiser(3), network_denoiser(model.network, model.target, 3):
        with pytest.raises(ValueError, match=r"level_at\(ᾱ\)"):
            denoiser(X, level_at(0.3))


def test_a_model_refuses_the_levels_of_another_schedule(model):
    with pytest.raises(ValueError, match="not on the model's cosine schedule"):
        model.denoiser(3)(X, linear().level(500))
    assert model.denoiser(3)(X, model.schedule.level_at(0.3)).x0.isfinite().all()


@each_schedule
def test_alpha_bar_means_one_thing_on_every_schedule(schedule):
    levels = schedule.level(torch.arange(schedule.T))
    assert_close(levels.alpha_bar, schedule.alpha_bars.float())
    found = schedule.level_at(0.3)
    assert found.alpha_bar == pytest.approx(0.3) and 0 < found.t.frac() < 1
    assert_close(schedule.level(found.t), found)
    with pytest.raises(ValueError, match="runs from"):
        schedule.level_at(1.0)


@each_schedule
@pytest.mark.parametrize("target", TARGETS.values(), ids=list(TARGETS))
def test_every_target_is_read_rightly_on_every_schedule(target, schedule):
    (x0, eps), level = torch.randn(2, 5), schedule.level(400.5)
    found = target.estimate(target.truth(x0, eps, level), add_noise(x0, eps, level), level)
    assert_close(tuple(found), (x0, eps))


def test_ddpm_is_ddim_at_eta_1_on_a_straight_path():
    def run(step):
        start, levels = noise_source((50, 2), 1)(), flow().levels(20)
        return final(
            trajectory(five_modes().denoiser, step, start, levels, noise_source((50, 2), 0))
        )

    assert_close(run(ddpm()), run(ddim(1)), atol=1e-4, rtol=0)


@each_schedule
@pytest.mark.parametrize("steps", [1, 2, 9, 1000])
def test_log_snr_spacing_runs_the_whole_way_in_equal_strides(schedule, steps):
    *levels, clean = schedule.levels(steps, "log-snr")
    assert len(levels) == steps and levels[0].t == 999 and clean.noise == 0
    if steps == 9:
        strides = torch.stack([level.snr.log() for level in levels[1:]]).diff()
        assert levels[-1].t == 0 and strides.max() - strides.min() < 1e-2


@pytest.mark.parametrize("times", [[900, 100], [100, 500, 900], [1000, 500, 0], [0.9, 0.5, 0.1]])
def test_a_spacing_that_cannot_work_is_refused(times):
    with pytest.raises(ValueError, match="must"):
        cosine().levels(3, lambda schedule, steps: times)


def test_labels_that_are_vectors_are_dropped_and_guided_whole():
    null = torch.tensor([7.0, 8, 9])
    dropped = drop_labels(torch.ones(200, 3), 0.5, null)
    assert dropped.unique(dim=0).tolist() == [[1, 1, 1], null.tolist()]
    both = guided_network(lambda x, t, labels: labels, null, 2.0)
    assert both(torch.zeros(1, 3), torch.zeros(1), torch.ones(1, 3)).tolist() == [[-5, -6, -7]]
    with pytest.raises(ValueError, match="which `null`"):
        noisy_batches(torch.zeros(4, 2), cosine(), 2, labels=torch.ones(4, 3), label_dropout=0.1)
    with pytest.raises(ValueError, match="5 labels for 4"):
        noisy_batches(torch.zeros(4, 2), cosine(), 2, labels=torch.arange(5))


def test_autoguidance_goes_on_in_the_direction_that_training_went():
    assert autoguided(lambda *_: 3.0, lambda *_: 1.0, 1.5)(None, None, None) == 4


def test_the_average_follows_buffers():
    network = nn.BatchNorm1d(2, momentum=1)
    ema = EMA(network, 0.9)
    network(torch.tensor([[1.0, 5], [3, 7]]))
    ema.update(network)
    assert ema.network.running_mean.tolist() == [2, 6] and ema.network.num_batches_tracked == 1


def test_muon_goes_by_what_a_layer_is_and_not_by_its_name(model):
    layers = {"gate": nn.Linear(4, 4), "table": nn.Embedding(4, 4), "unused": nn.Linear(4, 4)}
    network = nn.ModuleDict(layers)
    assert hidden_matrices(network) == [network.gate.weight, network.unused.weight]
    before = network.gate.weight.clone()
    network.gate(torch.ones(4)).sum().backward()
    Muon({network: 1.0}, 0.0).step()
    assert not torch.equal(network.gate.weight, before)


def test_a_denoiser_can_take_gradients_inside_the_sampling_loop(model):
    slopes, plain = [], model.denoiser(3)

    def steered(x, level):
        with torch.enable_grad():
            estimate = plain(x := x.detach().requires_grad_(), level)
            slopes.extend(torch.autograd.grad(estimate.x0.sum(), x))
        return estimate

    x = final(trajectory(steered, ddim(), torch.randn_like(X), model.schedule.levels(2), None))
    assert len(slopes) == 2 and slopes[1].any() and not x.requires_grad


def test_a_step_of_ones_own_gets_the_noise_the_spacing_and_the_interval(model):
    noise, times, sizes = torch.randn_like(X), [], []

    def my_step(now, to, previous, draw_noise):
        times.append(float(now.level.t))
        return to.signal * now.estimate.x0 + to.noise * now.estimate.eps

    options = {"steps": 3, "noise": noise, "guidance": 2.0, "guide_between": (300, 700)}
    options["spacing"] = lambda schedule, steps: [999, 500.5, 100]
    with model.network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        own = dl.sample(model, 3, sampler=my_step, **options)
    assert times == [999, 500.5, 100] and sizes == [2, 4, 2]
    assert torch.equal(own, dl.sample(model, [3, 3], sampler="ddim", **options))
