import dataclasses
import io
import sys
import unicodedata

import pytest
import torch
from pictures_on_disk import BLUE, RED, halves, put
from PIL import Image

import diffusion_lib as dl
from diffusion_lib.cli import main
from diffusion_lib.data import folder as folders
from diffusion_lib.data import read_folder
from diffusion_lib.models.conditions import Classes
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.trainer.examples import examples_of
from diffusion_lib.trainer.methods import prepare
from diffusion_lib.trainer.run import Job


def test_a_messy_folder(tmp_path):
    cafe = unicodedata.normalize("NFD", "café noir")
    for name in f"{cafe}/a.png", "10/deep/er/b.png", "2/c.png", "loose.png", ".thumbnails/d.png":
        put(tmp_path / name)
    put(tmp_path / "2/no suffix", format="png")
    for name in ".DS_Store", "2/._c.png", "2/Thumbs.db", "2/notes.txt", "2/empty.jpg", "2/new.heic":
        (tmp_path / name).write_bytes(b"")
    put(tmp_path / "__MACOSX/2/c.png")
    put(cut := tmp_path / "2/cut.jpg", Image.effect_noise((200, 200), 50))
    cut.write_bytes(cut.read_bytes()[:3000])
    (tmp_path / "nothing here").mkdir()

    pictures = read_folder(tmp_path)
    assert pictures.classes == ("2", "10", "café noir")
    assert pictures.labels.bincount().tolist() == [2, 1, 1, 1]
    left_out = {"notes.txt", "empty.jpg", "new.heic", "cut.jpg", "nothing here"}
    assert {p.name for p in pictures.skipped} == left_out
    said = folders.describe(pictures)
    assert all(path.name in said for path in pictures.skipped) and "no subfolder" in said
    assert Classes(pictures.classes).encode([cafe, 10, "2"]).tolist() == [2, 1, 0]

    recipe = dataclasses.replace(RECIPES["quick"], label_dropout=0.5)
    batch = prepare(recipe, Job(0, torch.device("cpu"), examples_of(pictures))).batches(0)
    assert len(batch.x0) == recipe.batch_size and set(batch.labels.tolist()) == {0, 1, 2, 3}
    assert batch.x0[0, :, 0, 0].tolist() == pytest.approx(
        [value / 127.5 - 1 for value in RED], abs=1e-6
    )


def test_a_model_learns_the_subfolders_names_and_is_caught_copying(
    tiny, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(RECIPES, "quick", dataclasses.replace(tiny, steps=150))
    put(tmp_path / "pets/red cat/a.png")
    put(tmp_path / "pets/dög/a.png", Image.new("RGB", (9, 9), BLUE))
    (tmp_path / "pets/dög/broken.png").write_bytes(b"?")
    assert main(["train", "--data", "pets", "--size", "8", "--out", "m"]) == 0
    said = capsys.readouterr().out
    assert "broken.png" in said and "40 of 40 samples are copies" in said
    images = dl.sample(dl.load("m"), ["red cat", "dög"], seed=0)
    assert images.shape == (2, 3, 8, 8) and images.mean((2, 3)).argmax(1).tolist() == [0, 2]
    assert main(["sample", "dög", "red cat", "--model", "m", "--out", "a.png"]) == 0
    assert main(["sample", "bird", "--model", "m", "--out", "b.png"]) == 1
    assert "choose from dög, red cat" in capsys.readouterr().err


def test_a_flat_folder_trains_without_labels_and_can_be_distilled(
    tiny, tiny_distillation, tmp_path
):
    put(tmp_path / "flat/a.png", halves().convert("L"))
    model = dl.train(tiny, tmp_path / "m", data=tmp_path / "flat")
    assert dl.sample(model, n=2).shape == (2, 1, 32, 32)
    with pytest.raises(ValueError, match="trained without labels"):
        dl.sample(model, ["cat"])
    recipe = dataclasses.replace(tiny_distillation, teacher=str(tmp_path / "m"), steps=2)
    assert dl.sample(dl.train(recipe, tmp_path / "student"), n=2).shape == (2, 1, 32, 32)


def test_a_run_is_not_resumed_on_other_pictures(tiny, tmp_path):
    put(tmp_path / "data/a.png")
    prepare(tiny, Job(0, torch.device("cpu"), examples_of(tmp_path / "data"))).write(
        tmp_path / "m.resume"
    )
    put(tmp_path / "data/a.png", halves())
    with pytest.raises(ValueError, match="another recipe, seed or data"):
        dl.train(tiny, tmp_path / "m", data=tmp_path / "data")
    assert dl.train(tiny, tmp_path / "m", data=tmp_path / "data", overwrite=True).shape[0] == 3


def test_names_that_the_terminal_cannot_show_do_not_stop_training(tiny, tmp_path, monkeypatch):
    put(tmp_path / "data/猫/a.png")
    monkeypatch.setitem(RECIPES, "quick", dataclasses.replace(tiny, steps=1))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["train", "--data", str(tmp_path / "data"), "--out", str(tmp_path / "m")]) == 0
    assert dl.load(tmp_path / "m").classes == ("猫",)
