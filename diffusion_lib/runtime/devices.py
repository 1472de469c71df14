"""Where the arithmetic runs, on how many threads and in what precision."""

import os
import platform
from collections.abc import Callable
from importlib.util import find_spec

import joblib
import torch

from diffusion_lib.runtime.arguments import choose

Network = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The device named here or in DIFFUSION_DEVICE; otherwise CUDA, then MPS, then the CPU."""
    present = ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if gpus := torch.cuda.device_count():
        present = ["cuda", *(f"cuda:{index}" for index in range(gpus)), *present]
    name = str(name or os.environ.get("DIFFUSION_DEVICE") or present[0])
    if name.replace("mps:0", "mps") not in present:
        raise ValueError(f"no device {name!r} here; choose from {', '.join(present)}")
    return torch.device(name)


def cap_threads() -> None:
    """Stay within a container's CPU quota. Torch itself follows OMP_NUM_THREADS."""
    if (quota := joblib.cpu_count()) < torch.get_num_threads():
        torch.set_num_threads(quota)


def keep_freed_memory() -> None:
    """Save a page fault for every 4 KB of activations, at every step.

    glibc hands freed blocks back to the system unless it has seen a larger one, up to 32 MiB.
    """
    torch.empty(32_000_000, dtype=torch.uint8)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware does bfloat16 itself. Emulated, it is many times slower than float32.

    DIFFUSION_PRECISION=float32 says to do without.
    """
    precision = os.environ.get("DIFFUSION_PRECISION") or "auto"
    if not choose("DIFFUSION_PRECISION", precision, {"auto": True, "float32": False}):
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def in_bfloat16(network: Network, device: torch.device) -> Network:
    """The same network with its matrix products in bfloat16. Weights and output stay float32."""

    def fast(x: torch.Tensor, t: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device.type, torch.bfloat16):
            return network(x, t, labels).float()

    return fast


def compiled(network: Network, device: torch.device) -> Network:
    """Fuse the network's small operations where that should pay: on CUDA, given Triton.

    On a CPU, compiling takes a minute and saves nothing.
    """
    return torch.compile(network) if device.type == "cuda" and find_spec("triton") else network


def describe(device: torch.device) -> str:
    """The hardware, in words."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    threads = torch.get_num_threads()
    return f"{name}, {threads} thread{'s' * (threads > 1)}"
