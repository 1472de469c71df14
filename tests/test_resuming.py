"""`resumable` itself. test_training_cells.py tries it in the lessons, with a real kernel."""

import itertools
import signal
import sys

import pytest
import torch

from diffusion_lib.course import resuming
from diffusion_lib.runtime import stopping
from diffusion_lib.runtime.stopping import Stopped

SETUP = """
import functools, signal
import numpy as np
import torch
from diffusion_lib.course import may_stop, resumable, stoppable
from diffusion_lib.schedules import cosine
from diffusion_lib.training import fit

RATE, data, shift, schedule = 0.1, torch.ones(4, 2), np.zeros(2000), cosine()
power = functools.partial(torch.pow, exponent=2)

def error(answer):
    return power(answer - float(shift[1000])).mean() * schedule.alpha_bars[5]

class Network(torch.nn.Linear):
    def forward(self, x):
        return error(super().forward(x + torch.randn_like(x)))
"""
TRAINING = """
@resumable
def train(steps):
    network, losses = Network(2, 1), []
    optimizer = torch.optim.Adam(network.parameters())
    batches, rate = lambda _: data, lambda _: RATE
    for loss in fit(network, Network.__call__, batches, optimizer, rate, stoppable(steps)):
        losses.append(float(loss))
    return network, losses
"""


@pytest.fixture
def notebook(monkeypatch):
    monkeypatch.setattr(resuming, "paused", {})
    monkeypatch.setattr(resuming, "finished", {})
    names = {"__name__": "__main__"}
    exec(SETUP + TRAINING, names)
    return names


def interrupt_at_line(number):
    """A trace function that sends Ctrl-C before the nth line of the training, or of Adam."""
    count = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.endswith(("<string>", "training.py", "adam.py")):
            return None
        if event == "line" and next(count) == number:
            signal.raise_signal(signal.SIGINT)
        return trace

    return trace


@pytest.mark.slow
def test_wherever_the_interrupt_lands_the_run_ends_as_if_it_had_not(notebook):
    network, losses = notebook["train"](2)
    tracer, handler = sys.gettrace(), signal.getsignal(signal.SIGINT)
    for line in itertools.count(step=5):
        resuming.finished.clear()
        sys.settrace(interrupt_at_line(line))
        try:
            notebook["train"](2)
            break  # the run has fewer lines than that
        except Stopped as stop:
            assert str(stop).endswith("run this cell again to go on.")
        finally:
            sys.settrace(tracer)
        assert torch.is_grad_enabled() and signal.getsignal(signal.SIGINT) is handler
        torch.randn(3)  # another cell
        resumed, its_losses = notebook["train"](2)
        assert its_losses == losses and torch.equal(resumed.weight, network.weight)
    assert line > 200


@pytest.mark.parametrize(
    "cell",
    [
        "RATE = 0.2",
        "data[3, 1] = 0",
        "shift[1000] = 1",
        "power = functools.partial(torch.pow, exponent=4)",
        "def error(answer): return answer.abs().mean()",
        "Network.forward = lambda self, x: self.weight.sum()",
        "from diffusion_lib.schedules import linear; schedule = linear()",
        "torch.manual_seed(1)",
        TRAINING.replace("Adam", "RMSprop"),
    ],
)
def test_a_change_to_anything_that_it_reads_starts_a_new_run(notebook, cell):
    _, losses = notebook["train"](3)
    exec(cell, notebook)
    assert notebook["train"](3)[1] != losses


@pytest.mark.parametrize(
    "cell",
    [
        SETUP + TRAINING,
        "# a comment\n" + SETUP + TRAINING,
        "# a comment\n" + TRAINING,
        "parameters = losses = 1",
        "torch.rand(1)",
    ],
)
def test_other_cells_leave_a_finished_run_alone(notebook, cell, capsys):
    result = notebook["train"](3)
    exec(cell, notebook)
    assert notebook["train"](3) is result and "Nothing has changed" in capsys.readouterr().out


def test_a_result_that_was_spoilt_is_trained_again(notebook):
    network, _ = notebook["train"](3)
    weight = network.weight.detach().clone()
    torch.nn.init.zeros_(network.weight)
    assert torch.equal(notebook["train"](3)[0].weight, weight)


def test_a_run_that_fills_a_global_list_fills_it_again(notebook):
    for _ in range(2):
        exec("seen = []\nresumable(lambda: seen.extend(stoppable(2)))()", notebook)
        assert notebook["seen"] == [0, 1]


def test_an_error_is_shown_and_not_kept(notebook):
    for _ in range(2):
        with pytest.raises(ValueError, match="number of steps must be a whole number from 1"):
            notebook["train"](0)


def test_a_pause_under_no_grad_leaves_gradients_on_for_other_cells(notebook):
    source = """
@resumable
def train():
    with torch.no_grad():
        signal.raise_signal(signal.SIGINT)
        may_stop()
        return torch.is_grad_enabled()
"""
    exec(source, notebook)
    with pytest.raises(Stopped):
        notebook["train"]()
    assert torch.is_grad_enabled() and notebook["train"]() is False


@pytest.mark.parametrize("patience, words", [(1000, "to go on"), (-1, "to start afresh")])
def test_a_double_click_loses_nothing_and_a_later_one_ends_a_step_that_hangs(
    notebook, monkeypatch, patience, words
):
    monkeypatch.setattr(stopping, "PATIENCE", patience)
    exec("twice = resumable(lambda: [signal.raise_signal(signal.SIGINT) for _ in 'ab'])", notebook)
    with pytest.raises(Stopped, match=words):
        notebook["twice"]()
