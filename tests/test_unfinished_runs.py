"""An unfinished run goes on if it is the one that was asked for, and only then."""

import itertools
import types
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from mid_training import stopped_after

import diffusion_lib as dl
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime.tensors import read_tensors, serialised
from diffusion_lib.targets import EPS, X0
from diffusion_lib.trainer import methods, progress, sizing

PICTURES = torch.arange(256, dtype=torch.uint8).view(4, 1, 8, 8)
LACKING = {"today": [], "0.3.0": ["asked"], "0.2.0": ["asked", "edition"]}  # in a run's record


@pytest.fixture(autouse=True)
def small_and_steady(elsewhere, tiny, monkeypatch):
    """`quick` is tiny, a minute buys it a larger network, and the clock is steady."""
    monkeypatch.setitem(RECIPES, "quick", tiny)
    monkeypatch.setattr(sizing, "seconds_a_step", lambda recipe, job: 60 / 10_000)
    monkeypatch.setattr(
        progress, "time", types.SimpleNamespace(monotonic=itertools.count().__next__)
    )


def train(recipe="quick", **options):
    data = {"data": PICTURES} if RECIPES.get(recipe, recipe).takes_data else {}
    return dl.train(recipe, "m", device="cpu", **data, **options)


def leave_unfinished(recipe="quick", release="today", step=11, **options):
    with stopped_after(step):
        train(recipe, **options)
    tensors, description = read_tensors(Path("m.resume"), "checkpoint")
    for key in LACKING[release]:
        del description["training"][key]
    Path("m.resume").write_bytes(serialised("checkpoint", tensors, description))
    return description["training"]["recipe"]


def assert_goes_on(capsys, recipe="quick", **options):
    with stopped_after(21):
        train(recipe, **options)
    assert "Going on from step 10 " in capsys.readouterr().out


@pytest.mark.parametrize("minutes", [None, 1])
@pytest.mark.parametrize(
    "change",
    [
        {"learning_rate": 4e-3},  # which a minute's resizing gives too
        {"widths": (8, 8)},
        {"batch_size": 4},
        {"weight_decay": 0.5},
        {"sampling": Settings("ddim", 3)},
        {"target": "eps"},
    ],
    ids=lambda change: [*change][0],
)
def test_a_changed_field_is_refused_by_name(change, minutes, tiny):
    leave_unfinished(minutes=minutes)
    with pytest.raises(ValueError, match=f"differs: recipe's {[*change][0]} was"):
        train(replace(tiny, **change), minutes=minutes)


@pytest.mark.parametrize("release", ["today", "0.3.0"])
def test_a_resized_run_goes_on_whatever_its_steps(release, tiny, capsys):
    stored = leave_unfinished(release=release, minutes=1)
    assert (stored["widths"], stored["learning_rate"]) == ([48, 96], 4e-3)
    with pytest.raises(ValueError, match="weight_decay was 0.05, and is 0.5"):
        train(replace(tiny, weight_decay=0.5), minutes=1)
    assert_goes_on(capsys, replace(tiny, steps=7), minutes=1)


def test_resizing_keeps_the_fields_that_were_set(tiny):
    stored = leave_unfinished(replace(tiny, learning_rate=1e-3), minutes=1)
    assert (stored["widths"], stored["learning_rate"]) == ([48, 96], 1e-3)


@pytest.mark.parametrize("name", ["gpu", "matched", "1step-gpu"])
@pytest.mark.parametrize(
    ("release", "minutes"), [*itertools.product(LACKING, [None]), ("today", 1), ("0.3.0", 1)]
)
def test_a_run_keeps_its_recipe_through_two_sittings_after_the_named_one_changes(
    name, release, minutes, tiny, monkeypatch, capsys
):
    old, options = replace(tiny, name=name, steps=30), {"minutes": minutes}
    if name == "1step-gpu":
        options["teacher"] = "teacher"
        dl.train(replace(tiny, steps=1), "teacher", data=PICTURES)
        old = replace(RECIPES[name], steps=30, batch_size=2, compile=False)
    monkeypatch.setitem(RECIPES, name, old)
    leave_unfinished(name, release, **options)
    monkeypatch.setitem(RECIPES, name, replace(old, steps=5, batch_size=4, learning_rate=0.1))
    assert_goes_on(capsys, name, **options)
    stored = leave_unfinished(name, step=22, **options)
    assert "Going on from step 20 " in capsys.readouterr().out
    assert (stored["batch_size"], stored["learning_rate"]) == (old.batch_size, old.learning_rate)


def test_a_field_that_was_set_is_remembered_when_the_named_recipe_changes(tiny, monkeypatch):
    leave_unfinished(replace(tiny, steps=25))
    monkeypatch.setitem(RECIPES, "quick", newer := replace(tiny, widths=(8, 8)))
    with pytest.raises(ValueError, match="steps was 25, and is 20"):
        train()
    assert train(replace(newer, steps=25)).training["recipe"]["widths"] == [8, 16]


def test_another_method_is_refused_by_name():
    leave_unfinished()
    with pytest.raises(ValueError, match="recipe was quick, and is 1step"):
        train("1step")


def test_a_target_that_has_only_kept_its_name_is_refused():
    leave_unfinished(target=X0._replace(name="mine"))
    with pytest.raises(ValueError, match="differs: target"):
        train(target=EPS._replace(name="mine"))


@pytest.mark.parametrize("minutes", [None, 1])
def test_each_sitting_prepares_its_run_once(minutes, monkeypatch, capsys):
    prepared, prepare = [], methods.METHODS["from scratch"]
    monkeypatch.setitem(
        methods.METHODS, "from scratch", lambda *given: prepared.append(1) or prepare(*given)
    )
    leave_unfinished(longer := replace(RECIPES["quick"], steps=30), minutes=minutes)
    assert_goes_on(capsys, longer, minutes=minutes)
    assert len(prepared) == 2
