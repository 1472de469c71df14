"""`Model`: a network, and all that is needed to ask it and to read its answers."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from diffusion_lib.denoisers import Denoiser, Network, clipped, network_denoiser
from diffusion_lib.guidance import autoguided, guided_network, only_between
from diffusion_lib.models.codecs import Codec, Pixels
from diffusion_lib.models.conditions import Classes, Condition
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime import devices
from diffusion_lib.runtime.arguments import first_line, require_number, require_whole
from diffusion_lib.schedules import Level, Schedule
from diffusion_lib.targets import EPS, Estimate, Target

OPTIONS = ("sampler", "steps", "spacing", "eta", "guidance", "guide_between", "autoguidance")
MAX_SAMPLE_SIZE = 3 * 1024 * 1024  # numbers in one sample


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """One of each part. `load`, `train` and `from_diffusers` return one, and `sample` takes it.

    Only the first four are needed. `classes` is short for `condition=Classes(classes)`.
    """

    network: nn.Module  # (x_t, t, labels) -> a prediction shaped like x_t
    schedule: Schedule
    target: Target
    shape: tuple[int, ...]  # of one sample, as it diffuses
    data_range: tuple[float, float] | None = None  # estimates of x0 are clipped to it
    classes: tuple[str, ...] = ()
    label_dropout: float = 0.0  # in training; with none, the network never saw the null label
    defaults: Settings = field(default_factory=Settings)
    training: dict[str, Any] = field(default_factory=dict)  # recipe, seed, hardware, seconds
    options: tuple[str, ...] = OPTIONS  # those of `sample` that it takes; a student takes none
    codec: Codec = field(default_factory=Codec)
    condition: Condition = field(default_factory=Condition)
    early: nn.Module | None = None  # the network as it was early in training, for autoguidance

    def __post_init__(self) -> None:
        kinds = {
            "network": nn.Module,
            "schedule": Schedule,
            "target": Target,
            "classes": Collection,
        }
        for name, kind in kinds.items():
            if not isinstance(part := getattr(self, name), kind):
                raise ValueError(f"a model's {name} must be a {kind.__name__}, not {part!r}")
        if self.classes and tuple(self.classes) != self.condition.names:
            object.__setattr__(self, "condition", Classes(self.classes))
        object.__setattr__(self, "classes", self.condition.names)
        if type(self.codec) is Codec and len(self.shape) == 3 and self.data_range == (-1, 1):
            object.__setattr__(self, "codec", Pixels())

        betas = self.schedule.betas
        if betas.ndim != 1 or not (len(betas) and 0 < betas.min() <= betas.max() <= 1):
            raise ValueError("a schedule's β must be a list of numbers above 0 and at most 1")
        if (self.schedule.alpha_bars[:-1] == 0).any():
            raise ValueError("a schedule's signal may reach 0 only at its last step")
        if self.target == EPS and self.schedule.alpha_bars[-1] == 0:
            raise ValueError("ε says nothing about x0 at zero terminal SNR: predict v or x0")
        for side in self.shape or [0]:
            require_whole("each side of a sample", side, 1, MAX_SAMPLE_SIZE)
        require_whole("the size of a sample", math.prod(self.shape), 1, MAX_SAMPLE_SIZE)
        if self.data_range is not None:
            low, high = self.data_range
            require_number("the top of data_range", high, low, math.inf)
        require_number("label dropout", self.label_dropout, 0, 1)
        self.defaults.check()

    def __repr__(self) -> str:
        size = sum(weight.numel() for weight in self.network.parameters())
        return (
            f"<{type(self.network).__name__} with {size:,} parameters, predicting "
            f"{self.target.name} on the {self.schedule.name} schedule>"
        )

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters(), torch.empty(0)).device

    @property
    def null(self) -> int | Tensor:
        """The label that means "no label"."""
        return self.condition.null

    @property
    def needs_labels(self) -> bool:
        """Whether it has a condition, and was never trained without one."""
        return type(self.condition) is not Condition and not self.label_dropout

    @property
    def one_step(self) -> bool:
        """Whether it was distilled, and knows only the jump from its noisiest level."""
        return "steps" not in self.options and self.defaults.steps == 1

    def predict(self, x: Tensor, t: Tensor, labels: Tensor, early: bool = False) -> Tensor:
        """The answer of the network, or of the early one, on the device that x came from."""
        if self.one_step and (t != self.schedule.T - 1).any():
            raise ValueError("a one-step model knows only one level: use schedule.levels(1)")
        network = self.early if early and self.early is not None else self.network
        answer = network(*(part.to(self.device) for part in (x, t, labels)))
        if not isinstance(answer, Tensor) or answer.shape != x.shape:
            got = tuple(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
            raise ValueError(f"it must return a tensor shaped like x, {tuple(x.shape)}, not {got}")
        return answer.to(x.device)

    def denoiser(
        self,
        labels: Any = None,
        guidance: float = 1.0,
        guide_between: tuple[int, int] | None = None,
        clip: bool = True,
        bfloat16: bool = False,
        autoguidance: float = 1.0,
    ) -> Denoiser:
        """The network as a denoiser for `trajectory`, on this model's schedule.

        It is told the `labels` (one, or one for each sample), guided as in `sample`, and clipped
        to the data's range. It works in the space that diffuses: `codec.decode` leads out of that.
        """
        settings = Settings(
            guidance=guidance,
            guide_between=guide_between,
            bfloat16=bfloat16,
            autoguidance=autoguidance,
        )
        settings.check()
        conditions = None if labels is None else self.condition.encode(labels)
        return self.denoiser_for(conditions, settings, clip)

    def denoiser_for(
        self, conditions: Tensor | None, settings: Settings, clip: bool = True
    ) -> Denoiser:
        """The same, for labels that are encoded already."""
        if conditions is None and settings.guidance not in (0, 1):
            raise ValueError("guidance pushes towards a label, and none was given")
        if self.needs_labels and (conditions is None or settings.guidance != 1):
            raise ValueError(
                "this model was trained without label dropout, so it never saw the null label: "
                "give labels, and leave guidance at 1"
            )
        network: Network = self.predict
        if settings.autoguidance != 1:
            if self.early is None:
                raise ValueError("this model has no early network: leave autoguidance at 1")
            network = autoguided(network, partial(self.predict, early=True), settings.autoguidance)
        if settings.bfloat16 and devices.has_bfloat16(self.device):
            network = devices.in_bfloat16(network, self.device)
        null = torch.as_tensor(self.null)[None]

        def with_guidance(w: float) -> Denoiser:
            pushed = network if w in (0, 1) else guided_network(network, self.null, w)
            labels = null if w == 0 or conditions is None else conditions
            return network_denoiser(pushed, self.target, labels)

        chosen = with_guidance(settings.guidance)
        if settings.guide_between is not None:
            chosen = only_between(*settings.guide_between, chosen, with_guidance(1))

        def denoiser(x: Tensor, level: Level) -> Estimate:
            self.check_level(level)
            return chosen(x, level)

        return clipped(denoiser, *self.data_range) if clip and self.data_range else denoiser

    def check_level(self, level: Level) -> None:
        """The network is told only t, so it would misread a level from any other schedule."""
        if not level.t.isnan().any():
            own = self.schedule.level(level.t.cpu())
            gaps = own.signal - level.signal.cpu(), own.noise - level.noise.cpu()
            if max(gap.abs().max() for gap in gaps) < 5e-3:
                return
        raise ValueError(
            f"this level is not on the model's {self.schedule.name} schedule: make it with "
            "model.schedule.level(t), .levels(steps) or .level_at(ᾱ)"
        )

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """For this block, dropout is off and BatchNorm uses its averages."""
        training = [module for module in self.network.modules() if module.training]
        self.network.eval()
        try:
            yield
        finally:
            for module in training:
                module.training = True

    @torch.no_grad()
    def probe(self) -> Tensor:
        """The network's answer to one fixed question, or one line on why it has none."""
        null = torch.as_tensor(self.null)
        first = torch.zeros_like(null)
        labels = torch.stack([first, first if self.needs_labels else null, first])
        t = torch.tensor([1, 1, 1] if self.one_step else [0.1, 0.5, 0.8]) * (self.schedule.T - 1.0)
        x = torch.arange(3 * math.prod(self.shape)).double().square().sin().float()
        x = x.view(3, *self.shape)
        try:
            with self.evaluating(), devices.own_randomness(0, self.device):
                return self.predict(x, t.round(), labels)
        except Exception as error:  # the user's own network may raise any kind
            raise ValueError(
                f"{type(self.network).__name__} fails on forward(x, t, labels) with x of shape "
                f"{tuple(x.shape)}, t of shape (3,) and labels {labels.tolist()} "
                f'("no label" is {null.tolist()}): {first_line(error)}'
            ) from error
