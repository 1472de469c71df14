"""What is built in lessons 02, 10 and 11: each folded solution, rewritten and with slips."""

import pytest
import torch
from lesson_cells import notebook_of
from solutions import exercises

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.editing import step_up
from diffusion_lib.samplers import state_at
from diffusion_lib.schedules import add_noise, cosine, flow
from diffusion_lib.training import Batch

SOLUTIONS = {
    cell.source.splitlines()[-1].split('"')[1]: solution
    for lesson in ["02", "10", "11"]
    for cell, solution in exercises(notebook_of(lesson))
}
ROWS, TIMES = "data[torch.randint(len(data), (512,))]", "torch.randint(len(alpha_bars), (512,))"
MSE = "((network(x_t, t, torch.zeros_like(t)) - eps) ** 2).mean()"
BY_HEIGHTS = (
    "((a := (-(x_t - signal) ** 2 / 2 / noise**2).exp())"
    " - (b := (-(x_t + signal) ** 2 / 2 / noise**2).exp())) / (a + b)"
)
STEP = "reverse_step(x, x0, alpha_bar, alpha_bar_to, torch.randn_like(x))"
PAPERS_STEP = (
    "(x - (b := 1 - alpha_bar / alpha_bar_to) / (1 - alpha_bar).sqrt() * eps) / (1 - b).sqrt()"
    " + (b * (1 - alpha_bar_to) / (1 - alpha_bar)).sqrt() * torch.randn(len(x), 2)"
)


def verdict_on(name, old, new):
    assert old in SOLUTIONS[name]
    scope = {given: EXERCISES[given].solution for given in ("reverse_step", "step_up")}
    scope |= {"torch": torch, "Batch": Batch, "state_at": state_at}
    scope["schedules"] = {"flow": flow(), "cosine": cosine()}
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
        (
            "shape_batch",
            "torch.randint(len(end), (size,))",
            "torch.ones(len(end)).multinomial(size, True)",
        ),
        (
            "two_point_x0",
            "(signal * x_t / noise**2).tanh()",
            "2 * (2 * signal * x_t / noise**2).sigmoid() - 1",
        ),
        ("shape_batch", "torch.randint(1000, (size, 1))", "999 * torch.rand(size)[:, None]"),
        ("step_up", "(to.noise**2 - (fade * level.noise) ** 2).sqrt()", "(1 - fade**2) ** 0.5"),
        ("step_up", "to.signal / level.signal", "(to.alpha_bar / level.alpha_bar).sqrt()"),
        (
            "resampled_step",
            "state_at(denoiser, x, now.level)",
            "now := state_at(denoiser, x, now.level)",
        ),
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
        ("shape_batch", "(start, end, size)", "(end, start, size)", "swapped"),
        ("shape_batch", "eps, level)", "torch.randn_like(x0), level)", "set out from"),
        ("shape_batch", "start[torch.randint(len(start), (size,))]", "start[:size]", "new rows"),
        ("shape_batch", '"flow"', '"cosine"', "add up to 1"),
        ("shape_batch", "(size, 1)", "(size,)", "column"),
        ("shape_batch", "randint(1000,", "randint(100,", "all of 0 to 999"),
        ("shape_batch", ", dtype=torch.long", "", "whole-number"),
        ("shape_batch", "return Batch", "return ", "Return a Batch"),
        ("two_point_x0", "noise**2)", "noise)", "variance"),
        ("two_point_x0", "(signal * x_t / noise**2).tanh()", BY_HEIGHTS, "0/0"),
        ("step_up", "(fade * level.noise)", "level.noise", "scaled down with it"),
        ("resampled_step", "repeats - 1", "repeats", "not 4"),
        ("resampled_step", "state_at(denoiser, x, now.level)", "now", "same x"),
        ("resampled_step", "state_at(denoiser, x, now.level)", "now._replace(x=x)", "ask the"),
        ("resampled_step", "state_at(denoiser, x, now.level)", "x", "state_at"),
        ("resampled_step", "x, now.level), to", "x, to), to", "starts at now.level"),
        ("resampled_step", "x = step_up(x, to, now.level, draw_noise())", "pass", "Go up"),
        ("resampled_step", "x, to, now.level, draw", "x, now.level, to, draw", "Go up"),
    ],
)
def test_a_slip_is_named(name, old, new, advice):
    verdict = verdict_on(name, old, new)
    assert not verdict.passed and advice in verdict.message, verdict.message


def test_a_step_up_keeps_the_marginal_on_a_turn_and_on_a_line():
    eps, z = torch.randn(2, 100_000, generator=torch.Generator().manual_seed(0))
    for schedule in cosine(), flow():
        low, high = schedule.level(300), schedule.level(600)
        x = step_up(add_noise(torch.tensor(2.0), eps, low), low, high, z)
        assert abs(x.mean() - 2 * high.signal) < 0.01 and abs(x.std() - high.noise) < 0.01
