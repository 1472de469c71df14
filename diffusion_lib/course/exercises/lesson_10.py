"""Lesson 10's batches for a flow from one shape to another."""

import torch
from torch import Tensor

from diffusion_lib.course.exercises.kinds import Exercise, Function, Stage, answered, refuse
from diffusion_lib.schedules import Level, flow
from diffusion_lib.training import Batch

SCHEDULE, SIZE = flow(), 600


def shape_batch(start: Tensor, end: Tensor, size: int) -> Batch:
    x0, eps = (points[torch.randint(len(points), (size,))] for points in (end, start))
    level = SCHEDULE.level(torch.randint(SCHEDULE.T, (size, 1)))
    return Batch(x0, torch.zeros(size, dtype=torch.long), eps, level)


def examine(answer: Function) -> None:
    rows = torch.arange(1.0, 1001)[:, None].repeat(1, 2)  # each holds its own number
    start, end = -rows, rows
    batch = answered(answer(start, end, SIZE))
    refuse({"Return a Batch(x0, labels, eps, level).": not isinstance(batch, Batch)})
    x0, labels, eps, level = batch
    refuse(
        {
            "x0 and eps each hold `size` points: (size, 2).": not all(
                isinstance(points, Tensor) and points.shape == (SIZE, 2) for points in (x0, eps)
            ),
            "The labels are whole-number zeros: torch.zeros(size, dtype=torch.long).": not (
                isinstance(labels, Tensor) and labels.dtype in (torch.int32, torch.int64)
            )
            or labels.tolist() != [0] * SIZE,
            "The level is schedule.level(t), for a column t of shape (size, 1).": (
                not isinstance(level, Level) or level.noise.shape != (SIZE, 1)
            ),
        }
    )
    refuse(
        {
            "The ends are swapped. Sampling runs from eps, at u = 1, to x0, at u = 0.": (
                torch.isin(x0, start).all() and torch.isin(eps, end).all()
            ),
            "The flow must arrive on `end`: take x0 from its rows.": not torch.isin(x0, end).all(),
            "The flow must set out from `start`, as it used to from noise. Which part of the "
            "batch was the noise?": not torch.isin(eps, start).all(),
            "Draw the two ends of each line independently.": x0.equal(-eps),
            "Draw new rows for each batch, from all of each shape.": any(
                points.abs().max() < 900 or points.equal(again)
                for points, again in zip((x0, eps), answer(start, end, SIZE)[::2], strict=True)
            ),
            "Use the levels of flow(), whose two weights add up to 1.": (
                (level.signal + level.noise - 1).abs().max() > 1e-4
            ),
            "Give each point its own t, from all of 0 to 999.": (
                level.t.min() > 50 or level.t.max() < 950
            ),
        }
    )
    for shapes in (start[:7], end), (start, end[:7]):
        batch = answer(*shapes, SIZE)
        refuse(
            {
                "A shape may have fewer points than the batch: draw rows with torch.randint.": (
                    not len(batch.x0) == len(batch.eps) == SIZE
                )
            }
        )


EXERCISES: dict[str, Exercise | Stage] = {"shape_batch": Stage(shape_batch, examine)}
