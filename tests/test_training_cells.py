"""Lessons used out of order: stopped, run again and edited, in a real kernel, with few steps."""

import re
from collections import Counter

import pytest
from jupyter_client.manager import start_new_kernel
from lesson_cells import Kernel, cell_with, code_of, names, needed_by, notebook_of, with_steps
from solutions import exercises

from authoring.notebooks import SOURCES

# Counts the optimizers' steps. Inside step number `hold`, it waits to be interrupted.
PROBE = """
import pathlib, time, types, torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
torch.probe = probe = types.SimpleNamespace(steps=0, hold=None)

def count(optimizer, *_, probe=probe, go=pathlib.Path({go!r}), sleep=time.sleep):
    probe.steps += 1
    if probe.steps == probe.hold:
        print("inside a step", flush=True)
        while not go.exists():
            sleep(0.01)
        go.unlink()

register_optimizer_step_pre_hook(count)
"""
SMALLER = {
    "mnist()": 'mnist("test")',
    "levels(15)": "levels(1)",
    "10_000": "100",
    "n=3000": "n=10",
    "n=1000": "n=10",
}
FORGET = "from diffusion_lib.course import resuming; resuming.finished.clear()"


class Reader(Kernel):
    def steps_in(self, *cells):
        """How many steps these cells take, and the last one's outcome."""
        outcome = self.run("torch.probe.steps, torch.probe.hold = 0, None", *cells)
        return int(self.value("torch.probe.steps")), outcome

    def stop(self, cell, step):
        """Press ■ inside that step, during Run All. Return the steps taken."""

        def press(text):
            if "inside a step" in text:
                self.manager.interrupt_kernel()
                self.go.touch()

        self.run(f"torch.probe.steps, torch.probe.hold = 0, {step}")
        stopped, later = self.queue(cell, "print('later')", on_print=press)
        assert (stopped.status, later.status) == ("error", "aborted")
        (sentence,) = stopped.traceback
        assert re.fullmatch(r"Stopped[^\n]* again[^\n]*", sentence)
        while self.queue("pass")[0].status == "aborted":  # the kernel is still emptying its queue
            pass
        return int(self.value("torch.probe.steps"))

    def checksum(self, expression):
        self.run("from diffusion_lib.course.ingredients import checksum")
        return self.value(f"checksum(({expression}), globals())")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    manager, client = start_new_kernel(startup_timeout=300)
    kernel = Reader(manager, client)
    kernel.go = tmp_path_factory.mktemp("signals") / "go"
    kernel.run(PROBE.format(go=str(kernel.go)))
    yield kernel
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def reader(kernel, tmp_path):
    kernel.run("%reset -f", f"import os, torch; os.chdir({str(tmp_path)!r})", FORGET)
    return kernel


def shrunken(lesson):
    """Its cells, with less data and fewer samples."""
    cells = code_of(lesson)
    for large, small in SMALLER.items():
        cells = [cell.replace(large, small) for cell in cells]
    return cells


def solutions(lesson):
    """Each exercise's name, with its cell as it is once solved."""
    return {
        cell.source.splitlines()[-1].split()[0]: solution + cell.source.splitlines()[-1]
        for cell, solution in exercises(notebook_of(lesson))
    }


@pytest.mark.parametrize(
    "lesson, call, result, exercise, credit",
    [
        ("02", "train(steps=", "learned, test_losses", "noise_loss", "your loss"),
        ("04", "STEPS = ", "v_network, eps_network", "v_loss", "your loss"),
        ("06", "train(p, steps=", "networks", "hide_labels", "your dropout"),
        ("07", "train(STEPS)", "average, losses, previews", "ema_update", "your EMA"),
        ("07", "four_runs(steps=", "runs", None, None),
        ("10", "train(steps=", "network, losses", "flow_pair", "your target"),
        ("12", "train(critic_loss, steps=", "snapshots", "student_loss", "with your loss"),
        ("15", "learn(points", "learn(points, steps=5)", "make_alpha_bars", "your schedule"),
        ("15", "learn_digits(steps=", "digit_network", "train", "your loop"),
    ],
)
def test_a_training_cell(reader, lesson, call, result, exercise, credit):
    cells = shrunken(lesson)
    original = cell_with(call, cells)
    earlier = needed_by(original, cells)
    reader.run(*(with_steps(2, cell) if "@resumable" in cell else cell for cell in earlier))
    cell = with_steps(5, original)
    steps, first = reader.steps_in(cell)
    unstopped = reader.checksum(result)
    assert steps >= 5 and not re.search(r"\byour\b", first.printed + first.pictures)

    reader.run(FORGET)
    before = reader.stop(cell, 2)
    after, resumed = reader.steps_in(cell)
    assert 0 < before < steps == before + after and reader.checksum(result) == unstopped
    assert resumed.pictures or not first.pictures

    taken, again = reader.steps_in(cell)
    assert taken == 0 and reader.checksum(result) == unstopped
    assert again.pictures or not first.pictures

    if exercise:
        reader.run(FORGET)
        reader.stop(cell, 2)  # a run that the library's answer began is not finished by yours
        reader.run(solutions(lesson)[exercise])
        taken, solved = reader.steps_in(cell)
        assert taken == steps and credit in solved.printed + solved.pictures

    reader.run(with_steps(1, original))


def test_lesson_07_shows_and_saves_only_finished_models_and_each_once(reader, tmp_path):
    cells = shrunken("07")
    training, saving = cell_with("train(STEPS)", cells), cell_with("dl.save", cells)
    reader.run(*needed_by(training, cells))
    reader.stop(with_steps(2, training), 1)
    assert reader.queue(saving)[0].status == "error" and not list(tmp_path.iterdir())
    for count, steps in enumerate([2, 1], 1):
        reader.run(with_steps(steps, training), cell_with("previews.values()", cells))
        reader.run(saving, saving)
        assert len(list(tmp_path.iterdir())) == count
    four_runs = cell_with("four_runs", cells)
    reader.run(*needed_by(four_runs, cells))
    reader.run(with_steps(1, four_runs), cell_with("cut off at 10", cells))


def test_an_interrupt_after_the_training_is_one_sentence_until_the_cell_ends(reader):
    reader.run("import signal\nfrom diffusion_lib.course import resumable")
    interrupt = "signal.raise_signal(signal.SIGINT)"
    (stopped,) = reader.queue(f"resumable(lambda: 1)()\n{interrupt}")
    assert stopped.traceback == ["Stopped: run this cell again to go on."]
    assert reader.value("signal.getsignal(signal.SIGINT) is signal.default_int_handler") == "True"


@pytest.mark.parametrize("lesson", [source.stem for source in SOURCES])
def test_no_cell_rebinds_a_name_and_every_training_can_be_stopped(lesson):
    cells = code_of(lesson)
    later = "\n".join(cells[1:]).splitlines()  # to repeat an import is harmless
    first = [line for line in cells[0].splitlines() if "import " not in line or line not in later]
    bound = Counter(name for cell in ["\n".join(first), *cells[1:]] for name in names(cell)[0])
    assert not [name for name, count in bound.items() if count > 1]
    for cell in (cell for cell in cells if "show.explore(" not in cell):  # it answers ■ itself
        assert not re.search(r"\bfit\(", cell) or ("stoppable(" in cell and "@resumable" in cell)
