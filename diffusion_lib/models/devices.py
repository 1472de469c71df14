"""Where the arithmetic runs, on how many threads and in what precision."""

import os
import platform

import joblib
import torch

from diffusion_lib.denoisers import Network


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The device named here or in DIFFUSION_DEVICE; otherwise CUDA, then MPS, then the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cuda"] * bool(gpus) + gpus + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = str(name or os.environ.get("DIFFUSION_DEVICE") or present[0])
    if name.replace("mps:0", "mps") not in present:
        raise ValueError(f"no device {name!r} here; choose from {', '.join(present)}")
    return torch.device(name)


def cap_threads() -> None:
    """Stay within a container's CPU quota. Torch itself follows OMP_NUM_THREADS."""
    if (quota := joblib.cpu_count()) < torch.get_num_threads():
        torch.set_num_threads(quota)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware does bfloat16 itself. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def in_bfloat16(network: Network) -> Network:
    """The same network with its matrix products in bfloat16. Weights and output stay float32."""

    def fast(x: torch.Tensor, t: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast(x.device.type, torch.bfloat16):
            return network(x, t, labels).float()

    return fast


def describe(device: torch.device) -> str:
    """The hardware, in words."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    threads = torch.get_num_threads()
    return f"{name}, {threads} thread{'s' * (threads > 1)}"
