import dataclasses
import io
import os
import sys
import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image

import diffusion_lib as dl
from diffusion_lib.cli import main
from diffusion_lib.data import folder as folders
from diffusion_lib.data import mnist, read_folder, write_shapes
from diffusion_lib.models.copies import nearest
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.models.settings import label_indices
from diffusion_lib.trainer.prepare import prepare

RED, BLUE, WHITE = (200, 30, 30), (30, 30, 200), (255, 255, 255)


def put(path, picture=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture or Image.new("RGB", (20, 20), RED)).save(path, **options)


def halves(size=(40, 40)):
    """Red above blue."""
    picture = Image.new("RGB", size, BLUE)
    picture.paste(RED, (0, 0, size[0], size[1] // 2))
    return picture


def top_and_bottom(folder):
    (pixels,) = read_folder(folder, 16).pixels
    return pixels[:, 2, 8].tolist(), pixels[:, 13, 8].tolist()


@pytest.mark.parametrize(
    ("name", "mode", "size"),
    [
        ("a.jpg", "RGB", (4000, 3000)),
        ("A.JPEG", "RGB", (31, 77)),
        ("print.jpg", "CMYK", (40, 40)),
        ("print.TIF", "CMYK", (40, 40)),
        ("é è 猫.PNG", "P", (40, 40)),
        ("a.png", "RGBA", (6, 6)),
        ("a.webp", "RGB", (90, 40)),
        ("a.bmp", "RGB", (40, 40)),
        ("a.gif", "P", (40, 40)),
    ],
)
def test_any_usual_file_gives_the_same_picture(name, mode, size, tmp_path):
    put(tmp_path / name, halves(size).convert(mode, palette=Image.Palette.ADAPTIVE))
    top, bottom = top_and_bottom(tmp_path)
    assert top == pytest.approx(RED, abs=14) and bottom == pytest.approx(BLUE, abs=14)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize(("orientation", "stored"), [(6, 90), (3, 180), (8, 270)])
def test_a_phone_photo_is_turned_upright(orientation, stored, suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    put(tmp_path / f"a.{suffix}", halves((300, 400)).rotate(stored, expand=True), exif=exif)
    assert top_and_bottom(tmp_path)[0] == pytest.approx(RED, abs=14)


def test_a_wide_picture_is_cropped_and_not_squeezed(tmp_path):
    picture = Image.new("RGB", (300, 60), BLUE)
    picture.paste(RED, (100, 0, 200, 60))
    put(tmp_path / "a.png", picture)
    assert read_folder(tmp_path).pixels[0].flatten(1).unique(dim=1).T.tolist() == [list(RED)]


@pytest.mark.parametrize("mode", ["RGBA", "P", "RGB"])
def test_what_is_transparent_becomes_white(mode, tmp_path):
    if mode == "RGBA":
        picture, options = halves().convert(mode), {}
        picture.paste((0, 255, 0, 0), (0, 20, 40, 40))
    else:
        picture = halves().convert(mode, palette=Image.Palette.ADAPTIVE)
        options = {"transparency": picture.getpixel((0, 39))}
    put(tmp_path / "a.png", picture, **options)
    assert top_and_bottom(tmp_path) == (list(RED), list(WHITE))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("a.png", np.uint16(100 * 257)),
        ("a.tif", np.uint16(100 * 257)),
        ("a.tif", np.float32(100 / 255)),
    ],
)
def test_deep_greys_are_scaled_and_not_clipped(name, value, tmp_path):
    put(tmp_path / name, Image.fromarray(np.full((20, 20), value)))
    pixels = read_folder(tmp_path).pixels
    assert pixels.shape == (1, 1, 32, 32) and pixels.unique().tolist() == [100]


def test_grey_stays_grey_unless_any_picture_has_colour(tmp_path):
    put(tmp_path / "a.jpg", halves().convert("L").convert("RGB"))
    assert read_folder(tmp_path).pixels.shape == (1, 1, 32, 32)
    put(tmp_path / "b.jpg")
    assert read_folder(tmp_path, 64).pixels.shape == (2, 3, 64, 64)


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
    assert {p.name for p in pictures.skipped} == {"notes.txt", "empty.jpg", "new.heic", "cut.jpg"}
    said = folders.describe(pictures)
    assert all(path.name in said for path in pictures.skipped) and "no subfolder" in said
    assert label_indices([cafe, 10, "2"], pictures.classes).tolist() == [2, 1, 0]

    recipe = dataclasses.replace(RECIPES["quick"], label_dropout=0.5)
    batch = prepare(recipe, 0, torch.device("cpu"), pictures).batches(0)
    assert len(batch.x0) == recipe.batch_size and set(batch.labels.tolist()) == {0, 1, 2, 3}
    assert batch.x0[0, :, 0, 0].tolist() == pytest.approx(
        [value / 127.5 - 1 for value in RED], abs=1e-6
    )


@pytest.mark.skipif(os.name != "posix", reason="makes symbolic links")
def test_links_are_followed_once(tmp_path):
    put(tmp_path / "elsewhere/a.png")
    (data := tmp_path / "data").mkdir()
    (data / "cat").symlink_to(tmp_path / "elsewhere")
    (data / "loop").symlink_to(data)
    (data / "gone.png").symlink_to(tmp_path / "gone")
    pictures = read_folder(data)
    assert pictures.classes == ("cat",) and {p.name for p in pictures.skipped} == {
        "loop",
        "gone.png",
    }


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_CLASSES"])
def test_a_folder_past_a_limit_is_refused_before_any_picture_is_read(limit, tmp_path, monkeypatch):
    write_shapes(tmp_path, 3)
    monkeypatch.setattr(folders, limit, 2)
    monkeypatch.setattr(folders, "attempt", lambda *_: pytest.fail("read a picture"))
    with pytest.raises(ValueError, match="more than 2 .*the limit"):
        read_folder(tmp_path)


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
    assert main(["sample", "bird", "--model", "m", "--out", "a.png"]) == 1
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
    prepare(tiny, 0, torch.device("cpu"), read_folder(tmp_path / "data")).write(
        tmp_path / "m.resume"
    )
    put(tmp_path / "data/a.png", halves())
    with pytest.raises(ValueError, match="another recipe, seed or data"):
        dl.train(tiny, tmp_path / "m", data=tmp_path / "data")
    assert dl.train(tiny, tmp_path / "m", data=tmp_path / "data", overwrite=True).shape[0] == 3


@pytest.mark.parametrize(("size", "repeats"), [(12, 1), (12, 100), (5000, 1)])
def test_copies_are_told_from_new_digits(size, repeats):
    data, unseen = mnist()[0][:size], mnist("test")[0][:300]
    smudged = data[:12] + 0.05 * torch.randn(12, 1, 28, 28)
    found = nearest(torch.cat([smudged, unseen]), data.repeat(repeats, 1, 1, 1))
    assert found.is_copy[:12].all() and torch.equal(found.images[:12], data[:12])
    assert found.is_copy[12:].float().mean() < 0.04  # one plain 1 is much like another


def test_names_that_the_terminal_cannot_show_do_not_stop_training(tiny, tmp_path, monkeypatch):
    put(tmp_path / "data/猫/a.png")
    monkeypatch.setitem(RECIPES, "quick", dataclasses.replace(tiny, steps=1))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["train", "--data", str(tmp_path / "data"), "--out", str(tmp_path / "m")]) == 0
    assert dl.load(tmp_path / "m").classes == ("猫",)
