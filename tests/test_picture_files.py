import io
import struct
import subprocess
import warnings
import zlib

import numpy as np
import pytest
import torch
from pictures_on_disk import BLUE, RED, WHITE, halves, put
from PIL import Image, ImageCms, ImageDraw, ImageOps, PngImagePlugin

from diffusion_lib.data import read_folder
from diffusion_lib.data.folder import describe
from diffusion_lib.data.viewing import to_channels, to_square

RAMP = np.linspace(0, 1, 16 * 16).reshape(16, 16)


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
        ("IMG_0001.HEIC", "RGB", (64, 64)),
        ("a.avif", "RGB", (40, 40)),
        ("a.ppm", "RGB", (40, 40)),
        ("a.ico", "RGBA", (48, 48)),
        ("a.tga", "RGB", (40, 40)),
        ("a.jp2", "RGB", (40, 40)),
        ("a.qoi", "RGB", (40, 40)),
        ("a.tif", "LAB", (40, 40)),
    ],
)
def test_any_usual_file_gives_the_same_picture(name, mode, size, tmp_path):
    put(tmp_path / name, halves(size).convert(mode, palette=Image.Palette.ADAPTIVE))
    top, bottom = top_and_bottom(tmp_path)
    assert top == pytest.approx(RED, abs=14) and bottom == pytest.approx(BLUE, abs=14)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif", "heic"])
def test_a_phone_photo_is_turned_upright(suffix, tmp_path):
    seen = np.array(halves((96, 128)))
    seen[:64, :48] = WHITE
    # Which sides of the scene the stored rows and columns start from, as the EXIF standard lists.
    across = seen.swapaxes(0, 1)
    stored = [seen, seen[:, ::-1], seen[::-1, ::-1], seen[::-1]]
    stored += [across, across[::-1], across[::-1, ::-1], across[:, ::-1]]
    for orientation, pixels in enumerate(stored, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        put(tmp_path / f"{orientation}.{suffix}", Image.fromarray(pixels), exif=exif.tobytes())
    corners = read_folder(tmp_path, 16).pixels[:, :, [2, 2, 13], [2, 13, 2]].mT
    assert len(corners) == 8 and (corners - torch.tensor([WHITE, RED, BLUE])).abs().max() < 14


def test_a_bad_exif_tag_spoils_neither_the_picture_nor_its_turn(tmp_path):
    turn, text_for_a_number = (0x0112, 3, 1, b"\6\0\0\0"), (0x011A, 2, 4, b"abc\0")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (turn, text_for_a_number))
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    put(tmp_path / "a.jpg", halves().rotate(90), exif=exif)
    put(tmp_path / "b.jpg", halves(), exif=exif[:18])
    put(tmp_path / "c.png", halves(), exif=b"Exif\0\0not EXIF at all")
    with warnings.catch_warnings(action="error"):
        tops = read_folder(tmp_path, 16).pixels[:, :, 2, 8]
    assert len(tops) == 3 and (tops - torch.tensor(RED)).abs().max() < 14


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


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1", "CMYK", "RGBA"])
def test_an_ordinary_picture_is_only_cropped_and_resized(mode, tmp_path):
    """To the last bit, since an unfinished run is matched by a checksum of its pixels."""
    noise = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)
    put(tmp_path / "a.tif", picture := Image.fromarray(noise).convert(mode))
    expected = ImageOps.fit(picture.convert("RGB"), (16, 16), Image.Resampling.LANCZOS)
    pixels = read_folder(tmp_path, 16).pixels
    assert np.array_equal(pixels[0].expand(3, -1, -1).movedim(0, 2), expected)
    assert torch.equal(to_channels(np.stack([to_square(picture, 16).pixels])), pixels)


