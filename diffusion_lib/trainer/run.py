"""A training run: what the training loop is given, and how its state is kept between sittings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from diffusion_lib.models.checkpoints import Model, contents
from diffusion_lib.runtime.tensors import read_tensors, without_prefix, write_tensors
from diffusion_lib.training import EMA, Batch, Loss, fit

PLAN = ("recipe", "seed", "teacher", "data")  # a run is taken up only if these agree


@dataclass
class Run:
    model: Model  # its network is the average, `ema.network`
    networks: nn.ModuleDict  # all that the optimizer moves; "live" is the one that is averaged
    ema: EMA
    loss: Loss
    batches: Callable[[int], Batch]
    optimizer: torch.optim.Optimizer
    learning_rate: Callable[[int], float]
    steps: int

    @property
    def step(self) -> int:
        return self.ema.updates

    def losses(self) -> Iterator[Tensor]:
        """Take the remaining steps, one for each loss yielded."""
        live, steps = self.networks["live"], range(self.step, self.steps)
        for value in fit(live, self.loss, self.batches, self.optimizer, self.learning_rate, steps):
            self.ema.update(live)
            yield value

    def write(self, path: Path) -> None:
        """A checkpoint of the model so far, with all else that going on exactly needs."""
        tensors, facts = contents(self.model, torch.float32)
        tensors |= self.networks.state_dict(prefix="run.")
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": value for name, value in state.items()}
        write_tensors(path, "checkpoint", tensors, facts | {"step": self.step})

    def read(self, path: Path) -> None:
        tensors, facts = read_tensors(path, "checkpoint")
        record = self.model.training
        if "step" not in facts or any(facts["training"].get(k) != record.get(k) for k in PLAN):
            raise ValueError(
                f"{path} holds an unfinished run with another recipe, seed or data: repeat that "
                "command, choose another name, or replace it with --overwrite"
            )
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
        self.ema.updates, record["seconds"] = facts["step"], facts["training"]["seconds"]
