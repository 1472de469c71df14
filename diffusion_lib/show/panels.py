"""Panels: each function describes one plot. `figure` and `film` lay them out."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Arc, Circle
from matplotlib.ticker import NullLocator
from numpy.typing import NDArray
from torch import Tensor

from diffusion_lib.show.style import EPS, GREY, INK, OTHERS, PALE, PURPLE, X0, V, colour_of

Panel = Callable[[Axes], None]
Numbers = Tensor | Sequence[Any]


def array(values: Numbers) -> NDArray[Any]:
    return (
        values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values, float)
    )


def xy(points: Tensor) -> tuple[NDArray[Any], NDArray[Any]]:
    return array(points[:, 0]), array(points[:, 1])


def plane(axes: Axes, title: str, behind: Tensor | None, reach: float) -> None:
    if behind is not None:
        axes.scatter(*xy(behind), s=5, color=PALE, linewidths=0)
    edge = int(reach)
    axes.set(title=title, xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set(xticks=[-edge, 0, edge], yticks=[-edge, 0, edge])
    axes.set(xlabel="first coordinate", ylabel="second coordinate")


def cloud(
    points: Tensor,
    title: str = "",
    *,
    behind: Tensor | None = None,
    reach: float = 3.5,
) -> Panel:
    """Points in the plane, over grey ones."""

    def draw(axes: Axes) -> None:
        plane(axes, title, behind, reach)
        colour = colour_of(title, 0)
        axes.scatter(*xy(points), s=4, c=colour, linewidths=0)

    return draw


def paths(xs: Tensor, title: str = "", *, behind: Tensor | None = None) -> Panel:
    """Trajectories (steps, points, 2), from a hollow circle to a dot."""

    def draw(axes: Axes) -> None:
        plane(axes, title, behind, 3.5)
        colours = [OTHERS[i % len(OTHERS)] for i in range(xs.shape[1])]
        axes.add_collection(LineCollection(list(array(xs).swapaxes(0, 1)), colors=colours, lw=0.9))
        axes.scatter(*xy(xs[0]), s=22, facecolors="white", edgecolors=colours, zorder=3)
        axes.scatter(*xy(xs[-1]), s=22, c=colours, zorder=3)

    return draw


def arrows(at: Tensor, vectors: Tensor, title: str = "", *, behind: Tensor | None = None) -> Panel:
    """A vector at each point, at a seventh of its length."""

    def draw(axes: Axes) -> None:
        plane(axes, title, behind, 3.5)
        colour = colour_of(title, 0)
        axes.quiver(*xy(at), *xy(vectors), color=colour, scale_units="xy", scale=7)

    return draw


def curves(
    x: Numbers | Mapping[str, Numbers],
    series: Mapping[str, Numbers],
    xlabel: str,
    ylabel: str,
    *,
    title: str = "",
    log: str = "",
    floor: tuple[str, float] | None = None,
    cursor: float | None = None,
    ylim: tuple[float, float] | None = None,
) -> Panel:
    """Named curves over x (or its start), or each over an x of its own.

    `log` names the logarithmic axes ("x", "y", "xy").
    A series with several values at each x (one a seed) is drawn as its mean and range.
    """

    def draw(axes: Axes) -> None:
        xs = {name: array(x[name] if isinstance(x, Mapping) else x) for name in series}
        longest = max(xs.values(), key=len)
        few = len(longest) <= 12
        for index, (name, values) in enumerate(series.items()):
            y = array(values).reshape(len(values), -1)
            at, colour = xs[name][: len(y)], colour_of(name, index)
            style = ("-", "--", "-.", ":")[index % 4]
            axes.plot(at, y.mean(1), style, marker="o" * few, ms=4, color=colour, label=name)
            if y.shape[1] > 1:
                axes.fill_between(at, y.min(1), y.max(1), color=colour, alpha=0.2, lw=0)
        if floor:
            axes.axhline(floor[1], color=GREY, ls=":", lw=1.3, label=floor[0])
        if cursor is not None:
            axes.axvline(cursor, color=GREY, lw=1)
        axes.set(xlabel=xlabel, ylabel=ylabel, title=title)
        axes.set(**{f"{axis}scale": "log" for axis in log})
        if ylim:
            axes.set_ylim(ylim)
        if few and "x" in log:
            axes.set_xticks(longest, [f"{value:g}" for value in longest])
            axes.xaxis.set_minor_locator(NullLocator())
        if len(series) > 1 or floor:
            axes.legend()

    return draw


def histogram(
    series: Mapping[str, Tensor],
    xlabel: str,
    *,
    title: str = "",
    reach: float = 3.5,
    top: float | None = None,
    normal: bool = False,
) -> Panel:
    """Densities, the first one filled. `normal` adds the curve of N(0, 1)."""

    def draw(axes: Axes) -> None:
        edges = np.linspace(-reach, reach, 72)
        for index, (name, values) in enumerate(series.items()):
            density = np.histogram(array(values), edges)[0] / values.numel() / (edges[1] - edges[0])
            colour = OTHERS[(index - 1) % len(OTHERS)] if index else PALE
            axes.stairs(
                density, edges, fill=not index, color=colour, label=name, lw=1.4 if index else 0
            )
        if normal:
            bell = np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi)
            axes.plot(edges, bell, "--", color=PURPLE, label="N(0, 1)")
        axes.set(xlabel=xlabel, ylabel="density", title=title, ylim=(0, top))
        if len(series) > 1 or normal:
            axes.legend(loc="upper right")

    return draw


def bars(
    names: Sequence[object],
    series: Mapping[str, Numbers],
    xlabel: str,
    ylabel: str,
    title: str = "",
) -> Panel:
    """Bars side by side for each name."""

    def draw(axes: Axes) -> None:
        at, width = np.arange(len(names)), 0.8 / len(series)
        for index, (name, values) in enumerate(series.items()):
            shift = (index - (len(series) - 1) / 2) * width
            axes.bar(at + shift, array(values), width, color=colour_of(name, index), label=name)
        axes.set_xticks(at, [str(name) for name in names])
        axes.set(xlabel=xlabel, ylabel=ylabel, title=title)
        if len(series) > 1:
            axes.legend()

    return draw


def rotation(signal: float, noise: float) -> Panel:
    """x_t and v as the axes x0 and ε, turned through the angle φ."""

    def draw(axes: Axes) -> None:
        axes.add_patch(Circle((0, 0), 1, fill=False, color=PALE))
        axes.add_patch(Arc((0, 0), 0.6, 0.6, theta2=math.degrees(math.atan2(noise, signal))))
        for name, x, y, colour, label_at in (
            ("$x_0$", 1, 0, X0, (1.05, -0.17)),
            ("ε", 0, 1, EPS, (0.0, 1.28)),
            ("$x_t$", signal, noise, INK, (1.13 * signal + 0.04, 1.12 * noise + 0.02)),
            ("v", -noise, signal, V, (-1.12 * noise - 0.04, 1.1 * signal + 0.02)),
        ):
            axes.arrow(0, 0, x, y, color=colour, width=0.018, length_includes_head=True)
            axes.text(*label_at, name, color=colour, ha="center", va="center", size=13)
        axes.set(xlim=(-1.35, 1.35), ylim=(-0.35, 1.45), aspect="equal", yticks=[0, 1])
        axes.set(xlabel="amount of $x_0$", ylabel="amount of ε", xticks=[-1, 0, 1])

    return draw
