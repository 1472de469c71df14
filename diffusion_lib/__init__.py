"""A diffusion model is four pieces (schedule, target, step, guidance) around two loops."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from diffusion_lib.models.checkpoints import load, save
    from diffusion_lib.models.foreign import from_diffusers
    from diffusion_lib.models.model import Model
    from diffusion_lib.models.quality import quality
    from diffusion_lib.models.sampling import sample
    from diffusion_lib.trainer.train import train

__all__ = ["Model", "from_diffusers", "load", "quality", "sample", "save", "train"]

DEFINED_IN = {
    "Model": "models.model",
    "from_diffusers": "models.foreign",
    "load": "models.checkpoints",
    "quality": "models.quality",
    "sample": "models.sampling",
    "save": "models.checkpoints",
    "train": "trainer.train",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` is instant and `doctor` runs when torch is broken."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{DEFINED_IN[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
