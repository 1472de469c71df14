import dataclasses
import html
import re

import pytest
import torch
from controls import extremes
from PIL import Image

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.mlp import MLP
from diffusion_lib.models.checkpoints import SHIPPED
from diffusion_lib.show.workbench import FIRST, NO_LABEL


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_printed_code(pane):
    code, names = (
        html.unescape(re.search(r"<pre.*?>(.*)</pre>", pane.view.value, re.S)[1]),
        {"dl": dl},
    )
    exec(code, names)
    return names


def assert_reproduced(side):
    assert torch.equal(run_printed_code(side)["images"], side.states[-1].x), side.status.value


def greyed_out(side):
    return {knob for knob, control in side.controls.items() if control.disabled}


def test_both_sides_start_from_one_noise_and_count_their_calls():
    ground = show.playground()
    before = ground.a.states[0].x
    ground.seed.value = 2**32 - 1
    ground.b.controls["steps"].value = 3
    assert torch.equal(ground.a.states[0].x, ground.b.states[0].x)
    assert not torch.equal(ground.a.states[0].x, before)
    assert ground.a.status.value.startswith("16 network calls")
    assert ground.b.status.value.startswith("3 network calls")


@pytest.mark.slow
def test_the_printed_code_is_exact_at_every_extreme_and_for_every_model():
    side = show.playground("v-cosine").a
    side.controls["steps"].value = 3
    for knob in "steps", "eta", "guidance", "sampler":
        control, seen = side.controls[knob], []
        default = control.value
        for value in extremes(control):
            control.value = value
            assert_reproduced(side)
            seen.append(side.states[-1].x)
        assert not torch.equal(*seen) and len(side.states) <= 26
        control.value = default
    for side.controls["model"].value in SHIPPED:
        assert_reproduced(side)


def test_only_valid_combinations_are_offered(model):
    dl.save(dataclasses.replace(model, label_dropout=0.0), "no dropout.safetensors")
    ground = show.playground()
    side = ground.a
    side.controls["sampler"].value = "ddpm"
    side.controls["label"].value = NO_LABEL
    assert greyed_out(side) == {"eta", "guidance"}
    assert not {"eta", "guidance"} & {*ground.sweep.down.options, *ground.sweep.across.options}
    assert_reproduced(side)
    side.controls["label"].value = "7"
    side.controls["model"].value = "no dropout.safetensors"
    assert greyed_out(side) == {"eta", "guidance"}
    side.controls["model"].value = "mnist-1step"
    assert greyed_out(side) == {"sampler", "steps", "eta", "guidance"}
    assert side.status.value.startswith("1 network call,")


@pytest.mark.parametrize("name", ["v-cosine", "mnist-1step"])
@pytest.mark.parametrize("label", ["4", None])
def test_every_sweep_on_offer_asks_for_valid_settings(name, label):
    trial = dataclasses.replace(FIRST, model=name, label=label, steps=1)
    for setting in trial.sweep_values():
        other = "label" if setting == "seed" else "seed"
        column = [row[0].run(1).states[-1].x for row in trial.grid(setting, other)]
        assert len(column) > 1 and all(image.isfinite().all() for image in column)


def test_saving_replaces_nothing(tmp_path):
    (tmp_path / "playground-1.png").write_text("precious")
    ground = show.playground("v-cosine")
    ground.a.controls["steps"].value = 4
    ground.sweep.across.value = "eta"
    sweep, save = ground.sweep.widget.children[0].children[2:]
    save.click()
    assert "press Sweep first" in ground.sweep.status.value
    for button in *ground.a.savers, sweep, save:
        button.click()
    assert (tmp_path / "playground-1.png").read_text() == "precious"
    assert Image.open("playground-2.png").size == (4 * 118, 4 * 28)
    assert Image.open("playground-1.gif").n_frames == 5
    assert (
        Image.open("sweep-1.png").tobytes()
        == run_printed_code(ground.sweep)["picture"].image.tobytes()
    )


@pytest.mark.parametrize("content", ["cut", "points"])
def test_an_unusable_checkpoint_is_named_and_nothing_breaks(content, model, tmp_path):
    dl.save(dl.Model(MLP(), model.schedule, model.target, (2,)), "bad.safetensors")
    if content == "cut":
        (tmp_path / "bad.safetensors").write_bytes(b"cut")
    side = show.playground("v-cosine").a
    side.controls["model"].value = "bad.safetensors"
    assert "✗ bad.safetensors" in side.status.value and not side.view.value
    assert all(button.disabled for button in side.savers)
    side.controls["model"].value = "flow"
    assert_reproduced(side)


def test_names_stay_text(model):
    name = "<b>$\\frac$'\")\nraise SystemExit #"
    dl.save(dataclasses.replace(model, classes=(name, *model.classes[1:])), "it's.safetensors")
    ground = show.playground("it's.safetensors")
    ground.a.controls["steps"].value = 1
    ground.a.controls["label"].value = name
    assert_reproduced(ground.a)
    ground.sweep.down.value = "label"
    ground.sweep.across.value = "eta"
    ground.sweep.draw()
    assert run_printed_code(ground.sweep)["picture"].image == ground.sweep.picture.image
    assert "<b>" not in ground.a.view.value + ground.sweep.view.value
