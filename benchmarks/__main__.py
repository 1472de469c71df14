"""Measure everything in docs/performance.md. It needs a quiet Linux machine and two hours."""

import argparse
import os
from functools import partial

import torch

from benchmarks import against_diffusers, arithmetic, comparison, interfaces, own_data
from diffusion_lib.runtime.devices import describe, has_bfloat16, pick_device

PARTS = {
    "comparison": comparison.run,
    "interfaces": interfaces.run,
    "own-data": own_data.run,
    "arithmetic": arithmetic.run,
}
AGAINST_DIFFUSERS = {"digits": against_diffusers.on_digits, "clothes": against_diffusers.on_clothes}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("part", nargs="?", choices=[*PARTS, *AGAINST_DIFFUSERS], help="only this part")
parser.add_argument("--times", type=int, default=8, help="diffusers' training time over ours")
args = parser.parse_args()

os.environ["DIFFUSION_PRECISION"] = "auto"
device = pick_device()
print(f"{describe(device)}; torch {torch.__version__}; bfloat16: {has_bfloat16(device)}")
comparisons = {name: partial(run, args.times) for name, run in AGAINST_DIFFUSERS.items()}
parts = PARTS | comparisons  # these go last, since they leave torch with one thread
for name in [args.part] if args.part else parts:
    parts[name]()
