"""Measure everything in docs/performance.md. It needs a quiet Linux machine and two hours."""

import argparse
import os

import torch

from benchmarks import against_diffusers, arithmetic, comparison, interfaces, own_data
from diffusion_lib.runtime.devices import describe, has_bfloat16, pick_device

PARTS = {
    "comparison": comparison.run,
    "interfaces": interfaces.run,
    "own-data": own_data.run,
    "arithmetic": arithmetic.run,
    "digits": against_diffusers.on_digits,  # these two leave torch with one thread
    "clothes": against_diffusers.on_clothes,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("part", nargs="?", choices=PARTS, help="only this part")
part = parser.parse_args().part

os.environ["DIFFUSION_PRECISION"] = "auto"
device = pick_device()
print(f"{describe(device)}; torch {torch.__version__}; bfloat16: {has_bfloat16(device)}")
for name in [part] if part else PARTS:
    PARTS[name]()
