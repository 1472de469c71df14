"""Everything that a user waits for. `comparison` times the `train` command to its end."""

import tempfile
import time
from functools import partial

from nbformat.v4 import new_code_cell

import diffusion_lib as dl
from authoring.notebooks import SOURCES, execute, read_source
from benchmarks.measure import PRINT_PEAK, cold, command, in_float32, row, seconds, table
from diffusion_lib.samplers import SAMPLERS

# Runs in a lesson's kernel after Run All, and prints each explorer's seconds.
TIME_EXPLORERS = """
import gc, statistics, timeit
from diffusion_lib.show.explorer import Explorer
for explorer in [thing for thing in gc.get_objects() if type(thing) is Explorer]:
    print(statistics.median(timeit.repeat(explorer.refresh, number=1, repeat=3)))
if "playground" in globals():
    print(statistics.median(timeit.repeat(playground.b.draw, number=1, repeat=3)))
"""
TWO_STEPS = """
import dataclasses, diffusion_lib as dl
from diffusion_lib.models.recipes import RECIPES
dl.train(dataclasses.replace(RECIPES["quick"], steps=2), {out!r})
"""


def library() -> None:
    model = dl.load("mnist")
    table("`dl.sample` from `mnist`", "1 digit, s", "100 digits, s")
    for sampler in None, *SAMPLERS:
        draw, repeat = partial(dl.sample, model, 3, sampler=sampler), 1 if sampler == "ddpm" else 3
        row(sampler or "defaults", *(seconds(partial(draw, n=n), repeat) for n in (1, 100)))
    row("`dl.load`", seconds(dl.load), "")


def cold_starts() -> None:
    table("from a cold start", "s", "peak memory, GB")
    row("`import diffusion_lib`", *cold("import diffusion_lib"))
    row("`import torch`", *cold("import torch"))
    row("import, and `dl.load`", *cold("import diffusion_lib as dl; dl.load()"))
    with tempfile.TemporaryDirectory() as folder:
        for model, n in ("mnist", 1), ("mnist", 1000), ("mnist", 10_000), ("mnist-1step", 10_000):
            words = (
                "sample",
                3,
                "-n",
                n,
                "--model",
                model,
                "--overwrite",
                "--out",
                f"{folder}/a.png",
            )
            row(f"`sample` command, {n:,} from `{model}`", *command(*words))
        row("`quick`, cut to two steps", *cold(TWO_STEPS.format(out=f"{folder}/m")))


def lessons() -> None:
    table("lesson, in float32", "Run All, s", "peak memory, GB", "explorer, s")
    for source in SOURCES:
        notebook = read_source(source)
        probe = "import time; print(time.time())" + PRINT_PEAK + TIME_EXPLORERS
        notebook.cells.append(new_code_cell(probe))
        started = time.time()
        with in_float32():
            printed = execute(notebook).cells[-1].outputs[0].text
        finished, peak, *explorers = map(float, printed.split())
        row(source.stem, finished - started, peak, ", ".join(f"{s:.2f}" for s in explorers))


def run() -> None:
    library()
    cold_starts()
    lessons()
