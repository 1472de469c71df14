"""`sample`: a model's denoiser and a step in the sampling loop, a batch at a time."""

import math
import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from diffusion_lib.models.model import OPTIONS, Model
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime.arguments import MAX_SEED, choose, require_whole
from diffusion_lib.samplers import SAMPLERS, DrawNoise, State, Step, noise_source, trajectory
from diffusion_lib.schedules import Level, Spacing

MAX_VALUES = 78_400_000  # in one request: 100,000 digits, or 314 MB
BATCH_VALUES = 78_400  # in one batch: 100 digits. Part of what a seed means, so keep it fixed.


def sample(
    model: Model,
    labels: Any = None,
    *,
    n: int | None = None,
    sampler: str | Step | None = None,
    steps: int | None = None,
    spacing: str | Spacing | None = None,
    eta: float | None = None,
    guidance: float | None = None,
    guide_between: tuple[int, int] | None = None,
    autoguidance: float | None = None,
    noise: Tensor | None = None,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
    watch: Callable[[State], object] | None = None,
) -> Tensor:
    """Draw one sample for each label, or n of one label or of none.

    Returns a tensor `(N, *model.shape)` on the CPU: pictures in [−1, 1], or in the units of the
    floats that the model was trained on. Options that are left out come from `model.defaults`.

    - `labels`: class names or positions, or rows of numbers, as the model was trained.
    - `sampler`: "ddpm", "ddim", "dpmpp2m", or any `Step`. It brings the textbook settings with it.
    - `steps`, 1 to T, and their `spacing`: "even", "log-snr", or any `Spacing`.
    - `eta`: the share of fresh noise in ddim and dpmpp2m, 0 to 1.
    - `guidance`: 0 ignores the label, 1 is plain, and more pushes towards it. It holds at every
      step, or where low ≤ t < high if `guide_between` is (low, high).
    - `autoguidance`: 1 is plain, and more pushes away from the model's early network.
    - `noise`: where to start, `(N, *model.shape)`. `seed`, 0 to 2³² − 1, fixes all other noise.
    - `progress` is called with the fraction done, and `watch` with each `State` of each batch.
    """
    if not isinstance(model, Model):
        raise ValueError(f"sample needs a model, such as load('mnist'), not {model!r}")
    if labels is None and guidance is None:
        guidance = 1.0
    settings = settings_for(
        model, sampler, steps, eta, guidance, guide_between, spacing, autoguidance
    )
    levels = model.schedule.levels(settings.steps, spacing or "even")
    seed = secrets.randbelow(MAX_SEED) if seed is None else seed
    require_whole("seed", seed, 0, MAX_SEED)
    conditions = None if labels is None else model.condition.encode(labels)
    noise = None if noise is None else checked_noise(noise, model)
    count = how_many(model, n, conditions, noise)
    if conditions is not None:
        conditions = conditions.expand(count, *conditions.shape[1:])
    elif model.needs_labels:
        conditions = model.condition.at_random(count, seed)

    samples = torch.empty(count, *model.shape, dtype=torch.float32)
    step, size = checked_step(settings.step), max(1, BATCH_VALUES // math.prod(model.shape))
    for stream, batch in enumerate(samples.split(size)):
        rows = slice(stream * size, (stream + 1) * size)
        denoiser = model.denoiser_for(None if conditions is None else conditions[rows], settings)
        draw_noise = noise_source(batch.shape, seed, model.device, stream)
        start = draw_noise()
        if noise is not None:
            start.copy_(noise[rows])
        with model.evaluating():
            for done, state in enumerate(trajectory(denoiser, step, start, levels, draw_noise), 1):
                if watch:
                    watch(state)
                if progress:
                    progress((rows.start + len(batch) * done / len(levels)) / count)
        if not batch.copy_(state.x).isfinite().all():
            blame = "the step or the network" if callable(sampler) else "the network"
            raise ValueError(f"{blame} answered NaN or infinity")
    return model.codec.decode(samples)


def settings_for(
    model: Model,
    sampler: str | Step | None,
    steps: int | None,
    eta: float | None,
    guidance: float | None,
    guide_between: tuple[int, int] | None = None,
    spacing: str | Spacing | None = None,
    autoguidance: float | None = None,
) -> Settings:
    """The checkpoint's best settings, or a sampler's textbook ones, then the caller's options."""
    T, settings = model.schedule.T, model.defaults
    given = zip(
        OPTIONS, (sampler, steps, spacing, eta, guidance, guide_between, autoguidance), strict=True
    )
    for name, value in given:
        unchanged = name != "sampler" and value == getattr(settings, name, None)
        if name not in model.options and value is not None and not unchanged:
            distilled = " was distilled to one step, and" if model.one_step else ""
            raise ValueError(f"this model{distilled} takes no `{name}`: leave it out")
    if callable(sampler):
        settings = Settings(sampler)
    elif sampler is not None:
        settings = Settings(sampler, choose("sampler", sampler, SAMPLERS).steps or T)
    if steps is not None:
        require_whole("steps", steps, 1, T)
    settings = replace(settings, steps=min(settings.steps, T) if steps is None else int(steps))
    if eta is not None:
        if not settings.takes_eta:
            raise ValueError(
                "eta belongs to the ddim and dpmpp2m samplers by name; or give ddim(0.5)"
            )
        settings = replace(settings, eta=eta)
    if guidance is not None:
        settings = replace(settings, guidance=guidance, guide_between=None)
    if guide_between is not None:
        if guidance is None and settings.guidance == 1:
            raise ValueError("guide_between says where to guide: give guidance too")
        settings = replace(settings, guide_between=guide_between)
    if autoguidance is not None:
        settings = replace(settings, autoguidance=autoguidance)
    settings.check()
    return settings


def checked_noise(noise: Any, model: Model) -> Tensor:
    noise = torch.as_tensor(noise).detach()
    if noise.shape[1:] != tuple(model.shape):
        wanted = ", ".join(map(str, ["N", *model.shape]))
        raise ValueError(f"noise must have the shape ({wanted}), not {tuple(noise.shape)}")
    if not noise.is_floating_point() or not noise.isfinite().all():
        raise ValueError("noise must be finite floats, such as torch.randn gives")
    return noise


def how_many(model: Model, n: int | None, conditions: Tensor | None, noise: Tensor | None) -> int:
    """The number of samples, on which n, the labels and the noise must agree."""
    counts = [n, *(None if part is None else len(part) for part in (noise, conditions))]
    count = next((count for count in counts if count is not None), None)
    if count is None:
        raise ValueError("say what to draw: labels such as [3, 1, 4], or n=8 for any")
    require_whole("the number of samples", count, 1, MAX_VALUES // math.prod(model.shape))
    if noise is not None and len(noise) != count:
        raise ValueError(f"{len(noise)} noises do not make n={n} samples: leave n out")
    if conditions is not None and len(conditions) not in (1, count):
        remedy = "leave n out" if noise is None else "give one label, or one for each noise"
        raise ValueError(f"{len(conditions)} labels do not make {count} samples: {remedy}")
    return count


def checked_step(step: Step) -> Step:
    def checked(now: State, to: Level, previous: State | None, draw_noise: DrawNoise) -> Tensor:
        x = step(now, to, previous, draw_noise)
        if not isinstance(x, Tensor) or x.shape != now.x.shape:
            raise ValueError(f"a step must return a tensor shaped like now.x, {tuple(now.x.shape)}")
        return x.to(now.x.dtype)

    return checked
