"""Lesson 15, stage 5: a sampler. Its samples decide; its calls of the network tell why."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, tensor

from diffusion_lib.course.exercises.kinds import Fault, Function, answered, refuse
from diffusion_lib.course.exercises.stand_ins import (
    COSINE_BARS,
    LINEAR_BARS,
    Call,
    Predictor,
    Spy,
    examine_noise,
)

STD = 0.5
NO_CLIPPING = "Do not clip: this data is not confined to any range."


@torch.no_grad()
def sample(network: Predictor, alpha_bars: Tensor, n: int, d: int) -> Tensor:
    times = torch.linspace(len(alpha_bars) - 1, 0, 30).long()
    x, bars = torch.randn(n, d), torch.cat([alpha_bars[times], torch.ones(1)])
    for t, bar, to in zip(times, bars, bars[1:], strict=False):
        eps = network(x, t.expand(n))
        x0 = (x - (1 - bar).sqrt() * eps) / bar.sqrt()
        x = to.sqrt() * x0 + (1 - to).sqrt() * eps
    return x


class Gaussian(NamedTuple):
    """Data whose perfect network is known, on some schedule."""

    bars: Tensor
    mean: Tensor  # (d,)
    std: Tensor  # (d,)
    n: int

    def best_eps(self, x: Tensor, t: Tensor) -> Tensor:
        bar = self.bars[t, None]
        return (1 - bar).sqrt() * (x - bar.sqrt() * self.mean) / (bar * self.std**2 + 1 - bar)

    def run(self, answer: Function, predict: Predictor) -> tuple[Tensor, list[Call]]:
        spy, shape = Spy(predict, len(self.mean)), (self.n, len(self.mean))
        if (x := answered(answer(spy, self.bars, *shape))).shape != shape:
            raise Fault(f"Return the samples in the shape (n, d): {shape}, not {tuple(x.shape)}.")
        if not spy.calls:
            raise Fault("You never call the network. Is your range of t empty?")
        return x, spy.calls


PLAIN = Gaussian(LINEAR_BARS, tensor([1.5, 1.5]), tensor([STD, STD]), 2000)
# It reaches as far as the lesson's data, and its last coordinate shows any noise that is left.
WIDE = Gaussian(COSINE_BARS, tensor([5.0, -5.0, 0.0]), tensor([STD, STD, 0.0]), 1200)


@torch.no_grad()
def examine_sampler(answer: Function) -> None:
    for data in PLAIN, WIDE:
        x, calls = data.run(answer, data.best_eps)
        times = [int(call.t[0]) for call in calls]
        if len(calls[0].x) == data.n:
            examine_noise(calls[0].x, "The x that you start from")
        if symptom := symptom_of(x, data):
            examine_times(times, data.bars)
            examine_clipping(x)
            examine_step(answer, data, times)
            examine_end(x, calls, data)
            if data is WIDE:
                raise Fault(
                    f"Right on one schedule only. On a cosine schedule, {symptom} "
                    "Take every ᾱ from `alpha_bars`."
                )
            raise Fault(f"With a perfect network, {symptom}")


def symptom_of(x: Tensor, data: Gaussian) -> str | None:
    mean, std = x.mean(0), x.std(0)
    if not x.isfinite().all():
        return "the samples hold NaN or infinity. Look for a negative number's root."
    if (std > 1.15 * data.std + 0.06 * (data.std == 0)).any():
        return "the samples are too spread out. Is there too much noise?"
    if (std < 0.8 * data.std).any():
        return "the samples lack variety. Is noise missing, or are the steps too few?"
    if (mean - data.mean).abs().max() > 0.07:
        return "the samples' mean is wrong. Check your first step, and your last."
    return None


def examine_times(times: list[int], bars: Tensor) -> None:
    refuse(
        {
            f"You tell the network t = {times[0]} at every step. It must fall from T − 1 to 0.": (
                len(times) > 1 and len(set(times)) == 1
            ),
            "Your t runs upwards. Sampling goes from T − 1 down to 0.": times[0] < times[-1],
            f"Your first t is {times[0]}, and pure noise belongs to T − 1. Tell the network the "
            "timestep, not the loop's counter.": bars[times[0]] > 0.01,
            f"You take only {len(times)} step(s), too few even with a perfect network. Take more "
            "steps: at least 30.": len(times) < 30,
        }
    )


def examine_clipping(x: Tensor) -> None:
    for limit in 1, 2, 3, 4, 5:
        if ((x.abs() - limit).abs() < 1e-3).float().mean() > 0.03:
            raise Fault(f"The samples pile up at ±{limit}. {NO_CLIPPING}")


def examine_end(x: Tensor, calls: list[Call], data: Gaussian) -> None:
    last_x, last_t = calls[-1].x, int(calls[-1].t[0])
    if last_x.isfinite().all() and not x.isfinite().all():
        raise Fault("Your last step gives NaN or infinity. It goes to ᾱ′ = 1, where 1 − ᾱ′ is 0.")
    refuse(
        {
            "Your last step goes back to pure noise: index −1 is the noisiest level. After the "
            "last t, ᾱ′ is 1.": last_x.mean(0).norm() > 1 and x.mean(0).norm() < 0.2,
            f"Noise is left in the samples. After your last call, at t = {last_t}, step all the "
            "way to ᾱ′ = 1, and add no noise.": (
                x.std(0)[-1] > 1.15 * data.std[-1] + 0.06 and (x - last_x).std() < 1
            ),
        }
    )


def measure_step(answer: Function, data: Gaussian, now: int, size: float) -> tuple[Tensor, Tensor]:
    """Fit the step from t = `now` as a weighted sum of x and ε: the weights, and what is left."""

    def probing(x: Tensor, t: Tensor) -> Tensor:
        """At that step, make x and ε unrelated and of this size, so that each weight shows."""
        if t[0] != now:
            return data.best_eps(x, t)
        x.normal_(std=size)
        return size * torch.randn_like(x)

    calls = data.run(answer, probing)[1]
    call, following = next(pair for pair in pairwise(calls) if pair[0].t[0] == now)
    inputs, after = torch.stack([call.x, call.eps], -1).double(), following.x.double()
    weights = inputs.flatten(0, 1).pinverse() @ after.flatten()
    return weights, (after - inputs @ weights).float()


def examine_step(answer: Function, data: Gaussian, times: list[int]) -> None:
    """Name what is wrong with one step in the middle of the way."""
    if times != sorted(set(times), reverse=True):
        return  # it calls the network twice in a step
    i = min(range(len(times) - 1), key=lambda i: abs(data.bars[times[i]] - 0.3))
    weights, fresh = measure_step(answer, data, times[i], 1e3)
    weights_when_small = measure_step(answer, data, times[i], 0.3)[0]
    if fresh.std() > 2 or (weights - weights_when_small).abs().max() > 0.3:
        raise Fault(f"Your step treats large numbers unlike small ones. {NO_CLIPPING}")
    if not weights[0].abs() > 1e-2:
        return  # it gives NaN, or keeps x in another form, such as x/√ᾱ
    sigma = float(fresh.std()) if fresh.std() > 2e-3 else 0.0
    if sigma:
        examine_noise(fresh / sigma, "The noise that you add in a step")
    if data is PLAIN:
        bar, to = data.bars[times[i : i + 2]].tolist()
        of_x, of_eps = weights.tolist()
        name_step(of_x, of_eps, sigma, bar, to)


def name_step(of_x: float, of_eps: float, sigma: float, bar: float, to: float) -> None:
    """Refuse a step from ᾱ to ᾱ′ that does not arrive with the right signal and noise."""
    growth, beta, noise = (to / bar) ** 0.5, 1 - bar / to, (1 - bar) ** 0.5
    kept = of_eps + of_x * noise  # the weight of ε, once x is split into x0 and ε
    ddpm, ddim = -growth * beta / noise, (1 - to) ** 0.5 - growth * noise  # their weights of ε
    one_beta = 1 - float(LINEAR_BARS[340] / LINEAR_BARS[339])  # where ᾱ is 0.3

    def near(a: float, b: float) -> bool:
        return abs(a - b) < 0.01 * beta

    slips = {
        "Your strides skip timesteps, but your α is one timestep's. Use α = ᾱ/ᾱ′.": (
            beta > 1.5 * one_beta and abs(of_x - 1 - one_beta / 2) < 0.1 * one_beta
        ),
        "Your step stays at its level: mix x0 and ε with the next level's ᾱ′.": (
            near(of_x, 1) and near(of_eps, 0)
        ),
        "x must grow by √(ᾱ′/ᾱ), which is 1/√α, and yours does not grow.": near(of_x, 1),
        "x must grow by √(ᾱ′/ᾱ), which is 1/√α, and yours lacks the root.": near(of_x, growth**2),
        "ᾱ and ᾱ′ are swapped, or you multiply by √α where you should divide.": (
            near(of_x, 1 / growth)
        ),
        "To get x0, divide by √ᾱ.": near(of_x, to**0.5),
        "To get x0, divide by √ᾱ, not by ᾱ.": near(of_x, to**0.5 / bar),
        "In the new mix, x0 needs √ᾱ′, not ᾱ′.": near(of_x, to / bar**0.5),
        "x grows by 1/√ᾱ, and must by √(ᾱ′/ᾱ): √ᾱ′ is missing, or ᾱ stands where α belongs.": near(
            of_x, bar**-0.5
        ),
        "x has the wrong weight: it must grow by √(ᾱ′/ᾱ).": abs(of_x - growth) > 0.1 * beta,
        "You draw all the noise afresh, which loses variety. Keep the predicted ε. "
        "In DDPM's step, β is 1 − ᾱ/ᾱ′, not 1 − ᾱ.": (near(kept, 0) and sigma > 0.5),
        "You drop the noise. Mix √(1 − ᾱ′)·ε back in.": near(kept, 0),
        "Check the sign of ε: the step must take noise away.": any(
            near(of_eps, value) for value in (-ddpm, -ddim, ddim + 2 * growth * noise)
        )
        or near(kept, -((1 - to) ** 0.5)),
        "In the new mix, ε needs √(1 − ᾱ′), not 1 − ᾱ′.": near(kept, 1 - to),
        "In the new mix, ε needs the next level's ᾱ′, not ᾱ.": near(kept, noise),
        "To get x0, subtract √(1 − ᾱ)·ε: the root is missing.": (
            near(of_eps, (1 - to) ** 0.5 - growth * noise**2)
        ),
        "In DDPM's mean, ε has the weight β/√(1 − ᾱ): the root is missing.": (
            near(of_eps, ddpm / noise)
        ),
        "That is DDPM's mean, with no noise. Add √β·z at every step but the last.": (
            near(of_eps, ddpm) and not sigma
        ),
        "β is a variance: multiply the fresh noise by its root.": (
            near(of_eps, ddpm) and 0.7 * beta < sigma < 1.1 * beta
        ),
        "You add fresh noise and keep all the old: take σ² out of ε's variance.": (
            near(of_eps, ddim) and sigma**2 > 0.1 * beta
        ),
        "The noise that you keep and the noise that you add must have variances that sum to "
        "1 − ᾱ′.": abs(kept**2 + sigma**2 - (1 - to)) > 0.1 * beta + 0.05 * sigma**2,
    }
    try:
        refuse(slips)
    except Fault as fault:
        fault.add_note(
            f"From ᾱ = {bar:.5f} to ᾱ′ = {to:.5f}, your step is x′ = {of_x:.4f}·x {of_eps:+.4f}·ε "
            f"+ {sigma:.3f}·z. DDIM's is {growth:.4f}·x {ddim:+.4f}·ε, and DDPM's "
            f"{growth:.4f}·x {ddpm:+.4f}·ε + {(beta * (1 - to) / (1 - bar)) ** 0.5:.3f}·z."
        )
        raise
