import math
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Normal, kl_divergence

from diffusion_lib.course import check
from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.course.exercises.kinds import Exercise
from diffusion_lib.schedules import cosine, level_at
from diffusion_lib.targets import EPS, X0
from diffusion_lib.training import Batch

FORMULAS = [name for name, exercise in EXERCISES.items() if isinstance(exercise, Exercise)]


@pytest.mark.parametrize("name", FORMULAS)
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


def cosine_in_float32(T, s):
    f = ((torch.arange(T + 1) / T + s) / (1 + s) * math.pi / 2).cos() ** 2
    return (1 - (f / f[0])[1:] / (f / f[0])[:-1]).clip(1e-8, 0.999)


def by_precisions(x_t, x0, a, to, z):
    if to == 1:
        return x0
    alpha = a / to
    variance = 1 / (1 / (1 - to) + alpha / (1 - alpha))
    mean = variance * (to.sqrt() * x0 / (1 - to) + alpha.sqrt() * x_t / (1 - alpha))
    return mean + variance.clamp(min=1e-20).sqrt() * z


def with_a_guard(x0, eps, a, to, eta, z):
    sigma = eta * math.sqrt((1 - to) / (1 - a) * (1 - a / to)) if eta else 0
    return to**0.5 * x0 + (1 - to - sigma**2 + 1e-8) ** 0.5 * eps + sigma * z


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
        ("scale_pixels", lambda p: p.mul_(2 / 255).sub_(1)),
        (
            "jump",
            lambda x, e, b, t: (
                (a := np.prod(1 - b.numpy()[: t + 1])) ** 0.5 * x + (1 - a) ** 0.5 * e
            ),
        ),
        (
            "jump",
            lambda x, e, b, t: (
                (a := b.double().neg().log1p()[: t + 1].sum().exp()).sqrt() * x + (1 - a).sqrt() * e
            ),
        ),
        ("noise_loss", lambda n, b: with_mse_loss(n, b).double()),
        ("noise_loss", lambda n, b: 0.5 * with_mse_loss(n, b)),
        ("reverse_step", by_precisions),
        ("ddim_step", with_a_guard),
        ("cosine_betas", lambda T, s: cosine_in_a_loop(T, s).tolist()),
        ("cosine_betas", lambda T, s: np.clip(cosine_in_a_loop(T, s).numpy(), 0, 0.999)),
        ("cosine_betas", cosine_in_float32),
        ("film", lambda h, a, b: (h.permute(2, 3, 0, 1) * (1 + a) + b).permute(2, 3, 0, 1)),
        ("film", lambda h, a, b: h.mul_(a.add_(1)[..., None, None]).add_(b[..., None, None])),
        ("film", lambda h, a, b: h + torch.einsum("bcij,bc->bcij", h, a) + b.view(*b.shape, 1, 1)),
        ("ema_update", lambda average, w, d: average.mul_(d).add_(w, alpha=1 - d)),
        ("langevin_step", lambda x, s, h, z: x + float(h) * s + math.sqrt(2 * h) * z),
        ("reverse_sde_step", lambda x, s, b, z: (1 + b / 2) * x + b * s + torch.sqrt(b) * z),
        ("midpoint_x0", lambda x0, old, h, k: (1 + 1 / (2 * k / h)) * x0 - old / (2 * k / h)),
        ("flow_pair", lambda x0, e, u: (x0 + u * (e - x0), -x0 + e)),
        ("from_flow", lambda f, x, u: (x0 := x - float(u) * f, x0 + f)),
        ("with_known", lambda x0, x, lv, im, m: X0.estimate(im.where(m.bool(), x0), x, lv)),
        ("student_loss", lambda d, r, o: 0.5 * F.mse_loss(d, (d + r - o).detach())),
        ("student_loss", lambda d, r, o: F.mse_loss(d.double(), (d - (o - r)).detach().double())),
        ("student_loss", lambda d, r, o: (d * (o - r)).mean()),
        (
            "data_x0",
            lambda x, s, n, d: ((s * x @ d.T - s**2 * (d * d).sum(1) / 2) / n**2).softmax(-1) @ d,
        ),
        ("foreign_estimate", lambda unet, x, lv: EPS.estimate(unet(x, int(lv.t))[0], x, lv)),
        (
            "foreign_estimate",
            lambda unet, x, lv: EPS.estimate(unet(x, lv.t.expand(len(x)), None).sample, x, lv),
        ),
        ("gaussian_kl", lambda m, v, n, w: kl_divergence(Normal(m, v**0.5), Normal(n, w**0.5))),
        ("elbo_weight", lambda b, a, v: (b / ((1 - b) * (1 - a)).sqrt()).float() ** 2 / v / 2),
        ("guide", lambda u, c, w: (1 - w) * u + w * c),
    ],
)
def test_other_correct_answers_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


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
        (lambda u, c, w: u * c, "With unconditional = .*, conditional = .*w = 3, you give"),
    ],
)
def test_other_wrong_answers_are_explained(answer, message):
    verdict = judge(EXERCISES["guide"], answer)
    assert not verdict.passed and re.search(message, verdict.message)


