"""The course's quality figures, read by a small classifier of its own."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from diffusion_lib.data.pixels import as_images
from diffusion_lib.runtime.files import ASSETS
from diffusion_lib.runtime.tensors import read_tensors

PATH = ASSETS / "weights" / "classifier.safetensors"
FEATURES = 64


class Quality(NamedTuple):
    accuracy: float  # the share that is read as the label asked for
    distance: float  # Fréchet distance to the training digits, in the classifier's features
    diversity: float  # spread within a class; 1 is that of real digits


class Classifier(nn.Module):
    """Three convolutions and two linear layers, with the statistics of real digits."""

    real_mean: Tensor
    real_covariance: Tensor
    real_spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for narrow, wide, stride in (1, 24, 2), (24, 32, 1), (32, 48, 2):
            layers += [nn.Conv2d(narrow, wide, 3, stride, 1), nn.BatchNorm2d(wide), nn.ReLU()]
        self.features = nn.Sequential(*layers, nn.Flatten(), nn.Linear(48 * 7 * 7, FEATURES))
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(FEATURES, 10))
        self.register_buffer("real_mean", torch.zeros(FEATURES))
        self.register_buffer("real_covariance", torch.eye(FEATURES))
        self.register_buffer("real_spread", torch.ones(10))

    @torch.no_grad()
    def features_of(self, images: Tensor) -> Tensor:
        if images.shape[1:] != (1, 28, 28) or not images.isfinite().all():
            raise ValueError("the classifier reads finite images of shape (N, 1, 28, 28)")
        return torch.cat(
            [self.features(part.float().cpu().clamp(-1, 1)) for part in images.split(250)]
        )


@cache
def classifier() -> Classifier:
    with torch.random.fork_rng(devices=[]):
        network = Classifier()
    network.load_state_dict(read_tensors(PATH, "classifier")[0])
    return network.eval().requires_grad_(False)


def probabilities(images: Tensor) -> Tensor:
    """How likely the classifier finds each digit: (N, 10)."""
    return classifier().head(classifier().features_of(images)).softmax(1)


def read_digits(images: Tensor) -> Tensor:
    """The digit that the classifier sees in each image."""
    return probabilities(images).argmax(1)


def frechet_distance(mean_a: Tensor, cov_a: Tensor, mean_b: Tensor, cov_b: Tensor) -> float:
    """|μa − μb|² + tr(A + B − 2·(AB)^½): how far apart two Gaussians are."""
    overlap = torch.linalg.eigvals(cov_a.double() @ cov_b.double()).real.clamp(min=0).sqrt().sum()
    return float((mean_a - mean_b).square().sum() + cov_a.trace() + cov_b.trace() - 2 * overlap)


def spread(images: Tensor, labels: Tensor) -> Tensor:
    """For each digit, the root mean square distance of its images from their average."""
    return torch.stack([images[labels == digit].var(0).sum().sqrt() for digit in range(10)])


def quality(images: Tensor, labels: Tensor, judge: Classifier | None = None) -> Quality:
    """Score images (N, 1, 28, 28) in [−1, 1] against the digits (N,) that were asked for.

    Distance falls as N grows, so compare only sets of one size. The `judge` reads digits unless
    another is given.
    """
    labels, judge = torch.as_tensor(labels).cpu(), judge or classifier()
    images = as_images(torch.as_tensor(images))
    if images.shape[1:] != (1, 28, 28) or (images.numel() and images.min() >= 0):
        raise ValueError("quality reads images (N, 1, 28, 28) that run from −1 (paper) to 1 (ink)")
    if labels.shape != (len(images),) or any((labels == d).sum() < 2 for d in range(10)):
        raise ValueError("quality needs one label for each image, and at least two of each digit")
    features = judge.features_of(images)
    return Quality(
        float((judge.head(features).argmax(1) == labels).float().mean()),
        frechet_distance(
            features.mean(0), features.T.cov(), judge.real_mean, judge.real_covariance
        ),
        float((spread(images.cpu().clamp(-1, 1), labels) / judge.real_spread).mean()),
    )
