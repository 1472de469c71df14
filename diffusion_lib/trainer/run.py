"""A training run: what the training loop is given, and how its state is kept between sittings."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from diffusion_lib.denoisers import Network
from diffusion_lib.models.checkpoints import contents, early_network
from diffusion_lib.models.model import Model
from diffusion_lib.models.recipes import AnyRecipe, as_json, edition_of
from diffusion_lib.runtime import devices
from diffusion_lib.runtime.files import write_atomically
from diffusion_lib.runtime.tensors import Description, Tensors, serialised, without_prefix
from diffusion_lib.trainer.examples import Examples
from diffusion_lib.training import EMA, Batch, Loss, fit

EARLY = 1 / 3  # of the way through a run, the early network is kept
Decay = Callable[[float, int], Callable[[int], float]]  # (peak, steps) -> the rate at each step


class Job(NamedTuple):
    """What a method is given besides its recipe."""

    seed: int
    device: torch.device
    data: Examples | None = None
    network: nn.Module | None = None  # the user's own

    def record(self, recipe: AnyRecipe) -> dict[str, Any]:
        """What a checkpoint says about how it was made."""
        record = {
            "recipe": as_json(recipe),
            "edition": edition_of(recipe),
            "seed": int(self.seed),
            "hardware": devices.describe(self.device),
            "precision": "bfloat16" if self.in_bfloat16 else "float32",
            "torch": str(torch.__version__),
            "seconds": 0.0,
        }
        record |= {"data": self.data.identity()} if self.data else {}
        return record | ({} if self.network is None else {"network": type(self.network).__name__})

    @property
    def in_bfloat16(self) -> bool:
        """Only our U-Net is known to lose nothing by it."""
        ours = self.network is None and (self.data is None or self.data.are_pictures)
        return ours and devices.has_bfloat16(self.device)

    def accelerated(self, network: Network, recipe: AnyRecipe) -> Network:
        """The same network, as fast as this device can run it."""
        network = devices.compiled(network, self.device) if recipe.compile else network
        return devices.in_bfloat16(network, self.device) if self.in_bfloat16 else network


@dataclass
class Run:
    recipe: AnyRecipe
    model: Model  # its network is the average, `ema.network`
    networks: nn.ModuleDict  # all that the optimizer moves; "live" is the one that is averaged
    network: Network  # "live", as the loss is to call it
    ema: EMA
    loss: Loss
    batches: Callable[[int], Batch]
    optimizer: torch.optim.Optimizer
    decay: Decay
    autoguidance: float = 1.0  # the model's default, once it has an early network

    @property
    def step(self) -> int:
        return self.ema.updates

    @property
    def steps(self) -> int:
        return self.recipe.steps

    def set_steps(self, steps: int) -> None:
        """Move the end of the run. The learning rate follows."""
        self.recipe = dataclasses.replace(self.recipe, steps=steps)
        self.model.training["recipe"]["steps"] = steps

    def learning_rate(self, step: int) -> float:
        return self.decay(self.recipe.learning_rate, self.steps)(step)

    def losses(self) -> Iterator[Tensor]:
        """Take the remaining steps, one for each loss yielded."""
        steps, seed = iter(lambda: self.step, None), self.model.training["seed"]
        loop = fit(self.network, self.loss, self.batches, self.optimizer, self.learning_rate, steps)
        while self.step < self.steps:
            # A network with dropout draws the same masks whenever this step is taken.
            with devices.own_randomness(seed + 7919 * self.step, self.model.device):
                value = next(loop)
            self.ema.update(self.networks["live"])
            if (
                self.autoguidance != 1
                and self.model.early is None
                and self.step >= EARLY * self.steps
            ):
                self.keep_early(copy.deepcopy(self.ema.network))
            yield value

    def keep_early(self, early: nn.Module) -> None:
        """From here on, the model can be autoguided."""
        defaults = dataclasses.replace(self.model.defaults, autoguidance=self.autoguidance)
        self.model = dataclasses.replace(self.model, early=early, defaults=defaults)

    def write(self, path: Path, private_as: Path | None = None) -> None:
        """A checkpoint of the model so far, with all else that going on exactly needs."""
        tensors, description = contents(self.model, torch.float32)
        tensors |= self.networks.state_dict(prefix="run.")
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": value for name, value in state.items()}
        content = serialised("checkpoint", tensors, description | {"step": self.step})
        write_atomically(path, content, private_as=private_as)

    def restore(self, tensors: Tensors, description: Description) -> None:
        """Take up the state that `write` kept."""
        self.ema.network.load_state_dict(without_prefix("network.", tensors))
        self.networks.load_state_dict(without_prefix("run.", tensors))
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in without_prefix("optimizer.", tensors).items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = value
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
        for weight, kept in self.optimizer.state.items():  # fused Adam needs the weight's layout
            for name in kept.keys() & {"exp_avg", "exp_avg_sq"}:
                kept[name] = torch.empty_like(weight).copy_(kept[name])
        if (early := early_network(self.ema.network, tensors)) is not None:
            self.keep_early(early)
        self.ema.updates = int(description["step"])
        self.model.training["seconds"] = float(description["training"]["seconds"])
