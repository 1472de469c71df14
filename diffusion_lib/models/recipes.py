"""Recipes: everything that decides a training run, as plain data."""

from dataclasses import dataclass, field, replace

from diffusion_lib.models.settings import Settings, choose
from diffusion_lib.schedules import SCHEDULES
from diffusion_lib.targets import TARGETS


@dataclass(frozen=True)
class Recipe:
    name: str
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    steps: int
    batch_size: int
    learning_rate: float
    target: str = "x0"
    schedule: str = "cosine"
    optimizer: str = "muon"  # or "adam"
    decay: str = "linear"  # or "cosine"
    weight_decay: float = 0.1  # Muon's
    t_focus: tuple[float, float] | None = None  # centre and width of a bump in t/T; None: uniform
    label_dropout: float = 0.1
    ema_decay: float = 0.99
    sampling: Settings = field(default_factory=lambda: Settings("ddim", 50, eta=1.0))


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe(
            "quick",
            widths=(16, 48),
            depths=(1, 3),
            steps=2500,
            batch_size=48,
            learning_rate=6e-3,
            target="v",
            t_focus=(0.55, 0.18),
            sampling=Settings("ddim", 20, eta=0.8, guidance=1.9, guide_below=720),
        ),
        Recipe(
            "classic",
            widths=(64, 128, 256),
            depths=(1, 1, 1),
            steps=20 * 938,  # 20 epochs
            batch_size=64,
            learning_rate=1e-4,
            target="eps",
            schedule="linear",
            optimizer="adam",
            decay="cosine",
            label_dropout=0.0,
            ema_decay=0.0,
            sampling=Settings("ddpm", 1000),
        ),
        Recipe(
            "matched",
            widths=(16, 48),
            depths=(1, 3),
            steps=8000,
            batch_size=64,
            learning_rate=4e-3,
        ),
        Recipe(
            "cpu",
            widths=(32, 64),
            depths=(1, 4),
            steps=20_000,
            batch_size=64,
            learning_rate=3e-3,
            t_focus=(0.55, 0.2),
            ema_decay=0.998,
            sampling=Settings("ddim", 32, eta=0.7, guidance=1.5, guide_below=750),
        ),
        Recipe(  # untested: it has not yet run on a GPU
            "gpu",
            widths=(64, 128),
            depths=(1, 4),
            steps=25_000,
            batch_size=256,
            learning_rate=2e-3,
            t_focus=(0.55, 0.2),
            target="v",
            ema_decay=0.999,
            sampling=Settings("ddim", 32, eta=0.7, guidance=1.5, guide_below=750),
        ),
    )
}


def recipe_for(name: str, target: str | None = None, schedule: str | None = None) -> Recipe:
    """A recipe by name. Only `matched` has options."""
    recipe = choose("recipe", name, RECIPES)
    if (target or schedule) and name != "matched":
        raise ValueError(f"only the matched recipe takes a target or a schedule, not {name}")
    return replace(
        recipe,
        target=choose("target", target or recipe.target, TARGETS).name,
        schedule=choose("schedule", schedule or recipe.schedule, SCHEDULES).name,
    )
