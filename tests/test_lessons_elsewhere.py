"""Lessons with a reader's own numbers, and on a GPU that rounds as TF32 does."""

import pytest
import torch
from lesson_cells import cell_with, code_of, needed_by

import diffusion_lib as dl

pytestmark = pytest.mark.slow


def run_up_to(lesson, text, edits):
    """The names after the cell that holds this text, and the cells that it needs, once edited."""
    cells, names = code_of(lesson), {}
    last = cell_with(text, cells)
    wanted = [*needed_by(last, cells), last]
    assert all(any(old in cell for cell in wanted) for old in edits)
    for cell in wanted:
        for old, new in edits.items():
            cell = cell.replace(old, new)
        exec(cell, names)
    return names


@pytest.mark.parametrize(
    "lesson, gap, limit, edits",
    [
        ("03", "twin_gap", 1e-3, {"same_start, 1000": "same_start, 1", "(4000, 2)": "(25, 2)"}),
        ("10", "euler_gap", 1e-4, {"steps=2500": "steps=1", "(3000, 2)": "(14, 2)"}),
    ],
)
def test_two_steps_that_are_equal_are_compared_without_tf32(monkeypatch, lesson, gap, limit, edits):
    def ten_bits(layer, inputs):
        return inputs[0].half().float()  # TF32 has float16's precision

    def load(name, device=None, real=dl.load):
        model = real(name, device="cpu")
        for layer in model.network.modules() if device != "cpu" else ():
            if isinstance(layer, torch.nn.Conv2d):
                layer.register_forward_pre_hook(ten_bits)
        return model

    monkeypatch.setattr(dl, "load", load)
    assert run_up_to(lesson, f"{gap} =", edits)[gap] < limit


def test_lesson_05_with_one_run_and_one_early_pause():
    edits = {"12, 16, range(1, 20, 2)": "1, 8, [1]"}
    assert run_up_to("05", "SHOWN =", edits)["futures"]["linear"].shape[:2] == (1, 1)
    assert run_up_to("05", "decided =", edits)["decided"] == {}


def test_lesson_09_with_ends_beyond_the_schedules():
    edits = {"high=20.0, low=0.1": "high=1e6, low=1e-4", "n=30": "n=1", "true_digits)": "0)"}
    misses = run_up_to("09", "misses =", edits | {"levels(200)": "levels(1)"})["misses"]
    assert torch.tensor(list(misses.values())).isfinite().all()


@pytest.mark.parametrize("times", [[350], [350] * 13])
def test_appendix_b_with_any_number_of_times(times):
    edits = {"TIMES = ": f"TIMES = {times}  # ", ":200]": ":1]"}
    assert len(run_up_to("B", "accuracies", edits)["accuracies"]) == len(times)
