import math
import re

import pytest
import torch

from diffusion_lib.course import check
from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.targets import EPS


@pytest.mark.parametrize("name", EXERCISES)
def test_each_usual_mistake_gets_its_own_advice(name):
    for advice, mistake in EXERCISES[name].mistakes.items():
        assert judge(EXERCISES[name], mistake) == (False, f"✗ {advice}")


def stepwise(x0, eps, betas, t):
    alpha_bar = math.prod(1 - float(beta) for beta in betas[: t + 1])
    return x0.mul_(math.sqrt(alpha_bar)).add_(eps, alpha=math.sqrt(1 - alpha_bar))


def the_papers_step(x_t, x0, a, to, z):
    eps, beta = (x_t - a**0.5 * x0) / (1 - a) ** 0.5, 1 - a / to
    mean = (x_t - beta / (1 - a) ** 0.5 * eps) / (1 - beta) ** 0.5
    return mean if to == 1 else mean + (beta * (1 - to) / (1 - a)) ** 0.5 * z


def cosine_in_a_loop(T, s):
    f = [math.cos((t / T + s) / (1 + s) * math.pi / 2) ** 2 for t in range(T + 1)]
    return torch.tensor([min(1 - f[t + 1] / f[t], 0.999) for t in range(T)])


def with_mse_loss(network, b):
    x_t = b.level.alpha_bar.sqrt() * b.x0 + (1 - b.level.alpha_bar).sqrt() * b.eps
    return torch.nn.functional.mse_loss(b.eps, network(x_t, b.level.t[:, 0], b.labels))


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("scale_pixels", lambda p: (p / 255 - 0.5) / 0.5),
        ("jump", stepwise),
        ("noise_loss", with_mse_loss),
        ("reverse_step", the_papers_step),
        ("from_v", lambda v, x, s, n: [s * x - n * v, s * v + n * x]),
        ("cosine_betas", cosine_in_a_loop),
        ("guide", torch.lerp),
        ("guide", lambda u, c, w: (1 - w) * u + w * c),
    ],
)
def test_other_correct_answers_pass(name, answer):
    assert judge(EXERCISES[name], answer).passed


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda u, c, w: None, "Not answered"),
        (lambda u, c, w: u + oops, "NameError.*\n  at: .*oops"),  # noqa: F821
        (lambda u, c: u, "TypeError"),
        (lambda u, c, w: u[0], "shape"),
        (lambda u, c, w: (u, c), "Return 1"),
        (lambda u, c, w: u.tolist()[0][0], "not float"),
        (lambda u, c, w: u / 0, "NaN or infinity"),
        (lambda u, c, w: u + torch.randn_like(u), "changes between calls"),
        (lambda u, c, w: u * c, "With unconditional = .*w = 3, you give"),
    ],
)
def test_other_wrong_answers_are_explained(answer, message):
    verdict = judge(EXERCISES["guide"], answer)
    assert not verdict.passed and re.search(message, verdict.message)


def test_a_loss_must_carry_a_gradient():
    verdict = judge(EXERCISES["noise_loss"], lambda n, b: with_mse_loss(n, b).detach())
    assert "No gradient" in verdict.message


def test_only_a_right_answer_drives_the_lesson_and_it_cannot_spoil_the_data():
    x0, betas = torch.ones(2), torch.tensor([0.64])
    for answer, whose in (stepwise, "your"), (lambda *_: x0 * 0, "the library's"):
        jump = check("jump", answer)
        assert jump.whose == whose and (jump.function is answer) == (whose == "your")
        assert jump(x0, x0, betas, 0).tolist() == pytest.approx([1.4, 1.4])
        assert x0.tolist() == [1, 1]


def root_first(x0, eps, a, to, eta, z):
    sigma = eta * ((1 - to) / (1 - a) * (1 - a / to)).sqrt()
    return to.sqrt() * x0 + (1 - to - sigma**2).sqrt() * eps + sigma * z


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("ddim_step", root_first, "upwards"),
        ("from_v", lambda v, x, s, n: (s * x - n * v, (x - s * (s * x - n * v)) / n), "you divide"),
    ],
)
def test_an_answer_that_would_break_later_in_the_lesson_is_stopped(name, answer, message):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict.passed and message in verdict.message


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


def ancestral(network, bars, n, d):
    network.eval()
    x, alphas = torch.randn(n, d), bars / torch.cat([torch.ones(1), bars[:-1]])
    for t in reversed(range(len(bars))):
        eps = network(x, torch.full((n,), t))
        x = (x - (1 - alphas[t]) / (1 - bars[t]).sqrt() * eps) / alphas[t].sqrt()
        x = x + (t > 0) * (1 - alphas[t]).sqrt() * torch.randn_like(x)
    return x


def with_momentum(network, batch_loss, data, steps):
    optimizer = torch.optim.SGD(network.parameters(), 0.02, momentum=0.9)
    for _ in range(steps):
        batch_loss(data[torch.randperm(len(data))[:32]]).backward()
        optimizer.step()
        network.zero_grad(set_to_none=False)
    return network


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("schedule", lambda T: torch.linspace(0.03, 1.56, T).cos() ** 2),
        ("network", wider_network),
        ("training_loop", with_momentum),
        ("sampler", ancestral),
        ("film", lambda h, a, b: (h.permute(2, 3, 0, 1) * (1 + a) + b).permute(2, 3, 0, 1)),
        ("foreign_estimate", lambda unet, x, lv: EPS.estimate(unet(x, int(lv.t))[0], x, lv)),
    ],
)
def test_other_designs_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


def test_a_softmax_that_underflows_is_stopped():
    def by_hand(x, signal, noise, data):
        weights = (-torch.cdist(x, signal * data).square() / (2 * noise**2)).exp()
        return weights / weights.sum(1, keepdim=True) @ data

    assert "Use softmax" in judge(EXERCISES["data_x0"], by_hand).message


def test_a_module_with_no_forward_is_a_fault_and_not_a_blank():
    class Misspelt(torch.nn.Linear):
        forward = torch.nn.Module.forward

    assert "NotImplementedError" in judge(EXERCISES["network"], lambda d: Misspelt(d, d)).message
