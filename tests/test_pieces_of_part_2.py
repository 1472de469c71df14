"""The straight path, editing and the knock-outs."""

import copy

import pytest
import torch
from torch.testing import assert_close

import diffusion_lib as dl
from authoring.knockouts import without_skips, without_time
from diffusion_lib.data import one_of_each
from diffusion_lib.editing import edit_levels, inpainting
from diffusion_lib.models.quality import read_digits
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.schedules import add_noise, flow


def test_the_flow_schedule_is_a_straight_line():
    level, u = flow().level(torch.arange(1000)), torch.arange(1, 1001) / 1000
    assert_close((level.signal, level.noise), (1 - u, u), atol=1e-6, rtol=0)


@pytest.mark.parametrize("sampler", ["ddpm", "ddim", "dpmpp2m"])
def test_a_saved_flow_model_works_with_every_step(sampler, tmp_path):
    dl.save(dl.load("flow"), tmp_path / "m")
    model = dl.load(tmp_path / "m")
    images = dl.sample(model, range(10), sampler=sampler, steps=12, guidance=2, seed=0)
    assert model.schedule.straight and read_digits(images).tolist() == list(range(10))


@pytest.mark.parametrize(("strength", "steps"), [(0, 0), (0.05, 1), (0.3, 3), (0.7, 7), (1, 10)])
def test_an_edit_of_any_strength(model, strength, steps):
    image, levels = one_of_each(), edit_levels(model.schedule, 10, strength)
    draw_noise = noise_source(image.shape, 0)
    start = add_noise(image, draw_noise(), levels[0])
    edited = final(trajectory(model.denoiser(range(10)), ddim(1), start, levels, draw_noise))
    assert len(levels) == steps + 1 and edited.isfinite().all()
    assert torch.equal(edited, image) == (strength == 0)


@pytest.mark.parametrize("strength", [-0.1, 1.1, float("nan")])
def test_an_impossible_strength(model, strength):
    with pytest.raises(ValueError, match="from 0 to 1"):
        edit_levels(model.schedule, 10, strength)


def test_inpainting_keeps_what_is_known_and_never_sees_the_rest(model):
    image, known = one_of_each(), (torch.arange(28) < 20).float()[:, None]

    def fill(given):
        draw_noise, denoiser = (
            noise_source(image.shape, 0),
            inpainting(model.denoiser(), given, known),
        )
        return final(
            trajectory(denoiser, ddim(1), draw_noise(), model.schedule.levels(20), draw_noise)
        )

    filled = fill(image)
    assert torch.equal(filled * known, image * known) and torch.equal(filled, fill(image * known))
    assert (read_digits(filled) == torch.arange(10)).sum() >= 7


def test_a_knock_out_cuts_its_path(model):
    x, labels = torch.randn(2, 1, 28, 28), torch.tensor([3, 4])
    early, late = torch.full((2,), 100), torch.full((2,), 800)
    timeless, skipless, whole = (copy.deepcopy(model.network) for _ in range(3))
    without_time(timeless), without_skips(skipless)
    assert torch.equal(timeless(x, early, labels), timeless(x, late, labels))
    assert not torch.equal(skipless(x, early, labels), skipless(x.flip(0), early, labels))
    for network in skipless, whole:  # with the lowest level blinded too, only skips carry x
        network.middle.register_forward_hook(lambda module, inputs, h: torch.zeros_like(h))
        blind = torch.equal(network(x, early, labels), network(x.flip(0), early, labels))
        assert blind == (network is skipless)
