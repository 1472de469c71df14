"""The problems themselves, run in this process. test_grading.py takes them through nbgrader."""

import re

import pytest
import torch

from authoring import ROOT
from teaching.cells import problems
from teaching.problem_sets import SOURCES, teachers_version

SOLUTION = r"### BEGIN SOLUTION\n(.*?)### END SOLUTION"
HIDDEN = r"### BEGIN HIDDEN TESTS\n(.*?)### END HIDDEN TESTS"
each_set = pytest.mark.parametrize("name", SOURCES)

# Wrong answers that a student might give, as (set, problem, the solution's text, theirs).
# Each debugging problem is here with each of its two faults left in.
SLIPS = [
    (1, 1, "(snr / (1 + snr))", "(snr / 2)"),
    (1, 2, "return kept**0.5, (1 - kept) ** 0.5", "return kept**0.5, (alpha_bar_r - alpha_bar_t) ** 0.5"),
    (1, 2, " * earlier / later", ""),
    (1, 3, "beta.sqrt() * torch.randn_like(x)", "beta.sqrt() * torch.randn(x.shape, generator=torch.Generator())"),
    (1, 3, "x = (1 - beta).sqrt() * x + beta", "x[:] = (1 - beta).sqrt() * x + beta"),
    (1, 4, "alpha_bar**0.5 * averages", "averages"),
    (2, 1, "(alpha_bar * V + 1 - alpha_bar)", "1"),
    (2, 2, "level.noise**2 / level.signal", "level.noise / level.signal"),
    (2, 3, ".flatten().repeat(2)", ".flatten().repeat_interleave(2)"),
    (2, 3, "[eps, -eps]", "[eps, eps]"),
    (2, 4, "[999 - t :]", ""),
    (3, 1, "overlap**2 / (now * to)", "overlap / (now * to) ** 0.5"),
    (3, 2, ".prod()", ".min()"),
    (3, 3, "range(rounds)", "range(30)"),
    (3, 4, "a.flatten(1), b.flatten(1)", "a.view(1, -1), b.view(1, -1)"),
    (3, 4, ".clamp(max=1 - 1e-6)", ""),
    (4, 1, "1 / 5", "4 / 5"),
    (4, 2, '"v": 1 + snr', '"v": 1'),
    (4, 3, "level.alpha_bar * by_eps_model.x0 + (1 - level.alpha_bar)", "(1 - level.alpha_bar) * by_eps_model.x0 + level.alpha_bar"),
    (4, 3, "(x_t - level.signal * x0) / level.noise", "by_eps_model.eps"),
    (4, 4, " + alpha_bar * rest", ""),
    (5, 1, "-log_snr / 2", "-log_snr"),
    (5, 2, "(log_snrs - level.snr.log())", "(known.alpha_bars - level.alpha_bar)"),
    (5, 3, "/ k**2", "/ k"),
    (5, 3, "return snr / (1 + snr)", "return alpha_bars / k**2"),
    (5, 4, "-2 * math.log(std)", "-math.log(std)"),
    (6, 1, "(1 - w) * m_u / V_u + ", ""),
    (6, 2, ".quantile(quantile, dim=1)", ".quantile(quantile)"),
    (6, 2, ".clamp(min=1)", ""),
    (6, 3, "return u + w", "return c + w"),
    (6, 3, "cat([torch.full_like(wanted, null), wanted, unwanted])", "stack([torch.full_like(wanted, null), wanted, unwanted], 1).flatten()"),
    (6, 4, "else 1", "else 0"),
    (9, 1, "V / (1 - h / (2 * V))", "V + h / 2"),
    (9, 1, "h < 2 * V", "h < V"),
    (9, 1, " if h < 2 * V else math.inf", " if h != 2 * V else math.inf"),
    (9, 1, "excess / (1 + excess)", "excess"),
    (9, 1, "math.log(1 - h / wide)", "math.log((1 - h / wide) ** 2)"),
    (9, 2, "denoiser(trial, to)", "denoiser(trial, level)"),
    (9, 2, "trial = to.signal * ", "trial = "),
    (9, 2, "if to.noise > 0", "if True"),
    (9, 3, "(mixture.weights * below).sum(", "below.mean("),
    (9, 3, "(level.signal * mixture.std) ** 2", "mixture.std**2"),
    (9, 3, "(4 * in_steps(2 * n) - in_steps(n)) / 3", "in_steps(calls - 1)"),
    (9, 3, "(4 * in_steps(2 * n) - in_steps(n)) / 3", "2 * in_steps(2 * n) - in_steps(n)"),
    (9, 3, "(calls - 2) // 3", "calls // 2"),
    (9, 4, "estimate_from_eps(unit_bell(x, level).eps + float(level.t == t), x, level)", "unit_bell(x, level)._replace(eps=unit_bell(x, level).eps + float(level.t == t))"),
    (9, 4, "level.t == t", "level.t <= t"),
    (9, 4, "ddim(eta)", "ddim()"),
    (9, 4, "2 * alpha_bar**0.5", "alpha_bar**0.5"),
    (9, 4, "2 * alpha_bar**0.5", "2 * alpha_bar"),
    (12, 1, "(u - (1 - u) * V)", "(u + (1 - u) * V)"),
    (12, 1, "(x - (1 - u) * m)", "(x - u * m)"),
    (12, 1, "/ ((1 - u) ** 2 * V + u**2)", "/ ((1 - u) * V + u)"),
    (12, 1, "u = V / (1 + V)", "u = V**0.5 / (1 + V**0.5)"),
    (12, 1, "u**2) ** 0.5", "u**2)"),
    (12, 2, " @ torch.linalg.inv(A @ A.T)", " / A.square().sum(1)"),
    (12, 2, "estimate_from_x0(x0 + weights @ A, x, level)", "denoiser(x, level)._replace(x0=x0 + weights @ A)"),
    (12, 2, "mixture.weights.log() - surprise", "mixture.weights.log()"),
    (12, 2, "mixture.weights.log() - surprise", "-surprise"),
    (12, 2, "of_second(x[:, 1:], level).x0", "exact_denoiser(mixture.means, mixture.std, weights)(x, level).x0[:, 1:]"),
    (12, 3, "first.x0, first.eps", "first.x0, torch.randn_like(x)"),
    (12, 3, "(end - kept * x) / (to.signal - kept * level.signal)", "(first.x0 + second.x0) / 2"),
    (12, 3, "(end - kept * x) / (to.signal - kept * level.signal)", "second.x0"),
    (12, 4, "critic(x_t, level).x0", "drawn"),
    (12, 4, "SGD([m, s]", "SGD([m]"),
    (12, 4, "add_noise(drawn, torch.randn_like(drawn), level)", "level.signal * drawn"),
    (12, 4, ".abs() < 1", " < 1"),
    (14, 1, "drift * d / (1 - d)", "drift / (1 - d)"),
    (14, 1, "(1 - d) / (1 + d)", "(1 - d)"),
    (14, 1, "(2 * drift)", "drift"),
    (14, 1, "** (2 / 3)", "** (1 / 2)"),
    (14, 2, "s, x = level.signal / total", "s, x = level.noise / total"),
    (14, 2, "x / total", "x"),
    (14, 2, "s, x = level.signal / total", "s, x = level.alpha_bar"),
    (14, 3, "max(ratio_at(level) for level in levels)", "sum(map(ratio_at, levels)) / len(levels)"),
    (14, 3, ".x0 - fresh).square()", ".x0 - fresh).abs()"),
    (14, 3, ".fill_diagonal_(math.inf)", ""),
    (14, 3, " - data.shape[1] * math.log(std)", ""),
    (14, 3, "torch.logspace(-3, 1, 60).tolist()", "[0.2]"),
    (14, 3, "torch.logspace(-3, 1, 60).tolist()", "[0.1 * float(data.std())]"),
    (14, 4, "weights.gather(1, chosen[:, None])", "weights.amax(1)"),
    (14, 4, "cdist(x_t, level.signal * data)", "cdist(x_t, data)"),
    (14, 4, "(2 * level.noise**2)", "level.noise**2"),
    (14, 4, "1.85 * math.log(N) / pixels", "math.log(N) / pixels"),
    (14, 4, "1.85 * math.log(N) / pixels", "0.4 * N**0.5 / pixels"),
]  # fmt: skip

