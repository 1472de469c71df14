import dataclasses
import os
import sys
import unicodedata

import pytest
import torch
from pictures_on_disk import put
from PIL import Image, PngImagePlugin
from safetensors.torch import save_file

import diffusion_lib as dl
from diffusion_lib.data import folder as folders
from diffusion_lib.data import layout, read_folder, write_shapes
from diffusion_lib.data.pixels import OWN_MARK

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid these names")


def lay_out(root, names):
    """A picture at each name, or a text file. The n-th is a grey of value n."""
    for number, name in enumerate(names.split(",")):
        put(root / name.strip(), Image.new("L", (8, 8), number), format="png")
        if name.endswith(".txt"):
            (root / name.strip()).write_text("0 0.5 0.5")
    return root


def classes_by_number(pictures):
    names = [*pictures.classes, None]
    numbers = pictures.pixels[:, 0, 0, 0].tolist()
    return {number: names[label] for number, label in zip(numbers, pictures.labels, strict=True)}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("cat/train/a.png, cat/test/a.png, dog/train/a.png", ["cat", "cat", "dog"]),
        ("pets/cat/a.png, pets/dog/a.png, docs/about.txt", ["cat", "dog"]),
        ("zip/pets/cat/a.png, zip/pets/dog/a.png, cover.png", ["cat", "dog", None]),
        ("train/cat/a.png, train/dog/a.png", ["cat", "dog"]),
        ("cat/2019/a.png", ["cat"]),
        ("images/a.png, labels/a.txt", [None]),
        ("zip/JPEGImages/a.png, zip/SegmentationClass/a.png", [None]),
        ("images/cat/a.png, images/dog/a.png, masks/cat/a.png", ["cat", "dog"]),
        ("cat/images/a.png, dog/images/a.png, cat/masks/a.png", ["cat", "dog"]),
        ("cat_images/a.png, dog_images/a.png, cat_masks/a.png", ["cat_images", "dog_images"]),
        ("train/a.png, bus/a.png", ["train", "bus"]),
        ("train/train/a.png, train/test/a.png, bus/train/a.png", ["train", "train", "bus"]),
        ("bullet train/a.png, test tube/a.png", ["bullet train", "test tube"]),
        ("with_mask/a.png, face_images/a.png", ["with_mask", "face_images"]),
        ("masks/a.png, hats/a.png", ["masks", "hats"]),
    ],
)
def test_pictures_get_the_classes_that_a_person_would_give(names, expected, tmp_path):
    pictures = read_folder(lay_out(tmp_path, names), 8)
    assert classes_by_number(pictures) == dict(enumerate(expected))


@pytest.mark.parametrize(
    ("names", "to_give"),
    [
        ("train/cat/a.png, train/dog/a.png, test/cat/a.png", "train"),
        ("pets/Training/a.png, pets/Validation/a.png, pets/extra/a.png", "pets/Training"),
        ("seg_train/seg_train/sea/a.png, seg_test/seg_test/sea/a.png", "seg_train"),
        ("training_set/cat/a.png, test/a.png", "training_set"),
        ("train2017/a.png, val2017/a.png", "train2017"),
        ("trainA/a.png, trainB/a.png, testA/a.png", "trainA"),
        ("images/train/a.png, images/val/a.png, labels/train/a.txt", "images/train"),
        ("train/images/a.png, train/labels/a.txt, valid/images/a.png", "train"),
        ("train/a.png, train_masks/a.png", "train"),
        ("train/cat/a.png, train/dog/a.png, unseen/cat/a.png", "train"),
        ("fold1/cat/a.png, fold2/cat/a.png", "fold1"),
        ("train/no suffix, test/no suffix", "train"),
    ],
)
def test_splits_are_refused_with_the_folder_to_give(names, to_give, tmp_path):
    with pytest.raises(ValueError, match="not classes") as refusal:
        read_folder(lay_out(tmp_path, names), 8)
    assert f"give {tmp_path / to_give} " in str(refusal.value)
    assert 0 in classes_by_number(read_folder(tmp_path / to_give, 8))


