import pytest
import torch

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.course.exercises.kinds import Exercise, Planted, Stage, merged, refuse
from diffusion_lib.schedules import add_noise


def step(x, beta):
    return (1 - beta) ** 0.5 * x + beta**0.5 * torch.randn_like(x)


def looping(step=step, chosen=lambda betas, t: betas[: t + 1]):
    def chain(x, betas, t):
        for beta in chosen(betas, t):
            x = step(x, beta)
        return x

    return chain


def recursive(x, betas, t):
    return x if t < 0 else step(recursive(x, betas, t - 1), float(betas[t]))


def one_z(x, betas, t):
    z = torch.randn_like(x)
    return looping(lambda x, b: (1 - b).sqrt() * x + b.sqrt() * z)(x, betas, t)


def shaped(shape):
    def batch(x0, eps, schedule, t):
        a = shape(schedule.alpha_bars[t].float())
        return a**0.5 * x0 + (1 - a) ** 0.5 * eps

    return batch


def one_at_a_time(x0, eps, schedule, t):
    return torch.stack([add_noise(x0[i], eps[i], schedule.level(t[i])) for i in range(len(t))])


def jumping(alpha_bar):
    def jump(x0, eps, betas, t):
        return alpha_bar(betas, t).sqrt() * x0 + (1 - alpha_bar(betas, t)).sqrt() * eps

    return jump


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("chain", recursive),
        ("chain", looping(lambda x, b: torch.normal(x * (1 - b).sqrt(), float(b) ** 0.5))),
        ("chain", looping(lambda x, b: x.mul_((1 - b) ** 0.5).add_(torch.randn(x.shape) * b**0.5))),
        ("noisy_batch", shaped(lambda a: a[:, None, None, None])),
        ("noisy_batch", one_at_a_time),
        ("noisy_batch", lambda x0, eps, s, t: add_noise(x0, eps, s.level(t[:, None, None, None]))),
        ("averaged", lambda a, n: a / (a + (1 - a) / n)),
        ("averaged", lambda a, n: (a.logit() + torch.tensor(n).log()).sigmoid()),
    ],
)
def test_right_answers_in_other_styles_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("name", "answer", "advice"),
    [
        ("chain", looping(chosen=lambda b, t: b[:t]), "one step early"),
        ("chain", looping(chosen=lambda b, t: b[: t + 2]), "too far"),
        ("chain", looping(chosen=lambda b, t: b[1 : t + 1]), "left out step 0"),
        ("chain", looping(chosen=lambda b, t: b), "every step"),
        ("chain", looping(chosen=lambda b, t: [b[t]] * (t + 1)), "again and again"),
        ("chain", lambda x, b, t: step(x, b[t]), "Only one step"),
        ("chain", lambda x, b, t: x, "assign"),
        ("chain", lambda x, b, t: [x, x], "last x alone"),
        ("chain", one_z, "same z"),
        ("chain", looping(lambda x, b: (1 - b) * x + b * torch.randn_like(x)), "with the root"),
        ("chain", looping(lambda x, b: (1 - b) ** 0.5 * x + b * torch.randn_like(x)), "variance:"),
        ("chain", looping(lambda x, b: (1 - b) ** 0.5 * x + b**0.5 * torch.rand_like(x)), "randn"),
        ("chain", looping(lambda x, b: (1 - b) ** 0.5 * x), "same place"),
        ("noisy_batch", shaped(lambda a: a[:, None]), "each row"),
        ("noisy_batch", shaped(lambda a: a[:, None, None]), "shape"),
        ("noisy_batch", shaped(lambda a: a.view(4, 1, 1, 1)), "any number"),
        ("noisy_batch", shaped(lambda a: a.view(28, 1, 1, 1)), "any number"),
        ("averaged", lambda a, n: a / ((1 - a) / n), "Turn it back"),
        ("averaged", lambda a, n: a / (a + (1 - a) / n**0.5), "standard deviation"),
        ("averaged", lambda a, n: a, "you give"),
    ],
)
def test_a_slip_is_named(name, answer, advice):
    message = judge(EXERCISES[name], answer).message
    assert message.startswith("✗") and advice in message, message


@pytest.mark.parametrize(
    "alpha_bar", [lambda b, t: (1 - b).cumprod(0), lambda b, t: (1 - b[: t + 1]).cumprod(0)]
)
def test_an_exercises_own_advice_on_an_error_replaces_the_general_advice(alpha_bar):
    message = judge(EXERCISES["jump"], jumping(alpha_bar)).message
    assert "take entry t" in message and "at: return" in message and "None" not in message


@pytest.mark.parametrize("name", [name for name in EXERCISES if EXERCISES[name].planted])
def test_a_planted_fault_is_not_the_learners_mistake(name):
    function, symptom = EXERCISES[name].planted
    passed, message = judge(EXERCISES[name], lambda *given: function(*given))
    assert not passed and message.startswith("○ Not answered yet") and message.endswith(symptom)


def test_a_stage_is_unmended_only_while_it_earns_the_planted_faults_advice():
    def examine(answer):
        refuse({"Too low.": answer() < 1, "Too high.": answer() > 1})

    stage = Stage(lambda: 1, examine, planted=Planted(lambda: 0, "It is off."))
    assert [judge(stage, lambda n=n: n).message[0] for n in range(3)] == ["○", "C", "✗"]


def test_an_exercise_needs_no_list_of_mistakes():
    doubling = Exercise(lambda x: 2 * x, [(torch.ones(2),)], {})
    assert "sign" in judge(doubling, lambda x: -2 * x).message


def test_two_lessons_cannot_share_an_exercises_name():
    with pytest.raises(ValueError, match="named jump"):
        merged(EXERCISES, {"jump": EXERCISES["guide"]})
