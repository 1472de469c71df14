"""MNIST, read from the package. Its credit and licence are in assets/mnist/LICENSE.md."""

import gzip
import zlib

import numpy as np
import torch
from torch import Tensor

from diffusion_lib.data.folder import Pictures
from diffusion_lib.data.pixels import from_pixels
from diffusion_lib.runtime.files import ASSETS, RESTORE

SPLITS = {"train": ("train", 60_000), "test": ("t10k", 10_000)}


def read_idx(name: str, header: int, shape: tuple[int, ...]) -> Tensor:
    path = ASSETS / "mnist" / f"{name}-ubyte.gz"
    try:
        values = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)
        return torch.from_numpy(values.reshape(shape).copy())
    except OSError, EOFError, ValueError, zlib.error:
        raise ValueError(f"{path} is missing or damaged: {RESTORE}") from None


def mnist_pictures(split: str = "train") -> Pictures:
    if split not in SPLITS:
        raise ValueError(f"no split {split!r}; choose from {', '.join(SPLITS)}")
    prefix, n = SPLITS[split]
    pixels = read_idx(f"{prefix}-images-idx3", 16, (n, 1, 28, 28))
    labels = read_idx(f"{prefix}-labels-idx1", 8, (n,)).long()
    return Pictures(pixels, labels, tuple("0123456789"), {})


def mnist(split: str = "train") -> tuple[Tensor, Tensor]:
    """Images (N, 1, 28, 28) from −1 (paper) to 1 (ink), and their labels (N,)."""
    pictures = mnist_pictures(split)
    return from_pixels(pictures.pixels), pictures.labels


def one_of_each(which: int = 0) -> Tensor:
    """Ten test digits, 0 to 9."""
    images, labels = mnist("test")
    return torch.stack([images[labels == digit][which] for digit in range(10)])
