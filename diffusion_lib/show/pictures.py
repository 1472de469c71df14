"""Still pictures. Each carries alt text, and none leaves a figure open."""

import base64
import html
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from diffusion_lib.models.images import png
from diffusion_lib.show.lettering import make_drawable
from diffusion_lib.show.panels import Panel
from diffusion_lib.show.style import DPI, LEAST_ZOOM, RC, ZOOM


def encoded(image: Image.Image) -> str:
    """A compact PNG in base 64. A palette makes a plot, which is RGBA, a third of the size."""
    if image.mode == "RGBA":
        image = image.convert("RGB")
        image = image.quantize(64, Image.Quantize.FASTOCTREE)
        # A palette entry is an average, which would turn the white card slightly grey.
        palette = image.getpalette() or []
        image.putpalette([255 if value > 251 else value for value in palette])
    return base64.b64encode(png(image)).decode()


def img(image: Image.Image, alt: str, style: str, attributes: str = "") -> str:
    """An <img> that holds its picture."""
    return (
        f'<img src="data:image/png;base64,{encoded(image)}" alt="{html.escape(alt)}" '
        f'style="margin:0;aspect-ratio:{image.width}/{image.height};{style}" {attributes}>'
    )


@dataclass(frozen=True, repr=False)
class Picture:
    """An image with its alt text, which a notebook shows."""

    image: Image.Image
    alt: str
    markup: str = ""  # the same picture, laid out by the browser to suit its width

    def html(self, attributes: str = "") -> str:
        width = f'width="{round(self.image.width * ZOOM)}" '
        return self.markup or img(self.image, self.alt, "max-width:100%", width + attributes)

    def bundle(self, attributes: str = "") -> dict[str, str]:
        data = encoded(self.image)
        return {"text/html": self.html(attributes), "image/png": data, "text/plain": self.alt}

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        return self.bundle()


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
    """Panels side by side, or under each other on a narrow screen. `alt` describes them."""
    with canvas(min(9.0, 1.4 + 3.6 * len(panels)), 3.1 if len(panels) < 4 else 2.5) as sheet:
        row = sheet.subplots(1, len(panels), squeeze=False)[0]
        for panel, axes in zip(panels, row, strict=True):
            panel(axes)
        make_drawable(sheet)
        sheet.draw_without_rendering()  # square panels settle on the second pass
        image = snapshot(sheet)
        cuts = [round(axes.get_tightbbox().x0) - 4 for axes in row[1:]]
    edges = sorted({0, image.width, *(cut for cut in cuts if 0 < cut < image.width)})
    parts = [image.crop((a, 0, b, image.height)) for a, b in itertools.pairwise(edges)]
    return Picture(image, alt, wrapping(parts, alt))


def wrapping(plots: list[Image.Image], alt: str) -> str:
    """Plots in a row. They shrink while their labels stay legible, and then take more rows."""
    tags = (
        img(
            plot,
            "" if index else alt,
            f"flex:{plot.width} 0 {plot.width * LEAST_ZOOM:.0f}px;min-width:0;"
            f"max-width:{plot.width * ZOOM:.0f}px",
        )
        for index, plot in enumerate(plots)
    )
    return (
        '<div style="display:flex;flex-wrap:wrap;align-items:flex-start;overflow-x:auto;'
        f"background-color:white;width:{sum(plot.width for plot in plots) * ZOOM:.0f}px;"
        f'max-width:100%">{"".join(tags)}</div>'
    )
