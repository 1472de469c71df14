"""Where the arithmetic runs, on how many threads and in what precision."""

import os
import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import joblib
import torch

from diffusion_lib.runtime.arguments import choose, first_line

TORCH_BUILDS = "https://pytorch.org/get-started/locally/"

Network = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def pick_device(name: str | torch.device | None = None, need_gpu: bool = False) -> torch.device:
    """The device named here or in DIFFUSION_DEVICE; otherwise CUDA, then MPS, then the CPU.

    A GPU that is seen but does not work is passed over, or refused if it was named.
    """
    set_up_cpu()
    name = str(name or os.environ.get("DIFFUSION_DEVICE") or "")
    if not name:
        best = next(found for found in present() if not fault_of(found))
        if need_gpu and best == "cpu":
            raise ValueError(
                f"this recipe would take many hours without a GPU, and {why_no_gpu()}. "
                "Choose the cpu recipe, or insist with --device cpu"
            )
        return torch.device(best)
    if name.replace("mps:0", "mps") not in present():
        raise ValueError(f"no device {name!r} here; choose from {', '.join(present())}")
    if fault := fault_of(name):
        raise ValueError(fault)
    return torch.device(name)


def present() -> list[str]:
    """The devices that torch sees, best first."""
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    apple = ["mps"] if torch.backends.mps.is_available() else []
    return [*(["cuda"] if numbered else []), *numbered, *apple, "cpu"]


def try_arithmetic(device: str) -> None:
    ones = torch.ones(1, 1, 3, 3, device=device)
    float(torch.conv2d(ones @ ones, ones))


@cache
def fault_of(device: str) -> str | None:
    """Why a device that torch sees cannot be used, as with an old card or driver."""
    try:
        with warnings.catch_warnings(action="ignore"):
            try_arithmetic(device)
    except Exception as error:  # each layer of drivers has its own kind
        return (
            f"{device} is there, but cannot compute ({first_line(error)}): update its driver, "
            f"or install a PyTorch that fits it from {TORCH_BUILDS}"
        )
    return None


def why_no_gpu() -> str:
    """Why the CPU is the best device here, and what would change that."""
    if faults := [fault for device in present() if (fault := fault_of(device))]:
        return faults[0]
    if len(present()) > 1:
        return "a GPU is here, but the CPU was asked for"
    if torch.version.cuda is None and platform.system() != "Darwin":
        return (
            "this PyTorch has no CUDA, as is usual on Windows: for an NVIDIA card, install the "
            f"CUDA build from {TORCH_BUILDS}"
        )
    return "PyTorch sees no GPU"


@cache
def set_up_cpu() -> None:
    """Once, before the first real work. Importing the course changes nothing."""
    cap_threads()
    keep_freed_memory()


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


@cache
def compiler_fault(device: torch.device) -> str | None:
    """Why `torch.compile` cannot be used here: it needs Triton, a C compiler and a recent card."""
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(2, device=device))
    except Exception as error:
        return first_line(error)
    return None


def compiled(network: Network, device: torch.device) -> Network:
    """Fuse the network's small operations, on CUDA. On a CPU that costs more than it saves."""
    usable = device.type == "cuda" and not compiler_fault(device)
    return torch.compile(network) if usable else network


@contextmanager
def own_randomness(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's random numbers for this block, and then put the caller's back."""
    gpus = [device] if device and device.type != "cpu" else []
    with torch.random.fork_rng(gpus, device_type=gpus[0].type if gpus else "cpu"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.get_device_module(gpu).manual_seed(seed)
        yield


def describe(device: torch.device) -> str:
    """The hardware, in words."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    threads = torch.get_num_threads()
    return f"{name}, {threads} thread{'s' * (threads > 1)}"
