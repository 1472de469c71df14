"""Measure everything in docs/performance.md. It needs a quiet Linux machine and half an hour."""

import argparse
import os

import torch

from benchmarks import arithmetic, comparison, interfaces
from diffusion_lib.runtime.devices import describe, has_bfloat16, pick_device

PARTS = {"comparison": comparison.run, "interfaces": interfaces.run, "arithmetic": arithmetic.run}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("part", nargs="?", choices=PARTS, help="only this part")
part = parser.parse_args().part

os.environ["DIFFUSION_PRECISION"] = "auto"
device = pick_device()
print(f"{describe(device)}; torch {torch.__version__}; bfloat16: {has_bfloat16(device)}")
for name in [part] if part else PARTS:
    PARTS[name]()
