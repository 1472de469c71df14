"""`sample`: a model's denoiser and a step in the sampling loop, a batch at a time."""

import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from diffusion_lib.models.checkpoints import Model
from diffusion_lib.models.settings import TEXTBOOK_STEPS, Label, Settings, label_indices
from diffusion_lib.runtime.arguments import MAX_SEED, choose, require_number, require_whole
from diffusion_lib.samplers import State, noise_source, trajectory

MAX_VALUES = 78_400_000  # in one request: 100,000 digits, or 314 MB
BATCH_VALUES = 78_400  # in one batch: 100 digits. Part of what a seed means, so keep it fixed.


def settings_for(
    model: Model, sampler: str | None, steps: int | None, eta: float | None, guidance: float | None
) -> Settings:
    """The checkpoint's best settings, or a named sampler's textbook ones, then the options."""
    T, settings = model.schedule.T, model.defaults
    if model.one_step:
        if sampler is not None or steps not in (None, 1) or eta or guidance not in (None, 1):
            raise ValueError(
                "this model was distilled to one step with its guidance built in: leave sampler, "
                "steps, eta and guidance out, or use a model such as mnist"
            )
        return settings
    if sampler is not None:
        settings = Settings(sampler, choose("sampler", sampler, TEXTBOOK_STEPS) or T)
    settings = replace(settings, steps=min(settings.steps, T))
    if steps is not None:
        require_whole("steps", steps, 1, T)
        settings = replace(settings, steps=int(steps))
    if eta is not None:
        require_number("eta", eta, 0, 1)
        if settings.sampler == "ddpm":
            raise ValueError("eta belongs to the ddim and dpmpp2m samplers, not to ddpm")
        settings = replace(settings, eta=float(eta))
    if guidance is not None:  # the caller's guidance holds at every step
        settings = replace(settings, guidance=guidance, guide_between=None)
    return settings


def sample(
    model: Model,
    labels: Label | Sequence[Label] | Tensor | None = None,
    *,
    n: int | None = None,
    sampler: str | None = None,
    steps: int | None = None,
    eta: float | None = None,
    guidance: float | None = None,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
    watch: Callable[[State], object] | None = None,
) -> Tensor:
    """One sample for each label, or n of one label or of none: float32, on the CPU.

    With no options, the checkpoint's best settings are used; naming a sampler gives its textbook
    ones. `progress` is called after each step with the fraction done, and `watch` with each state
    of each batch.
    """
    if not isinstance(model, Model):
        raise ValueError(f"sample needs a model, such as load('mnist'), not {model!r}")
    if labels is None and n is None:
        raise ValueError("say what to draw: labels such as [3, 1, 4], or n=8 for any")
    if labels is None and guidance is None:
        guidance = 1.0
    settings = settings_for(model, sampler, steps, eta, guidance)
    seed = secrets.randbelow(MAX_SEED) if seed is None else seed
    require_whole("seed", seed, 0, MAX_SEED)

    values = math.prod(model.shape)
    indices = None if labels is None else label_indices(labels, model.classes)
    count = len(indices) if n is None and indices is not None else n or 0
    require_whole("the number of samples", count, 1, MAX_VALUES // values)
    if indices is not None:
        if len(indices) not in (1, count):
            raise ValueError(f"{len(indices)} labels do not make n={n} samples: leave n out")
        indices = indices.expand(count)
    elif model.classes and not model.label_dropout:  # it knows no null label, so draw lots
        indices = torch.from_numpy(np.random.default_rng(seed).integers(model.null, size=count))

    samples = torch.empty(count, *model.shape, dtype=torch.float32)
    levels, size = model.schedule.levels(settings.steps), max(1, BATCH_VALUES // values)
    for stream, batch in enumerate(samples.split(size)):
        told = None if indices is None else indices[stream * size :][:size]
        denoiser = model.denoiser(
            told, settings.guidance, settings.guide_between, bfloat16=settings.bfloat16
        )
        draw_noise = noise_source(batch.shape, seed, model.device, stream)
        states = trajectory(denoiser, settings.step, draw_noise(), levels, draw_noise)
        for done, state in enumerate(states, 1):
            if watch:
                watch(state)
            if progress:
                progress((stream * size + len(batch) * done / len(levels)) / count)
        batch.copy_(state.x)
        if not batch.isfinite().all():
            raise ValueError("the network answered NaN or infinity: its weights are broken")
    return samples
