"""Training loses nothing, whatever stops it."""

import dataclasses
import errno
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from mid_training import after_step, press_ctrl_c, stopped_after
from torch.testing import assert_close

import diffusion_lib as dl
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime.tensors import read_tensors
from diffusion_lib.trainer import progress, train


def assert_same_weights(a, b):
    assert_close(a.network.state_dict(), b.network.state_dict(), rtol=0, atol=0)


def fill_the_disk(descriptor):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("kind", ["muon", "adam", "distillation"])
def test_a_stopped_run_goes_on_to_the_same_weights(
    kind, tiny, tiny_distillation, tmp_path, monkeypatch
):
    distil = kind == "distillation"
    recipe = tiny_distillation if distil else dataclasses.replace(tiny, optimizer=kind)
    unbroken = dl.train(recipe, tmp_path / "a")
    with stopped_after(15):
        dl.train(recipe, tmp_path / "b")
    with pytest.raises(ValueError, match="another recipe, seed or data"):
        dl.train(recipe, tmp_path / "b", seed=1)
    after_step(monkeypatch, 5, press_ctrl_c)  # it must not start again from the beginning
    assert_same_weights(dl.train(recipe, tmp_path / "b"), unbroken)


def test_ctrl_c_keeps_the_step_that_it_lands_in(tiny, tmp_path, monkeypatch):
    after_step(monkeypatch, 7, lambda *_: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(progress, "SAVE_EVERY", 1000)
    with pytest.raises(KeyboardInterrupt, match="goes on"):
        dl.train(tiny, tmp_path / "m")
    assert read_tensors(tmp_path / "m.resume", "checkpoint")[1]["step"] == 7


@pytest.mark.parametrize("stage", ["report", "write_atomically", "serialised"])
def test_a_stop_after_the_last_step_loses_no_step(stage, tiny, tmp_path, monkeypatch):
    unbroken = dl.train(tiny, tmp_path / "a")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(train, stage, press_ctrl_c)
        dl.train(tiny, tmp_path / "b")
    after_step(monkeypatch, 20, press_ctrl_c)
    assert_same_weights(dl.train(tiny, tmp_path / "b"), unbroken)
    assert sorted(os.listdir(tmp_path)) == ["a", "a.png", "b", "b.png"]


COMMAND = """
import sys
from diffusion_lib.trainer import progress
from diffusion_lib.cli import main
from diffusion_lib.models.recipes import RECIPES, Recipe, Settings
RECIPES["quick"] = Recipe("quick", (8, 16), (1, 1), 150, 8, 3e-3, sampling=Settings(steps=1))
progress.SAVE_EVERY = 0
sys.exit(main(["train", "--out", sys.argv[1]]))
"""


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_the_command_survives_ctrl_c_and_then_kill_9(tmp_path):
    def start(name):
        return subprocess.Popen(
            [sys.executable, "-c", COMMAND, tmp_path / name],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as at a terminal
        )

    def saved_step():
        path = tmp_path / "b.resume"
        return read_tensors(path, "checkpoint")[1]["step"] if path.exists() else 0

    def stop_with(number):
        before, process = saved_step(), start("b")
        while saved_step() <= before and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        return process.communicate()[1], process.returncode

    said, status = stop_with(signal.SIGINT)
    assert status == 130 and b"same command goes on" in said and b"Traceback" not in said
    assert stop_with(signal.SIGKILL)[1] == -signal.SIGKILL and 20 <= saved_step() < 150
    for name in "a", "b":
        start(name).communicate()
    assert_same_weights(dl.load(tmp_path / "b"), dl.load(tmp_path / "a"))
    assert sorted(os.listdir(tmp_path)) == ["a", "a.png", "b", "b.png"]


def test_a_save_and_a_preview_do_not_disturb_training(tiny, tmp_path, monkeypatch, model):
    def preview(ema, network):
        so_far = dataclasses.replace(model, network=ema.network)
        dl.save(so_far, tmp_path / "preview")
        dl.sample(so_far, [1], steps=2)

    plain = dl.train(tiny, tmp_path / "a")
    after_step(monkeypatch, 10, preview)
    assert_same_weights(dl.train(tiny, tmp_path / "b"), plain)
    assert (tmp_path / "preview").exists()


@pytest.mark.parametrize("fault", ["NaN", "full disk"])
def test_a_fault_is_named_and_the_last_good_state_is_kept(fault, tiny, tmp_path, monkeypatch):
    def strike(ema, network):
        if fault == "NaN":
            network.stem.bias.data.fill_(torch.nan)
        else:
            patch.setattr(os, "fsync", fill_the_disk)

    reason = "loss became nan by step 20.*m.resume" if fault == "NaN" else "No space left"
    with monkeypatch.context() as patch, pytest.raises(ValueError, match=reason):
        after_step(patch, 12, strike)
        dl.train(tiny, tmp_path / "m")
    assert os.listdir(tmp_path) == ["m.resume"]
    assert dl.sample(dl.load(tmp_path / "m.resume"), [1]).isfinite().all()
    assert_same_weights(dl.train(tiny, tmp_path / "m"), dl.train(tiny, tmp_path / "unbroken"))


@pytest.mark.parametrize("name", ["m", "m.png"])
def test_a_file_is_replaced_only_when_asked(name, tiny, tmp_path):
    (tmp_path / name).write_text("precious")
    with pytest.raises(ValueError, match="exists"):
        dl.train(tiny, tmp_path / "m")
    assert (tmp_path / name).read_text() == "precious"
    assert dl.train(tiny, tmp_path / "m", overwrite=True).training["recipe"]["steps"] == 20


def test_a_full_disk_keeps_the_old_file(model, tmp_path, monkeypatch):
    (out := tmp_path / "m").write_text("precious")
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(ValueError, match="No space left"):
        dl.save(model, out, overwrite=True)
    assert os.listdir(tmp_path) == ["m"] and out.read_text() == "precious"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label_dropout": 0, "sampling": Settings(guidance=2)}, "without label dropout"),
        ({"sampling": Settings("dimm")}, "no sampler 'dimm'"),
        ({"sampling": Settings(steps=0)}, "sampling steps"),
        ({"sampling": Settings(eta=2)}, "eta must be"),
    ],
)
def test_settings_that_cannot_sample_are_refused_before_training(change, message, tiny, tmp_path):
    with pytest.raises(ValueError, match=message):
        dl.train(dataclasses.replace(tiny, **change), tmp_path / "m")
    assert not list(tmp_path.iterdir())