def step_in_floats(x_t, x0, a, to, z, alpha=lambda a, to: a / to, beta=lambda a, alpha: 1 - alpha):
    alpha = alpha(a, to)
    beta = beta(a, alpha)
    mean = (math.sqrt(to) * beta * x0 + math.sqrt(alpha) * (1 - to) * x_t) / (1 - a)
    return mean + math.sqrt(beta * (1 - to) / (1 - a)) * z


@pytest.mark.parametrize(
    ("name", "answer", "advice"),
    [
        ("reverse_step", step_in_floats, "Correct"),
        ("reverse_step", lambda *given: step_in_floats(*given, lambda a, to: to / a), "upside"),
        ("reverse_step", lambda *given: step_in_floats(*given, beta=lambda a, _: 1 - a), "so far"),
        ("film", lambda h, scale, shift: h * (1 + scale) + shift, "two more axes"),
    ],
)
def test_advice_fits_the_exercise(name, answer, advice):
    assert advice in judge(EXERCISES[name], answer).message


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


def test_a_softmax_that_underflows_is_stopped():
    def by_hand(x, signal, noise, data):
        weights = (-torch.cdist(x, signal * data).square() / (2 * noise**2)).exp()
        return weights / weights.sum(1, keepdim=True) @ data

    assert "Use softmax" in judge(EXERCISES["data_x0"], by_hand).message


def right(name):
    return EXERCISES[name].solution


def through_numpy(*inputs):
    return torch.from_numpy(right("film")(*inputs).detach().numpy())


def at_entry(shift):
    def jump(x0, eps, betas, t):
        alpha_bar = (1 - betas).cumprod(0)[t + shift]
        return alpha_bar.sqrt() * x0 + (1 - alpha_bar).sqrt() * eps

    return jump


def by_broadcasting(x, signal, noise, data):
    return (-(x[:, None] - signal * data).square().sum(2) / (2 * noise**2)).softmax(1) @ data


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("jump", at_entry(-1), "one step early"),
        ("jump", at_entry(1), "one step too far"),
        ("jump", lambda x, e, b, t: right("jump")(x, e, b.clamp(min=1e-3), t), "at its ends"),
        ("jump", lambda *given: right("jump")(*given).clamp(-10, 10), "clamped"),
        ("jump", lambda *given: [right("jump")(*given)], "not a list"),
        ("jump", lambda x, e, b, t: right("jump")(x, torch.rand_like(e), b, t), "draw no noise"),
        ("noise_loss", lambda n, b: with_mse_loss(n, b).item(), "No gradient"),
        ("noise_loss", lambda n, b: with_mse_loss(lambda x, *t: n(x.double(), *t), b), "float32"),
        ("noise_loss", lambda n, b: with_mse_loss(n, b._replace(labels=0 * b.labels)), "labels"),
        (
            "noise_loss",
            lambda n, b: (v := with_mse_loss(n, b)).backward() or v,
            "only in the training",
        ),
        (
            "reverse_step",
            lambda x, x0, *r: right("reverse_step")(x, x0.clamp(-1, 1), *r),
            "clip `x0`",
        ),
        (
            "from_v",
            lambda v, x, s, n: ((n * x + s * v) * 0 + (x - n * (n * x + s * v)) / s, n * x + s * v),
            "you divide",
        ),
        (
            "cosine_betas",
            lambda T, s: cosine(T, s).betas.clamp(1e-4, 0.999),
            "clamped below at 0.0001",
        ),
        ("cosine_betas", lambda T, s: cosine(T, s).betas.clamp(max=0.99), "clamped above at 0.99"),
        ("cosine_betas", lambda T, s: (b for b in cosine(T, s).betas), "not a generator"),
        ("guide", lambda u, c, w: u + min(w, 10) * (c - u), "w = 12.5"),
        ("guide", lambda u, c, w: u + w * (c - u) if w > 0 else None, "returns nothing with"),
        ("film", through_numpy, "No gradient.*NumPy"),
        ("film", lambda h, a, b: h.numpy(), "no gradient passes through NumPy"),
        ("film", lambda h, a, b: right("film")(h.double(), a, b), "float64"),
        ("film", lambda h, a, b: right("film")(h, a.detach(), b), "detach `scale`"),
        ("film", lambda h, a, b: right("film")(h, a[:1], b), "broadcast"),
        ("ema_update", lambda a, w, d: (d * a + (1 - d) * w).numpy(), "not ndarray"),
        (
            "langevin_step",
            lambda x, s, h, z: x + s + (2 * h) ** 0.5 * z,
            "`score` lacks a factor h: with h = 0.1 it is 1, where 0.1",
        ),
        (
            "langevin_step",
            lambda x, s, h, z: x + h / 2 * s + (2 * h) ** 0.5 * z,
            "`score` is 0.5 times",
        ),
        ("langevin_step", lambda x, s, h, z: x + h * s + (2 * h) ** 1 / 2 * z, "`z`"),
        ("langevin_step", lambda x, s, h, z: x + h * s + (2 * h + 1e-5) ** 0.5 * z, "tiny"),
        (
            "reverse_sde_step",
            lambda x, s, b, z: x + b * (x / 2 - s) + b**0.5 * z,
            "sign in front of `score`",
        ),
        (
            "reverse_sde_step",
            lambda x, s, b, z: x + b * x / 2 + s + z,
            "`score` lacks a factor b.*\n.*`z` lacks a factor √b",
        ),
        (
            "midpoint_x0",
            lambda x0, old, h, k: x0 + h / 4 * (x0 - old) / k,
            "`x0_before` is 0.5 times",
        ),
        ("flow_pair", lambda x0, e, u: (x0.lerp(e, float(u)), e - x0), "u is a column"),
        ("from_flow", lambda f, x, u: (x0 := x - u * f, (x - (1 - u) * x0) / u), "at u = 0"),
        (
            "from_flow",
            lambda f, x, u: ((x - u * (x + (1 - u) * f)) / (1 - u), x + (1 - u) * f),
            "at u = 1",
        ),
        ("student_loss", lambda d, r, o: F.mse_loss(d.detach(), d + r - o), "wrong side"),
        ("student_loss", lambda d, r, o: F.mse_loss(d, d + (r - o).detach()), "goal moves"),
        ("student_loss", lambda d, r, o: F.mse_loss(d, d + r - o).detach(), "No gradient"),
        ("data_x0", by_broadcasting, "gigabytes"),
        (
            "data_x0",
            lambda x, *rest: torch.cat([by_broadcasting(row[None], *rest) for row in x]),
            "loop",
        ),
        (
            "foreign_estimate",
            lambda unet, x, lv: EPS.estimate(unet(x, lv.t), x, lv),
            r"its `\.sample`",
        ),
        ("gaussian_kl", lambda m, v, n, w: math.log(w / v), "`math` and `float` take one number"),
        ("elbo_weight", lambda b, a, v: b**2 / (2 * v * (1 - b) * (1 - a) + 1e-8), "at its ends"),
        ("elbo_weight", lambda b, a, v: b ^ 2, r"✗ .*(?s:.*)written `\*\*`"),
    ],
)
def test_a_slip_is_named(name, answer, message):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict.passed and re.search(message, verdict.message), verdict.message


