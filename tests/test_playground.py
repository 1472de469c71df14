import ast
import copy
import dataclasses
import html
import re

import pytest
import torch
from controls import extremes
from ipywidgets import BoundedIntText
from matplotlib.figure import Figure
from PIL import Image

import diffusion_lib as dl
from authoring import ROOT
from authoring.notebooks import read_source
from diffusion_lib import show
from diffusion_lib.models.checkpoints import SHIPPED
from diffusion_lib.models.codecs import Rescaled
from diffusion_lib.models.conditions import Vectors
from diffusion_lib.models.settings import Settings
from diffusion_lib.schedules import cosine
from diffusion_lib.show.workbench import FIRST, NO_LABEL, Side, SweepPane
from diffusion_lib.targets import V

pytestmark = pytest.mark.usefixtures("elsewhere")


def paste(pane, **names):
    """Run the printed code as a cell. What the cell shows is under "shown"."""
    code = html.unescape(re.search(r"<pre.*?>(.*)</pre>", pane.view.value, re.S)[1])
    *lines, last = code.split("\n")
    exec("\n".join(lines), names)
    return names | {"shown": eval(last, names)}


def assert_reproduced(side, **names):
    pasted = paste(side, **names)
    assert torch.equal(pasted[side.trial.view.noun], side.outcome.noisy[-1]), side.status.value
    assert pasted["shown"].image == side.picture.image


class Shrink(torch.nn.Module):
    """A network of the user's own, for samples of any shape."""

    def forward(self, x, t, labels):
        return 0.1 * x


def own_model(shape, **parts):
    return dl.Model(Shrink(), cosine(), V, shape, **parts)


def greyed_out(side):
    shown = {knob: c for knob, c in side.controls.items() if c.layout.display != "none"}
    return {knob for knob, control in shown.items() if control.disabled}


def test_both_sides_start_from_one_noise_and_count_their_calls():
    ground = show.playground()
    before = ground.a.outcome.noisy[0]
    ground.seed.value = 2**32 - 1
    ground.b.controls["steps"].value = 3
    assert torch.equal(ground.a.outcome.noisy[0], ground.b.outcome.noisy[0])
    assert not torch.equal(ground.a.outcome.noisy[0], before)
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
            seen.append(side.outcome.noisy[-1])
        assert not torch.equal(*seen) and len(side.outcome.noisy) <= 26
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
        column = [row[0].run(1).noisy[-1] for row in trial.grid(setting, other)]
        assert len(column) > 1 and all(image.isfinite().all() for image in column)


@pytest.mark.slow
def test_saving_replaces_nothing(tmp_path):
    (tmp_path / "playground-1.png").write_text("precious")
    ground = show.playground("v-cosine")
    ground.a.controls["steps"].value = 4
    ground.sweep.across.value = "eta"
    sweep, save = ground.sweep.start, ground.sweep.saver
    save.click()
    assert "press Sweep first" in ground.sweep.status.value
    for button in *ground.a.savers, sweep, save:
        button.click()
    assert (tmp_path / "playground-1.png").read_text() == "precious"
    assert Image.open("playground-2.png").size == (4 * 118, 4 * 28)
    assert Image.open("playground-1.gif").n_frames == 5
    assert Image.open("sweep-1.png").tobytes() == paste(ground.sweep)["shown"].image.tobytes()


@pytest.mark.parametrize("reason", ["cut short", "Shrink"])
def test_an_unusable_checkpoint_is_named_and_nothing_breaks(reason, tmp_path):
    dl.save(own_model((2,)), "bad.safetensors")
    if reason == "cut short":
        (tmp_path / "bad.safetensors").write_bytes(b"cut")
    ground = show.playground(own_model((1, 8, 8)))
    side, sweep = ground.a, ground.sweep
    sweep.start.click()
    side.controls["model"].value = "bad.safetensors"
    assert "✗ bad.safetensors" in side.status.value and not side.view.value
    assert reason in side.status.value and all(button.disabled for button in side.savers)
    sweep.start.click()
    assert sweep.status.value == side.status.value and not sweep.view.value
    side.controls["model"].value = "flow"
    assert_reproduced(side)


