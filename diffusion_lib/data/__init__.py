"""The data that the course learns from: MNIST, and points in the plane."""

from diffusion_lib.data.mnist import mnist, one_of_each
from diffusion_lib.data.points import Mixture, five_modes, spiral

__all__ = ["Mixture", "five_modes", "mnist", "one_of_each", "spiral"]
