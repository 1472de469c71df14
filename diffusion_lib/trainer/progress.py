"""Taking a run's steps: the progress bar, the clock, and saving along the way."""

import math
import time
from pathlib import Path

import torch

from diffusion_lib.runtime.bars import progress_bar
from diffusion_lib.runtime.stopping import StopRequest, on_interrupt
from diffusion_lib.trainer.run import Run

SAVE_EVERY = 10.0  # seconds
REPORT_EVERY = 10  # steps: reading a loss makes the CPU wait for a GPU
LAYOUT = "{desc} {percentage:3.0f}% |{bar}| {n}/{total}, {remaining} left{postfix}"


def finish(run: Run, unfinished: Path, private_as: Path) -> None:
    """Take the run's remaining steps, and keep `unfinished` up to date.

    Ctrl-C waits for the step to end, and saves it.
    A run with a time in minutes moves its last step, as it learns its pace, to end on time.
    """
    record, recent = run.model.training, []
    saved = time.monotonic()
    started = saved - record["seconds"]
    layout = {"initial": run.step, "bar_format": LAYOUT, "mininterval": 1}
    with (
        progress_bar(None, run.recipe.name, run.steps, **layout) as bar,
        on_interrupt(stop := StopRequest()),
    ):
        for value in run.losses():
            recent.append(value)
            if run.step % REPORT_EVERY and run.step < run.steps and not stop.made:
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
            if time.monotonic() - saved >= SAVE_EVERY or run.step == run.steps or stop.made:
                run.write(unfinished, private_as)
                saved = time.monotonic()
                if stop.made:
                    raise KeyboardInterrupt
