"""The two plots in docs/performance.md."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from authoring import ROOT
from diffusion_lib.show.style import OTHERS

Curve = Sequence[tuple[float, float]]  # (seconds, distance)


def plot(name: str, curves: Mapping[str, Curve], real: float) -> None:
    figure = Figure((7, 3.8), dpi=120, layout="constrained")
    axes = figure.subplots()
    for index, (title, curve) in enumerate(curves.items()):
        style, colour = "s--" if "diffusers" in title else "o-", OTHERS[index]
        axes.loglog(*zip(*curve, strict=True), style, color=colour, label=title)
    axes.axhline(real, color="grey", linestyle=":", label=f"real {name}")
    axes.set(
        xlabel="seconds for 100 pictures, on one thread",
        ylabel="Fréchet distance (lower is better)",
    )
    for axis, marks in (axes.xaxis, (1, 2, 5)), (axes.yaxis, (1, 2, 3, 5)):
        axis.set_major_locator(LogLocator(subs=marks))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize="small")
    figure.savefig(ROOT / "figures" / f"benchmark_{name}.png")