def test_the_numbers_in_advice_can_be_redone_from_the_advice_alone():
    def wrong(x, score, h, z):
        return x * score + h * z

    message = judge(EXERCISES["langevin_step"], wrong).message
    found = re.search(r"With (.*), you give (.*) where (.*) is right \(entry (.)", message)
    inputs = {name: torch.tensor(value) for name, value in eval(f"dict({found[1]})").items()}
    for function, number in (wrong, found[2]), (right("langevin_step"), found[3]):
        assert function(**inputs)[0, int(found[4])] == pytest.approx(float(number), rel=1e-3)


def test_what_passes_in_another_form_reaches_the_lesson_as_a_tensor():
    betas = check("cosine_betas", lambda T, s: cosine_in_a_loop(T, s).tolist())
    assert betas.whose == "your" and torch.allclose(betas(1000, 0.008), cosine().betas)


def test_working_in_place_cannot_spoil_a_batch_or_its_levels():
    def in_place(network, b):
        x_t = b.x0.mul_(b.level.signal).add_(b.level.noise * b.eps)
        b.level.noise.zero_()
        return F.mse_loss(network(x_t, b.level.t.flatten(), b.labels), b.eps)

    batch = Batch(torch.ones(1, 2), torch.zeros(1), torch.ones(1, 2), level_at(0.36, 5))
    loss = check("noise_loss", in_place)
    loss(lambda x, t, labels: x, batch)
    assert loss.whose == "your" and batch.x0.tolist() == [[1, 1]] and batch.level.noise > 0.79


@pytest.mark.parametrize("name", EXERCISES)
def test_a_blank_is_not_a_fault_and_stop_stops(name):
    def placeholder(*given):
        raise NotImplementedError

    def stopped(*given):
        raise KeyboardInterrupt

    for blank in placeholder, lambda *given: None, lambda *given: ...:
        assert judge(EXERCISES[name], blank).message.startswith("○ Not answered yet")
    with pytest.raises(KeyboardInterrupt):
        check(name, stopped)


@pytest.mark.parametrize("name", EXERCISES)
def test_the_librarys_version_passes_and_the_random_numbers_are_left_alone(name):
    before = torch.get_rng_state()
    assert judge(EXERCISES[name], right(name)) == (True, "Correct.")
    assert torch.equal(before, torch.get_rng_state())


def test_a_learners_print_shows_once(capsys):
    check("guide", lambda u, c, w: print("debugging") or u)
    assert capsys.readouterr().out.count("debugging") == 1
