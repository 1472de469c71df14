"""diffusers, tuned for a small budget. docs/performance.md says what else was tried."""

import time
from typing import Any, NamedTuple

import torch
from diffusers import DDPMScheduler, DPMSolverMultistepScheduler, UNet2DModel
from torch import Tensor
from torch.nn import functional as F

from diffusion_lib.runtime.devices import has_bfloat16, pick_device

CLASSES = 10


class Setup(NamedTuple):
    widths: tuple[int, ...] = (16, 32, 32)
    learning_rate: float = 2e-3
    target: str = "v_prediction"
    batch_size: int = 32

    @property
    def config(self) -> dict[str, Any]:
        return {
            "beta_schedule": "squaredcos_cap_v2",
            "prediction_type": self.target,
            "timestep_spacing": "trailing",
        }


TUNED = Setup()


def predict(network: Any, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
    with torch.autocast(x.device.type, torch.bfloat16, enabled=has_bfloat16(x.device)):
        return network(x, t, labels).sample.float()


def train(images: Tensor, labels: Tensor, budget: float, setup: Setup = TUNED) -> Any:
    """Train for this many seconds of processor time, with a rate that ends at zero."""
    torch.manual_seed(0)
    device = pick_device()
    scheduler: Any = DDPMScheduler(**setup.config)
    images, labels = images.to(device), labels.to(device)
    network: Any = UNet2DModel(
        sample_size=28,
        in_channels=1,
        out_channels=1,
        block_out_channels=setup.widths,
        down_block_types=("DownBlock2D",) * len(setup.widths),
        up_block_types=("UpBlock2D",) * len(setup.widths),
        layers_per_block=1,
        norm_num_groups=1,
        num_class_embeds=CLASSES + 1,
    )
    network.to(device, memory_format=torch.channels_last)
    optimizer, size = torch.optim.AdamW(network.parameters(), fused=True), (setup.batch_size,)
    started = time.process_time()
    while (spent := (time.process_time() - started) / budget) < 1:
        optimizer.param_groups[0]["lr"] = setup.learning_rate * min(spent / 0.02, 1 - spent)
        chosen, t = (torch.randint(high, size, device=device) for high in (len(images), 1000))
        x0, eps = images[chosen], torch.randn_like(images[chosen])
        some_labels = labels[chosen].masked_fill(torch.rand(size, device=device) < 0.1, CLASSES)
        truth = x0 if setup.target == "sample" else scheduler.get_velocity(x0, eps, t)
        answer = predict(network, scheduler.add_noise(x0, eps, t), t, some_labels)
        F.mse_loss(answer, truth).backward()
        optimizer.step()
        optimizer.zero_grad()
    return network.eval()


@torch.no_grad()
def sample(
    network: Any, labels: Tensor, steps: int, guidance: float, setup: Setup = TUNED
) -> Tensor:
    """SDE-DPM-Solver++ with x0 clipped, and guidance where 300 ≤ t < 750."""
    torch.manual_seed(0)
    config = setup.config | {"thresholding": True, "sample_max_value": 1.0}
    scheduler: Any = DPMSolverMultistepScheduler(algorithm_type="sde-dpmsolver++", **config)
    batches = []
    for some in labels.to(pick_device()).split(100):
        scheduler.set_timesteps(steps)
        x = torch.randn(len(some), 1, 28, 28, device=some.device)
        for t in scheduler.timesteps:
            answer = predict(network, x, t, some)
            if guidance != 1 and 300 <= t < 750:
                answer = predict(network, x, t, torch.full_like(some, CLASSES)).lerp(
                    answer, guidance
                )
            x = scheduler.step(answer, t, x).prev_sample
        batches.append(x.cpu())
    return torch.cat(batches)
