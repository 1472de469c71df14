"""Lesson 05: a schedule that stops short, and one built to a specification."""

import numpy as np
import torch
from torch import Tensor

from diffusion_lib.course.exercises.kinds import (
    Exercise,
    Fault,
    Function,
    Planted,
    Stage,
    answered,
    refuse,
)
from diffusion_lib.schedules import linear

BANDS = [(1000, -4.0, 0.0), (1000, 3.0, 7.0), (200, -8.0, -2.0), (500, 1.0, 2.0)]  # T, low, high


def row_of(T: int, result: Tensor, name: str) -> Tensor:
    if answered(result).shape != (T,):
        raise Fault(f"With T = {T}, return a row of {T} {name}, not shape {tuple(result.shape)}.")
    return result


def short_betas(T: int) -> Tensor:
    return linear(T).betas


def examine_short_betas(answer: Function) -> None:
    for T in 100, 250, 50, 1000:
        betas = row_of(T, answer(T), "βs")
        if not ((betas > 0) & (betas < 1)).all():
            raise Fault(f"With T = {T}, some β is not between 0 and 1.")
        line = torch.linspace(float(betas[0]), float(betas[-1]), T, dtype=betas.dtype)
        last = (1 - betas).prod()
        refuse(
            {
                f"With T = {T}, ᾱ ends at {last:.2g}. Sampling starts from pure noise, so ᾱ must "
                "end below 0.0001, whatever T is.": last > 1e-4,
                "Keep it a linear schedule: β starts small, and rises along a straight line.": (
                    (betas - line).abs().max() > 0.1 * betas.max() or betas[0] > betas[-1] / 10
                ),
                f"With T = {T}, ᾱ ends at {last:.2g}, so many steps are spent on pure noise. Add "
                "as much noise in all as the 1,000 steps do, which end at 4e-05.": last < 1e-6,
            }
        )


def band_schedule(T: int, low: float, high: float) -> Tensor:
    log_snrs = np.interp(np.linspace(0, 1, T), [0, 0.15, 0.85, 1], [10, high, low, -11])
    return torch.from_numpy(log_snrs).sigmoid()


def examine_band_schedule(answer: Function) -> None:
    for T, low, high in BANDS:
        alpha_bars = row_of(T, answer(T, low, high), "ᾱs")
        if not ((alpha_bars > 0) & (alpha_bars < 1)).all():
            raise Fault(
                "Every ᾱ must be above 0 and below 1. If these are log-SNRs, ᾱ is their sigmoid."
            )
        log_snrs = alpha_bars.logit()
        first, last, falls = log_snrs[0], log_snrs[-1], -log_snrs.diff()
        quarters = torch.histc(log_snrs, 4, low - 1e-3, high + 1e-3) / T
        given = f"with T = {T} and the band from {low:g} to {high:g},"
        refuse(
            {
                "Rule 1: your ᾱ rises. t = 0 is the clean end, with the high log-SNR.": (
                    first < last
                ),
                f"Rule 1: {given} ᾱ does not fall from t = {falls.argmin()} to the next step. "
                "Where two pieces meet, use the shared value only once.": falls.min() <= 0,
                f"Rule 2: {given} the log-SNR starts at {first:.1f}. It must start at 9 or more.": (
                    first < 8.99
                ),
                f"Rule 2: {given} the log-SNR ends at {last:.1f}. It must end at −10 or less.": (
                    last > -9.99
                ),
                f"Rule 3: {given} {quarters.sum():.0%} of the steps are in the band, and 60% "
                "must be.": quarters.sum() < 0.595,
                f"Rule 3: {given} one quarter of the band has only {quarters.min():.0%} of the "
                "steps. Each needs 10%.": quarters.min() < 0.095,
                f"Rule 4: {given} the log-SNR drops by {falls.max():.1f} after t = "
                f"{falls.argmax()}. The most is 1: give that stretch more steps.": (
                    falls.max() > 1.001
                ),
            }
        )


EXERCISES: dict[str, Exercise | Stage] = {
    "short_betas": Stage(
        short_betas,
        examine_short_betas,
        torch.float64,
        Planted(lambda T: torch.linspace(1e-4, 0.02, T), "With T = 100, every sample is mid-grey."),
    ),
    "band_schedule": Stage(band_schedule, examine_band_schedule, torch.float64),
}
