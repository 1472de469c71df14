"""Lesson 15, stage 1: a schedule."""

from torch import Tensor

from diffusion_lib.course.exercises.kinds import Fault, Function, answered, refuse
from diffusion_lib.schedules import linear


def make_alpha_bars(T: int) -> Tensor:
    return linear(T).alpha_bars.float()


def examine_schedule(answer: Function) -> None:
    for T in 500, 1000:  # the lesson uses the last
        if (bars := answered(answer(T))).shape != (T,):
            raise Fault(f"Return a row of T numbers. For T = {T} its shape is {tuple(bars.shape)}.")
    first, last = bars[0], bars[-1]
    refuse(
        {
            "Your ᾱ holds NaN or infinity.": not bars.isfinite().all(),
            "ᾱ must never rise. Did you return the βs, or 1 − ᾱ, or run backwards?": (
                bars.diff().max() > 0
            ),
            f"Your last ᾱ is {last:.3g}. Did you return the αs, and not their running product?": (
                last > 0.9
            ),
            f"The first ᾱ must be above 0.99 and below 1, and yours is {first:.4g}: "
            "start with a little noise.": not 0.99 < first < 1,
            f"The last ᾱ must be at most 0.001, and yours is {last:.3g}: "
            "training would never see the noise that sampling starts from.": last > 1e-3,
            f"The last ᾱ must be at least 1e-6, and yours is {last:.3g}: "
            "an error in ε is magnified by 1/√ᾱ.": last < 1e-6,
            "ᾱ falls too suddenly, so training would skip the levels that matter. At least 50 of "
            "the 1,000 must lie between 0.05 and 0.95, and no step may drop by over 0.2.": (
                ((bars > 0.05) & (bars < 0.95)).sum() < 50 or bars.diff().min() < -0.2
            ),
        }
    )
