"""Whole runs against diffusers, with the settings under which its schedulers are right."""

import sys

import pytest
import torch
from diffusers import DDIMScheduler, DDPMScheduler, DPMSolverMultistepScheduler, UNet2DModel
from torch.testing import assert_close

from diffusion_lib.denoisers import clipped, exact_denoiser
from diffusion_lib.models.foreign import foreign_denoiser, published_unet
from diffusion_lib.samplers import ddim, ddpm, dpmpp2m, final, trajectory
from diffusion_lib.schedules import SCHEDULES
from diffusion_lib.targets import TARGETS

THEIR_TARGET = {"eps": "epsilon", "x0": "sample", "v": "v_prediction"}
THEIR_SCHEDULE = {
    "linear": {"beta_schedule": "linear"},
    "cosine": {"beta_schedule": "squaredcos_cap_v2"},
    "linear-zero-snr": {"beta_schedule": "linear", "rescale_betas_zero_snr": True},
}
PAIRS = [("eps", "linear"), ("x0", "linear"), ("v", "linear"), ("x0", "cosine"), ("v", "cosine")]
EXACT = exact_denoiser(torch.full((1, 1, 4, 4), 0.3), std=0.7)  # some of it lies beyond ±1


def both_ways(kind, step, target, schedule, steps, clip, settings=(), **options):
    scheduler = kind(
        prediction_type=THEIR_TARGET[target],
        timestep_spacing="trailing",
        **THEIR_SCHEDULE[schedule],
        **dict(settings),
    )
    target, schedule = TARGETS[target], SCHEDULES[schedule]
    if kind is DPMSolverMultistepScheduler:
        scheduler.set_timesteps(timesteps=[int(level.t) for level in schedule.levels(steps)[:-1]])
    else:
        scheduler.register_to_config(clip_sample=clip)
        scheduler.set_timesteps(steps)
    start = theirs = torch.randn(3, 1, 4, 4)
    generator = torch.Generator().manual_seed(1)
    for t in scheduler.timesteps:
        level = schedule.level(int(t))
        output = target.truth(*EXACT(theirs, level), level)
        theirs = scheduler.step(output, t, theirs, generator=generator, **options).prev_sample

    def denoiser(x, level):
        return target.estimate(target.truth(*EXACT(x, level), level), x, level)

    generator.manual_seed(1)
    states = trajectory(
        clipped(denoiser) if clip else denoiser,
        step,
        start,
        schedule.levels(steps),
        lambda: torch.randn(start.shape, generator=generator),
    )
    return final(states), theirs


@pytest.mark.parametrize("clip", [False, True])
@pytest.mark.parametrize(("steps", "eta"), [(20, 0.0), (50, 0.0), (50, 0.5), (20, 1.0)])
@pytest.mark.parametrize(("target", "schedule"), PAIRS)
def test_ddim(target, schedule, steps, eta, clip):
    options = {"eta": eta, "use_clipped_model_output": clip}
    ours, theirs = both_ways(DDIMScheduler, ddim(eta), target, schedule, steps, clip, **options)
    assert_close(ours, theirs, atol=1e-4, rtol=0)


def test_ddim_at_zero_terminal_snr():
    assert_close(
        *both_ways(DDIMScheduler, ddim(), "v", "linear-zero-snr", 50, False), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("variance", "their_name", "steps", "tolerance"),
    [
        ("posterior", "fixed_small", 13, 1e-4),
        ("posterior", "fixed_small", 50, 1e-4),
        ("posterior", "fixed_small", 1000, 1e-3),
        ("beta", "fixed_large", 1000, 1e-3),
    ],
)
@pytest.mark.parametrize(("target", "schedule"), PAIRS)
@pytest.mark.slow
def test_ddpm(target, schedule, variance, their_name, steps, tolerance):
    settings = {"variance_type": their_name}
    ours, theirs = both_ways(DDPMScheduler, ddpm(variance), target, schedule, steps, True, settings)
    assert_close(ours, theirs, atol=tolerance, rtol=0)


@pytest.mark.parametrize("steps", [2, 8, 13, 20, 50])
@pytest.mark.parametrize(("eta", "their_name"), [(0, "dpmsolver++"), (1, "sde-dpmsolver++")])
@pytest.mark.parametrize(("target", "schedule"), PAIRS)
def test_dpmpp2m(target, schedule, eta, their_name, steps):
    settings = {"algorithm_type": their_name}
    kind, step = DPMSolverMultistepScheduler, dpmpp2m(eta)
    assert_close(
        *both_ways(kind, step, target, schedule, steps, False, settings), atol=1e-4, rtol=0
    )


def ddim_both_ways(unet, size, steps):
    start = theirs = torch.randn(1, 3, size, size)
    scheduler = DDIMScheduler(beta_schedule="linear", timestep_spacing="trailing")
    scheduler.set_timesteps(steps)
    with torch.no_grad():
        for t in scheduler.timesteps:
            eps = unet(theirs, t).sample
            theirs = scheduler.step(eps, t, theirs, use_clipped_model_output=True).prev_sample
    levels = SCHEDULES["linear"].levels(steps)
    return final(trajectory(clipped(foreign_denoiser(unet)), ddim(), start, levels, None)), theirs


def test_a_foreign_network_gives_diffusers_image(tmp_path):
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    UNet2DModel(8, block_out_channels=(8, 8), norm_num_groups=2, **blocks).save_pretrained(tmp_path)
    assert_close(*ddim_both_ways(published_unet(str(tmp_path)), 8, 20), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_published_network_gives_diffusers_image():
    try:
        unet = published_unet()
    except ValueError as missing:
        pytest.skip(str(missing))
    ours, theirs = ddim_both_ways(unet, 32, 20)
    assert_close(ours, theirs, atol=1e-4, rtol=0)
    assert ours.diff().std() < 0.3 and ours.std() > 0.1  # a picture: neither noise nor blank


def test_what_is_missing_is_said(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="could not be downloaded"):
        published_unet(str(tmp_path / "nothing here"))
    monkeypatch.setitem(sys.modules, "diffusers", None)
    with pytest.raises(ValueError, match="diffusers is not installed"):
        published_unet()
