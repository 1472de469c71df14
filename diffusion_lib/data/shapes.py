"""A made-up folder of pictures, to stand in for the learner's own."""

import random
from pathlib import Path

from PIL import Image, ImageDraw

SIDES = {"disc": 60, "square": 4, "triangle": 3}


def write_shapes(folder: str | Path, n: int, seed: int = 0) -> Path:
    """n bright shapes on dark grounds, as PNG files in a subfolder for each kind."""
    folder, rng = Path(folder), random.Random(seed)
    for number in range(n):
        name = list(SIDES)[number % len(SIDES)]
        picture = Image.new("RGB", (64, 64), f"hsl({rng.randrange(360)}, 60%, 18%)")
        circle = rng.uniform(24, 40), rng.uniform(24, 40), rng.uniform(17, 25)
        colour = f"hsl({rng.randrange(360)}, 90%, 62%)"
        ImageDraw.Draw(picture).regular_polygon(circle, SIDES[name], rng.randrange(360), colour)
        (folder / name).mkdir(parents=True, exist_ok=True)
        picture.save(folder / name / f"{number}.png")
    return folder
