"""Recipes: everything that decides a training run, as plain data."""

import json
import zlib
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from diffusion_lib.models.checkpoints import public_name
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime.arguments import choose
from diffusion_lib.runtime.tensors import fingerprint
from diffusion_lib.schedules import SCHEDULES, Schedule
from diffusion_lib.targets import TARGETS, Target

PLAIN_SAMPLING = Settings("ddim", 50, eta=1.0)


@dataclass(frozen=True)
class Recipe:
    """Training from scratch. A new field's default must not change what a stored recipe means."""

    method: ClassVar[str] = "from scratch"
    takes_data: ClassVar[bool] = True

    name: str
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    steps: int
    batch_size: int
    learning_rate: float
    target: str | Target = "x0"
    schedule: str | Schedule = "cosine"
    optimizer: str = "muon"  # or "adam"
    decay: str = "linear"  # or "cosine"
    weight_decay: float = 0.1  # Muon's
    t_focus: tuple[float, ...] | None = None  # a bump in t/T: centre, width, floor; None: uniform
    label_dropout: float = 0.1
    ema_decay: float = 0.99  # 0 keeps no average
    sampling: Settings = PLAIN_SAMPLING
    compile: bool = False  # on CUDA; it costs more than it saves in a short run


@dataclass(frozen=True)
class Distillation:
    """A one-step student. Its network, target and schedule are its teacher's."""

    method: ClassVar[str] = "from a teacher"
    takes_data: ClassVar[bool] = False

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


AnyRecipe = Recipe | Distillation

RECIPES: dict[str, AnyRecipe] = {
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
            t_focus=(0.55, 0.22, 0.35),
            sampling=Settings(
                "dpmpp2m", 24, 0.85, 1.45, (300, 750), bfloat16=True, autoguidance=1.3
            ),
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
        Recipe(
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
        Distillation(
            "1step-gpu",
            steps=10_000,
            batch_size=256,
            learning_rate=2e-4,
            ema_decay=0.998,
            compile=True,
        ),
    )
}
NEED_A_GPU = ("gpu", "1step-gpu")  # neither has been measured on one


class Size(NamedTuple):
    """What `quick` becomes when `minutes` gives it more time."""

    from_steps: int  # it is chosen if the time would give `quick` itself this many steps
    cost: float  # of one step, in steps of `quick`; roughly
    changes: dict[str, Any]


SIZES = (
    Size(0, 0.4, {"batch_size": 32}),
    Size(2000, 1, {}),
    Size(
        8000, 2.4, {"widths": (48, 96), "depths": (1, 3), "learning_rate": 4e-3, "ema_decay": 0.995}
    ),
    Size(
        50_000,
        5,
        {"widths": (64, 128), "depths": (2, 4), "learning_rate": 3e-3, "ema_decay": 0.999},
    ),
    Size(
        400_000,
        14,
        {"widths": (96, 192), "depths": (3, 6), "learning_rate": 2e-3, "ema_decay": 0.999},
    ),
)


def recipe_for(
    recipe: str | AnyRecipe,
    target: str | Target | None = None,
    schedule: str | Schedule | None = None,
    teacher: str | Path | None = None,
) -> AnyRecipe:
    """A recipe, or the one of this name, with the pieces that the caller swaps in."""
    recipe = recipe if isinstance(recipe, AnyRecipe) else choose("recipe", recipe, RECIPES)
    given = {"target": target, "schedule": schedule, "teacher": teacher and str(teacher)}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    for name in changes:
        if not hasattr(recipe, name):
            raise ValueError(f"the {recipe.name} recipe takes no {name}")
    if schedule is not None and schedule != getattr(recipe, "schedule", None):
        # What was tuned to particular times on one schedule does not hold on another.
        changes |= {"t_focus": None, "sampling": PLAIN_SAMPLING}
    return replace(recipe, **changes)


def target_of(recipe: Recipe) -> Target:
    own = recipe.target
    return own if isinstance(own, Target) else choose("target", own, TARGETS)


def schedule_of(recipe: Recipe) -> Schedule:
    own = recipe.schedule
    return own if isinstance(own, Schedule) else choose("schedule", own, SCHEDULES)


def as_json(recipe: AnyRecipe) -> dict[str, Any]:
    """A recipe as a checkpoint records it: with no code, and no path on the user's disk."""

    def described(name: str, value: Any) -> Any:
        if isinstance(value, Schedule):
            return f"{value.name} {fingerprint(value.betas)[:16]}"
        if isinstance(value, Target):
            return value.name
        if isinstance(value, Settings):
            return asdict(value)
        return public_name(value) if name == "teacher" else value

    values = {f.name: described(f.name, getattr(recipe, f.name)) for f in fields(recipe)}
    return dict(json.loads(json.dumps(values, default=str)))


def edition_of(recipe: AnyRecipe) -> str:
    """A checksum of what this recipe's name stands for in this release."""
    named = as_json(RECIPES[recipe.name]) if recipe.name in RECIPES else None
    return f"{zlib.crc32(json.dumps(named).encode()):08x}"


def from_json(kind: type[AnyRecipe], stored: dict[str, Any]) -> AnyRecipe:
    """The way back. A field that the record lacks takes its default."""
    values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
    if "sampling" in values:
        values["sampling"] = Settings.from_json(values["sampling"])
    return kind(**values)
