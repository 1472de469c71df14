"""A diffusion model is four pieces (schedule, target, step, guidance) around two loops."""

# Imported on first use, so that `--help` is instant and `doctor` runs when torch is broken.
lazy from diffusion_lib.models.checkpoints import load, save
lazy from diffusion_lib.models.foreign import from_diffusers
lazy from diffusion_lib.models.model import Model
lazy from diffusion_lib.models.quality import quality
lazy from diffusion_lib.models.sampling import sample
lazy from diffusion_lib.trainer.train import train

__all__ = ["Model", "from_diffusers", "load", "quality", "sample", "save", "train"]