# Right answers by other methods than the solution's, as (set, problem, the function).
OTHER_WAYS = [
    (9, 1, """def steps_to_halve(narrow, wide, excess):
    h, mean, steps = 2 * narrow * (1 - 1 / (1 + excess)), 1, 0
    while mean > 0.5:
        mean, steps = mean - h * mean / wide, steps + 1
    return steps"""),
    (9, 2, """def heun(denoiser, x, level, to):
    x0, eps = denoiser(x, level)
    if to.noise == 0:
        return x0
    eps = (eps + denoiser(to.signal * x0 + to.noise * eps, to).eps) / 2
    return to.signal * estimate_from_eps(eps, x, level).x0 + to.noise * eps"""),
    (9, 3, """def solve(denoiser, x, level, to, calls):  # Kutta's third-order method
    def slope(y, sigma):
        at = level_at(1 / (1 + sigma**2))
        return denoiser(y * at.signal, at).eps
    sigmas = torch.linspace(level.snr ** (-1 / 14), to.snr ** (-1 / 14), calls // 3 + 1) ** 7
    y = x / level.signal
    for sigma, h in zip(sigmas, sigmas.diff()):
        a = slope(y, sigma)
        b = slope(y + h / 2 * a, sigma + h / 2)
        y = y + h / 6 * (a + 4 * b + slope(y + h * (2 * b - a), sigma + h))
    return y * to.signal"""),
    (9, 3, """def solve(denoiser, x, level, to, calls):  # the hint, with problem 2's method
    def in_steps(n):
        y, sigmas = x / level.signal, torch.linspace(level.snr.log(), to.snr.log(), n + 1).div(-2).exp()
        levels = [level_at(1 / (1 + sigma.double() ** 2)) for sigma in sigmas]
        for now, after, h in zip(levels, levels[1:], sigmas.diff()):
            a = denoiser(y * now.signal, now).eps
            y = y + h / 2 * (a + denoiser((y + h * a) * after.signal, after).eps)
        return y * to.signal
    return (4 * in_steps(calls // 3) - in_steps(calls // 6)) / 3"""),
    (9, 4, """def harm(eta, levels, t):  # all is linear, so follow the difference alone
    gap = 0.0
    for now, to in zip(levels, levels[1:]):
        eps = now.noise * gap + (now.t == t)
        kept = (1 - eta**2 + eta**2 * now.snr / to.snr) ** 0.5
        gap = to.signal * (gap - now.noise * eps) / now.signal + to.noise * kept * eps
    return float(gap)"""),
    (12, 2, """def agreeing(denoiser, A, y):
    def overruled(x, level):
        x0 = denoiser(x, level).x0
        return estimate_from_x0(x0 - (torch.linalg.pinv(A) @ (A @ x0.T - y[:, None])).T, x, level)
    return overruled"""),
    (12, 2, """def knowing(mixture, first):  # Bayes' rule on a grid
    line = torch.stack([torch.full((2001,), first), torch.linspace(-8, 8, 2001)], 1)
    return exact_denoiser(line, 0.0, mixture.log_joint(line, CLEAN).logsumexp(1).softmax(0))"""),
    (12, 3, """def shortcut(teacher, x, level, middle, to):  # a weighted average of the two estimates
    first = teacher(x, level)
    second = teacher(add_noise(*first, middle), middle)
    a, b, c = (at.noise / at.signal for at in (level, middle, to))
    return torch.lerp(second.x0, first.x0, (c / b - c / a) / (1 - c / a))"""),
    (12, 4, """def distilled(teacher, level):  # by hand, and with half of the loss
    m, s = 2.0, 0.3
    for _ in range(400):
        z, eps = torch.randn(2, 4000, 1)
        x_t = add_noise(m + s * z, eps, level)
        push = teacher(x_t, level).x0 - exact_denoiser(torch.tensor([[m]]), s)(x_t, level).x0
        m, s = m + 0.1 * push.mean().item(), s + 0.1 * (push * z).mean().item()
    return m, s"""),
    (14, 1, """def best_memory(drift, jitter):
    return min(range(1, 10_000), key=lambda n: ema_error(1 - 1 / n, drift, jitter))"""),
    (14, 2, """def stranger(network, x, level):
    total = level.signal + level.noise
    x0 = (x + level.noise * network(x / total, float(level.signal / total))) / total
    return Estimate(x0, (x - level.signal * x0) / level.noise)"""),
    (14, 3, """def generalising(data):  # choose by the error on a held-out quarter
    held, kept = data[: len(data) // 4].repeat(10, 1), data[len(data) // 4 :]
    eps = torch.randn_like(held)
    def error(std):
        denoiser = exact_denoiser(kept, std)
        return sum((denoiser(add_noise(held, eps, at), at).x0 - held).square().mean().log() for at in six_levels)
    return exact_denoiser(data, min((0.01 * 1.3**k for k in range(22)), key=error))"""),
    (14, 3, """def generalising(data):  # as wide as the usual gap between neighbours
    return exact_denoiser(data, torch.cdist(data, data).sort(1).values[:, 1].mean())"""),
    (14, 4, """def deciding_snr(N, pixels):  # where the noisy image holds log N nats about the clean one
    return N ** (2 / pixels) - 1"""),
]  # fmt: skip


