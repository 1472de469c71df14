"""Lesson 14 with other folders, on another day, and with or without its download."""

import itertools
import signal
import sys

import pytest
import torch
from controls import work
from lesson_cells import cell_with, code_of, needed_by
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_pre_hook

import diffusion_lib as dl
from diffusion_lib.data import write_shapes
from diffusion_lib.models.foreign import CIFAR, folder_of, read_config
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.runtime.stopping import Stopped
from diffusion_lib.trainer import progress

pytestmark = pytest.mark.slow
CELLS = code_of("14")
TRAINING, BROWSING = cell_with("steps=STEPS", CELLS), cell_with("show.explore", CELLS)


@pytest.fixture(autouse=True)
def in_a_working_copy(tmp_path, monkeypatch, tiny):
    monkeypatch.setitem(RECIPES, "quick", tiny)
    (tmp_path / "my-course").mkdir()
    monkeypatch.chdir(tmp_path / "my-course")


def opened(folder, size=8, steps=1):
    """The names of a new kernel, after the first cell."""
    names, first = {}, CELLS[0].replace("FOLDER = None", f"FOLDER = {str(folder)!r}")
    exec(first.replace("SIZE, STEPS = ", f"SIZE, STEPS = {size}, {steps}  # "), names)
    return names


def trained(folder, **settings):
    exec(TRAINING, names := opened(folder, **settings))
    return names


def test_each_set_of_pictures_and_settings_has_its_own_model_and_is_trained_once(tmp_path):
    def models():
        return {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("*/*.safetensors")}

    fruit, boxes = (write_shapes(tmp_path / name / "train", 6) for name in ("fruit", "boxes"))
    (boxes / "disc").rename(boxes / "crate")
    assert trained(fruit)["mine"].classes[0] == "disc"
    first = models()
    assert trained(boxes)["mine"].classes[0] == "crate"
    assert trained(fruit)["mine"].classes[0] == "disc" and len(models()) == 2
    assert trained(fruit, size=10)["mine"].shape == (3, 10, 10)
    trained(fruit, steps=2)
    Image.new("RGB", (64, 64), "red").save(fruit / "disc/0.png")
    trained(fruit)
    assert len(models()) == 5 and first.items() < models().items()


def test_a_stopped_run_is_no_model_and_goes_on_in_a_new_kernel(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SAVE_EVERY", 0)

    def interrupt(optimizer, *_):
        if next(counted) == 25:
            signal.raise_signal(signal.SIGINT)

    counted, folder = itertools.count(1), write_shapes(tmp_path / "shapes", 6)
    with register_optimizer_step_pre_hook(interrupt), pytest.raises(Stopped):
        trained(folder, steps=30)
    assert not list(tmp_path.glob("*/*.safetensors"))
    trained(folder, steps=30)
    assert "Going on from step" in capsys.readouterr().out


@pytest.mark.parametrize("subfolders", [[""], ["cat"], ["cat", "dog"]])
def test_every_control_does_something(tmp_path, subfolders):
    for number, name in enumerate(subfolders):
        (tmp_path / "pets" / name).mkdir(parents=True)
        Image.effect_noise((8, 8), 50).save(tmp_path / "pets" / name / f"{number}.png")
    names = trained(tmp_path / "pets", steps=5)
    setup, last_line = BROWSING.rsplit("\n", 1)
    exec(setup, names)
    explorer = eval(last_line, names)
    assert list(explorer.controls) == ["label", "guidance"] * (len(subfolders) > 1)
    work(explorer)


def after_the_comparison(tmp_path):
    comparison, names = cell_with("twin_gap =", CELLS), opened(write_shapes(tmp_path / "shapes", 3))
    for cell in [*needed_by(comparison, CELLS)[1:], comparison]:
        exec(cell, names)
    return names


def test_its_claims_about_the_published_network(tmp_path, capsys):
    names = after_the_comparison(tmp_path)
    if not (unet := names["unet"]):
        pytest.skip(f"{CIFAR} is missing: {capsys.readouterr().out.splitlines()[-2]}")
    assert names["twin_gap"] < 1e-3 and unet.device.type == "cpu"
    assert round(sum(weight.numel() for weight in unet.parameters()) / 1e6) == 36
    assert "prediction_type" not in read_config(folder_of(CIFAR), "scheduler")
    model = dl.from_diffusers(CIFAR)
    assert model.target.name == "eps" and model.data_range == (-1, 1)
    assert torch.allclose(model.schedule.betas.float(), torch.linspace(1e-4, 0.02, 1000))


def test_without_the_published_network_it_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "diffusers", None)
    names = after_the_comparison(tmp_path)
    exec(cell_with("foreign_estimate.whose", CELLS), names)
    said = capsys.readouterr().out
    assert said.count(names["WITHOUT"]) == 2 and "sampled with" not in said
