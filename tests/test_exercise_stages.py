"""Lesson 15's checks. Most answers here are a right one, with one piece of its text replaced."""

import copy
import re

import numpy as np
import pytest
import torch
from torch import nn

from diffusion_lib.course import check
from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES

SCHEDULE = """
def answer(T):
    betas = torch.linspace(1e-4, 0.02, T)
    return (1 - betas).cumprod(0)
"""
NETWORK = """
class answer(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.enter, self.leave = nn.Linear(d + 1, 64), nn.Linear(64, d)
        self.blocks = nn.ModuleList([nn.Sequential(nn.SiLU(), nn.Linear(64, 64))])

    def forward(self, x, t):
        h = self.enter(torch.cat([x, t[:, None] / 1000], 1))
        for block in self.blocks:
            h = h + block(h)
        return self.leave(h)
"""
LOSS = """
def answer(network, x0, bars):
    t, eps = torch.randint(len(bars), (len(x0),)), torch.randn_like(x0)
    bar = bars[t, None]
    x = bar.sqrt() * x0 + (1 - bar).sqrt() * eps
    return ((network(x, t) - eps) ** 2).mean()
"""
LOOP = """
def answer(network, batch_loss, data, steps):
    optimizer, average = torch.optim.Adam(network.parameters(), 3e-3), copy.deepcopy(network)
    for step in range(steps):
        optimizer.zero_grad()
        batch_loss(data[torch.randint(len(data), (64,))]).backward()
        optimizer.step()
        for slow, fast in zip(average.parameters(), network.parameters()):
            slow.data.lerp_(fast.data, 1 - 0.999)
    return network
"""
DDIM = """
def answer(network, alpha_bars, n, d):
    times = torch.linspace(len(alpha_bars) - 1, 0, 100).long()
    bars = torch.cat([alpha_bars[times], torch.ones(1)])
    x = torch.randn(n, d)
    for i, t in enumerate(times):
        bar, to = bars[i], bars[i + 1]
        eps = network(x, t.expand(n))
        x0 = (x - (1 - bar).sqrt() * eps) / bar.sqrt()
        x = to.sqrt() * x0 + (1 - to).sqrt() * eps
    return x
"""
DDPM = """
def answer(network, bars, n, d):
    network.eval()
    x, alphas = torch.randn(n, d), bars / torch.cat([torch.ones(1), bars[:-1]])
    for t in range(len(bars) - 1, -1, -1):
        eps, beta = network(x, torch.full((n,), t)), 1 - alphas[t]
        x = (x - beta / (1 - bars[t]).sqrt() * eps) / alphas[t].sqrt()
        x = x + (t > 0) * beta.sqrt() * torch.randn_like(x)
    return x
"""
SOURCES = {
    "schedule": SCHEDULE,
    "network": NETWORK,
    "loss": LOSS,
    "training_loop": LOOP,
    "sampler": DDIM,
    "sampler/ddpm": DDPM,
}
BARS, END, MIX = "(1 - betas).cumprod(0)", "self.leave(h)", "(1 - to).sqrt() * eps"
MSE = "((network(x, t) - eps) ** 2).mean()"


def verdict_on(name, old, new):
    assert SOURCES[name].count(old) == 1
    scope = {"torch": torch, "nn": nn, "np": np, "copy": copy}
    exec(SOURCES[name].replace(old, new), scope)
    return judge(EXERCISES[name.partition("/")[0]], scope["answer"])


