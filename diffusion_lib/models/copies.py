"""Whether samples are new, or copies of the training images."""

from typing import NamedTuple

import torch
from torch import Tensor

from diffusion_lib.models.images import from_pixels

NEIGHBOURS = 50
COPY_BELOW = 0.4


class Nearest(NamedTuple):
    """For each sample, the training image that is most like it."""

    images: Tensor
    distance: Tensor  # root mean square, over the pixels
    is_copy: Tensor


def nearest(samples: Tensor, data: Tensor) -> Nearest:
    """A copy is far closer to one image than to the next ones (after Carlini et al. 2023).

    The data may be in [−1, 1] like the samples, or bytes from 0 to 255.
    """

    def scaled(images: Tensor) -> Tensor:
        return images if images.is_floating_point() else from_pixels(images)

    gaps = [torch.cdist(samples.flatten(1), scaled(part).flatten(1)) for part in data.split(2000)]
    distances, order = torch.cat(gaps, 1).topk(min(len(data), 2000), largest=False)
    distances /= samples[0].numel() ** 0.5
    closest = distances[:, :1]
    # Duplicates of the nearest image are no measure of how far apart images lie.
    others = distances > closest * 1.01
    others &= others.cumsum(1) <= NEIGHBOURS
    # With no other image to go by, take what two unrelated pictures might differ by.
    usual = ((distances * others).sum(1) / others.sum(1)).nan_to_num(0.5)
    return Nearest(scaled(data[order[:, 0]]), closest[:, 0], closest[:, 0] < COPY_BELOW * usual)


def verdict(found: Nearest) -> str:
    copies, total = int(found.is_copy.sum()), len(found.is_copy)
    if not copies:
        return f"None of {total} samples is a copy of a training picture."
    return (
        f"{copies} of {total} samples are copies of training pictures. A model memorises a small "
        "folder, or pictures that repeat: new ones take thousands of different examples."
    )
