"""The picture that training ends with, and what it says about copies."""

from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from diffusion_lib.data.pixels import to_pixels
from diffusion_lib.models.copies import Nearest, nearest, verdict
from diffusion_lib.models.images import contact_sheet
from diffusion_lib.models.model import Model
from diffusion_lib.models.sampling import sample
from diffusion_lib.models.scatter import POINTS, scatter_plots
from diffusion_lib.trainer.examples import Examples

SHOWN_CLASSES, ROWS = 20, 4


class Report(NamedTuple):
    picture: Image.Image
    words: str = ""  # to follow "In the picture,"
    figures: dict[str, float] = {}  # for the checkpoint's record


def report(model: Model, data: Examples | None) -> Report:
    """Samples, set against the user's data if there is any."""
    if data is None:
        return Report(model.codec.picture(in_columns(model, None, 8), columns_for(model)))
    return (beside_pictures if data.are_pictures else over_rows)(model, data)


def columns_for(model: Model) -> int:
    """One for each of the first classes, repeated if they are few."""
    columns = min(len(model.classes), SHOWN_CLASSES) or 10
    return columns * max(1, 10 // columns)


def in_columns(model: Model, data: Examples | None, rows: int) -> Tensor:
    """Rows of a grid, followed by two samples of each class that has no column."""
    columns, classes = columns_for(model), len(model.classes)
    if not classes:
        return (
            like(model, data, some_of(data, rows * columns))
            if data
            else sample(model, n=rows * columns, seed=0)
        )
    others = torch.arange(columns, max(columns, classes)).repeat(2 if data else 0)
    wanted = torch.cat([torch.arange(columns).repeat(rows) % classes, others])
    return sample(model, model.condition.decode(wanted), seed=0)


def some_of(data: Examples, n: int) -> Tensor:
    return torch.randint(len(data.values), (n,), generator=torch.Generator().manual_seed(0))


def like(model: Model, data: Examples, chosen: Tensor) -> Tensor:
    """One sample with the label of each chosen example."""
    return sample(model, model.condition.decode(data.conditions[chosen]), n=len(chosen), seed=0)


def over_rows(model: Model, data: Examples) -> Report:
    samples = like(model, data, chosen := some_of(data, POINTS))
    picture = scatter_plots({"data": data.values[chosen], "samples": samples})
    caption, some = "the samples are blue and the data is grey.", data.values[chosen.unique()]
    if len(some.unique(dim=0)) < 0.9 * len(some):
        return Report(picture, f"{caption} Many rows repeat, so a copy cannot be told from chance.")
    return with_verdict(picture, caption, nearest(samples[:200].flatten(1), data.values.flatten(1)))


def beside_pictures(model: Model, data: Examples) -> Report:
    x, columns = model.codec.encode(in_columns(model, data, ROWS)), columns_for(model)
    if data.values.dtype == torch.uint8:
        found = nearest(to_pixels(x), data.values)
    else:
        found = nearest(x, model.codec.encode(data.values))
    pairs = [
        model.codec.to_images(images[: ROWS * columns]).unflatten(0, (ROWS, columns))
        for images in (x, found.images)
    ]
    rows = torch.stack([*pairs, torch.zeros_like(pairs[0])], 1).flatten(0, 2)[:-columns]
    caption = "each row of samples is above its nearest training pictures."
    return with_verdict(contact_sheet(rows, columns), caption, found)


def with_verdict(picture: Image.Image, caption: str, found: Nearest) -> Report:
    share = float(found.is_copy.float().mean())
    return Report(picture, f"{caption}\n{verdict(found)}", {"copies": share})
