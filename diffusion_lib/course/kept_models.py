"""`dl.train` for a lesson's cell, which may be run again today or tomorrow."""

import re
import sys
from pathlib import Path

from diffusion_lib.course.ingredients import checksum
from diffusion_lib.course.resuming import stopping_in_one_sentence
from diffusion_lib.data.folder import Pictures
from diffusion_lib.models.checkpoints import load
from diffusion_lib.models.model import Model
from diffusion_lib.models.recipes import Recipe
from diffusion_lib.trainer.train import train


def train_once(recipe: Recipe, pictures: Pictures, folder: str | Path) -> Model:
    """The model of these pictures by this recipe: loaded if it is finished, and trained if not.

    Its file, in the current folder, is named after the pictures' `folder`. The name ends in a
    checksum of the recipe and the pictures, so a change to either gives a new file beside the old.
    """
    with stopping_in_one_sentence():
        ingredients = recipe, pictures.pixels, pictures.labels, pictures.classes
        ending = checksum(ingredients, vars(sys.modules["__main__"]))[:8]
        out = Path(f"my-{short_name(folder)}-{pictures.pixels.shape[-1]}px-{ending}.safetensors")
        if out.exists():
            print(f"Nothing has changed since {out} was trained, so here it is again.")
            return load(out)
        return train(recipe, out, data=pictures, overwrite=True)  # a picture may be left over


def short_name(folder: str | Path) -> str:
    """A word for a file's name: pets for ~/pets, and pets-train for ~/pets/train."""
    path = Path(folder).expanduser().resolve()
    name = f"{path.parent.name}-{path.name}" if path.name.lower() == "train" else path.name
    return re.sub(r"\W+", "-", name)[:40]
