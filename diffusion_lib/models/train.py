"""`train`: a recipe in the training loop, with progress, checkpoints and a grid of samples."""

import dataclasses
import json
import math
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from diffusion_lib.data import mnist
from diffusion_lib.denoisers import Network
from diffusion_lib.models import devices
from diffusion_lib.models.checkpoints import Model, load, save
from diffusion_lib.models.files import check_writable, read_tensors, write_tensors
from diffusion_lib.models.images import save_grid
from diffusion_lib.models.muon import Muon
from diffusion_lib.models.recipes import Recipe, recipe_for
from diffusion_lib.models.sampling import sample
from diffusion_lib.models.settings import MAX_SEED, choose, require_whole
from diffusion_lib.schedules import SCHEDULES
from diffusion_lib.targets import TARGETS
from diffusion_lib.training import (
    EMA,
    Batch,
    cosine_decay,
    denoising_loss,
    fit,
    linear_decay,
    noisy_batches,
)
from diffusion_lib.unet import UNet

DECAYS = {"linear": linear_decay, "cosine": cosine_decay}
SAVE_EVERY = 20.0  # seconds
REPORT_EVERY = 10  # steps: reading a loss makes the CPU wait for a GPU


class Run:
    """The changing parts of a training run, which can be written down and taken up again."""

    def __init__(self, recipe: Recipe, seed: int, device: torch.device) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.network = UNet(recipe.widths, recipe.depths).to(device)
        self.ema = EMA(self.network, recipe.ema_decay)
        self.optimizer = choose("optimizer", recipe.optimizer, OPTIMIZERS)(self.network, recipe)
        self.networks = nn.ModuleDict({"live": self.network, "ema": self.ema.network})
        self.plan = json.loads(json.dumps({"recipe": dataclasses.asdict(recipe), "seed": seed}))
        self.seconds = 0.0

    @property
    def step(self) -> int:
        return self.ema.updates

    def write(self, path: Path) -> None:
        tensors = self.networks.state_dict()
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": value for name, value in state.items()}
        facts = {"plan": self.plan, "step": self.step, "seconds": self.seconds}
        write_tensors(path, "training run", tensors, facts)

    def read(self, path: Path) -> None:
        tensors, facts = read_tensors(path, "training run")
        if facts["plan"] != self.plan:
            raise ValueError(
                f"{path} holds an unfinished run with another recipe or seed: repeat that command, "
                "delete the file, or choose another name"
            )
        state: dict[int, dict[str, Tensor]] = {}
        for key in [key for key in tensors if key.startswith("optimizer.")]:
            _, index, name = key.split(".")
            state.setdefault(int(index), {})[name] = tensors.pop(key)
        self.networks.load_state_dict(tensors)
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
        for weight, kept in self.optimizer.state.items():  # fused Adam needs the weight's layout
            for name in kept.keys() & {"exp_avg", "exp_avg_sq"}:
                kept[name] = torch.empty_like(weight).copy_(kept[name])
        self.ema.updates, self.seconds = facts["step"], facts["seconds"]


def adam(network: UNet, recipe: Recipe) -> torch.optim.Optimizer:
    return torch.optim.Adam(network.parameters(), fused=True)


def muon(network: UNet, recipe: Recipe) -> torch.optim.Optimizer:
    outer = ("head", "gate", "film", "label", "position")
    hidden = [
        weight
        for name, weight in network.named_parameters()
        if weight.ndim > 1 and not any(part in name for part in outer)
    ]
    return Muon(network, hidden, boost=2.5, weight_decay=recipe.weight_decay)


OPTIMIZERS = {"adam": adam, "muon": muon}


def t_weights(T: int, centre: float, width: float) -> Tensor:
    """Practise most where a digit's shape is decided, and a little everywhere."""
    return 0.1 + torch.exp(-(((torch.arange(T) / T - centre) / width) ** 2) / 2)


