"""Drawings, pads and the explorers that hold them, with no browser."""

import math

import pytest
import torch

from diffusion_lib import show
from diffusion_lib.show.drawings import Drawing, Stroke, line


def plot(shape):
    return show.figure(show.cloud(shape.points(50)), alt="points")


def test_points_are_even_along_the_ink_however_fast_it_was_drawn():
    slow = [(x / 100 - 1, 0.5) for x in range(101)]
    points = Drawing((line(*slow, (1, 0.5)),)).points(20_000)
    assert (points[:, 0] < 0).float().mean() == pytest.approx(0.5, abs=0.03)
    assert points[:, 1].mean() == pytest.approx(1.5, abs=0.01) and points.abs().max() < 3.5


def test_nothing_joins_two_strokes():
    points = Drawing((line((-1, 0), (-0.5, 0)), line((0.5, 0), (1, 0)))).points(2000)
    assert points[:, 0].abs().min() > 1


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_dot_is_a_small_cloud(repeats):
    points = Drawing((line(*[(0.5, -0.5)] * repeats),)).points(2000)
    assert points.mean(0).tolist() == pytest.approx([1.5, -1.5], abs=0.01)
    assert points.std(0).tolist() == pytest.approx([0.06, 0.06], abs=0.01)


def test_each_pen_covers_its_own_pixels_and_up_is_the_first_row():
    drawing = Drawing((line((-1, 0.5), (1, 0.5), pen="ink"), line((0.5, -0.5), pen="mask")))
    ink, mask = (drawing.coverage(pen)[0, 0] for pen in ("ink", "mask"))
    assert ink[6:8].min() == 1 and ink[9:].max() == 0 and ink.sum(0)[14] == pytest.approx(2.7, 0.1)
    assert mask[21, 21] == 1 and mask.sum() == pytest.approx(math.pi * 4.2**2, 0.1)
    assert Drawing(drawing.strokes[1:]).coverage("ink").equal(torch.zeros(1, 1, 28, 28))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: show.shape_pad("cat"), "choose from face"),
        (lambda: Drawing((Stroke("crayon", ((0, 0),)),)), "no pen 'crayon'"),
        (lambda: Drawing((line(),)), "one or more points"),
        (lambda: Drawing((line((2, 0)),)), "from −1 to 1"),
        (lambda: Drawing((line((math.nan, 0)),)), "from −1 to 1"),
        (lambda: Drawing().points(5), "empty"),
        (lambda: Drawing().coverage("ink"), "empty"),
        (lambda: show.explore(lambda: iter([])), "yielded no picture"),
    ],
)
def test_what_cannot_be_drawn_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_empty_pad_is_a_notice_and_the_last_picture_stays_saved():
    pad = show.shape_pad("cross")
    explorer = show.explore(plot, shape=pad)
    pad.set_state({"value": []})
    assert explorer.status.value.startswith("A pad is empty") and not explorer.view.value
    assert "shape of 2 strokes" in explorer.still_bundle()["text/html"]
    assert "<img" not in show.explore(plot, shape=pad).still_bundle()["text/html"]
    pad.set_state({"value": [["line", [[0, 0.5]]]]})
    assert "<img" in explorer.view.value and explorer.settings == "shape of 1 stroke"


def test_yielded_pictures_are_shown_as_they_come_and_the_last_is_kept():
    def count():
        for alt in "one", "two":
            yield show.digits(torch.zeros(1, 1, 28, 28), alt=alt)
            seen.append(explorer and explorer.view.value)

    explorer, seen = None, []
    explorer = show.explore(count)
    explorer.refresh()
    assert 'alt="one"' in seen[2] and 'alt="two"' in seen[3]
    assert explorer.still_bundle()["text/plain"] == "two"
