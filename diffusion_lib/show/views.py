"""How any model's samples are shown: pictures as a grid, and anything else as a plot."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from matplotlib.axes import Axes
from PIL import Image
from torch import Tensor

from diffusion_lib.models.images import tile, to_picture
from diffusion_lib.models.model import Model
from diffusion_lib.show.grids import digits, enlarged
from diffusion_lib.show.panels import Panel, array
from diffusion_lib.show.pictures import Picture, canvas, figure, snapshot
from diffusion_lib.show.scrubbing import Track, film, strip
from diffusion_lib.show.style import INK


class Grids:
    """For a model of pictures. Every method takes samples in the user's units."""

    noun, note = "images", ""
    n, n_in_cell, frames = 4, 1, 25  # samples on a side and in a sweep's cell; steps kept

    def __init__(self, model: Model) -> None:
        self.codec = model.codec

    def images(self, samples: Tensor) -> Tensor:
        return self.codec.to_images(self.codec.encode(samples))

    def picture(self, samples: Tensor, alt: str) -> Picture:
        return digits(self.images(samples), alt=alt, per_row=math.ceil(len(samples) ** 0.5))

    def track(self, title: str, frames: Sequence[Tensor], finished: Tensor) -> Track:
        return strip(title, map(self.images, frames), columns=2)

    def movie(self, frames: Sequence[Tensor]) -> list[Image.Image]:
        return [to_picture(tile(self.images(x), self.n, gap=2, fill=-1), zoom=4) for x in frames]

    def cell(self, samples: Tensor) -> Image.Image:
        return enlarged(self.images(samples)[0], 3)


class Plots:
    """The same for points or rows: a scatter plot of two columns, or a histogram of one."""

    noun = "samples"
    n, n_in_cell, frames = 500, 500, 8

    def __init__(self, model: Model) -> None:
        columns = math.prod(model.shape)
        self.note = f"the first 2 of {columns} columns" if columns > 2 else ""
        self.ends = model.codec.decode(
            torch.stack([torch.full(model.shape, x) for x in (-3.0, 3.0)])
        )

    def panel(self, samples: Tensor, finished: Tensor) -> Panel:
        """The axes take in the noise and the finished samples, so they hold still during a run."""
        span = array(torch.cat([self.ends, finished.cpu()]).flatten(1)[:, :2])
        limits = [
            (low, high if high > low else low + 1)
            for low, high in zip(span.min(0), span.max(0), strict=True)
        ]
        columns: Any = array(samples.flatten(1)[:, :2]).T

        def draw(axes: Axes) -> None:
            if len(columns) == 1:
                axes.hist(columns[0], bins=30, range=limits[0], color=INK)
                axes.set(ylabel="how many")
            else:
                axes.scatter(columns[0], columns[1], s=4, color=INK, linewidths=0, clip_on=True)
                axes.set(ylabel="column 1", ylim=limits[1])
            axes.set(xlabel="column 0", xlim=limits[0], title=self.note)

        return draw

    def picture(self, samples: Tensor, alt: str) -> Picture:
        return figure(self.panel(samples, samples), alt=alt)

    def track(self, title: str, frames: Sequence[Tensor], finished: Tensor) -> Track:
        return film(title, (self.panel(samples, finished) for samples in frames))

    def movie(self, frames: Sequence[Tensor]) -> list[Image.Image]:
        return [frame.convert("RGB") for frame in self.track("", frames, frames[-1]).frames]

    def cell(self, samples: Tensor) -> Image.Image:
        with canvas(1.5, 1.4) as sheet:
            self.panel(samples, samples)(axes := sheet.subplots())
            axes.set(xlabel="", ylabel="", title="")
            return snapshot(sheet)


def view_of(model: Model) -> Grids | Plots:
    return Grids(model) if len(model.shape) == 3 else Plots(model)


def samples(model: Model, drawn: Tensor, *, alt: str = "Samples from the model.") -> Picture:
    """What `dl.sample(model, …)` returned: a grid of pictures, or a plot of points or rows."""
    return view_of(model).picture(drawn, alt)
