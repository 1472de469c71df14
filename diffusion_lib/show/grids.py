"""Grids of images with headings. The browser sets the headings, so they are legible at any size."""

import html
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from IPython.display import DisplayHandle
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from diffusion_lib.data.pixels import as_images
from diffusion_lib.models.images import tile, to_picture
from diffusion_lib.show.lettering import spelled
from diffusion_lib.show.pictures import Picture, img
from diffusion_lib.show.style import INK, LEAST_ZOOM, ZOOM

Cells = Sequence[Sequence[Image.Image]]
LINE = 26  # pixels for a line of text


def lettered(name: str) -> tuple[str, ImageFont.FreeTypeFont]:
    text, font = spelled(" ".join(name.split()))
    return text, ImageFont.truetype(font, 16)


def length_of(name: str) -> int:
    """In pixels, with room to spare."""
    text, font = lettered(name)
    return round(font.getlength(text)) + 8 if text else 0


def labelled(
    cells: Cells, rows: Sequence[str], columns: Sequence[str], gap: int = 4, margin: int = 8
) -> Image.Image:
    """One image of the cells, with text to the left of each row and above each column."""
    widths = [max(cell.width for cell in column) + gap for column in zip(*cells, strict=True)]
    if (longest := max(map(length_of, columns), default=0)) > min(widths):
        widths = [max(width, longest) for width in widths]
    left, top = margin + max(map(length_of, rows), default=0), margin + LINE * any(columns)
    xs = np.cumsum([left, *widths])
    ys = np.cumsum([top] + [max(cell.height for cell in row) + gap for row in cells])
    mode = max((cell.mode for row in cells for cell in row), key=len)  # L, RGB or RGBA
    sheet = Image.new(mode, (int(xs[-1]) + margin, int(ys[-1]) + margin), "white")
    pen = ImageDraw.Draw(sheet)
    for i, row in enumerate(cells):
        for j, cell in enumerate(row):
            sheet.paste(cell, (int(xs[j] + xs[j + 1] - cell.width) // 2, int(ys[i]) + gap // 2))
    for i, (text, font) in enumerate(map(lettered, rows)):
        pen.text((left - 8, (ys[i] + ys[i + 1]) / 2), text, INK, font, "rm")
    for j, (text, font) in enumerate(map(lettered, columns)):
        pen.text(((xs[j] + xs[j + 1]) / 2, top - 6), text, INK, font, "ms")
    return sheet


def grid(
    cells: Cells, rows: Sequence[str], columns: Sequence[str], alt: str, gap: int = 4
) -> Picture:
    """Cells of one size, with names for the rows, the columns, both or neither."""
    image = labelled(cells, rows, columns, gap)
    if not any(rows) and not any(columns):
        return Picture(image, alt)

    # A column shrinks with the screen, down to its longest word or a legible plot.
    first, count = cells[0][0], len(cells[0])
    words = [length_of(word) * ZOOM for name in columns for word in name.split()]
    least = max(min(max(words, default=0), 90), first.width * LEAST_ZOOM * (first.mode == "RGBA"))
    most = max(least, (first.width + gap) * ZOOM)

    def heading(name: str, style: str) -> str:
        return f'<div style="{style}">{html.escape(name)}</div>'

    above = "text-align:center;align-self:flex-end;overflow-wrap:break-word"
    beside = "grid-column:1;text-align:right;max-width:10em;overflow-wrap:break-word"
    parts = [heading(name, above) for name in ["", *columns]]
    bands = [[row] for row in cells] if rows else [cells]
    for index, (name, band) in enumerate(zip(rows or [""], bands, strict=True)):
        style = f"grid-column:2 / span {count};width:100%"
        parts.append(heading(name, beside + ";padding-right:6px" * bool(name)))
        parts.append(img(labelled(band, [], [], gap, margin=0), name if index else alt, style))
    markup = (
        '<div style="overflow-x:auto"><div style="display:inline-grid;align-items:center;'
        f"grid-template-columns:auto repeat({count}, minmax({max(least, 20):.0f}px, {most:.0f}px));"
        f"background-color:white;color:{INK};padding:6px;font-size:13px;line-height:1.3;"
        f'vertical-align:top">{"".join(parts)}</div></div>'
    )
    return Picture(image, alt, markup)


def enlarged(image: Tensor, zoom: int) -> Image.Image:
    """(C, H, W), about as large as a digit at this zoom."""
    return to_picture(image, max(1, round(zoom * 28 / image.shape[-1])))


def digits(
    images: Tensor | Mapping[str, Tensor],
    columns: Sequence[object] = (),
    *,
    alt: str = "A grid of images.",
    per_row: int = 10,
) -> Picture:
    """Images (N, C, H, W), `per_row` to a row, or named rows of them. −1 is black and 1 is white.

    `columns` are headings, and `alt` describes the picture for a reader who cannot see it.
    """
    if isinstance(images, Tensor):
        names, rows = [], list(images.split(per_row))
    else:
        names, rows = [str(name) for name in images], list(images.values())
    rows = [as_images(row) for row in rows]
    length = max(len(row) for row in rows)
    zoom = 3 if length <= 10 and len(rows) <= 5 else 2 if length <= 16 else 1
    blank = [torch.ones_like(rows[0][0])] * length
    cells = [[enlarged(image, zoom) for image in [*row, *blank][:length]] for row in rows]
    return grid(cells, names, [str(name) for name in columns], alt)


def grid_picture(images: Tensor, columns: int) -> Image.Image:
    """Images tiled at their own size, in 32 greys: noise hardly compresses in 256."""
    return to_picture(
        (tile(as_images(images), columns, gap=1, fill=1) * 15.5 + 0.5).round().sub(0.5) / 15.5
    )


class Screen:
    """A place in a cell's output, which is redrawn while the cell runs."""

    def __init__(self) -> None:
        self.handle, self.shown = DisplayHandle(), False

    def show(self, *pictures: Picture) -> None:
        """Replace what is shown with these pictures, one above the other."""
        stacked = Picture(
            labelled([[picture.image] for picture in pictures], [], []),
            " ".join(picture.alt for picture in pictures),
            "".join(f"<div>{picture.html()}</div>" for picture in pictures),
        )
        (self.handle.update if self.shown else self.handle.display)(stacked)
        self.shown = True
