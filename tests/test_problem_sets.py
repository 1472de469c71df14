"""The problems themselves, run in this process. test_grading.py takes them through nbgrader."""

import re

import pytest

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
]  # fmt: skip


def problem_of(name):
    """The cell 03-2-tests-1 belongs to problem 2."""
    return f"problem {name.split('-')[1]}"


def lost_points(name, change=lambda answer: answer, only=None):
    """Run the set, or one problem of it, with its answers changed. Which test cells fail?"""
    namespace, lost = {}, []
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


def test_there_is_one_for_each_lesson_of_part_1():
    lessons = sorted((ROOT / "notebooks/src").glob("0[1-6]*.py"))
    assert [source.name for source in SOURCES.values()] == [lesson.name for lesson in lessons]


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
        f"problems_0{number}", lambda a: a.replace(right, wrong), f"problem {problem}"
    )


@each_set
@pytest.mark.slow
def test_the_faulty_function_is_no_answer(name):
    (faulty,) = re.findall(r"def faulty_(\w+)", SOURCES[name].read_text(encoding="utf-8"))
    (cell,) = (c for c in teachers_version(SOURCES[name]).cells if f"def {faulty}(" in c.source)
    assert lost_points(name, lambda answer: f"{faulty} = faulty_{faulty}", problem_of(cell.id))
