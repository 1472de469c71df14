"""`train` with the user's own data, network and target."""

import dataclasses
import os
import time

import numpy as np
import pytest
import torch
from mid_training import stopped_after
from PIL import Image
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import datasets, transforms

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.cli import main
from diffusion_lib.data import mnist
from diffusion_lib.data.pixels import to_pixels
from diffusion_lib.models.conditions import Classes
from diffusion_lib.models.quality import read_digits
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.models.settings import Settings
from diffusion_lib.schedules import cosine
from diffusion_lib.targets import X0, Target
from diffusion_lib.trainer import progress, sizing
from diffusion_lib.trainer.examples import examples_of
from diffusion_lib.training import EMA

ROWS = torch.randn(41, 2, generator=torch.Generator().manual_seed(0))
SHORT = dataclasses.replace(RECIPES["quick"], widths=(16,), steps=400, batch_size=64)
pytestmark = pytest.mark.usefixtures("elsewhere")


class MyNet(nn.Module):
    """With all that is awkward: buffers, dropout, a shared layer and an unused one."""

    def __init__(self, activation=nn.SiLU, outputs=2, labels=3):
        super().__init__()
        self.label, self.unused = nn.Embedding(labels, 2), nn.Linear(2, 2)
        self.first = nn.Linear(3, 16)
        hidden = self.first, nn.BatchNorm1d(16), activation(), nn.Dropout(0.2)
        self.layers = nn.Sequential(*hidden, nn.Linear(16, outputs))

    def forward(self, x, t, labels):
        return self.layers(torch.cat([x + self.label(labels), t[:, None] / 1000], 1))


@pytest.mark.slow
def test_a_table_comes_back_in_its_own_units():
    z = np.random.default_rng(0).standard_normal((4000, 2))
    table = np.stack(
        [1.7e9 + 20 * z[:, 0], 1e-6 * (0.8 * z[:, 0] + 0.6 * z[:, 1]), 0 * z[:, 0] + 7], 1
    )
    dl.train(SHORT, "m", data=table)
    samples = dl.sample(dl.load("m"), n=2000, seed=0).numpy()
    assert samples.dtype == np.float64 and (samples[:, 2] == 7).all()
    assert (abs(samples.mean(0) - table.mean(0))[:2] < 0.15 * table.std(0)[:2]).all()
    assert samples.std(0)[:2] == pytest.approx(table.std(0)[:2], rel=0.1)
    assert np.corrcoef(samples[:, :2].T)[0, 1] == pytest.approx(0.8, abs=0.05)
    assert main(["sample", "-n", "50", "--model", "m", "--out", "a.png"]) == 0
    for name in "m.png", "a.png":  # scatter plots, with blue points
        pixels = np.asarray(Image.open(name)).astype(int)
        assert (pixels[..., 2] - pixels[..., 0] > 60).sum() > 500


@pytest.mark.slow
def test_a_column_of_zeros_and_ones_stays_so():
    model = dl.train(
        SHORT, "m", data=torch.cat([torch.randn(2000, 2), torch.randn(2000, 1) > 0], 1)
    )
    column = dl.sample(model, n=500, seed=0)[:, 2]
    assert ((column - column.round().clamp(0, 1)).abs() < 0.2).float().mean() > 0.9


@pytest.mark.slow
def test_whole_number_labels_mean_themselves_even_in_a_tensor():
    labels = torch.tensor([1, 2, 5]).repeat(300)
    model = dl.train(SHORT, "m", data=labels[:, None] * 10 + torch.randn(900, 1), labels=labels)
    assert model.classes == ("1", "2", "5")
    for asked in [5, 1, 2], torch.tensor([5, 1, 2]), ["5", "1", "2"]:
        assert dl.sample(model, asked, seed=0).flatten().tolist() == pytest.approx(
            [50, 10, 20], abs=4
        )
    with pytest.raises(ValueError, match="no label 0"):
        dl.sample(model, [0])


@pytest.mark.slow
def test_labels_can_be_measurements():
    wanted = 100 + 10 * torch.randn(2000, 2)
    model = dl.train(SHORT, "m", data=wanted.sum(1, True) + torch.randn(2000, 1), labels=wanted)
    drawn = dl.sample(model, [[90, 95], [110, 105]], seed=0)
    assert drawn.flatten().tolist() == pytest.approx([185, 215], abs=4)
    assert dl.sample(model, n=500, seed=0).std() == pytest.approx(14.2, rel=0.2)
    with pytest.raises(ValueError, match="rows of 2"):
        dl.sample(model, [[1, 2, 3]])


