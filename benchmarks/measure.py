"""Stopwatches, and tables in Markdown."""

import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest.mock import patch

import torch

# Prints the process's peak memory in GB.
PRINT_PEAK = r"""
import pathlib, re
print(int(re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1]) / 1e6)
"""


def seconds(job: Callable[[], object], repeat: int = 7) -> float:
    """The median time. With three repeats or more, that leaves out a slow first call."""

    def to_the_end() -> None:
        job()
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()

    return statistics.median(timeit.repeat(to_the_end, number=1, repeat=repeat))


def cold(program: str) -> tuple[float, float]:
    """The seconds and peak GB of a program in a new Python."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", program + PRINT_PEAK], capture_output=True, check=True
    )
    return time.perf_counter() - started, float(done.stdout.split()[-1])


def command(*words: object) -> tuple[float, float]:
    """The same for `diffusion-course …`."""
    return cold(f"from diffusion_lib.cli import main; assert main({list(map(str, words))}) == 0")


def in_float32() -> AbstractContextManager[object]:
    """As on a laptop that has no bfloat16."""
    return patch.dict(os.environ, DIFFUSION_PRECISION="float32")


def row(*cells: str | float) -> None:
    def text(cell: str | float) -> str:
        return cell if isinstance(cell, str) else f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"

    print(f"| {' | '.join(map(text, cells))} |", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")