def train(
    recipe: str | Recipe,
    out: str | Path,
    *,
    target: str | None = None,
    schedule: str | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    overwrite: bool = False,
) -> Model:
    """Train a U-Net on MNIST. Write it to `out`, and a grid of its samples beside that.

    If the run is stopped, the same call takes it up from the last saved step.
    """
    if isinstance(recipe, str):
        recipe = recipe_for(recipe, target, schedule)
    elif target or schedule:
        raise ValueError("a Recipe has its own target and schedule: set them there")
    require_whole("seed", seed, 0, MAX_SEED)
    require_whole("the recipe's steps", recipe.steps, 1, 10**9)
    require_whole("the recipe's batch_size", recipe.batch_size, 1, 8192)
    out = Path(out).expanduser()
    check_writable(out)
    grid, unfinished = Path(f"{out}.png"), Path(f"{out}.resume")
    for path in out, grid:
        check_writable(path)
        if path.exists() and not overwrite:
            raise ValueError(f"{path} exists: choose another name, or replace it with --overwrite")

    run = Run(recipe, seed, devices.pick_device(device))
    model = Model(
        run.ema.network,
        choose("schedule", recipe.schedule, SCHEDULES),
        choose("target", recipe.target, TARGETS),
        shape=(1, 28, 28),
        data_range=(-1.0, 1.0),
        classes=tuple("0123456789"),
        label_dropout=recipe.label_dropout,
        defaults=recipe.sampling,
    )
    if unfinished.exists():
        run.read(unfinished)
    hardware = finish(run, model, recipe, seed, unfinished)

    model.training.update(run.plan, seconds=round(run.seconds, 1), **hardware)
    save(model, out, torch.float16)
    unfinished.unlink(missing_ok=True)
    model = load(out, device)
    save_grid(sample(model, list(model.classes) * 8, seed=0), grid, columns=len(model.classes))
    return model


def finish(run: Run, model: Model, recipe: Recipe, seed: int, unfinished: Path) -> dict[str, Any]:
    """Take the run's remaining steps. Returns what they ran on."""
    images, labels = mnist()
    batches = noisy_batches(
        images.to(model.device),
        model.schedule,
        recipe.batch_size,
        seed,
        labels,
        recipe.label_dropout,
        t_weights(model.schedule.T, *recipe.t_focus) if recipe.t_focus else None,
    )
    mixed, plain_loss = devices.has_bfloat16(model.device), denoising_loss(model.target)

    def loss(network: Network, batch: Batch) -> Tensor:
        return plain_loss(devices.in_bfloat16(network) if mixed else network, batch)

    learning_rate = choose("decay", recipe.decay, DECAYS)(recipe.learning_rate, recipe.steps)
    steps, recent = range(run.step, recipe.steps), []
    saved = time.monotonic()
    started = saved - run.seconds
    layout = "{desc} {percentage:3.0f}% |{bar}| {n}/{total}, {remaining} left{postfix}"
    with tqdm(
        desc=recipe.name, initial=run.step, total=recipe.steps, bar_format=layout, mininterval=1
    ) as bar:
        for value in fit(run.network, loss, batches, run.optimizer, learning_rate, steps):
            run.ema.update(run.network)
            recent.append(value)
            if run.step % REPORT_EVERY and run.step < recipe.steps:
                continue
            if not math.isfinite(mean := float(torch.stack(recent).mean())):
                raise ValueError(
                    f"the loss became {mean} by step {run.step}: lower the learning rate"
                )
            bar.set_postfix_str(f"loss {mean:.4f}", refresh=False)
            bar.update(len(recent))
            recent.clear()
            run.seconds = time.monotonic() - started
            if time.monotonic() - saved >= SAVE_EVERY:
                run.write(unfinished)
                saved = time.monotonic()
    return {
        "hardware": devices.describe(model.device),
        "precision": "bfloat16" if mixed else "float32",
        "torch": torch.__version__,
    }
