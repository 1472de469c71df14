import dataclasses
import os
import re

import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import diffusion_lib as dl
from diffusion_lib.models.muon import Muon, orthogonalise
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.runtime import devices
from diffusion_lib.schedules import linear
from diffusion_lib.training import EMA, noisy_batches
from diffusion_lib.unet import UNet, sinusoidal


def test_a_batch_depends_only_on_the_seed_and_the_step():
    def batches(seed):
        return noisy_batches(
            torch.arange(100.0)[:, None], linear(), 32, seed, torch.arange(100) % 10, 0.5
        )

    in_order = batches(0)
    seventh = [in_order(step) for step in range(8)][7]
    assert_close(batches(0)(7), seventh, rtol=0, atol=0)
    assert not torch.equal(batches(1)(7).eps, seventh.eps)
    epochs = [torch.cat([in_order(4 * e + i).x0 for i in range(4)]).flatten() for e in (0, 1)]
    assert all(sorted(epoch.tolist()) == list(range(100)) for epoch in epochs)
    assert not torch.equal(*epochs)
    first = in_order(0)
    assert set((first.labels - first.x0[:, 0] % 10)[first.labels != 10].tolist()) == {0}
    assert (first.labels == 10).any()


def test_timesteps_follow_their_weights():
    data = torch.zeros(10_000, 1)
    uniform = noisy_batches(data, linear(), 10_000)(0).level.t.long().flatten().bincount()
    assert len(uniform) == 1000 and (uniform - 10).abs().max() <= 1
    late = noisy_batches(data, linear(), 100, t_weights=(torch.arange(1000) >= 900).float())
    assert late(0).level.t.min() >= 900


@pytest.mark.parametrize("decay", sorted({recipe.ema_decay for recipe in RECIPES.values()}))
def test_the_average_keeps_nothing_of_the_initial_weights(decay):
    network = torch.nn.Linear(1, 1, bias=False)
    ema = EMA(network, decay)
    for value in 1.0, 3.0:
        torch.nn.init.constant_(network.weight, value)
        ema.update(network)
    assert ema.network.weight.item() == pytest.approx((decay * 1 + 3) / (decay + 1))
    assert network.weight.item() == 3


def test_t_is_not_rounded_before_it_is_embedded():
    with torch.autocast("cpu", torch.bfloat16):
        a, b = sinusoidal(torch.tensor([998.0, 999.0]), 64)
    assert (a - b).abs().max() > 0.05


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 30, 30), (1, 28, 46)])
def test_the_unet_takes_sizes_that_do_not_keep_halving(shape):
    x = torch.randn(2, *shape)
    assert (
        UNet((8, 16, 32), (1, 1, 1), shape)(x, torch.ones(2), torch.ones(2).long()).shape == x.shape
    )


def test_an_odd_size_is_refused():
    with pytest.raises(ValueError, match="even height and width, not 28×45"):
        UNet(shape=(1, 28, 45))


@pytest.mark.parametrize("shape", [(3, 16, 100), (3, 100, 16)])
def test_muon_evens_out_singular_values(shape):
    values = torch.linalg.svdvals(orthogonalise(50 * torch.randn(shape)))
    assert values.min() > 0.6 and values.max() < 1.3


def test_muon_moves_each_network_at_its_own_pace():
    slow, fast = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)
    for weight in *slow.parameters(), *fast.parameters():
        weight.data.zero_()
        weight.grad = torch.linspace(-1, 2, weight.numel()).view_as(weight)
    Muon({slow: 1.0, fast: 5.0}, weight_decay=0.0).step()
    assert slow.weight.any() and slow.bias.any()
    assert_close((fast.weight, fast.bias), (5 * slow.weight, 5 * slow.bias))


@pytest.mark.parametrize("name", [name for name in RECIPES if "1step" not in name])
def test_every_recipe_takes_a_step(name, tiny, tmp_path):
    recipe = dataclasses.replace(RECIPES[name], steps=2, batch_size=2, sampling=tiny.sampling)
    model = dl.train(recipe, tmp_path / "m")
    assert model.network.head.weight.abs().sum() > 0
    assert (model.target.name, model.schedule.name) == (recipe.target, recipe.schedule)


@pytest.mark.slow
def test_training_learns_reports_and_leaves_a_grid(tiny, tmp_path, capsys):
    model = dl.train(dataclasses.replace(tiny, steps=120), tmp_path / "m.safetensors", seed=3)
    assert sorted(os.listdir(tmp_path)) == ["m.safetensors", "m.safetensors.png"]
    assert Image.open(tmp_path / "m.safetensors.png").size == (3 * 298, 3 * 238)
    assert re.search(r"120/120, 00:00 left, loss 0\.\d+", capsys.readouterr().err)
    assert model.training["seed"] == 3 and model.training["recipe"]["steps"] == 120
    assert dl.sample(model, [1], seed=0)[0, 0, :3].mean() < -0.8  # it knows the margin is black


def test_eps_at_zero_snr_is_refused_before_training(tmp_path):
    with pytest.raises(ValueError, match="zero terminal SNR"):
        dl.train("matched", tmp_path / "m", target="eps", schedule="linear-zero-snr")


def test_training_in_bfloat16(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
    exact = dl.train(tiny, tmp_path / "a")
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    mixed = dl.train(tiny, tmp_path / "b")
    gap = (dl.sample(mixed, [1], seed=0) - dl.sample(exact, [1], seed=0)).abs().mean()
    assert mixed.training["precision"] == "bfloat16" and 0 < gap < 0.05


def test_the_null_label_can_be_named():
    labels = torch.arange(8) % 2  # only two of a model's ten classes
    batches = noisy_batches(torch.zeros(8, 2), linear(), 8, 0, labels, label_dropout=1, null=10)
    assert batches(0).labels.tolist() == [10] * 8
