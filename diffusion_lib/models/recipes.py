"""Recipes: everything that decides a training run, as plain data."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime.arguments import choose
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
    compile: bool = False  # on CUDA; it costs more than it saves in a short run


@dataclass(frozen=True)
class Distillation:
    """A one-step student. Its network, target and schedule are its teacher's."""

    name: str
    steps: int
    batch_size: int
    learning_rate: float
    teacher: str = "mnist"  # a shipped name or a path
    start: int = 750  # the t at which the student is told that its noise stands
    guidance: float = 1.08  # the teacher's, which the student learns with the rest
    critic_pace: float = 5.0  # the critic must keep up, so it learns this many times as fast
    ema_decay: float = 0.99
    compile: bool = False


RECIPES: dict[str, Recipe | Distillation] = {
    recipe.name: recipe
    for recipe in (
        Recipe(
            "quick",
            widths=(32, 64),
            depths=(1, 2),
            steps=2500,
            batch_size=96,
            learning_rate=6e-3,
            target="v",
            weight_decay=0.05,
            t_focus=(0.58, 0.18),
            sampling=Settings("dpmpp2m", 48, 0.85, 1.55, (300, 750), bfloat16=True),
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
            widths=(32, 64),
            depths=(1, 2),
            steps=8000,
            batch_size=64,
            learning_rate=3e-3,
            ema_decay=0.997,
        ),
        Recipe(
            "cpu",
            widths=(48, 96),
            depths=(1, 3),
            steps=20_000,
            batch_size=128,
            learning_rate=3e-3,
            target="v",
            t_focus=(0.5, 0.22),
            ema_decay=0.999,
            sampling=Settings("dpmpp2m", 20, 0.75, 2.0, (450, 650), bfloat16=True),
        ),
        Recipe(  # untested: it has not yet run on a GPU
            "gpu",
            widths=(64, 128),
            depths=(1, 4),
            steps=25_000,
            batch_size=256,
            learning_rate=2e-3,
            t_focus=(0.5, 0.22),
            target="v",
            ema_decay=0.999,
            compile=True,
            sampling=Settings("dpmpp2m", 20, 0.75, 2.0, (450, 650), bfloat16=True),
        ),
        Distillation("1step", steps=4000, batch_size=32, learning_rate=2e-4, ema_decay=0.995),
        Distillation(  # untested: it has not yet run on a GPU
            "1step-gpu",
            steps=10_000,
            batch_size=256,
            learning_rate=2e-4,
            ema_decay=0.998,
            compile=True,
        ),
    )
}


def recipe_for(
    name: str,
    target: str | None = None,
    schedule: str | None = None,
    teacher: str | Path | None = None,
) -> Recipe | Distillation:
    """A recipe by name, with the few options that it takes."""
    recipe = choose("recipe", name, RECIPES)
    if (target or schedule) and name != "matched":
        raise ValueError(f"only the matched recipe takes a target or a schedule, not {name}")
    if isinstance(recipe, Distillation):
        return replace(recipe, teacher=str(teacher or recipe.teacher))
    if teacher:
        raise ValueError(f"only the one-step recipes take a teacher, not {name}")
    return replace(
        recipe,
        target=choose("target", target or recipe.target, TARGETS).name,
        schedule=choose("schedule", schedule or recipe.schedule, SCHEDULES).name,
    )
