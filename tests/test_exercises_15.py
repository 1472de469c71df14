"""Lesson 15's stages for digits, with right answers in other styles and with likely slips."""

import pytest
import torch
from lesson_cells import notebook_of
from solutions import exercises
from torch import nn
from torch.nn import functional as F

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES

SOLUTIONS = {cell.source.split('"')[-2]: code for cell, code in exercises(notebook_of("15"))}
ANSWERS = {
    "digit_network": "my_digit_network",
    "digit_loss": "my_digit_loss",
    "digit_guidance": "my_guided_eps",
}
DROPPED = "torch.where(torch.rand(len(x0)) < 0.1, 10, labels)"


def verdict_on(name, old, new):
    """The verdict on the lesson's solution, with one edit."""
    assert old in SOLUTIONS[name]
    exec(SOLUTIONS[name].replace(old, new), scope := {"torch": torch, "nn": nn, "F": F})
    return judge(EXERCISES[name], scope[ANSWERS[name]])


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("digit_network", "* (1 + scale) + shift", "+ shift"),
        ("digit_network", "nn.GroupNorm(1, width)", "nn.BatchNorm2d(width)"),
        ("digit_loss", DROPPED, "labels.masked_fill_(torch.rand(len(x0)) > 0.8, 10)"),
        ("digit_loss", ".mean()", ".mean() / 2"),
        ("digit_guidance", "plain + w * (network", "(1 - w) * plain + w * (plain + network"),
    ],
)
def test_other_right_answers_pass(name, old, new):
    verdict = verdict_on(name, old, new)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    "name, old, new, advice",
    [
        ("digit_network", "Embedding(11", "Embedding(10", "11 labels"),
        ("digit_network", " + self.label(labels)", "", "depend on the label"),
        ("digit_network", "self.time(clocks) + ", "", "depend on t"),
        ("digit_network", "return DigitNetwork()", "return DigitNetwork", "not its class"),
        ("digit_loss", DROPPED, "labels", "replace 0%"),
        ("digit_loss", "< 0.1", "> 0.1", "about one in ten"),
        ("digit_loss", "0.1, 10,", "0.1, 0,", "must stay as it is"),
        ("digit_loss", "0.1, 10,", "0.1, -1,", "null label is 10"),
        ("digit_loss", "- x0)", "- eps)", "predicts x0"),
        ("digit_loss", "network(x_t", "network(x0", "noisy x_t"),
        ("digit_loss", "(1 - alpha_bar).sqrt()", "(1 - alpha_bar)", "input must be"),
        ("digit_loss", ".view(-1, 1, 1, 1)", "[:, None]", "each further `None`"),
        ("digit_loss", "randn_like", "rand_like", "uniform"),
        ("digit_loss", ".mean()", ".sum()", "not their sum"),
        ("digit_guidance", ".clamp(-1, 1)", "", "Clip the guided"),
        ("digit_guidance", "(plain + w", "(network(x, t, labels) + w", "w = 1"),
        ("digit_guidance", "full_like(labels, 10)", "tensor(10)", "one for each image"),
    ],
)
def test_a_slip_is_named(name, old, new, advice):
    verdict = verdict_on(name, old, new)
    assert not verdict.passed and advice in verdict.message, verdict.message
