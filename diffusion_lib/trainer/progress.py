"""Taking a run's steps: the progress bar, the clock, and saving along the way."""

import math
import sys
import time
from pathlib import Path

import torch
from tqdm import tqdm

from diffusion_lib.trainer.run import Run

SAVE_EVERY = 10.0  # seconds
REPORT_EVERY = 10  # steps: reading a loss makes the CPU wait for a GPU
LAYOUT = "{desc} {percentage:3.0f}% |{bar}| {n}/{total}, {remaining} left{postfix}"


def finish(run: Run, unfinished: Path, private_as: Path) -> None:
    """Take the run's remaining steps, and keep `unfinished` up to date.

    A run with a time in minutes moves its last step, as it learns its pace, to end on time.
    """
    record, recent = run.model.training, []
    saved = time.monotonic()
    started = saved - record["seconds"]
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    stream = sys.stdout if in_notebook else sys.stderr  # Jupyter shows stderr as an error
    with tqdm(
        None,
        run.recipe.name,
        run.steps,
        file=stream,
        initial=run.step,
        bar_format=LAYOUT,
        mininterval=1,
    ) as bar:
        for value in run.losses():
            recent.append(value)
            if run.step % REPORT_EVERY and run.step < run.steps:
                continue
            if not math.isfinite(mean := float(torch.stack(recent).mean())):
                kept = f"; the last good state is in {unfinished}" if unfinished.exists() else ""
                raise ValueError(
                    f"the loss became {mean} by step {run.step}: "
                    f"start again with a lower learning rate{kept}"
                )
            seconds = time.monotonic() - started
            record["seconds"] = round(seconds, 1)
            if "minutes" in record:
                run.set_steps(max(run.step, round(run.step * 60 * record["minutes"] / seconds)))
                bar.total = run.steps
            bar.set_postfix_str(f"loss {mean:.4f}", refresh=False)
            bar.update(len(recent))
            recent.clear()
            if time.monotonic() - saved >= SAVE_EVERY or run.step == run.steps:
                run.write(unfinished, private_as)
                saved = time.monotonic()
