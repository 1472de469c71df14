"""Plots, scrubbers and explorers for the notebooks."""

from diffusion_lib.show.explorer import explore, record
from diffusion_lib.show.grids import Screen, digits
from diffusion_lib.show.pad import digit_pad, shape_pad
from diffusion_lib.show.panels import arrows, bars, cloud, curves, histogram, paths, rotation
from diffusion_lib.show.pictures import figure
from diffusion_lib.show.scrubbing import film, replay, scrubber, strip
from diffusion_lib.show.text import scores, source, table
from diffusion_lib.show.two_loops import two_loops
from diffusion_lib.show.views import samples
from diffusion_lib.show.workbench import playground

__all__ = [
    "Screen",
    "arrows",
    "bars",
    "cloud",
    "curves",
    "digit_pad",
    "digits",
    "explore",
    "figure",
    "film",
    "histogram",
    "paths",
    "playground",
    "record",
    "replay",
    "rotation",
    "samples",
    "scores",
    "scrubber",
    "shape_pad",
    "source",
    "strip",
    "table",
    "two_loops",
]
