"""Drawings: strokes on a square, which can be read as points in the plane or as an image."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from diffusion_lib.runtime.arguments import choose, require_whole

PEN_WIDTHS = {"line": 0.06, "ink": 0.19, "mask": 0.6}  # the square is 2 wide
REACH = 3.0  # the square's edge, in the plane


class NothingDrawn(ValueError):
    """The drawing is empty. An explorer shows the message in place of a picture."""


class Stroke(NamedTuple):
    pen: str
    path: tuple[tuple[float, float], ...]  # (x, y), each from −1 to 1, with y upwards


@dataclass(frozen=True)
class Drawing:
    """The value of a drawing pad."""

    strokes: tuple[Stroke, ...] = ()

    def __post_init__(self) -> None:
        for pen, path in self.strokes:
            choose("pen", pen, PEN_WIDTHS)
            if not path or not all(abs(x) <= 1 and abs(y) <= 1 for x, y in path):
                raise ValueError("a stroke needs one or more points (x, y), each from −1 to 1")

    def __str__(self) -> str:
        return f"of {len(self.strokes)} stroke{'s' * (len(self.strokes) != 1)}"

    def require_strokes(self) -> None:
        if not self.strokes:
            raise NothingDrawn("A pad is empty. Draw on it, or choose one of its examples.")

    def points(self, n: int, seed: int = 0) -> Tensor:
        """n points (n, 2), from about −3 to 3, spread evenly and at random over the ink.

        How fast a stroke was drawn makes no difference, and a dot is a small round cloud.
        """
        require_whole("the number of points", n, 1, 10**8)
        self.require_strokes()
        # A stroke is a row of straight pieces. A dot weighs as much as a short line.
        pieces = [
            (a, b, PEN_WIDTHS[pen], math.dist(a, b))
            for pen, path in self.strokes
            for a, b in itertools.pairwise(path)
        ] + [
            (path[0], path[0], PEN_WIDTHS[pen], 4 * PEN_WIDTHS[pen])
            for pen, path in self.strokes
            if all(math.dist(point, path[0]) < PEN_WIDTHS[pen] for point in path)
        ]
        starts, ends, widths, lengths = (
            torch.tensor(part).float() for part in zip(*pieces, strict=True)
        )
        generator = torch.Generator().manual_seed(seed)
        chosen = torch.multinomial(lengths, n, True, generator=generator)
        start, end, width = starts[chosen], ends[chosen], widths[chosen]
        along = start.lerp(end, torch.rand(n, 1, generator=generator))
        return REACH * (along + width[:, None] / 3 * torch.randn(n, 2, generator=generator))

    def coverage(self, pen: str, size: int = 28) -> Tensor:
        """How much of each pixel this pen has covered, from 0 to 1: (1, 1, size, size)."""
        require_whole("the size", size, 1, 1024)
        self.require_strokes()
        fine = 8 * size
        radius = choose("pen", pen, PEN_WIDTHS) * fine / 4
        sheet = Image.new("L", (fine, fine))
        brush = ImageDraw.Draw(sheet)
        for path in (stroke.path for stroke in self.strokes if stroke.pen == pen):
            pixels = [((1 + x) * fine / 2, (1 - y) * fine / 2) for x, y in path]
            brush.line(pixels, 255, round(2 * radius))
            for centre in pixels:
                brush.circle(centre, radius, 255)
        return torch.tensor(np.asarray(sheet.reduce(8)) / 255).float()[None, None]


def arc(
    x: float, y: float, radius: float, start: float = 0, end: float = 360, pen: str = "line"
) -> Stroke:
    """Part of a circle round (x, y), between two angles in degrees."""
    angles = np.radians(np.linspace(start, end, 40)).tolist()
    return Stroke(pen, tuple((x + radius * math.cos(a), y + radius * math.sin(a)) for a in angles))


def line(*corners: tuple[float, float], pen: str = "line") -> Stroke:
    return Stroke(pen, corners)


STAR = [(0.85 * math.sin(0.8 * math.pi * i), 0.85 * math.cos(0.8 * math.pi * i)) for i in range(6)]
SHAPES = {
    "face": Drawing(
        (arc(0, 0, 0.85), arc(0, 0, 0.5, 205, 335), line((-0.3, 0.3)), line((0.3, 0.3)))
    ),
    "ring": Drawing((arc(0, 0, 0.85),)),
    "star": Drawing((line(*STAR),)),
    "cross": Drawing((line((-0.7, -0.7), (0.7, 0.7)), line((-0.7, 0.7), (0.7, -0.7)))),
}
DIGITS = {
    "three": Drawing(
        (
            arc(0, 0.29, 0.29, 160, -90, "ink"),
            arc(0, -0.33, 0.33, 90, -165, "ink"),
            line((-1, -0.3), (1, -0.3), (1, -0.8), (-1, -0.8), pen="mask"),
        )
    ),
    "seven": Drawing(
        (
            line((-0.42, 0.45), (0.42, 0.47), (-0.1, -0.75), pen="ink"),
            line((-0.5, 0.45), (0.5, 0.45), pen="mask"),
        )
    ),
}
