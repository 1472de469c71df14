"""The data that the course learns from: MNIST, points in the plane, and folders of pictures."""

from diffusion_lib.data.digits import mnist, one_of_each
from diffusion_lib.data.folder import Pictures, read_folder
from diffusion_lib.data.points import Mixture, five_modes, spiral
from diffusion_lib.data.shapes import write_shapes

__all__ = [
    "Mixture",
    "Pictures",
    "five_modes",
    "mnist",
    "one_of_each",
    "read_folder",
    "spiral",
    "write_shapes",
]
