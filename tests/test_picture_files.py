import numpy as np
import pytest
from pictures_on_disk import BLUE, RED, WHITE, halves, put
from PIL import Image

from diffusion_lib.data import read_folder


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
