import dataclasses
import importlib
import os
import subprocess
import sys

import joblib
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import diffusion_lib as dl
from diffusion_lib.cli import main
from diffusion_lib.runtime import devices
from diffusion_lib.runtime.devices import cap_threads, has_bfloat16, pick_device
from diffusion_lib.samplers import noise_source
from diffusion_lib.trainer.methods import prepare
from diffusion_lib.trainer.run import Job

MPS = torch.mps.is_available() and "GITHUB_ACTIONS" not in os.environ  # theirs is only reported
GPUS = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")),
    pytest.param("mps", marks=pytest.mark.skipif(not MPS, reason="no MPS")),
]


@pytest.mark.parametrize(
    ("gpus", "mps", "best"), [(1, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_the_best_device_is_picked_unless_one_is_named(gpus, mps, best, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(devices, "fault_of", lambda device: None)
    assert pick_device().type == "cpu"  # from DIFFUSION_DEVICE
    monkeypatch.delenv("DIFFUSION_DEVICE")
    assert (pick_device().type, pick_device("cpu").type) == (best, "cpu")
    with pytest.raises(ValueError, match=f"no device 'cuda:7' here; choose from {best}"):
        pick_device("cuda:7")


@pytest.fixture
def old_card(monkeypatch):
    """torch counts one GPU, on which every operation fails."""

    def arithmetic(device):
        if device != "cpu":
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with …")

    importlib.import_module("torchvision")  # doctor imports it, which needs the real device_count
    monkeypatch.delenv("DIFFUSION_DEVICE")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(devices, "try_arithmetic", arithmetic)
    monkeypatch.setattr(devices, "fault_of", devices.fault_of.__wrapped__)


def test_a_gpu_that_cannot_compute_is_passed_over_and_doctor_says_why(old_card, capsys):
    assert dl.sample(dl.load("mnist-1step"), [3]).shape == (1, 1, 28, 28)
    with pytest.raises(ValueError, match="no kernel image.*update its driver"):
        pick_device("cuda")
    assert main(["doctor"]) == 0 and "no kernel image" in capsys.readouterr().out


@pytest.mark.parametrize("recipe", ["gpu", "1step-gpu"])
def test_a_gpu_recipe_is_refused_where_torch_has_no_cuda(recipe, tmp_path, monkeypatch):
    monkeypatch.delenv("DIFFUSION_DEVICE")
    monkeypatch.setattr(devices, "present", lambda: ["cpu"])
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices.platform, "system", lambda: "Windows")
    with pytest.raises(ValueError, match="CUDA build from https://pytorch.org"):
        dl.train(recipe, tmp_path / "m")


def test_a_compiler_that_fails_is_done_without(model, monkeypatch):
    def broken(function):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(torch, "compile", broken)
    monkeypatch.setattr(devices, "compiler_fault", devices.compiler_fault.__wrapped__)
    assert devices.compiled(model.network, torch.device("cuda")) is model.network


def test_importing_leaves_torchs_threads_alone():
    program = """
import torch
torch.set_num_threads(999)
import diffusion_lib.trainer.train, diffusion_lib.models.foreign
assert torch.get_num_threads() == 999
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("feature", "fast"), [("avx2", False), ("avx512_bf16", True), ("amx_bf16", True)]
)
def test_bfloat16_only_where_the_hardware_has_it(feature, fast, monkeypatch):
    monkeypatch.delenv("DIFFUSION_PRECISION", raising=False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    assert has_bfloat16(torch.device("cpu")) == fast


@pytest.mark.parametrize(("quota", "calls"), [(2, [2]), (128, [])])
def test_threads_stay_within_the_quota(quota, calls, monkeypatch):
    seen = []
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", seen.append)
    cap_threads()
    assert seen == calls


def test_a_server_needs_no_jupyter_and_omp_num_threads_is_obeyed(tmp_path):
    program = """
import sys
sys.modules.update(dict.fromkeys(["IPython", "ipywidgets", "matplotlib", "nbformat", "diffusers"]))
import torch, diffusion_lib as dl, diffusion_lib.cli
from diffusion_lib.models.recipes import Recipe, Settings
dl.train(Recipe("tiny", (8,), (1,), 2, 2, 1e-3, sampling=Settings(steps=1)), sys.argv[1])
print(torch.get_num_threads())
"""
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", program, tmp_path / "m"]
    assert subprocess.check_output(command, env=environment).strip() == b"1"


@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_draws_what_the_cpu_draws(device, model):
    assert torch.equal(noise_source((2, 3), 0, device)().cpu(), noise_source((2, 3), 0)())
    options = {"sampler": "ddpm", "steps": 10, "guidance": 2, "seed": 0}
    images = dl.sample(dl.load("v-cosine", device), [3, 1], **options)
    assert images.device.type == "cpu"
    assert_close(images, dl.sample(model, [3, 1], **options), atol=0.1, rtol=0)


@pytest.mark.parametrize("device", GPUS)
def test_what_a_gpu_trains_runs_on_the_cpu(device, tiny, tmp_path):
    dl.train(dataclasses.replace(tiny, steps=120), tmp_path / "m", device=device)
    assert dl.sample(dl.load(tmp_path / "m", "cpu"), [1], seed=0)[0, 0, :3].mean() < -0.8


def test_float32_can_be_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setenv("DIFFUSION_PRECISION", "float32")
    assert not has_bfloat16(torch.device("cpu"))
    monkeypatch.setenv("DIFFUSION_PRECISION", "half")
    with pytest.raises(ValueError, match="choose from auto, float32"):
        has_bfloat16(torch.device("cpu"))


each_kind = pytest.mark.parametrize("kind", ["tiny", "tiny_distillation"])


@each_kind
def test_a_training_step_reads_no_number_back(kind, request):
    """On a GPU, each of these operations would make the CPU wait."""
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            seen.add(operation.overloadpacket.__name__)
            return operation(*args, **kwargs or {})

    losses = prepare(request.getfixturevalue(kind), Job(0, torch.device("cpu"))).losses()
    with Watch():
        next(losses)
    assert {"convolution_backward", "_fused_adam_"} <= seen
    assert not seen & {"_local_scalar_dense", "nonzero", "masked_select", "equal"}


def test_the_network_compiles_as_one_graph(model):
    inputs = torch.randn(2, 1, 28, 28), torch.tensor([5.0, 900]), torch.tensor([3, 10])
    whole = torch.compile(model.network, backend="eager", fullgraph=True)
    assert_close(whole(*inputs), model.network(*inputs))


@each_kind
@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("device", GPUS[:1])
def test_cuda_trains_without_synchronising(device, compile, kind, request):
    recipe = dataclasses.replace(request.getfixturevalue(kind), compile=compile)
    losses = prepare(recipe, Job(0, torch.device(device))).losses()
    next(losses)
    torch.cuda.set_sync_debug_mode("error")
    try:
        rest = torch.stack(list(losses))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert rest.is_cuda and rest.isfinite().all()
