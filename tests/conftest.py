import dataclasses
import os

import pytest
import torch

import diffusion_lib as dl
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.models.settings import Settings

# Exact comparisons are made on the CPU. test_devices.py asks for the GPU by name.
os.environ["DIFFUSION_DEVICE"] = "cpu"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """The test runs in an empty folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model():
    return dl.load("v-cosine")


@pytest.fixture
def tiny():
    """A recipe that trains in about a second."""
    return dataclasses.replace(
        RECIPES["quick"],
        widths=(8, 16),
        depths=(1, 1),
        steps=20,
        batch_size=8,
        sampling=Settings("ddim", 2),
    )


@pytest.fixture
def tiny_distillation():
    return dataclasses.replace(RECIPES["1step"], teacher="v-cosine", steps=20, batch_size=2)
