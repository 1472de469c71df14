"""How to sample: a checkpoint's best settings, and what a caller changes in them."""

import inspect
from dataclasses import dataclass
from typing import Any

from diffusion_lib.runtime.arguments import choose, require_number, require_whole
from diffusion_lib.samplers import SAMPLERS, Step


@dataclass(frozen=True)
class Settings:
    """The options of `sample` that a checkpoint can hold defaults for."""

    sampler: str | Step = "ddim"
    steps: int = 50
    eta: float = 0.0
    guidance: float = 1.0
    guide_between: tuple[int, int] | None = None  # guide only where low ≤ t < high
    bfloat16: bool = False  # where the hardware has it
    autoguidance: float = 1.0  # above 1, push away from the model's early network

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Settings:
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()
        }
        return cls(**values)

    @property
    def takes_eta(self) -> bool:
        return not callable(self.sampler) and choose("sampler", self.sampler, SAMPLERS).takes_eta

    @property
    def step(self) -> Step:
        if callable(self.sampler):
            return self.sampler
        make_step = choose("sampler", self.sampler, SAMPLERS).make_step
        return make_step(self.eta) if self.takes_eta else make_step()

    def check(self) -> None:
        """Refuse settings that could not sample."""
        require_whole("the sampling steps", self.steps, 1, 10**9)
        require_number("eta", self.eta, 0, 1)
        require_number("guidance", self.guidance, -100, 100)
        require_number("autoguidance", self.autoguidance, -100, 100)
        if (between := self.guide_between) is not None:
            if not isinstance(between, tuple | list) or len(between) != 2:
                raise ValueError(f"guide_between must be two times, (low, high), not {between!r}")
            for time in between:
                require_number("each time in guide_between", time, 0, float("inf"))
            if 0 < between[1] < 1 or 0 < between[0] < between[1] == 1:
                raise ValueError(
                    f"guide_between is in timesteps, such as (400, 700), not {between}"
                )
            if between[0] >= between[1]:
                raise ValueError(f"guide_between must have low below high, not {between!r}")
        try:
            inspect.signature(self.step).bind("now", "to", "previous", "draw_noise")
        except TypeError:
            raise ValueError(
                "a sampler is a name, or a function step(now, to, previous, draw_noise) "
                "such as the one that ddim() returns"
            ) from None
