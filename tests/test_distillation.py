import dataclasses

import pytest
import torch

import diffusion_lib as dl
from authoring.sweeps import LABELS
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.distillation import distribution_matching
from diffusion_lib.models.quality import read_digits
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.runtime import tensors
from diffusion_lib.schedules import cosine
from diffusion_lib.targets import X0
from diffusion_lib.training import fit, linear_decay, noisy_batches


def fingerprint(network):
    return tensors.fingerprint(*network.parameters())


@pytest.fixture(scope="module")
def student():
    return dl.load("mnist-1step")


def test_the_loss_matches_the_teachers_mean_and_spread():
    """The student is mean + std·z. Teacher and critic are exact, so only the loss is on trial."""
    schedule, line = cosine(), torch.nn.Linear(1, 1)
    line.weight.data.fill_(0.05), line.bias.data.fill_(-0.3)

    def gaussian(mean, std):
        def network(x, t, labels):
            exact = exact_denoiser(torch.tensor([[mean()]]), std())
            return exact(x, schedule.level(t.long()[:, None])).x0

        return network

    teacher, critic = gaussian(lambda: 0.2, lambda: 0.2), gaussian(line.bias.item, line.weight.item)
    loss = distribution_matching(teacher, critic, X0, schedule.level(750))
    batches = noisy_batches(torch.zeros(1024, 1), schedule, 256)
    optimizer, rate = torch.optim.Adam(line.parameters()), linear_decay(0.02, 300)
    for _ in fit(lambda z, t, labels: line(z), loss, batches, optimizer, rate, range(300)):
        pass
    assert (line.bias.item(), line.weight.item()) == pytest.approx((0.2, 0.2), abs=0.01)


@pytest.mark.parametrize("name", ["1step", "1step-gpu"])
def test_a_recipe_gives_a_student_that_differs_from_its_teacher(name, model, tmp_path):
    recipe = dataclasses.replace(RECIPES[name], teacher="v-cosine", steps=3, batch_size=2)
    taught = dl.train(recipe, tmp_path / "m")
    assert taught.one_step and recipe.start + 1 == taught.schedule.T
    assert fingerprint(taught.network) != taught.training["teacher"] == fingerprint(model.network)


def test_the_shipped_student_is_the_shipped_teachers(student):
    assert student.training["teacher"] == fingerprint(dl.load("mnist").network)


def test_one_call_draws_better_than_the_teachers_one_step(student):
    sizes = []
    with student.network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        quality = dl.quality(dl.sample(student, LABELS, seed=0), LABELS)
    hurried = dl.quality(dl.sample(dl.load("mnist"), LABELS, steps=1, seed=0), LABELS)
    assert sizes == [100] * 5
    assert quality.accuracy > 0.97 and quality.diversity > 0.9
    assert quality.distance < hurried.distance / 10


def test_with_no_labels_it_draws_every_digit(student):
    assert len(read_digits(dl.sample(student, n=100, seed=0)).unique()) == 10


@pytest.mark.parametrize(
    "options", [{"steps": 2}, {"sampler": "ddim"}, {"eta": 0.5}, {"guidance": 2}, {"guidance": 0}]
)
def test_it_refuses_settings_that_it_was_not_trained_for(student, options):
    with pytest.raises(ValueError, match="distilled to one step"):
        dl.sample(student, [3], **options)


def test_it_refuses_other_noise_levels(student):
    with pytest.raises(ValueError, match="only one level"):
        student.denoiser(3)(torch.randn(1, 1, 28, 28), student.schedule.level(100))
