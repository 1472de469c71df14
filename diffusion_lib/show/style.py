"""One look for every figure. The colours are Okabe and Ito's colour-blind-safe set."""

from typing import Any

EPS, X0, V = "#D55E00", "#0072B2", "#009E73"  # kept for these three throughout the course
INK, GREY, PALE, PURPLE, GOLD, SKY = (
    "#222222",
    "#777777",
    "#C8C8C8",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
OTHERS = (INK, PURPLE, GOLD, SKY, GREY)
TARGET_COLOURS = {"ε": EPS, "eps": EPS, "x0": X0, "v": V}

DPI = 120  # drawn a little larger than shown, so that text stays sharp
ZOOM = 96 / DPI
LEAST_ZOOM = 0.75 * ZOOM  # on a narrow screen: a plot's ticks are then 9 pixels high

# Each figure is a white card, which reads the same in a light and in a dark theme.
RC: Any = {
    "figure.facecolor": "white",
    "font.size": 10,
    "text.parse_math": True,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "lines.linewidth": 1.8,
    "legend.frameon": False,
    "legend.fontsize": 9,
}


def colour_of(name: str, index: int) -> str:
    """A series whose name starts with a target has that target's colour."""
    return TARGET_COLOURS.get(name.replace("-", " ").split(" ")[0], OTHERS[index % len(OTHERS)])
