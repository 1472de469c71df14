"""What is built in lessons 02, 10 and 11: each folded solution, rewritten and with slips."""

import pytest
import torch
from lesson_cells import notebook_of
from solutions import exercises

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES

SOLUTIONS = {
    cell.source.splitlines()[-1].split('"')[1]: solution
    for lesson in ["02"]
    for cell, solution in exercises(notebook_of(lesson))
}
ROWS, TIMES = "data[torch.randint(len(data), (512,))]", "torch.randint(len(alpha_bars), (512,))"
MSE = "((network(x_t, t, torch.zeros_like(t)) - eps) ** 2).mean()"
STEP = "reverse_step(x, x0, alpha_bar, alpha_bar_to, torch.randn_like(x))"
PAPERS_STEP = (
    "(x - (b := 1 - alpha_bar / alpha_bar_to) / (1 - alpha_bar).sqrt() * eps) / (1 - b).sqrt()"
    " + (b * (1 - alpha_bar_to) / (1 - alpha_bar)).sqrt() * torch.randn(len(x), 2)"
)


def verdict_on(name, old, new):
    assert old in SOLUTIONS[name]
    scope = {"torch": torch, "reverse_step": EXERCISES["reverse_step"].solution}
    exec(SOLUTIONS[name].replace(old, new), scope)
    return judge(EXERCISES[name], scope["my_" + name.removeprefix("ddpm_")])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("ddpm_training_loop", ROWS, "data[torch.randperm(len(data))[:512]]"),
        ("ddpm_training_loop", TIMES, "(1000 * torch.rand(512)).long()"),
        ("ddpm_training_loop", TIMES, "torch.randint(1, 1000, (512,))"),
        ("ddpm_training_loop", "512", "256"),
        (
            "ddpm_training_loop",
            MSE,
            "torch.nn.functional.mse_loss(eps, network(x_t, t.float(), 0 * t))",
        ),
        ("ddpm_training_loop", ".mean()", ".sum(1).mean() / 2"),
        ("ddpm_training_loop", "zero_grad()", "zero_grad(set_to_none=False)"),
        ("sampling_loop", STEP, PAPERS_STEP),
        ("sampling_loop", "return xs", "return torch.stack(xs)"),
        ("sampling_loop", "torch.full((len(x),), time)", "torch.tensor(time).expand(len(x))"),
    ],
)
def test_other_right_answers_pass(name, old, new):
    verdict = verdict_on(name, old, new)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("name", "old", "new", "advice"),
    [
        ("ddpm_training_loop", ROWS, "data[:512]", "only a part"),
        (
            "ddpm_training_loop",
            TIMES,
            "torch.randint(1000, (1,)).repeat(512)",
            "anew for each point",
        ),
        ("ddpm_training_loop", TIMES, "torch.randint(100, (512,))", "all of 0 to 999"),
        ("ddpm_training_loop", "alpha_bar.sqrt() * x0", "alpha_bar * x0", "must see"),
        ("ddpm_training_loop", "(1 - alpha_bar).sqrt()", "(1 - alpha_bar)", "must see"),
        ("ddpm_training_loop", "randn_like", "rand_like", "must see"),
        ("ddpm_training_loop", "network(x_t", "network(x0", "must see"),
        ("ddpm_training_loop", "- eps)", "- x0)", "same ε"),
        ("ddpm_training_loop", "- eps)", "- torch.randn_like(x0))", "same ε"),
        ("ddpm_training_loop", " ** 2)", ".abs())", "mean squared"),
        ("ddpm_training_loop", "optimizer.zero_grad()", "pass", "its own batch"),
        ("ddpm_training_loop", "loss.backward()", "pass", "call backward"),
        ("ddpm_training_loop", "optimizer.step()", "pass", "Call step"),
        ("ddpm_training_loop", "range(steps)", "range(1, steps)", "you took 19"),
        ("ddpm_training_loop", "loss.item()", "loss", "plain numbers"),
        ("ddpm_training_loop", "return losses", "pass", "Return a list"),
        ("ddpm_training_loop", "x_t, t,", "x_t, t[:, None],", "shape (n,)"),
        ("ddpm_training_loop", "zeros_like(t)", "zeros(512)", "whole-number 0"),
        ("sampling_loop", "reverse_step(x, x0", "reverse_step(x, eps", "ε into x0"),
        ("sampling_loop", "torch.randn_like(x)", "0", "no noise"),
        ("sampling_loop", "randn_like", "rand_like", "not DDPM's"),
        ("sampling_loop", "alpha_bar_to, torch", "alpha_bars[time - 1], torch", "next of `times`"),
        ("sampling_loop", "torch.tensor(1.0)", "alpha_bars[0]", "last step"),
        ("sampling_loop", ", torch.tensor(1.0)]", "]", "once at each"),
        ("sampling_loop", "= [x],", "= [],", "the first x"),
        ("sampling_loop", "x = reverse", "x[:] = reverse", "in place"),
        ("sampling_loop", "torch.full((len(x),), time)", "torch.tensor(time)", "one t for each"),
    ],
)
def test_a_slip_is_named(name, old, new, advice):
    verdict = verdict_on(name, old, new)
    assert not verdict.passed and advice in verdict.message, verdict.message