@pytest.mark.parametrize(
    ("name", "old", "new", "remark"),
    [
        ("schedule", BARS, "torch.linspace(0.03, 1.56, T).cos() ** 2", ""),
        ("schedule", BARS, f"{BARS}.tolist()", ""),
        ("schedule", BARS, "np.linspace(0.999, 1e-3, T)", ""),
        ("schedule", BARS, "torch.linspace(9, -9, T).double().sigmoid()", ""),
        ("network", END, f"x + {END}", ""),
        ("network", END, "self.leave(h.tanh())", ""),
        ("network", "nn.SiLU()", "nn.BatchNorm1d(64), nn.ReLU(True), nn.Dropout(0.1)", ""),
        ("network", "nn.SiLU()", "nn.LayerNorm(64), nn.Sigmoid()", ""),
        ("network", "nn.Linear(d + 1, 64)", "nn.LazyLinear(64, bias=False)", ""),
        ("loss", MSE, "((network(x, t).double() - eps) ** 2).mean()", ""),
        ("loss", MSE, "nn.functional.mse_loss(eps, network(x, t))", ""),
        ("loss", MSE, "network(x, t).sub_(eps).pow(2).mean(1).mean()", ""),
        ("loss", MSE, f"0.5 * {MSE}", "factor of ½"),
        ("loss", "bar.sqrt() * x0", "x0.mul_(bar.sqrt())", ""),
        ("loss", "torch.randint(len(bars), (len(x0),))", "(torch.rand(len(x0)) * 1000).int()", ""),
        ("training_loop", "3e-3", "1e-4", "200 steps.*slow.*Adam at 0.003"),
        ("training_loop", "return network", "return average", "200 steps.*slow.*EMA's decay"),
        (
            "training_loop",
            "Adam(network.parameters(), 3e-3)",
            "SGD(network.parameters(), 0.02, momentum=0.9)",
            "",
        ),
        (
            "training_loop",
            "optimizer.zero_grad()",
            "network.zero_grad(False); step % 50 or batch_loss(data)",
            "",
        ),
        ("training_loop", "(64,)", "(4,)", ""),
        ("sampler", "0, 100)", "0, 20)", ""),
        ("sampler", "0, 100)", "19, 50)", ""),
        ("sampler", "return x", "return x.double().numpy()", ""),
        ("sampler", "return x", "return x0", ""),
        ("sampler/ddpm", "(t > 0) * ", "", ""),
        ("sampler/ddpm", "network.eval()", "next(network.eval().parameters())", ""),
    ],
)
def test_other_designs_pass(name, old, new, remark):
    verdict = verdict_on(name, old, new)
    assert verdict.passed and re.search(remark or r"^Correct\.$", verdict.message), verdict.message


