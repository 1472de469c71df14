"""Trains the classifier behind the quality figures."""

import torch
from torch import Tensor
from torch.nn import functional as F

from diffusion_lib.data import mnist
from diffusion_lib.models.quality import PATH, Classifier, spread
from diffusion_lib.runtime.tensors import write_tensors
from diffusion_lib.training import linear_decay


def trained_classifier(images: Tensor, labels: Tensor, epochs: int, size: int = 100) -> Classifier:
    """Train on slightly shifted pictures of ten classes, and record their statistics."""
    torch.manual_seed(0)
    network = Classifier()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    batches = [chosen for _ in range(epochs) for chosen in torch.randperm(len(images)).split(size)]
    learning_rate = linear_decay(3e-3, len(batches))
    for step, chosen in enumerate(batches):
        shifted = images[chosen].roll(torch.randint(-1, 2, (2,)).tolist(), (2, 3))
        optimizer.param_groups[0]["lr"] = learning_rate(step)
        optimizer.zero_grad()
        F.cross_entropy(network.head(network.features(shifted)), labels[chosen]).backward()
        optimizer.step()
    balanced = torch.cat([images[labels == digit][:5400] for digit in range(10)])
    features = network.eval().features_of(balanced)
    network.real_mean, network.real_covariance = features.mean(0), features.T.cov()
    network.real_spread = spread(images, labels)
    return network


def train_classifier(epochs: int = 4) -> None:
    """Train the classifier of digits, and write it to PATH."""
    network = trained_classifier(*mnist(), epochs)
    write_tensors(PATH, "classifier", network.state_dict(), {"epochs": epochs})
