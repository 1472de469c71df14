"""Measure everything in docs/performance.md. It needs a quiet Linux machine and two hours."""

import argparse
import os

import torch

from benchmarks import against_diffusers, arithmetic, comparison, interfaces, own_data
from diffusion_lib.runtime.devices import describe, has_bfloat16, pick_device

PARTS = {  # the last two leave torch with one thread
    "comparison": comparison.run,
    "interfaces": interfaces.run,
    "own-data": own_data.run,
    "arithmetic": arithmetic.run,
    "digits": lambda: against_diffusers.on_digits(args.times),
    "clothes": lambda: against_diffusers.on_clothes(args.times),
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("part", nargs="?", choices=PARTS, help="only this part")
parser.add_argument("--times", type=int, default=8, help="diffusers' training time over ours")
args: argparse.Namespace = parser.parse_args()

os.environ["DIFFUSION_PRECISION"] = "auto"
device = pick_device()
print(f"{describe(device)}; torch {torch.__version__}; bfloat16: {has_bfloat16(device)}")
for name in [args.part] if args.part else PARTS:
    PARTS[name]()
