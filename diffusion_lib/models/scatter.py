"""Rows of numbers as a picture."""

import itertools
from collections.abc import Mapping

import numpy as np
from PIL import Image
from torch import Tensor

COLUMNS, POINTS = 5, 2000  # shown, at most
COLOURS = {"data": "#999999", "samples": "#0072B2"}


def scatter_plots(tables: Mapping[str, Tensor]) -> Image.Image:
    """The "data" and the "samples": each pair of columns, and each column's histogram."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    width = next(iter(tables.values()))[0].numel()
    shown = {
        name: rows[:: -(-len(rows) // POINTS)].flatten(1)[:, :COLUMNS].double().numpy(force=True)
        for name, rows in tables.items()
    }
    n = min(width, COLUMNS)
    figure = Figure((2.6 + 1.6 * n, 2 + 1.6 * n), dpi=100, layout="constrained")
    grid = figure.add_gridspec(n, n)
    for row, column in itertools.product(range(n), repeat=2):
        if column > row or (n == 2 and column == row):
            continue
        axes = figure.add_subplot(grid[:, :] if n == 2 else grid[row, column])
        axes.spines[["top", "right"]].set_visible(False)
        bins = np.histogram_bin_edges(np.concatenate(list(shown.values()))[:, column], 40).tolist()
        for name, rows in shown.items():
            style: dict = {"color": COLOURS[name], "label": name, "alpha": 0.55}
            if row == column:
                axes.hist(rows[:, column], bins, density=True, **style)
                axes.set_yticks([])
            else:
                axes.scatter(rows[:, column], rows[:, row], s=6, linewidths=0, **style)
        axes.set_xlabel(f"column {column}" if row == n - 1 else "")
        axes.set_ylabel("how often" if row == column else "" if column else f"column {row}")
    title = f"the first {n} of {width} columns" if n < width else None
    figure.legend(
        *axes.get_legend_handles_labels(),
        title=title,
        loc="outside upper right",
        ncols=2,
        markerscale=3,
        frameon=False,
    )
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
