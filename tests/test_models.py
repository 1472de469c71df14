import dataclasses
import json
import math

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

import diffusion_lib as dl
from authoring import experiments
from authoring.sweeps import LABELS, SWEEPS, provenance, real_digits
from diffusion_lib.course.integrity import damaged_files
from diffusion_lib.course.results import RESULTS
from diffusion_lib.data import mnist
from diffusion_lib.mlp import MLP
from diffusion_lib.models import sampling
from diffusion_lib.models.checkpoints import SHIPPED, shipped_path
from diffusion_lib.models.quality import frechet_distance, read_digits
from diffusion_lib.models.recipes import Recipe, as_json, from_json, recipe_for
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime import devices
from diffusion_lib.runtime.tensors import HEADER, read_tensors
from diffusion_lib.schedules import from_alpha_bars
from diffusion_lib.targets import V


def test_the_public_surface():
    model = dl.load("mnist")
    images = dl.sample(model, [3, 1, 4], seed=0)
    assert images.shape == (3, 1, 28, 28) and images.dtype == torch.float32
    assert images.abs().max() <= 1 and read_digits(images).tolist() == [3, 1, 4]
    assert torch.equal(images, dl.sample(model, [3, 1, 4], seed=0))
    assert not torch.equal(dl.sample(model, [3]), dl.sample(model, [3]))
    assert len(read_digits(dl.sample(model, n=20, seed=0)).unique()) > 4


@pytest.mark.parametrize(
    "labels", [(7, 7), ["7", 7], np.array([7, 7]), torch.tensor([7, 7]), list(torch.tensor([7, 7]))]
)
def test_labels_in_any_form(model, labels):
    assert torch.equal(
        dl.sample(model, labels, steps=2, seed=0), dl.sample(model, 7, n=2, steps=2, seed=0)
    )


def test_naming_a_sampler_gives_its_textbook_settings(model):
    tuned = dataclasses.replace(model, defaults=Settings("ddim", 7, 0.5, 2.0, (0, 500)))
    assert sampling.settings_for(tuned, None, None, None, None) == tuned.defaults
    assert sampling.settings_for(tuned, None, 9, None, 0) == Settings("ddim", 9, 0.5, 0)
    assert sampling.settings_for(tuned, "ddim", None, None, None) == Settings("ddim", 50, 0, 1)
    assert sampling.settings_for(tuned, "ddpm", None, None, None) == Settings("ddpm", 1000, 0, 1)
    assert sampling.settings_for(tuned, "dpmpp2m", None, None, None) == Settings("dpmpp2m", 20)
    unlabelled = dl.sample(tuned, n=1, seed=0)
    assert torch.equal(dl.sample(tuned, [3], guidance=0, seed=0), unlabelled)
    assert not torch.equal(dl.sample(tuned, [3], guidance=1, seed=0), unlabelled)


def test_default_guidance_can_keep_to_the_middle_steps(model):
    sizes = []
    middle = dataclasses.replace(model, defaults=Settings("ddim", 4, 0.0, 2.0, (499, 999)))
    with model.network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        dl.sample(middle, [3])
        dl.sample(middle, [3], guidance=2)
    assert sizes == [1, 2, 2, 1] + [2, 2, 2, 2]


def test_an_image_does_not_depend_on_how_many_are_drawn(model):
    few, more, many = (
        dl.sample(model, 5, n=n, sampler="ddpm", steps=4, seed=1) for n in (1, 103, 210)
    )
    assert_close(few, many[:1], atol=1e-4, rtol=0)
    assert_close(more, many[:103], atol=1e-4, rtol=0)
    assert not torch.allclose(many[0], many[100], atol=0.1)