@pytest.mark.parametrize(
    ("name", "old", "new", "advice"),
    [
        ("schedule", BARS, "betas", "never rise"),
        ("schedule", BARS, "1 - betas", "the αs"),
        ("schedule", BARS, "torch.linspace(1, 1e-4, T)", "first ᾱ"),
        ("schedule", BARS, f"{BARS}.sqrt()", "at most 0.001"),
        ("schedule", BARS, "torch.linspace(0.999, 0, T)", "at least 1e-6"),
        ("schedule", BARS, "0.999 * 0.5 ** torch.arange(T) + 1e-5", "too suddenly"),
        ("schedule", "0.02, T", "0.02, 1000", "T numbers"),
        ("network", END, f"{END}.relu()", "no ReLU"),
        ("network", END, f"nn.functional.silu({END})", "SiLU"),
        ("network", END, f"{END}.tanh()", "no Tanh"),
        ("network", END, f"{END}.clamp(-3, 3)", "clamp"),
        ("network", END, f"nn.functional.leaky_relu({END})", "ReLU"),
        ("network", END, f"nn.functional.layer_norm({END}, x.shape[1:])", "no norm|bounded"),
        ("network", END, f"500 * {END}", "huge"),
        ("network", END, f"{END}.double()", "float32"),
        ("network", END, f"{END}.detach()", "No gradient"),
        ("network", END, "self.leave(h.detach())", "no gradient gets back"),
        ("network", END, "nn.Linear(64, x.shape[1])(h)", "in __init__"),
        ("network", END, "None", "forward must return"),
        ("network", "/ 1000", "/ 1", "unscaled"),
        ("network", "/ 1000", "* 0", "not depend on t"),
        ("network", "/ 1000", "/ t.max()", "other rows"),
        ("network", "t[:, None] / 1000", "t[:, None].log()", "t = 0"),
        ("network", "[x, t", "[x.mul_(2), t", "in place"),
        ("network", "nn.SiLU(), ", "", "linear in x"),
        ("network", "nn.ModuleList", "list", "nn.ModuleList"),
        ("network", "h = h + block(h)", "h += block(h)", r"not `h \+="),
        ("network", "def forward", "def foward", "✗ .*NotImplementedError"),
        ("loss", "randn_like", "rand_like", "uniform"),
        ("loss", "torch.randn_like(x0)", "torch.randn(x0.shape[1])", "same for every point"),
        ("loss", "torch.randn_like(x0)", "torch.randn(len(x0), 1)", "same in every coordinate"),
        ("loss", "torch.randn_like(x0)", "torch.randn(len(x0), 2)", "shapes do not line up"),
        ("loss", "len(bars)", "100", "whole range"),
        ("loss", "(len(x0),))", "(1,)).expand(len(x0))", "its own t"),
        ("loss", "    t, eps", "    torch.manual_seed(1); t, eps", "no seed"),
        ("loss", "bars[t, None]", "bars[t - 1, None]", "one step away"),
        (
            "loss",
            "bars[t, None]",
            "(1 - torch.linspace(1e-4, 0.02, 1000)).cumprod(0)[t, None]",
            "argument",
        ),
        ("loss", "bar.sqrt() * x0 + (1 - bar).sqrt()", "bar * x0 + (1 - bar)", "square roots"),
        ("loss", "(1 - bar).sqrt()", "(1 - bar)", "ε needs"),
        ("loss", "* eps", "* torch.randn_like(x0)", "noise twice"),
        ("loss", "network(x, t)", "network(x0, t)", "noisy x_t"),
        ("loss", "network(x, t)", "network(x.double(), t)", "float32"),
        ("loss", "network(x, t)", "network(x, t).detach()", "No gradient"),
        ("loss", "- eps)", "- x0)", "with x0"),
        ("loss", "** 2)", ").abs()", "absolute"),
        ("loss", ".mean()", ".sum()", "not their sum"),
        ("loss", ".mean()", ".sum(1).mean()", "coordinates too"),
        ("loss", ".mean()", ".mean().sqrt()", "no root"),
        ("loss", ".mean()", ".mean().item()", "No gradient"),
        ("loss", MSE, f"2 * {MSE}", "not the mean squared error"),
        ("loss", MSE, "(network(x, t) - eps).mean() ** 2", "before you average"),
        ("training_loop", "optimizer.zero_grad()", "pass", "pile up"),
        ("training_loop", "optimizer.step()", "pass", "never change"),
        ("training_loop", ".backward()", "", "call backward"),
        ("training_loop", "len(data)", "256", "part of the data"),
        ("training_loop", "torch.randint(len(data), (64,))", "64 * step : 64 * step + 64", "empty"),
        ("training_loop", "3e-3", "1e-6", "200 steps.*Raise the learning rate"),
        ("training_loop", "3e-3", "1.0", "Lower the learning rate"),
        ("training_loop", "range(steps)", "range(10)", "Asked for 200 steps"),
        ("training_loop", "return network", "return None", "Return the network"),
        ("sampler", "return x", "return x / 0", "NaN"),
        ("sampler", "return x", "return x - 0.3", "mean is wrong"),
        ("sampler", "return x", "return x.clamp(-3, 3)", "Do not clip"),
        ("sampler", "/ bar.sqrt()", "/ bar.sqrt(); x0 = x0.clamp(-1, 1)", "Do not clip"),
        ("sampler", MIX, "(1 - to).sqrt() * eps.clamp(-1, 1)", "Do not clip"),
        ("sampler/ddpm", "        x = x +", "        x = x.clamp(-1, 1) +", "Do not clip"),
        ("sampler", "randn", "rand", "uniform"),
        ("sampler", "randn", "zeros", "one number throughout"),
        ("sampler", "len(alpha_bars) - 1, 0,", "0, len(alpha_bars) - 1,", "runs upwards"),
        ("sampler", "0, 100)", "0, 5)", "too few"),
        ("sampler", "0, 100)", "0, 12)", "more steps"),
        ("sampler", "t.expand(n)", "torch.full((n,), 99 - i)", "loop's counter"),
        ("sampler", "t.expand(n)", "t", "row of whole numbers"),
        ("sampler", "torch.ones(1)", "alpha_bars[-1:]", "back to pure noise"),
        ("sampler", "enumerate(times)", "enumerate(times[:-6])", "Noise is left"),
        ("sampler", "bars[i + 1]", "bars[i]", "stays at its level"),
        ("sampler", "bar, to =", "to, bar =", "swapped"),
        ("sampler", "x - (1 - bar)", "x + (1 - bar)", "sign of ε"),
        ("sampler", "(1 - bar).sqrt()", "(1 - bar)", "root is missing"),
        ("sampler", " / bar.sqrt()", "", "divide by √ᾱ"),
        ("sampler", "/ bar.sqrt()", "/ bar", "not by ᾱ"),
        ("sampler", "to.sqrt() * x0", "to * x0", "x0 needs √ᾱ′"),
        ("sampler", MIX, "0", "drop the noise"),
        ("sampler", MIX, "(1 - to) * eps", "not 1 − ᾱ′"),
        ("sampler", MIX, "(1 - bar).sqrt() * eps", "next level's"),
        ("sampler", MIX, f"1.02 * {MIX}", "variances that sum"),
        ("sampler", MIX, "(1 - to).sqrt() * torch.randn_like(x)", "afresh"),
        (
            "sampler",
            MIX,
            f"{MIX} + (1 - bar / to).sqrt() * torch.randn_like(x)",
            "keep all the old",
        ),
        (
            "sampler",
            "alpha_bars[times]",
            "(1 - torch.linspace(1e-4, 0.02, 1000)).cumprod(0)[times]",
            "Right on one schedule only",
        ),
        ("sampler/ddpm", "randn_like", "rand_like", "uniform"),
        ("sampler/ddpm", "(t > 0)", "0", "with no noise"),
        ("sampler/ddpm", "beta.sqrt()", "beta", "β is a variance"),
        ("sampler/ddpm", "(1 - bars[t]).sqrt()", "(1 - bars[t])", "root is missing"),
        ("sampler/ddpm", "alphas[t].sqrt()", "alphas[t]", "lacks the root"),
        ("sampler/ddpm", "alphas[t].sqrt()", "bars[t].sqrt()", "where α belongs"),
        ("sampler/ddpm", "-1, -1)", "-1, -10)", "skip timesteps"),
    ],
)
def test_a_slip_is_named(name, old, new, advice):
    verdict = verdict_on(name, old, new)
    assert not verdict.passed and re.search(advice, verdict.message), verdict.message


