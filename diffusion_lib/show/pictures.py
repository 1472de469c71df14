"""Still pictures. Each carries alt text, and none leaves a figure open."""

import base64
import html
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import matplotlib
import matplotlib.style
import numpy as np
import torch
from IPython.display import DisplayHandle
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from diffusion_lib.models.images import png, tile, to_picture
from diffusion_lib.show.panels import Panel
from diffusion_lib.show.style import DPI, INK, RC, ZOOM

LINE = 26  # pixels for a line of text


def encoded(image: Image.Image) -> str:
    """A compact PNG in base 64. A palette makes a plot, which is RGBA, a third of the size."""
    if image.mode == "RGBA":
        image = image.convert("RGB")
        image = image.quantize(64, Image.Quantize.FASTOCTREE)
        # A palette entry is an average, which would turn the white card slightly grey.
        palette = image.getpalette() or []
        image.putpalette([255 if value > 251 else value for value in palette])
    return base64.b64encode(png(image)).decode()


@dataclass(frozen=True, repr=False)
class Picture:
    image: Image.Image
    alt: str

    def html(self, attributes: str = "", data: str | None = None) -> str:
        return (
            f'<img src="data:image/png;base64,{data or encoded(self.image)}" '
            f'alt="{html.escape(self.alt)}" width="{round(self.image.width * ZOOM)}" '
            f'style="max-width:100%;aspect-ratio:{self.image.width}/{self.image.height}" '
            f"{attributes}>"
        )

    def bundle(self, attributes: str = "") -> dict[str, str]:
        data = encoded(self.image)
        return {"text/html": self.html(attributes, data), "image/png": data, "text/plain": self.alt}

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        return self.bundle()


class Screen:
    """A place in a cell's output, which is redrawn while the cell runs."""

    def __init__(self) -> None:
        self.handle, self.shown = DisplayHandle(), False

    def show(self, *pictures: Picture) -> None:
        sheet = labelled([[picture.image] for picture in pictures], [], [])
        stacked = Picture(sheet, " ".join(picture.alt for picture in pictures))
        (self.handle.update if self.shown else self.handle.display)(stacked)
        self.shown = True


@contextmanager
def canvas(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.style.context(["default", RC]):
        sheet = Figure((width, height), DPI, layout=ConstrainedLayoutEngine(h_pad=0.09, w_pad=0.07))
        FigureCanvasAgg(sheet)
        yield sheet


def snapshot(sheet: Figure) -> Image.Image:
    assert isinstance(sheet.canvas, FigureCanvasAgg)
    sheet.canvas.draw()
    return Image.fromarray(np.asarray(sheet.canvas.buffer_rgba()).copy())


def figure(*panels: Panel, alt: str) -> Picture:
    """Panels side by side."""
    with canvas(min(9.0, 1.4 + 3.6 * len(panels)), 3.1 if len(panels) < 4 else 2.5) as sheet:
        for panel, axes in zip(
            panels, sheet.subplots(1, len(panels), squeeze=False)[0], strict=True
        ):
            panel(axes)
        sheet.draw_without_rendering()  # square panels settle on the second pass
        return Picture(snapshot(sheet), alt)


@cache
def font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 16)


def labelled(
    cells: Sequence[Sequence[Image.Image]],
    rows: Sequence[str],
    columns: Sequence[str],
    gap: int = 4,
) -> Image.Image:
    """A table of pictures, with plain text to the left of each row and above each column."""
    rows, columns = ([" ".join(name.split()) for name in names] for names in (rows, columns))
    left = 10 + max((round(font().getlength(name)) + 10 for name in rows if name), default=0)
    top = 8 + (LINE if any(columns) else 0)
    xs = np.cumsum([left] + [max(c.width for c in cs) + gap for cs in zip(*cells, strict=True)])
    ys = np.cumsum([top] + [max(cell.height for cell in row) + gap for row in cells])
    mode = max((cell.mode for row in cells for cell in row), key=len)  # L, RGB or RGBA
    sheet = Image.new(mode, (int(xs[-1]) + 8, int(ys[-1]) + 6), "white")
    pen = ImageDraw.Draw(sheet)
    for i, row in enumerate(cells):
        for j, cell in enumerate(row):
            sheet.paste(cell, (int(xs[j] + xs[j + 1] - gap - cell.width) // 2, int(ys[i])))
    for i, name in enumerate(rows):
        pen.text((left - 10, (ys[i] + ys[i + 1] - gap) / 2), name, INK, font(), "rm")
    for j, name in enumerate(columns):
        pen.text(((xs[j] + xs[j + 1] - gap) / 2, top - 8), name, INK, font(), "ms")
    return sheet


def digits(
    images: Tensor | Mapping[str, Tensor],
    columns: Sequence[object] = (),
    *,
    alt: str,
    per_row: int = 10,
) -> Picture:
    """A grid of images, or named rows of them. −1 is black and 1 is white."""
    if isinstance(images, Tensor):
        names, rows = [], list(images.split(per_row))
    else:
        names, rows = list(images), list(images.values())
    length = max(len(row) for row in rows)
    zoom = 3 if length <= 10 and len(rows) <= 5 else 2 if length <= 16 else 1
    zoom = max(1, round(zoom * 28 / rows[0].shape[-1]))  # other sizes take about as much room
    blank = [torch.ones_like(rows[0][0])] * length
    cells = [[to_picture(image, zoom) for image in [*row, *blank][:length]] for row in rows]
    return Picture(labelled(cells, names, [str(name) for name in columns]), alt)


def grid_picture(images: Tensor, columns: int) -> Image.Image:
    """Images tiled at their own size, in 32 greys: noise hardly compresses in 256."""
    return to_picture((tile(images, columns, gap=1, fill=1) * 15.5 + 0.5).round().sub(0.5) / 15.5)