@pytest.mark.parametrize(
    ("mode", "fill", "outline", "ground"),
    [
        ("RGBA", "white", None, 0),
        ("LA", "white", None, 0),
        ("P", "white", None, 0),
        ("RGBA", "#eee8e0", None, 0),
        ("RGBA", "#ffffff80", None, 0),
        ("RGBA", "black", None, 255),
        ("RGBA", "yellow", None, 255),
        ("RGBA", "white", "black", 255),
    ],
)
def test_an_icon_is_laid_on_a_ground_that_shows_it(mode, fill, outline, ground, tmp_path):
    icon = Image.new("RGBA", (32, 32))
    ImageDraw.Draw(icon).ellipse((4, 4, 27, 27), fill, outline, 2)
    put(tmp_path / "a.png", icon.convert(mode))
    (pixels,) = read_folder(tmp_path).pixels.int()
    assert (pixels[:, 0, 0] == ground).all() and (pixels[:, 16, 5] - ground).abs().max() > 120


def test_a_wholly_transparent_picture_is_named(tmp_path):
    put(tmp_path / "a.png", Image.new("RGBA", (9, 9)))
    with pytest.raises(ValueError, match="a.png: it is wholly transparent"):
        read_folder(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [
        ("tif", np.uint16, 4095),
        ("tif", ">u2", 1023),
        ("png", np.uint16, 16383),
        ("png", np.uint16, 255),
        ("pgm", np.uint16, 65535),
        ("pgm", np.uint8, 255),
        ("tif", np.int32, 4095),
        ("tif", np.float32, 1),
        ("tif", np.float32, 255),
    ],
)
def test_deep_greys_fill_the_range_and_a_dark_one_stays_dark(suffix, dtype, white, tmp_path):
    for name, brightness in ("a", 0.2), ("b", 1):
        values = (RAMP * white * brightness).astype(dtype)
        put(tmp_path / f"{name}.{suffix}", Image.fromarray(values))
    dark, bright = read_folder(tmp_path, 16).pixels[:, 0].numpy()
    assert np.abs(bright - 255 * RAMP).max() <= 1.01 and np.abs(dark - 51 * RAMP).max() <= 1.01


def test_a_deep_grey_may_have_white_at_zero_or_a_transparent_value(tmp_path):
    values = (RAMP * 65535).astype(np.uint16)
    put(tmp_path / "a.tif", Image.fromarray(values), tiffinfo={262: 0})
    put(tmp_path / "b.png", Image.fromarray(np.pad(values[:8, :8] + 1, 4)), transparency=0)
    inverted, keyed = read_folder(tmp_path, 16).pixels[:, 0].numpy()
    assert np.abs(inverted - 255 * (1 - RAMP)).max() <= 1.01
    assert (keyed[0, 0], keyed[4, 4]) == (255, 0)


@pytest.mark.parametrize(
    ("pictures", "cause"),
    [
        ([np.int32(RAMP * 3000 - 1000)], "from -1000 to 2000"),
        ([np.float32(RAMP * 2 - 1)], "from -1 to 1"),
        ([np.float32(np.where(RAMP < 0.5, RAMP, np.nan))], "not finite"),
        ([np.uint16(29_000 + RAMP * 900)], "nearly blank"),
        ([np.uint16(RAMP * 4095), np.uint16(RAMP * 65535)], "nearly blank"),
    ],
)
def test_numbers_with_no_known_look_are_refused(pictures, cause, tmp_path):
    for number, values in enumerate(pictures):
        put(tmp_path / f"{number}.tif", Image.fromarray(values))
    with pytest.raises(ValueError, match=f"0.tif.*{cause}.*8 bits"):
        read_folder(tmp_path)


def test_one_dark_frame_among_many_is_only_named(tmp_path):
    for number in range(12):
        values = np.uint16(RAMP * (300 if number == 3 else 65535))
        put(tmp_path / f"{number % 2}/{number}.png", Image.fromarray(values))
    pictures = read_folder(tmp_path, 16)
    assert pictures.labels.bincount().tolist() == [6, 5] and len(pictures.pixels.unique(dim=0)) == 1
    assert "3.png: nearly blank" in describe(pictures)