def test_a_list_of_numbers_is_read_in_one_way():
    classes = Classes(["1", "2", "3"])
    assert classes.encode([1, 2, 3]).tolist() == [0, 1, 2]
    assert classes.encode(torch.tensor([0, 1, 2])).tolist() == [0, 1, 2]
    for mixed in [0, 1, 2], ["0", "1", "2"]:
        with pytest.raises(ValueError, match="choose from 1, 2, 3"):
            classes.encode(mixed)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "comes_back"),
    [
        (torch.uint8, 0, 255, (-1, 1)),
        (torch.float32, 0, 1, (0, 1)),
        (torch.int64, 200, 900, (200, 900)),
    ],
)
def test_bytes_are_pictures_and_other_numbers_keep_their_units(dtype, low, high, comes_back, tiny):
    pictures = torch.full((6, 1, 8, 12), high, dtype=dtype)
    pictures[..., :6] = low
    model = dl.train(
        dataclasses.replace(tiny, steps=60), "m", data=pictures.numpy(), labels=list("ababab")
    )
    drawn = dl.sample(model, ["b"], seed=0)
    halves = drawn[..., :6].mean().item(), drawn[..., 6:].mean().item()
    assert halves == pytest.approx(comes_back, abs=0.15 * (comes_back[1] - comes_back[0]))
    assert model.training["copies"] > 0.5


@pytest.mark.parametrize("transform", [None, transforms.ToTensor()])
def test_a_torchvision_dataset_brings_its_class_names(transform, tiny):
    for name, colour in ("cat", "red"), ("dog", "blue"):
        os.makedirs(f"pets/{name}")
        Image.new("RGB", (10, 10), colour).save(f"pets/{name}/a.png")
    model = dl.train(tiny, "m", data=Subset(datasets.ImageFolder("pets", transform), [1, 0]))
    assert model.classes == ("cat", "dog") and model.shape == (3, 10, 10)
    assert (dl.sample(model, ["cat"], seed=0).min() >= 0) == bool(transform)


def test_a_network_of_ones_own_trains_resumes_exactly_and_loads(tiny, monkeypatch):
    mine, tiny = MyNet(), dataclasses.replace(tiny, batch_size=2)  # 41 rows leave a batch of one
    options = {"data": TensorDataset(ROWS, torch.arange(41) % 2)}
    before, stream = mine.first.weight.clone(), torch.get_rng_state()
    tiny = dataclasses.replace(tiny, steps=30)
    unbroken = dl.train(tiny, "a", network=mine, **options)
    assert torch.equal(mine.first.weight, before) and torch.equal(stream, torch.get_rng_state())
    with stopped_after(15):
        dl.train(tiny, "b", network=mine, **options)
    with pytest.raises(ValueError, match="what differs: network"):
        dl.train(tiny, "b", network=MyNet(nn.Tanh), **options)
    dl.train(tiny, "b", network=MyNet(), **options)  # as tomorrow, with other initial weights
    again = dl.load("b", network=MyNet())
    assert torch.equal(dl.sample(again, [0, 1], seed=0), dl.sample(unbroken, [0, 1], seed=0))
    for network, message in (
        (None, r"'MyNet'.*network=MyNet\(\)"),
        (MyNet(outputs=3), "do not fit"),
        (MyNet(nn.Tanh), "answers otherwise"),
    ):
        with pytest.raises(ValueError, match=message) as error:
            dl.load("b", network=network)
        assert "\n" not in str(error.value)


@pytest.mark.slow
def test_an_autoguided_run_resumes_exactly_on_either_side_of_its_early_network(tiny, monkeypatch):
    recipe = dataclasses.replace(tiny, steps=45, sampling=Settings("ddim", 2, autoguidance=2.0))
    options = {"data": torch.rand(9, 1, 8, 8)}
    unbroken = dl.train(recipe, "a", **options)
    for step in 12, 25:
        with stopped_after(step):
            dl.train(recipe, "b", **options)
        assert dl.sample(dl.load("b.resume"), n=1).isfinite().all()
    drawn = dl.sample(dl.train(recipe, "b", **options), n=2, seed=0)
    assert torch.equal(drawn, dl.sample(unbroken, n=2, seed=0))
    assert not torch.equal(drawn, dl.sample(unbroken, n=2, seed=0, autoguidance=1))


def test_a_target_and_a_schedule_of_ones_own(tiny):
    mine = Target("minus x0", lambda x0, *_: -x0, lambda y, *rest: X0.estimate(-y, *rest))
    trained = dl.train(tiny, "m", data=ROWS, target=mine, schedule=cosine(50))
    again = dl.load("m", target=mine)
    assert again.schedule.T == 50
    assert_close(dl.sample(again, n=3, seed=0), dl.sample(trained, n=3, seed=0))
    for target, message in (None, "'minus x0'.*target=my_target"), (X0, "not the one given"):
        with pytest.raises(ValueError, match=message):
            dl.load("m", target=target)


def test_fine_tuning_on_some_digits_keeps_what_each_label_meant(tiny):
    images, labels = (part[:100] for part in mnist("test"))
    kept, gentle = (
        (labels == 3) | (labels == 7),
        dataclasses.replace(tiny, steps=1, learning_rate=0),
    )
    model = dl.train(gentle, "m", data=images[kept], labels=labels[kept], network=dl.load().network)
    drawn = dl.sample(model, [3, 7], steps=8, guidance=2, seed=0)
    assert read_digits(drawn).tolist() == [3, 7]


