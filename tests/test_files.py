"""Nothing is replaced unasked, nothing private gets out, and what is loaded is what was saved."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from mid_training import after_step, stopped_after

import diffusion_lib as dl
from diffusion_lib import unet
from diffusion_lib.cli import main
from diffusion_lib.models.checkpoints import shipped_path
from diffusion_lib.runtime.files import write_numbered
from diffusion_lib.runtime.tensors import HEADER, read_tensors
from diffusion_lib.targets import FLOW
from diffusion_lib.training import EMA

PICTURES = torch.arange(256, dtype=torch.uint8).view(4, 1, 8, 8)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")
pytestmark = pytest.mark.usefixtures("elsewhere")


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_run_to_the_same_file_is_refused_at_once(overwrite, tiny, monkeypatch):
    refusals = []

    def second_run(*_):
        with pytest.raises(ValueError, match="another run is writing") as error:
            dl.train(tiny, Path("m").resolve(), data=PICTURES, seed=1, overwrite=overwrite)
        refusals.append(error)

    after_step(monkeypatch, 5, second_run)
    assert dl.train(tiny, "m", data=PICTURES).training["seed"] == 0 and refusals
    assert sorted(os.listdir()) == ["m", "m.png"]


@pytest.mark.parametrize("name", ["m", "m.png"])
def test_a_file_that_appears_during_training_is_kept_and_so_is_the_run(name, tiny, monkeypatch):
    after_step(monkeypatch, 5, lambda *_: Path(name).write_text("precious"))
    with pytest.raises(ValueError, match="safe in m.resume"):
        dl.train(tiny, "m", data=PICTURES)
    assert Path(name).rename("moved").read_text() == "precious"
    monkeypatch.delattr(EMA, "update")  # no step is taken again
    assert dl.train(tiny, "m", data=PICTURES).shape == (1, 8, 8)


def test_overwrite_says_when_it_starts_again(tiny, capsys):
    with stopped_after(15):
        dl.train(tiny, "m", data=PICTURES[:3])
    dl.train(tiny, "m", data=PICTURES, overwrite=True)
    assert "differs: data). It will be replaced: starting again" in capsys.readouterr().out


def test_sample_and_save_keep_a_file_that_is_not_theirs(model):
    (photo := Path("photo.png")).write_text("precious")
    command = ["sample", "3", "--model", "mnist-1step", "--out", "photo.png"]
    assert main(command) == 1
    with pytest.raises(ValueError, match="exists"):
        dl.save(model, photo)
    assert photo.read_text() == "precious"
    assert main([*command, "--overwrite"]) == 0 and photo.read_bytes().startswith(b"\x89PNG")
    dl.save(model, "m")
    dl.save(dl.load("flow"), "m")  # as a loop that saves now and then does
    assert dl.load("m").target == FLOW
    assert [write_numbered("a.txt", b"").name for _ in range(2)] == ["a-1.txt", "a-2.txt"]


@posix
def test_a_private_model_stays_private_with_all_that_is_made_from_its_data(tiny, monkeypatch):
    Path("m").touch(0o600)
    modes = []
    after_step(monkeypatch, 15, lambda *_: modes.append(os.stat("m.resume").st_mode))
    dl.train(tiny, "m", data=PICTURES, overwrite=True)
    modes += [os.stat(name).st_mode for name in ("m", "m.png")]
    assert [mode & 0o777 for mode in modes] == [0o600] * 3


def test_a_checkpoint_holds_nothing_about_the_disk(model, tiny_distillation, tmp_path):
    dl.save(model, teacher := tmp_path / "secret-teacher")
    dl.train(dataclasses.replace(tiny_distillation, steps=1), "m", teacher=teacher)
    assert b"secret" not in Path("m").read_bytes()


def test_a_target_of_ones_own_cannot_pass_for_the_librarys(model):
    backwards = FLOW._replace(estimate=lambda y, *rest: FLOW.estimate(-y, *rest))
    with pytest.raises(ValueError, match="a name of its own"):
        dl.save(dataclasses.replace(model, target=backwards), "m")
    assert not os.listdir()


def test_a_network_of_ones_own_cannot_pass_for_the_librarys(model):
    class UNet(unet.UNet):
        def forward(self, x, t, labels):
            return -super().forward(x, t, labels)

    namesake, patched = UNet(), unet.UNet()
    patched.middle.register_forward_hook(lambda module, inputs, output: -output)
    for network in namesake, patched:
        network.load_state_dict(model.network.state_dict())
        dl.save(mine := dataclasses.replace(model, network=network), "m")
        with pytest.raises(ValueError, match=r"network=UNet\(\)"):
            dl.load("m")
        drawn = [dl.sample(m, [3], steps=2, seed=0) for m in (mine, dl.load("m", network=network))]
        assert torch.equal(*drawn)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[: len(whole) // 2].ljust(len(whole), b"\0"),
        lambda whole: whole.replace(rb"\"target\": \"v\"", rb"\"target\": \"x\""),
        lambda whole: whole.replace(b"checksum", b"checksun"),
    ],
)
def test_damage_is_found_by_the_checksum(damage, model):
    dl.save(model, "m")
    Path("m").write_bytes(damage(Path("m").read_bytes()))
    with pytest.raises(ValueError, match="checksum"):
        dl.load("m")


UNET = {"class": "UNet", "widths": [32, 64], "depths": [1, 2], "shape": [1, 28, 28], "classes": 10}
LIES = [
    *({"network": UNET | lie} for lie in ({"depths": [1, 10**9]}, {"widths": [32, 20_000]})),
    *({"network": UNET | lie} for lie in ({"shape": [1, 9000, 9000]}, {"classes": 10**8})),
    {"network": {"class": "MLP", "depth": 10**9, "width": 0}},
    *({"network": lie} for lie in ("UNet", None, {"class": "os.system"})),
    *({"shape": lie} for lie in ([10**9, 10**9], [1, 14, 14], "big", [])),
    *({"classes": lie} for lie in (7, [1, 2], list("abcdefghijklmnop"))),
    *({"data_range": lie} for lie in ([1, -1], "ab", [1])),
    *({"defaults": lie} for lie in ([], {"steps": "many"}, {"guide_between": [1]}, {"sampler": 3})),
    *({"label_dropout": "x"}, {"training": 3}, {"format": "1"}, {"format": None}),
    *({"betas": lie} for lie in ([], [2.0], [-0.1, 0.5], [0.0, 0.0], [1.0, 0.5], [[0.5]])),
]
UNDER_A_CAP = """
import resource, sys, diffusion_lib as dl
dl.load("v-cosine")
resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9, 3 * 10**9))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for name in sys.argv[1:]:
    try:
        sys.exit(f"{name} opened as {dl.load(name)}")
    except ValueError as error:
        assert "\\n" not in str(error) and name in str(error), error
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.2 * before
"""


@posix
def test_a_file_that_lies_about_itself_is_refused_in_one_line_and_little_memory():
    tensors, description = read_tensors(shipped_path("v-cosine"), "checkpoint")
    for index, lie in enumerate(LIES):
        betas = {"schedule.betas": torch.tensor(lie["betas"])} if "betas" in lie else {}
        header = {HEADER: json.dumps(description | lie)}
        safetensors.torch.save_file(tensors | betas, f"lie-{index}", header)
    subprocess.run([sys.executable, "-c", UNDER_A_CAP, *os.listdir()], check=True, timeout=120)