def test_a_sweep_of_other_settings_says_so_and_is_not_saved(tmp_path):
    ground = show.playground(own_model((1, 8, 8)))
    ground.sweep.start.click()
    for ground.seed.value, outdated in (1, True), (0, False), (2, True):
        assert ("earlier settings" in ground.sweep.status.value) == outdated
    ground.sweep.saver.click()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("shape", [(1,), (2,), (200,), (2, 3), (4, 8, 8), (3, 96, 96)], ids=str)
def test_any_model_opens_and_its_code_draws_the_same(shape):
    """200 columns and 96 pixels take several batches."""
    model = own_model(shape)
    side = Side("A", dataclasses.replace(FIRST, model=model, steps=2), BoundedIntText())
    assert side.outcome.noisy[0].shape == (4 if len(shape) == 3 else 500, *shape)
    assert len(side.outcome.noisy) == 3 and greyed_out(side) == {"label", "guidance"}
    assert_reproduced(side, model=model)
    assert side.trial.view.note == {
        (200,): "the first 2 of 200 columns",
        (2, 3): "the first 2 of 6 columns",
    }.get(shape, "")


@pytest.mark.slow
def test_rows_are_shown_swept_and_saved_in_their_own_units():
    codec = Rescaled.standardising(5000 + torch.randn(50, 2))
    model = own_model((2,), codec=codec, condition=Vectors(3), label_dropout=0.1)
    side = Side("A", dataclasses.replace(FIRST, model=model, steps=2), BoundedIntText())
    assert all((frame - 5000).abs().max() < 10 for frame in side.outcome.noisy)
    axes = Figure().subplots()
    side.trial.view.panel(side.outcome.noisy[0], side.outcome.noisy[-1])(axes)
    assert 4990 < axes.get_xlim()[0] < axes.get_xlim()[1] < 5010
    assert_reproduced(side, model=model)
    side.save_gif()
    assert Image.open("playground-1.gif").n_frames == 3
    sweep = SweepPane(side)
    sweep.down.value, sweep.across.value = "sampler", "eta"
    sweep.start.click()
    assert paste(sweep, model=model)["shown"].image == sweep.picture.image


@pytest.mark.parametrize("own", [1.3, 4.0])
def test_autoguidance_starts_where_sample_does_for_each_model(own, model):
    early, defaults = copy.deepcopy(model.network), Settings("dpmpp2m", 2, 1.0, autoguidance=own)
    early.stem.weight.mul_(0.9)
    dl.save(dataclasses.replace(model, early=early, defaults=defaults), "a.safetensors")
    side = Side("A", dataclasses.replace(FIRST, model="v-cosine", steps=2), BoundedIntText())
    slider, plain = side.controls["autoguidance"], side.outcome.noisy[-1]
    assert slider.layout.display == "none" and "autoguidance" not in side.view.value

    side.controls["model"].value = "a.safetensors"
    expected = dl.sample(dl.load("a.safetensors"), "4", n=4, seed=0)
    assert torch.equal(side.outcome.noisy[-1], expected) and not torch.equal(expected, plain)
    assert slider.value == own and not slider.disabled and slider.layout.display is None
    assert side.status.value.startswith("4 network calls")
    assert "autoguidance" in side.trial.sweep_values()
    assert_reproduced(side)

    slider.value = 1
    assert torch.equal(side.outcome.noisy[-1], plain) and "autoguidance=1.0" in repr(side.trial)
    assert_reproduced(side)


def test_a_model_that_cannot_draw_unprompted_says_why():
    with pytest.raises(ValueError, match="never saw the null label"):
        show.playground(own_model((2,), condition=Vectors(3)))


@pytest.mark.slow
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
    assert paste(ground.sweep)["shown"].image == ground.sweep.picture.image
    assert "<b>" not in ground.a.view.value + ground.sweep.view.value


def test_the_notebooks_last_cell_is_the_printed_code():
    cell = read_source(ROOT / "notebooks/src/playground.py").cells[-1].source
    assert ast.dump(ast.parse(cell)) == ast.dump(ast.parse(FIRST.code(4)))