def wider_network(d):
    class Plain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.time, self.first = torch.nn.Embedding(1000, 16), torch.nn.Linear(d, 16)
            self.last = torch.nn.Linear(16, d)
            torch.nn.init.zeros_(self.last.weight)

        def forward(self, x, t):
            return self.last(torch.relu(self.first(x) + self.time(t)))

    return Plain()


def heun(network, bars, n, d):
    sigmas, times = ((1 - bars) / bars).sqrt(), list(range(999, 0, -40))

    def slope(y, t):
        return network(y * bars[t].sqrt(), torch.full((n,), t))

    y = torch.randn(n, d) / bars[-1].sqrt()
    for t, to in zip(times, [*times[1:], 0], strict=True):
        h, first = sigmas[to] - sigmas[t], slope(y, t)
        y = y + h * (first + slope(y + h * first, to)) / 2
    return y


def ddpm_in_strides(steps):
    def answer(network, bars, n, d):
        times = torch.linspace(len(bars) - 1, 0, steps).long()
        x, visited = torch.randn(n, d), torch.cat([bars[times], torch.ones(1)])
        for t, bar, to in zip(times, visited, visited[1:], strict=False):
            beta = 1 - bar / to
            x = (x - beta / (1 - bar).sqrt() * network(x, t.expand(n))) / (1 - beta).sqrt()
            x = x + (beta * (1 - to) / (1 - bar)).sqrt() * torch.randn_like(x)
        return x

    return answer


def test_ddpm_passes_with_the_fewest_steps_that_the_lesson_allows():
    assert judge(EXERCISES["sampler"], ddpm_in_strides(30)).passed
    assert "at least 30" in judge(EXERCISES["sampler"], ddpm_in_strides(20)).message


@pytest.mark.parametrize(("name", "answer"), [("network", wider_network), ("sampler", heun)])
def test_quite_different_designs_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


def test_a_list_reaches_the_lesson_as_float32():
    schedule = check("schedule", lambda T: np.linspace(0.999, 1e-4, T).tolist())
    assert schedule.whose == "your" and schedule(1000).dtype == torch.float32
