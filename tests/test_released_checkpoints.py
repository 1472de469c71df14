"""Files that release 0.2.0 wrote still open, draw the same samples, and train to the same end."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
from released.cases import CHECKPOINTS, DRAWINGS, RUNS, write_pictures
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

import diffusion_lib as dl


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setenv("DIFFUSION_PRECISION", "float32")


def released(name):
    return dl.load(CHECKPOINTS / f"{name}.safetensors")


@pytest.mark.parametrize("name", DRAWINGS)
def test_a_released_checkpoint_draws_the_same_samples(name):
    expected = safetensors.torch.load_file(CHECKPOINTS / "samples.safetensors")[name]
    drawn = dl.sample(released(Path(name).parent), seed=0, **DRAWINGS[name])
    assert_close(drawn, expected, atol=1e-4, rtol=0)


def test_a_released_checkpoint_describes_itself_as_it_did():
    digits, folder, student, points = map(released, ["digits", "folder", "student", "points"])
    assert digits.classes == tuple("0123456789") and digits.shape == (1, 28, 28)
    assert (digits.schedule.name, digits.target.name) == ("cosine", "v")
    assert digits.defaults == RUNS["digits"]["recipe"].sampling
    assert folder.classes == student.classes == ("cat", "dog") and folder.shape == (3, 8, 8)
    assert (folder.null, folder.label_dropout, folder.training["seed"]) == (2, 0.25, 5)
    assert student.one_step and student.schedule.T == 751 and not folder.one_step
    assert points.shape == (2,) and points.data_range is None and not points.classes
    with pytest.raises(ValueError, match="one step"):
        dl.sample(student, ["cat"], steps=4)


def test_a_released_checkpoint_can_be_saved_again(tmp_path):
    for name in "digits", "folder", "student", "points":
        dl.save(released(name), tmp_path / name)
        again, before = (
            dl.sample(m, n=2, seed=0) for m in (dl.load(tmp_path / name), released(name))
        )
        assert_close(again, before, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *[pytest.param(name, {}, id=name) for name in RUNS],
        pytest.param(
            "digits",
            {"recipe": "quick"},
            id="by the name of a recipe that has changed since",
        ),
    ],
)
def test_a_released_unfinished_run_goes_on_to_the_same_end(name, changes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures(Path("pictures"))
    shutil.copy(CHECKPOINTS / "folder.safetensors", "teacher.safetensors")
    unfinished = Path(
        shutil.copy(CHECKPOINTS / f"{name}.safetensors.resume", "m.safetensors.resume")
    )
    halfway = dl.load(unfinished)

    finished = dl.train(out="m.safetensors", **RUNS[name] | changes)

    start, end, expected = (
        parameters_to_vector(weight.contiguous() for weight in model.network.parameters())
        for model in (halfway, finished, released(name))
    )
    # Other processors round differently, so the miss is measured against the distance travelled.
    assert (end - expected).norm() < 0.002 * (expected - start).norm()
    assert not unfinished.exists() and Path("m.safetensors.png").exists()
