"""The map of the course: the two loops, and the four pieces that plug into them."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from diffusion_lib.show.panels import Panel
from diffusion_lib.show.pictures import Picture, figure
from diffusion_lib.show.style import GOLD, GREY, INK

LEFT, RIGHT, HEIGHT = 0.9, 7.1, 0.6  # of a stage's box; stages are 1 apart
PLUG = 7.9, 10.0  # the left and right edges of a piece's box


def box(axes: Axes, left: float, right: float, y: float, text: str, fill: str) -> None:
    corner, style = (left, y - HEIGHT / 2), "round,pad=0.02"
    axes.add_patch(FancyBboxPatch(corner, right - left, HEIGHT, style, fc=fill, ec=GREY))
    axes.text((left + right) / 2, y, text, ha="center", va="center", color=INK)


def arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=style)


def loop(title: str, stages: Sequence[str], pieces: Mapping[int, str]) -> Panel:
    """Stages from the top down, and round again. `pieces` plug into the stages of these numbers."""

    def draw(axes: Axes) -> None:
        middle, last = (LEFT + RIGHT) / 2, len(stages) - 1
        for y, stage in enumerate(stages):
            box(axes, LEFT, RIGHT, y, stage, "white")
            if y < last:
                arrow(axes, (middle, y + HEIGHT / 2), (middle, y + 1 - HEIGHT / 2))
        for y, piece in pieces.items():
            box(axes, *PLUG, y, piece, GOLD)
            arrow(axes, (PLUG[0], y), (RIGHT, y))
        axes.plot([LEFT, 0.2, 0.2], [last, last, 0], color=INK, lw=1)
        arrow(axes, (0.2, 0), (LEFT, 0))
        axes.text(-0.1, last / 2, "again", rotation=90, ha="center", va="center")
        axes.set(title=title, xlim=(-0.6, 10.3), ylim=(last + 0.4, -0.4))
        axes.set_axis_off()

    return draw


def two_loops() -> Picture:
    """The training loop beside the sampling loop."""
    training = [
        "take a real image",
        "mix in noise, at a random level",
        "ask the network",
        "compare with the right answer",
        "adjust the network's weights",
    ]
    sampling = [
        "take the next noise level",
        "ask the network",
        "read off image and noise",
        "push towards the label",
        "move to a little less noise",
    ]
    return figure(
        loop("Training: from random weights to a network", training, {1: "schedule", 3: "target"}),
        loop(
            "Sampling: from pure noise to an image",
            sampling,
            {0: "schedule", 2: "target", 3: "guidance", 4: "step"},
        ),
        alt=f"Two loops. Training: {'; '.join(training)}. Sampling: {'; '.join(sampling)}. "
        "The schedule and the target plug into both, guidance and the step into sampling only.",
    )
