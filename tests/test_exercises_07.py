"""Lesson 07's checks, with right answers in other styles and with likely slips."""

import math

import pytest
import torch
from lesson_cells import notebook_of
from solutions import exercises
from torch import nn

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.unet import Conditioning, ResidualBlock, UNet

SOLUTIONS = {cell.source.split('"')[-2]: code for cell, code in exercises(notebook_of("07"))}
ANSWERS = {"sinusoids": "my_sinusoids", "small_unet": "MyUNet", "mended_attention": "my_attention"}
SPEEDS, GROW = "torch.logspace(-1, -3, size // 2)", "nn.ConvTranspose2d(32, 16, 4, 2, 1)"
RETURN = "self.head(self.up(skip + self.grow(bottom), condition))"


def verdict_on(name, old, new):
    """The verdict on the lesson's solution, with one edit."""
    assert old in SOLUTIONS[name]
    scope = dict(torch=torch, nn=nn, Conditioning=Conditioning, ResidualBlock=ResidualBlock)
    exec(SOLUTIONS[name].replace(old, new), scope)
    return judge(EXERCISES[name], scope[ANSWERS[name]])


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("sinusoids", SPEEDS, "0.1 * 0.01 ** (torch.arange(size // 2) / (size // 2 - 1))"),
        (
            "sinusoids",
            SPEEDS,
            f"torch.linspace({math.log(0.1)}, {math.log(1e-3)}, size // 2).exp()",
        ),
        ("small_unet", GROW, "nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(32, 16, 1))"),
        ("small_unet", "4, 2, 1", "2, 2"),
        ("mended_attention", "matches.softmax(dim=1)", "matches.T.softmax(0).T"),
        (
            "mended_attention",
            "matches.softmax(dim=1)",
            "matches.exp() / matches.exp().sum(1, True)",
        ),
    ],
)
def test_other_right_answers_pass(name, old, new):
    verdict = verdict_on(name, old, new)
    assert verdict.passed, verdict.message


def test_the_librarys_unet_is_a_unet():
    assert judge(EXERCISES["small_unet"], UNet).passed


@pytest.mark.parametrize(
    "name, old, new, advice",
    [
        ("sinusoids", "size // 2", "size", "shape"),
        ("sinusoids", "t[:, None]", "t", "shapes do not line up"),
        ("sinusoids", SPEEDS, "torch.linspace(0.1, 0.001, size // 2)", "equal ratios"),
        ("sinusoids", SPEEDS, "0.1 * 0.1 ** torch.arange(size // 2)", "only three clocks"),
        ("sinusoids", "* torch", "/ torch", "✗ "),
        ("small_unet", "skip + self.grow", "self.grow", "no skip"),
        ("small_unet", "skip + self.grow(bottom)", "skip", "never reaches"),
        ("small_unet", "self.up(skip", "self.down(skip", "runs twice"),
        ("small_unet", RETURN, "self.head(skip + self.grow(bottom))", "sizes [14, 7]"),
        ("small_unet", RETURN, f"{RETURN}.tanh()", "kept in bounds"),
        ("small_unet", RETURN, f"{RETURN}.relu()", "kept in bounds"),
        ("small_unet", "(16, 1, 4, 2, 1)", "(16, 1, 4, 2)", "(3, 1, 30, 30)"),
        ("small_unet", GROW, "nn.ConvTranspose2d(32, 16, 4, 2)", "needs padding=1"),
        ("small_unet", GROW, "nn.ConvTranspose2d(16, 32, 4, 2, 1)", "number of channels than"),
        ("small_unet", "(16, 32, 4", "(16, 16, 4", "number of channels than"),
        ("small_unet", "Conditioning(10", "Conditioning(9", "11 labels"),
        ("small_unet", "conditioning(t, labels)", "conditioning(labels, t)", "changed places"),
        ("small_unet", "self.conditioning(t", "Conditioning(10, 64)(t", "between calls"),
        ("mended_attention", "dim=1", "dim=0", "still there"),
        ("mended_attention", "softmax(dim=1)", "softmax(dim=0).T", "belong to a query"),
        ("mended_attention", "** 0.5", "** 0", "√size was right"),
    ],
)
def test_a_slip_is_named(name, old, new, advice):
    verdict = verdict_on(name, old, new)
    assert not verdict.passed and advice in verdict.message, verdict.message