def test_lists_of_pictures_and_of_pairs_are_datasets():
    pictures = examples_of([Image.new("RGB", (20, 30), "red")] * 2, size=8)
    pairs = examples_of([(row, "ab"[index % 2]) for index, row in enumerate(ROWS)])
    assert pictures.shape == (3, 8, 8) and pairs.condition.names == ("a", "b")


def test_bytes_and_other_ranges_are_not_misread():
    images, labels = (part[:100] for part in mnist("test"))
    assert dl.quality(to_pixels(images), labels) == pytest.approx(dl.quality(images, labels))
    assert show.digits(to_pixels(images[:2])).html() == show.digits(images[:2]).html()
    with pytest.raises(ValueError, match="from −1"):
        dl.quality((images + 1) / 2, labels)


def test_a_table_of_few_possible_rows_is_not_called_memorised(tiny, capsys):
    dl.train(dataclasses.replace(tiny, steps=1), "m", data=ROWS > 0)
    assert "cannot be told from chance" in capsys.readouterr().out


class BatchSecond(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(2, 1)

    def forward(self, x, t, labels):
        return self.attention(*[x[:, None]] * 3)[0][:, 0]


class Detached(MyNet):
    def forward(self, x, t, labels):
        return super().forward(x, t, labels).detach()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": ROWS.index_fill(0, torch.tensor([7]), torch.nan)}, "NaN.*row 7"),
        ({"data": np.ma.masked_less(ROWS.numpy(), -1)}, "NaN"),
        ({"data": [[1, 2], [3]]}, "numbers of one shape"),
        ({"data": [["a", "b"]]}, "numbers of one shape"),
        ({"data": ROWS[:, 0]}, r"data\[:, None\]"),
        ({"data": ROWS[:0]}, "must be rows"),
        ({"data": torch.zeros(5, 28, 28)}, r"grey pictures, give data\[:, None\]"),
        ({"data": torch.zeros(5, 8, 8, 3)}, "channels last"),
        ({"data": torch.zeros(5, 1, 9, 9)}, "even height"),
        ({"data": torch.zeros(2, 1, 128, 128)}, "up to 64 a side"),
        ({"data": DataLoader(TensorDataset(ROWS))}, r"give its \.dataset"),
        ({"data": (ROWS, ROWS)}, "labels="),
        ({"size": 16}, "resize others yourself"),
        ({"labels": [0, 1]}, "2 labels for 41 examples"),
        ({"labels": [0.0] * 40 + [np.nan]}, "labels holds NaN"),
        ({"labels": ["a"] * 40 + [None]}, "all names or all numbers"),
        ({"data": None, "labels": [1]}, "give data too"),
        ({"network": MyNet}, r"such as MyNet\(\)"),
        ({"network": MyNet(outputs=1)}, r"shaped like x, \(3, 2\), not \(3, 1\)"),
        ({"network": nn.Linear(2, 2)}, r"forward\(x, t, labels\)"),
        ({"network": MyNet(labels=2), "labels": torch.arange(41) % 2}, '"no label" is 2'),
        ({"network": BatchSecond()}, "batch_first=True"),
        ({"network": Detached()}, "cannot be trained"),
        ({"target": X0._replace(name="v")}, "a name of its own"),
    ],
)
def test_what_cannot_train_is_refused_in_one_line_before_step_1(
    options, message, tiny, monkeypatch
):
    monkeypatch.delattr(EMA, "update")
    with pytest.raises(ValueError, match=message) as error:
        dl.train(tiny, "m", **{"data": ROWS} | options)
    assert "\n" not in str(error.value) and not os.listdir()


def test_minutes_end_on_time_across_a_stop_even_if_the_machine_slows_down(tiny, monkeypatch):
    clock, update = [0.0], EMA.update

    def ticking(ema, network):
        update(ema, network)
        clock[0] += 1 if ema.updates <= 20 else 2

    monkeypatch.setattr(EMA, "update", ticking)
    for module in progress, sizing:
        monkeypatch.setattr(module, "time", fake := type(time)("time"))
        fake.monotonic = fake.perf_counter = lambda: clock[0]
    with stopped_after(35):
        dl.train(tiny, "m", data=ROWS, minutes=3)
    with pytest.raises(ValueError, match="time in minutes"):
        dl.train(tiny, "m", data=ROWS, minutes=4)
    assert dl.train(tiny, "m", data=ROWS, minutes=3).training["seconds"] == pytest.approx(
        180, abs=6
    )


def test_more_minutes_buy_a_larger_network(monkeypatch):
    monkeypatch.setattr(sizing, "seconds_a_step", lambda recipe, job: 0.05)
    job = sizing.Job(0, torch.device("cpu"))
    widths = [sizing.sized_for(minutes, RECIPES["quick"], job).widths for minutes in (2, 30, 600)]
    assert RECIPES["quick"].widths == widths[0] < widths[1] < widths[2]