def problem_of(name):
    """The cell 03-2-tests-1 belongs to problem 2."""
    return f"problem {name.split('-')[1]}"


def lost_points(name, change=lambda answer: answer, only=None):
    """Run the set, or one problem of it, with its answers changed. Which test cells fail?"""
    namespace, lost = {}, []
    torch.manual_seed(0)
    for cell in teachers_version(SOURCES[name]).cells:
        marks = cell.metadata.nbgrader
        if cell.cell_type == "code" and (not only or problem_of(cell.id) in ("problem 0", only)):
            try:
                exec(change(cell.source) if marks.solution else cell.source, namespace)
            except Exception:
                assert marks.grade or marks.solution
                lost += [cell.id] * marks.grade
    return lost


def graded_cells(name):
    return [cell for cell in teachers_version(SOURCES[name]).cells if cell.metadata.nbgrader.grade]


def lessons_of(source):
    """The numbers of the lessons that a set says it goes with, or else its own."""
    named = re.search(r"This set goes with lessons (.*)", source.read_text(encoding="utf-8"))
    return re.findall(r"\d\d", named[1]) if named else [source.name[:2]]


def test_each_lesson_from_01_to_14_has_one_set():
    covered = sorted(lesson for source in SOURCES.values() for lesson in lessons_of(source))
    assert covered == [f"{number:02}" for number in range(1, 15)]