def test_12_bit_colour_in_16_is_refused_since_pillow_keeps_only_4_of_them(tmp_path):
    def write(white):
        rows = (RAMP.repeat(3, 1) * white).astype(">u2")
        chunks = {
            b"IHDR": struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0),
            b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
            b"IEND": b"",
        }
        with (tmp_path / "a.png").open("wb") as file:
            file.write(b"\x89PNG\r\n\x1a\n")
            for name, content in chunks.items():
                PngImagePlugin.putchunk(file, name, content)

    write(65535)
    assert read_folder(tmp_path, 16).pixels.max() == 255
    write(4095)
    with pytest.raises(ValueError, match="nearly blank"):
        read_folder(tmp_path)


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_FOR_BLUE = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize(
    ("name", "mode"), [("a.jpg", "RGB"), ("a.png", "P"), ("a.png", "RGBA"), ("a.heic", "RGB")]
)
def test_a_colour_profile_is_obeyed(name, mode, tmp_path):
    picture = halves((64, 64)).convert(mode, palette=Image.Palette.ADAPTIVE)
    put(tmp_path / name, picture, icc_profile=RED_FOR_BLUE)
    top, bottom = top_and_bottom(tmp_path)
    assert top == pytest.approx(BLUE, abs=14) and bottom == pytest.approx(RED, abs=14)


@pytest.mark.parametrize(
    ("mode", "profile"),
    [("RGB", SRGB), ("RGB", b"?"), ("L", RED_FOR_BLUE)],
    ids=["sRGB", "damaged", "of another mode"],
)
def test_a_profile_that_says_nothing_changes_nothing(mode, profile, tmp_path):
    put(tmp_path / "a.png", halves().convert(mode))
    put(tmp_path / "b.png", halves().convert(mode), icc_profile=profile)
    assert torch.equal(*read_folder(tmp_path).pixels)


def jpeg_that_claims(width, height):
    """A decoder fills in what is missing, so this is a huge picture that is quick to make."""
    Image.new("L", (16, 16), 128).save(file := io.BytesIO(), "jpeg")
    start = b"\xff\xc0\0\x0b\x08"
    return file.getvalue().replace(
        start + b"\0\x10\0\x10", start + struct.pack(">HH", height, width)
    )


def test_a_200_megapixel_photo_is_read_and_a_larger_one_named(tmp_path):
    (tmp_path / "phone.jpg").write_bytes(jpeg_that_claims(16320, 12240))
    (tmp_path / "larger.jpg").write_bytes(jpeg_that_claims(20000, 15000))
    (tmp_path / "largest.jpg").write_bytes(jpeg_that_claims(65000, 65000))
    (tmp_path / "scan.pgm").write_bytes(b"P5 16320 12240 255 ")
    guard, filters = Image.MAX_IMAGE_PIXELS, list(warnings.filters)
    pictures = read_folder(tmp_path)
    assert pictures.pixels.unique().tolist() == [128]
    assert {path.stem for path in pictures.skipped} == {"larger", "largest", "scan"}
    assert all("250 megapixels" in why for why in pictures.skipped.values())
    assert (guard, filters) == (Image.MAX_IMAGE_PIXELS, warnings.filters)


def test_only_pictures_are_called_damaged_and_no_program_is_run(tmp_path, monkeypatch):
    put(tmp_path / "a.png")
    put(tmp_path / "drawing.eps")
    put(tmp_path / "disguised.png", format="eps")
    texts = {"README": "Cats", "LICENSE": "", "cars.txt": "BMW, " * 20, "notes.md": "P1 is done"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    started = []
    monkeypatch.setattr(subprocess, "Popen", lambda *command, **_: started.append(command))
    lines = describe(read_folder(tmp_path)).splitlines()
    assert not started and len(lines) == 4 and "4 file(s) of other kinds" in lines[1]
    assert "disguised.png: damaged" in lines[2] and "drawing.eps: this format is not" in lines[3]