def test_files_are_read_in_the_order_of_their_names(tmp_path):
    """An unfinished run is matched by a checksum, which depends on it."""
    names = "B.png, a/10.png, a/2/z.png, a/2.png, a b/a.png, a.png, c/a.png"
    assert list(classes_by_number(read_folder(lay_out(tmp_path, names), 8))) == list(range(7))


def test_an_empty_class_is_named(tmp_path):
    lay_out(tmp_path, "cat/a.png, dog/a.png, fish/a.txt")
    (tmp_path / "bird").mkdir()
    pictures = read_folder(tmp_path)
    said = folders.describe(pictures)
    assert pictures.classes == ("cat", "dog")
    assert "bird: it holds no picture" in said and "fish: it holds no picture" in said


@linux_only
def test_any_folder_name_becomes_a_class_that_can_be_typed_and_stored(tiny, tmp_path):
    latin = [os.fsdecode(name) for name in (b"caf\xe9", b"caf\xe8", b"\x81")]
    names = ["café", unicodedata.normalize("NFD", "café"), *latin, "A", "a", "x\x1by"]
    data = lay_out(tmp_path / latin[0], ",".join(f"{name}/a.png" for name in names))
    (data / f"{latin[0]}.jpg").touch()
    pictures = read_folder(data, 8)
    expected = ["café", "café", "café (2)", "cafè", r"\x81", "A", "a", r"x\x1by"]
    assert classes_by_number(pictures) == dict(enumerate(expected))
    assert all(line.isprintable() for line in folders.describe(pictures).splitlines())
    model = dl.train(dataclasses.replace(tiny, steps=1), tmp_path / "m", data=data, size=8)
    assert model.classes == pictures.classes and len(dl.sample(model, expected)) == 8


def test_models_and_their_samples_are_not_data(tmp_path):
    lay_out(tmp_path, "cat/a.png, cat.png, notes.png, notes, m.png, runs/x.safetensors.png")
    (tmp_path / "notes").write_text("A file beside a picture of its name is not always a model.")
    for name in "m", "runs/x.safetensors.resume":
        save_file({"weight": torch.zeros(1)}, tmp_path / name)
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", OWN_MARK)
    put(tmp_path / "cat/drawn.png", pnginfo=mark)
    pictures = read_folder(tmp_path, 8)
    assert classes_by_number(pictures) == {0: "cat", 1: None, 2: None}
    assert "5 file(s) of models and their samples" in folders.describe(pictures)


def test_training_into_the_data_folder_twice_sees_the_same_data(tiny, tmp_path):
    data, recipe = write_shapes(tmp_path, 3), dataclasses.replace(tiny, steps=1)
    before = read_folder(data, 8)
    for _ in range(2):
        dl.train(recipe, data / "m", data=data, size=8, overwrite=True)
        assert torch.equal(read_folder(data, 8).pixels, before.pixels)


@pytest.mark.skipif(os.name != "posix", reason="makes symbolic links")
def test_a_link_does_not_take_pictures_from_their_class(tmp_path):
    data = lay_out(tmp_path / "data", "cat/a.png, dog/a.png")
    put(tmp_path / "private/a.png")
    for link, target in {
        "best": "dog",
        "cat/friends": "dog",
        "cat/up": "..",
        "self": "self",
    }.items():
        (data / link).symlink_to(data / target)
    pictures = read_folder(data, 8)
    assert classes_by_number(pictures) == {0: "cat", 1: "dog"} and len(pictures.skipped) == 4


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
    monkeypatch.setattr(layout, limit, 2)
    monkeypatch.setattr(folders, "read_file", lambda *_: pytest.fail("read a picture"))
    with pytest.raises(ValueError, match="more than 2 .*the limit"):
        read_folder(tmp_path)
