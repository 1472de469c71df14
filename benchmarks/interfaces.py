"""Time what a learner waits for. Run `python -m benchmarks.interfaces` on a quiet Linux machine."""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial

from nbformat.v4 import new_code_cell

import diffusion_lib as dl
from authoring.notebooks import SOURCES, execute, read_source
from diffusion_lib.models.devices import describe

# Runs in a lesson's kernel after Run All. VmHWM is its peak memory.
PROBE = r"""
import gc, pathlib, re, statistics, timeit
from diffusion_lib.show.explorer import Explorer
peak = re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(f"{int(peak) / 1e6:.2f} GB", end="")
for explorer in [thing for thing in gc.get_objects() if type(thing) is Explorer]:
    seconds = statistics.median(timeit.repeat(explorer.refresh, number=1, repeat=3))
    print(f", explorer {seconds:.2f} s", end="")
"""


def report(name: str, job: Callable[[], object], repeat: int = 5) -> None:
    print(f"{name:32} {statistics.median(timeit.repeat(job, number=1, repeat=repeat)):7.3f} s")


def main() -> None:
    model = dl.load("mnist")
    print(describe(model.device))
    report("load", dl.load)
    for n, repeat in (1, 9), (100, 5), (2000, 1):
        report(f"sample {n}", partial(dl.sample, model, 3, n=n), repeat)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "diffusion_lib", "sample", "3", "--out", f"{folder}/a.png"]
        report("sample command, cold", partial(subprocess.check_output, command), 3)
    for source in SOURCES:
        notebook = read_source(source)
        notebook.cells += [new_code_cell("import time; print(time.time())"), new_code_cell(PROBE)]
        started = time.time()
        finished, probed = (cell.outputs[0].text for cell in execute(notebook).cells[-2:])
        print(f"{source.stem:32} {float(finished) - started:7.1f} s, {probed}", flush=True)


if __name__ == "__main__":
    main()
