"""diffusers, set up for a small budget: a narrow U-Net, x0 on cosine, and mixed precision."""

import time
from typing import Any

import torch
from diffusers import DDPMScheduler, DPMSolverMultistepScheduler, UNet2DModel
from torch import Tensor
from torch.nn import functional as F

from diffusion_lib.data import mnist
from diffusion_lib.runtime.devices import has_bfloat16, pick_device

COMMON: dict[str, Any] = {
    "beta_schedule": "squaredcos_cap_v2",
    "prediction_type": "sample",
    "timestep_spacing": "trailing",
}
SCHEDULERS: dict[str, Any] = {
    "DDPM": DDPMScheduler(**COMMON),
    "SDE-DPM-Solver++": DPMSolverMultistepScheduler(algorithm_type="sde-dpmsolver++", **COMMON),
}


def predict(network: Any, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
    with torch.autocast(x.device.type, torch.bfloat16, enabled=has_bfloat16(x.device)):
        return network(x, t, labels).sample.float()


def train(budget: float) -> Any:
    """Train for this many seconds, with a rate that reaches zero as they run out."""
    torch.manual_seed(0)
    device = pick_device()
    images, labels = (part.to(device) for part in mnist())
    network: Any = UNet2DModel(
        sample_size=28,
        in_channels=1,
        out_channels=1,
        block_out_channels=(16, 32, 32),
        down_block_types=("DownBlock2D",) * 3,
        up_block_types=("UpBlock2D",) * 3,
        layers_per_block=1,
        norm_num_groups=1,
        num_class_embeds=10,
    )
    network.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    started = time.perf_counter()
    while (spent := (time.perf_counter() - started) / budget) < 1:
        optimizer.param_groups[0]["lr"] = 2e-3 * min(spent / 0.02, 1 - spent)
        chosen, t = (torch.randint(high, (32,), device=device) for high in (len(images), 1000))
        x0 = images[chosen]
        x_t = SCHEDULERS["DDPM"].add_noise(x0, torch.randn_like(x0), t)
        F.mse_loss(predict(network, x_t, t, labels[chosen]), x0).backward()
        optimizer.step()
        optimizer.zero_grad()
    return network.eval()


@torch.no_grad()
def sample(network: Any, labels: Tensor, sampler: str, steps: int) -> Tensor:
    torch.manual_seed(0)
    scheduler, batches = SCHEDULERS[sampler], []
    for told in labels.to(pick_device()).split(100):
        scheduler.set_timesteps(steps)
        x = torch.randn(len(told), 1, 28, 28, device=told.device)
        for t in scheduler.timesteps:
            x = scheduler.step(predict(network, x, t, told).clamp(-1, 1), t, x).prev_sample
        batches.append(x.cpu())
    return torch.cat(batches)