@each_set
def test_a_set_is_named_after_the_last_lesson_that_it_needs(name):
    (lesson,) = (ROOT / "notebooks/src").glob(f"{max(lessons_of(SOURCES[name]))}_*.py")
    assert SOURCES[name].name == lesson.name


@each_set
@pytest.mark.slow
def test_the_solutions_earn_all_twenty_points(name):
    cells = graded_cells(name)
    assert sum(cell.metadata.nbgrader.points for cell in cells) == 20
    assert 3 <= len({problem_of(cell.id) for cell in cells}) <= 5
    assert all(re.search(HIDDEN, cell.source, re.DOTALL) for cell in cells)
    assert lost_points(name) == []


@each_set
def test_the_headings_state_the_points(name):
    notebook, cells = teachers_version(SOURCES[name]), graded_cells(name)
    assert all(problems(notebook)[cell.id] == problem_of(cell.id) for cell in cells)
    text = "\n".join(cell.source for cell in notebook.cells)
    stated = dict(re.findall(r"^## (\d)\..*\((\d+) points\)$", text, re.MULTILINE))
    assert f"**{len(stated)} problems, 20 points.**" in text
    for number, points in stated.items():
        tests = [cell for cell in cells if problem_of(cell.id) == f"problem {number}"]
        assert int(points) == sum(cell.metadata.nbgrader.points for cell in tests)


@each_set
def test_no_answers_earn_nothing(name):
    def blank(answer):
        return re.sub(SOLUTION, "raise NotImplementedError", answer, flags=re.DOTALL)

    assert lost_points(name, blank) == [cell.id for cell in graded_cells(name)]


@pytest.mark.parametrize(("number", "problem", "right", "wrong"), SLIPS)
@pytest.mark.slow
def test_a_slip_loses_points(number, problem, right, wrong):
    assert lost_points(
        f"problems_{number:02}", lambda a: a.replace(right, wrong), f"problem {problem}"
    )


@pytest.mark.parametrize(
    ("number", "problem", "function"), OTHER_WAYS, ids=lambda value: str(value).split("(")[0]
)
@pytest.mark.slow
def test_another_right_answer_loses_nothing(number, problem, function):
    opening, replaced = function.split("(")[0] + "(", []

    def in_their_way(answer):
        if not answer.startswith(opening):
            return answer
        replaced.append(answer)
        return function

    assert lost_points(f"problems_{number:02}", in_their_way, f"problem {problem}") == []
    assert len(replaced) == 1


@each_set
@pytest.mark.slow
def test_the_faulty_function_is_no_answer(name):
    (faulty,) = re.findall(r"def faulty_(\w+)", SOURCES[name].read_text(encoding="utf-8"))
    (cell,) = (c for c in teachers_version(SOURCES[name]).cells if f"def {faulty}(" in c.source)
    assert lost_points(name, lambda answer: f"{faulty} = faulty_{faulty}", problem_of(cell.id))