def test_a_large_request_is_batched_with_its_labels_in_order(model):
    sizes, done = [], []
    labels = torch.arange(250) // 25
    with model.network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        images = dl.sample(model, labels, steps=4, guidance=2, seed=0, progress=done.append)
    assert sizes == [200] * 8 + [100] * 4  # one call a step, guidance included
    assert (read_digits(images) == labels).float().mean() > 0.95
    assert done == sorted(done) and done[-1] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"labels": [bad]}, "no label .*choose from 0, 1, 2")
            for bad in (10, -1, 2.5, "x", math.nan, [1])
        ),
        ({"guidance": 2, "guide_between": (0.4, 0.7)}, "in timesteps"),
        ({"guide_between": (400, 700)}, "give guidance too"),
        ({"noise": torch.zeros(1, 28, 28)}, r"shape \(N, 1, 28, 28\)"),
        ({"noise": torch.zeros(3, 1, 28, 28), "labels": [1, 2]}, "one for each noise"),
        ({"sampler": lambda eta: None}, "such as the one that ddim"),
        ({"sampler": lambda now, *_: now.x[0]}, "shaped like now.x"),
        ({"autoguidance": 2}, "no early network"),
        ({"labels": []}, "number of samples"),
        ({"labels": None}, "say what to draw"),
        ({"labels": None, "n": 0}, "number of samples"),
        ({"labels": None, "n": 10**9}, "from 1 to 100,000"),
        ({"labels": None, "n": 2, "guidance": 2}, "none was given"),
        ({"labels": [1, 2], "n": 3}, "leave n out"),
        ({"sampler": "euler"}, "no sampler 'euler'; choose from ddpm, ddim"),
        *(
            ({"steps": bad}, "steps must be a whole number from 1 to 1,000")
            for bad in (0, 1001, 2.5, math.nan)
        ),
        *(({"eta": bad}, "eta must be a number from 0 to 1") for bad in (-1, 2, math.nan, "1")),
        ({"sampler": "ddpm", "eta": 0.5}, "belongs to the ddim"),
        *(({"guidance": bad}, "guidance must be a number") for bad in (math.nan, math.inf)),
        *(({"seed": bad}, "seed must be") for bad in (-1, 0.5, 2**64)),
    ],
)
def test_bad_requests_get_one_clear_line(model, options, message):
    with pytest.raises(ValueError, match=message) as error:
        dl.sample(model, **{"labels": [1], **options})
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("guidance", [0, 2])
def test_a_model_that_never_saw_the_null_label_refuses_to_use_it(model, guidance):
    with pytest.raises(ValueError, match="never saw the null label"):
        dl.sample(dataclasses.replace(model, label_dropout=0.0), [1], guidance=guidance)


def test_only_a_checkpoints_own_settings_use_bfloat16(monkeypatch):
    model, seen = dl.load("mnist"), []
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    with model.network.stem.register_forward_hook(lambda _, x, output: seen.append(output.dtype)):
        fast = dl.sample(model, range(10), steps=2, seed=0)
        dl.sample(model, [3], sampler="ddim", steps=1)
        monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
        exact = dl.sample(model, range(10), steps=2, seed=0)
    assert seen == [torch.bfloat16] * 2 + [torch.float32] * 3
    assert 0 < (fast - exact).abs().mean() < 0.01


def test_a_saved_model_gives_the_same_samples(model, tmp_path):
    dl.save(model, path := tmp_path / "mön modèle")
    state = torch.get_rng_state()
    again = dl.load(path)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(dl.sample(again, [2], seed=0), dl.sample(model, [2], seed=0))


def test_a_point_model_with_its_own_schedule_is_saved_whole_and_not_clipped(tmp_path):
    model = dl.Model(MLP(), from_alpha_bars("mine", torch.linspace(0.99, 0.001, 30)), V, (2,))
    torch.nn.init.constant_(model.network.layers[-1].bias, -4)
    dl.save(model, tmp_path / "m")
    points = dl.sample(dl.load(tmp_path / "m"), n=5, seed=0)
    assert torch.equal(points, dl.sample(model, n=5, seed=0)) and points.max() > 2


