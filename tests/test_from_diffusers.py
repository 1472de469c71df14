import json

import diffusers
import pytest
import torch
from torch.testing import assert_close

import diffusion_lib as dl
from diffusion_lib.models.foreign import foreign_denoiser, published_unet

BLOCKS = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}


def pipeline(folder, network=(), kind="DDPMScheduler", **config):
    unet = diffusers.UNet2DModel(
        8, block_out_channels=(8, 8), norm_num_groups=2, **BLOCKS, **dict(network)
    )
    scheduler = getattr(diffusers, kind)(**config)
    diffusers.DDPMPipeline(unet.eval(), scheduler).save_pretrained(folder)
    return unet, scheduler


@torch.no_grad()
def their_loop(unet, config, x, labels=None):
    scheduler = diffusers.DDIMScheduler.from_config(config, timestep_spacing="trailing")
    scheduler.set_timesteps(10)
    for t in scheduler.timesteps:
        answer = unet(x, t, labels).sample[:, :3]
        x = scheduler.step(answer, t, x, use_clipped_model_output=True).prev_sample
    return x


@pytest.mark.parametrize(
    "config",
    [
        {"prediction_type": "epsilon"},
        {"prediction_type": "epsilon", "beta_schedule": "scaled_linear", "clip_sample": False},
        {
            "prediction_type": "sample",
            "beta_schedule": "squaredcos_cap_v2",
            "clip_sample_range": 0.3,
        },
        {"prediction_type": "v_prediction", "rescale_betas_zero_snr": True},
        {"prediction_type": "v_prediction", "num_train_timesteps": 200, "beta_end": 0.1},
        {"prediction_type": "v_prediction", "beta_schedule": "sigmoid"},
        {"trained_betas": torch.linspace(0.01, 0.2, 50).tolist(), "num_train_timesteps": 50},
    ],
    ids=lambda config: "-".join(config),
)
def test_a_pipeline_draws_what_diffusers_own_loop_draws(config, tmp_path):
    unet, scheduler = pipeline(tmp_path, **config)
    # DDIMScheduler has no sigmoid schedule of its own.
    same_betas = {"trained_betas": scheduler.betas.tolist(), "rescale_betas_zero_snr": False}
    noise = torch.randn(2, 3, 8, 8)
    ours = dl.sample(dl.from_diffusers(tmp_path), noise=noise, steps=10)
    theirs = their_loop(unet, config | same_betas, noise)
    assert_close(ours, theirs, atol=1e-4 * max(1, theirs.abs().max()), rtol=0)


def test_classes_and_a_learned_variance(tmp_path):
    network = {"out_channels": 6, "num_class_embeds": 4}
    unet, scheduler = pipeline(tmp_path, network, variance_type="learned_range")
    model, noise = dl.from_diffusers(tmp_path), torch.randn(2, 3, 8, 8)
    theirs = their_loop(unet, scheduler.config, noise, torch.tensor([3, 1]))
    assert_close(dl.sample(model, [3, 1], noise=noise, steps=10), theirs, atol=1e-4, rtol=0)


def test_the_lessons_wrapper_reads_the_target_from_the_config(tmp_path):
    pipeline(tmp_path, {"out_channels": 6}, prediction_type="v_prediction")
    model, x = dl.from_diffusers(tmp_path), torch.randn(1, 3, 8, 8)
    level = model.schedule.level(700)
    assert_close(
        foreign_denoiser(published_unet(tmp_path))(x, level), model.denoiser(clip=False)(x, level)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thresholding": True}, "thresholding"),
        ({"kind": "FlowMatchEulerDiscreteScheduler"}, "no schedule of β"),
        ({"prediction_type": "score"}, "no prediction_type 'score'"),
        ({"network": {"out_channels": 4}}, "other channels"),
    ],
)
def test_what_would_be_misread_is_refused(options, message, tmp_path):
    pipeline(tmp_path, **options)
    with pytest.raises(ValueError, match=message):
        dl.from_diffusers(tmp_path)


def test_latents_pickles_and_half_a_pipeline_are_refused(tmp_path):
    unet, _ = pipeline(tmp_path)
    with pytest.raises(ValueError, match="whole folder"):
        dl.from_diffusers(tmp_path / "unet")
    (tmp_path / "unet/diffusion_pytorch_model.safetensors").unlink()
    torch.save(unet.state_dict(), tmp_path / "unet/diffusion_pytorch_model.bin")
    with pytest.raises(ValueError, match="nothing is unpickled"):
        dl.from_diffusers(tmp_path)
    (tmp_path / "model_index.json").write_text(json.dumps({"vqvae": ["diffusers", "VQModel"]}))
    with pytest.raises(ValueError, match="holds vqvae"):
        dl.from_diffusers(tmp_path)


@pytest.mark.slow
def test_the_published_pipeline():
    try:
        model = dl.from_diffusers("google/ddpm-cifar10-32")
    except ValueError as missing:
        if "could not be downloaded" not in str(missing):
            raise
        pytest.skip(str(missing))
    noise, config = torch.randn(1, 3, 32, 32), {"beta_schedule": "linear"}
    theirs = their_loop(model.network.unet, config, noise)
    assert_close(dl.sample(model, noise=noise, steps=10), theirs, atol=1e-4, rtol=0)
