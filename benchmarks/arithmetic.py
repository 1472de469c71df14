"""How much of the processor's matrix-multiply rate training and sampling achieve."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

import diffusion_lib as dl
from benchmarks.measure import in_float32, row, seconds, table
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.runtime.devices import has_bfloat16, pick_device
from diffusion_lib.trainer.methods import prepare
from diffusion_lib.trainer.run import Job


def gigaflops(job: Callable[[], object], repeat: int) -> float:
    """A second's worth. Only matrix products and convolutions count."""
    with FlopCounterMode(display=False) as counter:
        job()
    return counter.get_total_flops() / seconds(job, repeat) / 1e9


def run() -> None:
    device = pick_device()
    table("job", "precision", "GFLOP/s", "share")
    for dtype in [torch.bfloat16] * has_bfloat16(device) + [torch.float32]:
        name, matrix = str(dtype).removeprefix("torch."), torch.randn(2048, 2048).to(device, dtype)
        # The same product two ways, since torch uses different libraries for them.
        pixels, kernel = matrix.view(1, 32, 64, 2048).movedim(3, 1), matrix[..., None, None]
        products = partial(torch.mm, matrix, matrix), partial(torch.conv2d, pixels, kernel)
        peak = max(gigaflops(product, 9) for product in products)
        row("a product of 2,048 × 2,048 matrices", name, peak, "100%")
        with in_float32() if dtype == torch.float32 else nullcontext():
            steps = {
                r: prepare(RECIPES[r], Job(0, device)).losses().__next__ for r in ("quick", "cpu")
            }
            rates = {f"training, `{r}`": gigaflops(step, 21) for r, step in steps.items()}
            for model in "mnist", "mnist-1step":
                job = partial(dl.sample, dl.load(model), 3, n=100)
                rates[f"100 digits, `{model}`"] = gigaflops(job, 5)
        for job_name, rate in rates.items():
            row(job_name, name, rate, f"{rate / peak:.0%}")