def rewritten(tensors=(), **changes):
    original, facts = read_tensors(shipped_path("v-cosine"), "checkpoint")
    return safetensors.torch.save(original | dict(tensors), {HEADER: json.dumps(facts | changes)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "cut short"),
        (lambda: rewritten()[:100_000], "cut short"),
        (lambda: b"PK\x03\x04 a pickled checkpoint", "not a safetensors file"),
        (lambda: safetensors.torch.save({"w": torch.ones(1)}), "not a checkpoint of this course"),
        (lambda: rewritten(format=3), "format 3.*update the course"),
        (lambda: rewritten(target="score"), "does not hold the model"),
        (lambda: rewritten({"network.stem.bias": torch.ones(3)}), "does not hold the model"),
        (lambda: rewritten({"network.stem.bias": torch.full((32,), math.nan)}), "NaN"),
    ],
)
def test_a_bad_checkpoint_is_named_in_one_line(content, message, tmp_path):
    (path := tmp_path / "bad.safetensors").write_bytes(content())
    with pytest.raises(ValueError, match=f"bad.safetensors.*{message}") as error:
        dl.load(path)
    assert "\n" not in str(error.value)


def test_damaged_data_is_named_with_its_remedy(tmp_path, monkeypatch):
    name = "mnist/t10k-images-idx3-ubyte.gz"
    (tmp_path / "mnist").mkdir()
    (tmp_path / name).write_bytes((mnist.__globals__["ASSETS"] / name).read_bytes()[:5000])
    monkeypatch.setitem(mnist.__globals__, "ASSETS", tmp_path)
    with pytest.raises(ValueError, match="t10k-images.*git restore"):
        mnist("test")


def test_the_shipped_files_match_their_checksums():
    assert damaged_files() == []


@pytest.mark.parametrize("name", SHIPPED)
def test_each_shipped_model_came_from_its_documented_recipe(name):
    words = {"mnist": ["cpu"], "mnist-1step": ["1step"], "flow": ["matched", "flow", "flow"]}
    words = words.get(name, ["matched", *name.split("-")])
    recipe, model = recipe_for(*words), dl.load(name)
    assert from_json(type(recipe), model.training["recipe"]) == recipe
    assert model.training["seed"] == 0 and (model.one_step or model.defaults == recipe.sampling)
    assert (
        read_tensors(shipped_path(name), "checkpoint")[0]["network.stem.bias"].dtype == torch.half
    )


@pytest.mark.parametrize("name", SWEEPS)
def test_no_recorded_sweep_is_stale(name):
    saved = json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))
    assert saved["provenance"] == provenance(name), "run `python -m authoring`"


@pytest.mark.parametrize("name", experiments.EXPERIMENTS)
def test_no_recorded_experiment_is_stale(name):
    facts = read_tensors(RESULTS / f"{name}.safetensors", "experiment")[1]
    recipes = [as_json(from_json(Recipe, stored)) for stored in facts["provenance"]["recipes"]]
    assert facts["provenance"] | {"recipes": recipes} == experiments.provenance(), (
        "run `python -m authoring`"
    )


def test_frechet_distance_of_known_gaussians():
    a, b = torch.diag(torch.tensor([1.0, 4])), torch.diag(torch.tensor([9.0, 4]))
    assert frechet_distance(torch.zeros(2), a, torch.tensor([3.0, 0]), b) == pytest.approx(9 + 4)


@pytest.mark.slow
def test_quality_sees_each_kind_of_failure():
    images = real_digits(0)
    real = dl.quality(images, LABELS)
    assert dl.quality(*mnist("test")).accuracy > 0.99 and real.diversity == pytest.approx(
        1, abs=0.05
    )
    repeated = dl.quality(images[:10].repeat(50, 1, 1, 1), LABELS)
    assert repeated.diversity < 0.01 and repeated.distance > 5 * real.distance
    assert dl.quality(images + torch.randn_like(images), LABELS).distance > 5 * real.distance
    assert dl.quality(images, LABELS.roll(1)).accuracy < 0.02
