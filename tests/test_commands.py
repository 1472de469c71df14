import os
import shutil
import sys

import nbformat
import pytest
import torch
from nbformat.sign import NotebookNotary
from PIL import Image

import diffusion_lib as dl
from diffusion_lib.cli import main
from diffusion_lib.course import integrity
from diffusion_lib.models.quality import read_digits
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.runtime.files import ASSETS
from diffusion_lib.working_copy import FIRST, LESSONS

TOO_LONG = "cannot write" if os.name == "nt" else "too long"  # Windows gives another reason


@pytest.fixture(autouse=True)
def own_jupyter_data(elsewhere, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))


def test_sample_draws_the_digits_in_order():
    assert main(["sample", "2", "0", "2", "7", "--out", "digits.png", "--seed", "0"]) == 0
    picture = Image.open("digits.png")
    pixels = torch.tensor(list(picture.tobytes())).view(picture.height, -1)[::3, ::3] / 127.5 - 1
    images = torch.stack([pixels[None, :, left : left + 28] for left in range(0, 120, 30)])
    assert read_digits(images).tolist() == [2, 0, 2, 7]


def test_train_then_sample(tiny, monkeypatch):
    monkeypatch.setitem(RECIPES, "matched", tiny)
    assert (
        main(
            ["train", "--recipe", "matched", "--target", "v", "--schedule", "linear", "--out", "m"]
        )
        == 0
    )
    assert repr(dl.load("m")).endswith("predicting v on the linear schedule>")
    assert main(["sample", "-n", "12", "--model", "m", "--out", "mine.png"]) == 0
    assert Image.open("mine.png").size == (3 * 298, 3 * 58)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sample 10 --out a.png", "no label '10'"),
        ("sample -1 --out a.png", "no label '-1'"),
        ("sample --out a.png", "say what to draw"),
        ("sample 1 --out a.png --model nope", "mnist, mnist-1step, eps-linear"),
        ("sample 1 --out a.png --model taken", "cut short"),
        ("sample 1 --out a.png --sampler nope", "ddpm, ddim"),
        ("sample 1 --out a.png --steps 0", "steps must be"),
        ("sample 1 --out a.png --steps few", "invalid int value"),
        ("sample 1 --out a.png --eta nan", "eta must be"),
        ("sample 1 --out a.png --device tpu", "no device"),
        ("sample -n 99999999 --out a.png", "100,000"),
        ("sample 1 --out taken", "must end in .png"),
        ("sample 1 --out missing/a.png", "cannot write"),
        ("train --recipe nope --out m", "quick, classic, matched, cpu, gpu"),
        ("train --recipe 1step --target v --out m", "takes no target"),
        ("train --minutes 0 --out m", "minutes must be"),
        ("sample 1 --out a.png --spacing odd", "even, log-snr"),
        ("sample 1 --out a.png --guide-between 5 2", "low below high"),
        ("train --recipe matched --target nope --out m", "eps, x0, v"),
        ("train --recipe quick --teacher mnist --out m", "takes no teacher"),
        ("train --recipe 1step --teacher nope --out m", "no model or file 'nope'"),
        ("train --recipe 1step --teacher mnist-1step --out m", "cannot be a teacher"),
        ("sample 1 --out a.png --model mnist-1step --steps 4", "distilled to one step"),
        ("train --data missing --out m", "missing is not a folder"),
        ("train --data . --out m", "holds no readable picture"),
        ("train --data . --size 45 --out m", "even number from 8 to 64"),
        ("train --data . --size 128 --out m", "even number from 8 to 64"),
        ("train --size 32 --out m", "give data too"),
        ("train --recipe 1step --data . --out m", "needs no data"),
        ("train --recipe matched --target eps --schedule flow --out m", "zero terminal SNR"),
        ("train --out taken", "--overwrite"),
        ("train --out missing/m", "cannot write"),
        ("train --out taken/m", "cannot write"),
        ("train --out .", "it is a folder"),
        ("train --out " + "m" * 250, TOO_LONG),
        ("train --out " + "m" * 249, TOO_LONG),  # only its .resume file is
        ("train --out flow", "call yours flow.safetensors"),
        ("start --fresh 16 --copy-only", "no lesson '16'; choose from 00, 01"),
        ("start taken", "cannot make the folder"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(command, message, tmp_path, capsys):
    (tmp_path / "taken").write_text("precious")
    with pytest.raises(SystemExit) as stop:
        sys.exit(main(command.split()))
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code and line.startswith("error: ") and message in line
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("taken", "precious")]


def test_start_adds_trusted_lessons_and_never_overwrites(tmp_path):
    folder = tmp_path / "mön cours"
    folder.mkdir()
    (folder / FIRST).write_text("my answers")
    assert main(["start", str(folder), "--copy-only"]) == 0
    assert (folder / FIRST).read_text() == "my answers"
    assert {path.name for path in folder.iterdir()} == {p.name for p in LESSONS.glob("*.ipynb")}
    with NotebookNotary() as notary:
        assert notary.check_signature(nbformat.read(folder / "02_ddpm.ipynb", as_version=4))


@pytest.mark.parametrize("name", ["3", "03", "03_ddim", "03_DDIM.ipynb"])
def test_a_fresh_copy_lies_beside_the_learners_own(name, tmp_path):
    fresh, original = ["start", ".", "--fresh", name, "--copy-only"], LESSONS / "03_ddim.ipynb"
    assert main(fresh) == 0 and not (tmp_path / "03_ddim-1.ipynb").exists()  # there was none yet
    (tmp_path / "03_ddim.ipynb").write_text("my answers")
    assert main(fresh) == 0
    (tmp_path / "03_ddim-1.ipynb").write_text("my second try")
    assert main(fresh) == 0
    assert (tmp_path / "03_ddim.ipynb").read_text() == "my answers"
    assert (tmp_path / "03_ddim-1.ipynb").read_text() == "my second try"
    assert (tmp_path / "03_ddim-2.ipynb").read_bytes() == original.read_bytes()


def test_doctor_finds_all_well(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert torch.__version__ in report and report.count("#") > 10 and "FAIL" not in report


def test_doctor_says_how_to_mend_things(tmp_path, monkeypatch, capsys):
    assets = shutil.copytree(ASSETS, tmp_path / "assets")
    (assets / "weights/v-cosine.safetensors").write_bytes(b"cut")
    (assets / "results/real.json").unlink()
    monkeypatch.setattr(integrity.damaged_files, "__defaults__", (assets,))
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "changed: results/real.json, weights/v-cosine.safetensors" in report
    assert "git restore" in report and "FAIL  ipywidgets" in report and "delete the .venv" in report
