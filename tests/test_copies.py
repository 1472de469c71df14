import dataclasses

import pytest
import torch
from pictures_on_disk import put
from torch.nn import functional as F

import diffusion_lib as dl
from diffusion_lib.data import five_modes, mnist
from diffusion_lib.data.pixels import to_pixels
from diffusion_lib.models.copies import SLAB, closest_rows, nearest, one_of_each, verdict
from diffusion_lib.models.images import to_picture


@pytest.mark.parametrize(("size", "repeats"), [(12, 1), (12, 100), (5000, 1)])
def test_copies_are_told_from_new_digits(size, repeats):
    data, unseen = mnist()[0][:size], mnist("test")[0][:300]
    smudged = data[:12] + 0.05 * torch.randn(12, 1, 28, 28)
    found = nearest(torch.cat([smudged, unseen]), data.repeat(repeats, 1, 1, 1))
    assert found.is_copy[:12].all() and torch.equal(found.images[:12], data[:12])
    assert found.is_copy[12:].float().mean() < 0.04  # one plain 1 is much like another


def frames(scenes, length, pan=0):
    """Smooth scenes at 8×8, filmed with a little noise while the camera moves `pan` pixels."""
    wide = F.interpolate(torch.rand(scenes, 3, 4, 6) * 1.6 - 0.8, (64, 96), mode="bilinear")
    starts = torch.linspace(0, 8 * pan, length).long()
    film = torch.cat([F.avg_pool2d(wide[..., start : start + 64], 8) for start in starts])
    return film + 0.02 * torch.randn_like(film)


@pytest.mark.parametrize(
    ("scenes", "length", "pan"), [(4, 60, 0), (1, 200, 0), (2, 2500, 0), (12, 100, 1), (100, 3, 0)]
)
def test_near_duplicate_frames_do_not_hide_a_copy(scenes, length, pan):
    data = frames(scenes, length, pan)
    samples = torch.cat([data[:40] + 0.04 * torch.randn(40, 3, 8, 8), frames(40, 1)])
    found = nearest(samples, to_pixels(data))
    assert found.is_copy[:40].all() and not found.is_copy[40:].any()
    assert torch.equal(nearest(100 * samples + 5000, 100 * data + 5000).is_copy, found.is_copy)


def test_a_model_of_near_duplicates_is_caught_copying(tiny, tmp_path):
    for number, frame in enumerate(frames(2, 60)):
        put(tmp_path / f"film/{number}.png", to_picture(frame))
    recipe = dataclasses.replace(
        tiny, steps=150, sampling=dataclasses.replace(tiny.sampling, steps=8)
    )
    model = dl.train(recipe, tmp_path / "m", data=tmp_path / "film", size=8)
    assert model.training["copies"] > 0.8


@pytest.mark.parametrize(("size", "allowed"), [(200, 0.08), (5000, 0.03)])
def test_small_pictures_that_are_merely_alike_are_not_copies(size, allowed):
    data, unseen = (
        F.interpolate(images, 8, mode="bilinear", antialias=True)
        for images in (mnist()[0][:size], mnist("test")[0][:500])
    )
    assert nearest(unseen, data).is_copy.float().mean() < allowed
    assert nearest(data[:50] + 0.02 * torch.randn(50, 1, 8, 8), data).is_copy.float().mean() > 0.9


ROWS = {
    "numbers": torch.randn,
    "clusters": five_modes().sample,
    "mixed units": lambda n: torch.randn(n, 5).double() * torch.tensor([1e6, 1, 1, 1e-6, 0]) + 1e3,
    "a plane in 100 columns": lambda n: torch.randn(n, 2) @ torch.arange(200.0).sin().view(2, 100),
    "whole numbers": lambda n: torch.randint(1000, (n, 6)),
}


@pytest.mark.parametrize("draw", ROWS.values(), ids=ROWS)
@pytest.mark.parametrize("size", [1, 100, 3000])
def test_rows_are_copies_only_if_closer_than_chance(draw, size):
    data = draw(size)
    assert nearest(draw(500), data).is_copy.float().mean() < 0.03
    found = nearest(data[:20], torch.cat([data, data]))
    assert found.is_copy.all() and (found.images == data[:20]).all()
    assert "training row" in verdict(found)


def test_a_loose_copy_of_a_row_is_found_whatever_the_units():
    units = torch.logspace(-4, 4, 10)
    data = torch.randn(500, 10) * units
    found = nearest(data[:50] + 0.03 * torch.randn(50, 10) * units, data)
    assert found.is_copy.all() and torch.equal(found.images, data[:50])


def test_the_verdict_claims_no_more_than_was_tested():
    data, new = frames(20, 1), frames(40, 1)
    none, one, many = (verdict(nearest(torch.cat([data[:n], new[n:]]), data)) for n in (0, 1, 20))
    assert none.startswith("None of 40") and "Other samples may be" in none
    assert one.startswith("1 of 40") and "memorises" not in one
    assert many.startswith("20 of 40") and "memorises" in many


def test_samples_of_another_shape_are_refused():
    with pytest.raises(ValueError, match="cannot compare"):
        nearest(torch.zeros(2, 3, 8, 8), torch.zeros(5, 1, 8, 8))


@pytest.mark.parametrize("size", [1, 30, SLAB, 2 * SLAB + 5])
def test_the_search_by_slabs_finds_what_a_full_search_does(size):
    rows, points = torch.randn(size, 3).double(), torch.randn(120, 3).double()
    rows[::SLAB] = points[0] + 1e-3 * rows[::SLAB]  # neighbours at one place in every slab
    distances, index = closest_rows(points, rows, 50)
    expected = torch.cdist(points, rows).topk(min(50, size), largest=False)
    assert torch.equal(index, expected.indices) and torch.allclose(distances, expected.values)


@pytest.mark.parametrize("columns", [1, 12, 37])
def test_repeated_rows_count_once(columns):
    rows = (torch.randint(2, (columns, 3001)).double() / 3).T.repeat(3, 1)
    kept, expected = rows[one_of_each(rows)], rows.unique(dim=0)
    assert len(kept) == len(expected) and torch.equal(kept.unique(dim=0), expected)


@pytest.mark.parametrize("white", [1.0, 255.0, 255])
def test_numbers_from_0_up_are_refused_beside_bytes(white):
    pixels = to_pixels(frames(20, 1))
    numbers = pixels / 255 * white if isinstance(white, float) else pixels.long()
    for pair in (numbers[:5], pixels), (pixels[:5], numbers):
        with pytest.raises(ValueError, match=r"pictures in \[−1, 1\].*2 \* x - 1"):
            nearest(*pair)
    assert nearest(numbers[:5], numbers).is_copy.all() and nearest(pixels[:5], pixels).is_copy.all()


def test_pale_pictures_are_not_taken_for_another_range():
    pale = frames(20, 1) / 2 + 0.5
    assert pale.min() > 0 and nearest(pale[:5], to_pixels(pale)).is_copy.all()
