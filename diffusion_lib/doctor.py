"""`diffusion-course doctor`: what is installed, whether it works, and how to mend it.

Each examination imports what it needs, so that a broken package is a finding and not a crash.
"""

import importlib
import platform
import sysconfig
import time
from collections.abc import Callable
from functools import partial

from diffusion_lib.runtime.files import RESTORE

PACKAGES = [
    "torch",
    "torchvision",
    "safetensors",
    "matplotlib",
    "ipywidgets",
    "anywidget",
    "jupyterlab",
    "nbval",
    "jupytext",
]
REINSTALL = "install the course in a new environment; with run.py, delete the .venv folder"
ARM = 'PyPI has no torch for ARM64 Python: install the "64-bit" Python, which Windows 11 emulates'
RUNTIME = "install Microsoft's Visual C++ runtime: https://aka.ms/vs/17/release/vc_redist.x64.exe"


def package(name: str) -> str:
    return str(importlib.import_module(name).__version__)


def device() -> str:
    from diffusion_lib.runtime.devices import (
        compiler_fault,
        describe,
        has_bfloat16,
        pick_device,
        why_no_gpu,
    )

    chosen = pick_device()
    precision = "bfloat16" if has_bfloat16(chosen) else "float32"
    found = f"{chosen} ({describe(chosen)}); computes in {precision}"
    if chosen.type == "cuda" and (fault := compiler_fault(chosen)):
        return f"{found}; the GPU recipes run uncompiled, since compiling fails ({fault})"
    return f"{found}; {why_no_gpu()}" if chosen.type == "cpu" else found


def threads() -> str:
    import torch

    return f"{torch.get_num_threads()} (OMP_NUM_THREADS sets fewer)"


def shipped_files() -> str:
    from diffusion_lib.course.integrity import damaged_files

    if damaged := damaged_files():
        raise ValueError(f"missing or changed: {', '.join(damaged)}")
    return "data, weights and results match their checksums"


def digit() -> str:
    import diffusion_lib as dl
    from diffusion_lib.models.quality import read_digits

    model, started = dl.load("mnist"), time.perf_counter()
    image = dl.sample(model, [3], seed=0)
    seconds = time.perf_counter() - started
    shades = ((image[0, 0].view(14, 2, 28).mean(1) + 1) * 2).round().clamp(0, 4).int()
    drawing = "\n".join("".join(" .+*#"[shade] for shade in row) for row in shades[1:-1].tolist())
    if (seen := int(read_digits(image))) != 3:
        raise ValueError(f"asked for a 3, and the classifier reads a {seen}\n{drawing}")
    return f"a 3, in {seconds:.2f} s\n{drawing}"


def examine() -> bool:
    """Print the findings. True if all is well."""
    examinations: list[tuple[str, Callable[[], str], str]] = [
        ("python", lambda: f"{platform.python_version()} on {platform.platform()}", ""),
        *((name, partial(package, name), REINSTALL) for name in PACKAGES),
        ("device", device, "mend what is above, then unset DIFFUSION_DEVICE or set it to cpu"),
        ("threads", threads, REINSTALL),
        ("files", shipped_files, RESTORE),
        ("digit", digit, "mend what is above; if that is all well, set DIFFUSION_DEVICE=cpu"),
    ]
    problems = 0
    for name, examination, remedy in examinations:
        try:
            print(f"ok    {name:12} {examination()}")
        except Exception as error:
            if any(sign in str(error) for sign in ("WinError 126", "DLL load failed")):
                remedy = RUNTIME
            elif name == "torch" and sysconfig.get_platform() == "win-arm64":
                remedy = ARM
            print(f"FAIL  {name:12} {error}\n      {'to mend':12} {remedy}")
            problems += 1
    print(f"{problems} to mend." if problems else "All is well.")
    return not problems
