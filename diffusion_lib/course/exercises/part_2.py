"""The exercises of lessons 07 to 14."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, tensor

from diffusion_lib.course.exercises.kinds import IMAGES, A, B, Exercise, Z
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.distillation import student_loss
from diffusion_lib.editing import with_known
from diffusion_lib.models.foreign import foreign_estimate
from diffusion_lib.samplers import midpoint_x0
from diffusion_lib.schedules import Level, level_at
from diffusion_lib.targets import FLOW, Estimate, estimate_from_eps, estimate_from_x0


def lv(signal: Tensor, noise: Tensor) -> Level:
    return Level(tensor(0.0), signal, noise)


def swapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *given: function(*given)[::-1]


WEIGHTS = [(tensor(signal), tensor(noise)) for signal, noise in ((0.6, 0.8), (0.96, 0.28))]


# 07
def film(h: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return h * (1 + scale[..., None, None]) + shift[..., None, None]


FEATURES = torch.randn(6, 2, 3, 3, generator=torch.Generator().manual_seed(2))
FILM = Exercise(
    film,
    [(FEATURES, A, B)],
    {
        "Multiply by 1 + scale, so that a scale of 0 leaves h as it is.": (
            lambda h, scale, shift: film(h, scale - 1, shift)
        ),
        "Scale and shift are swapped.": lambda h, scale, shift: film(h, shift, scale),
        "Scale first, and then shift.": lambda h, scale, shift: film(h, scale, shift * (1 + scale)),
        "The scale is right. Now add the shift.": lambda h, scale, shift: film(h, scale, 0 * shift),
    },
)


def ema_update(average: Tensor, weight: Tensor, decay: float) -> Tensor:
    return average.lerp(weight, 1 - decay)


EMA_UPDATE = Exercise(
    ema_update,
    [(A, B, decay) for decay in (0.9, 0.25, 0.999)],
    {
        "The shares are swapped: `decay` is the share that the old average keeps.": (
            lambda average, weight, decay: ema_update(weight, average, decay)
        ),
        "The two shares must add up to 1, or the average grows.": (
            lambda average, weight, decay: decay * average + weight
        ),
        "The old average must shrink to make room.": (
            lambda average, weight, decay: average + (1 - decay) * weight
        ),
    },
)


# 08
def langevin_step(x: Tensor, score: Tensor, h: float, z: Tensor) -> Tensor:
    return x + h * score + (2 * h) ** 0.5 * z


LANGEVIN_STEP = Exercise(
    langevin_step,
    [(A, B, tensor(h), Z) for h in (0.1, 0.02)],
    {
        "That only climbs. Add the noise.": lambda x, s, h, z: x + h * s,
        "The noise needs a variance of 2h, not h.": lambda x, s, h, z: x + h * s + h**0.5 * z,
        "2h is a variance: multiply z by its root.": lambda x, s, h, z: x + h * s + 2 * h * z,
        "You walk downhill. The score points uphill: add it.": (
            lambda x, s, h, z: langevin_step(x, -s, h, z)
        ),
        "That is the other convention, with h/2 and √h. Here the score gets all of h.": (
            lambda x, s, h, z: langevin_step(x, s, h / 2, z)
        ),
    },
)


def reverse_sde_step(x: Tensor, score: Tensor, b: Tensor, z: Tensor) -> Tensor:
    return x + b * (x / 2 + score) + b**0.5 * z


REVERSE_SDE_STEP = Exercise(
    reverse_sde_step,
    [(A, B, tensor(b), Z) for b in (0.1, 0.02)],
    {
        "Time runs backwards, so dt is negative and the whole drift changes sign.": (
            lambda x, s, b, z: x - b * (x / 2 + s) + b**0.5 * z
        ),
        "Going backwards, x grows: check the sign of x/2.": (
            lambda x, s, b, z: x + b * (s - x / 2) + b**0.5 * z
        ),
        "Half the score belongs to the ODE. The SDE takes all of it.": (
            lambda x, s, b, z: reverse_sde_step(x, s / 2, b, z)
        ),
        "The noise grows as the root of the time: multiply z by √b.": (
            lambda x, s, b, z: x + b * (x / 2 + s) + b * z
        ),
        "The drift is right. Now add the noise.": lambda x, s, b, z: x + b * (x / 2 + s),
    },
)

# 09
MIDPOINT_X0 = Exercise(
    midpoint_x0,
    [(A, B, tensor(h), tensor(before)) for h, before in ((0.6, 0.4), (1.0, 1.0), (0.3, 2.0))],
    {
        "That is the stride's end. Go half as far.": lambda x0, old, h, k: midpoint_x0(
            x0, old, 2 * h, k
        ),
        "That is right only for equal strides: divide by h_before to get the slope.": (
            lambda x0, old, h, k: 1.5 * x0 - 0.5 * old
        ),
        "The ratio of the strides is upside down.": lambda x0, old, h, k: midpoint_x0(
            x0, old, k, h
        ),
        "You went back towards the old estimate. Carry on past the new one.": (
            lambda x0, old, h, k: midpoint_x0(x0, old, -h, k)
        ),
    },
)


# 10
def flow_pair(x0: Tensor, eps: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    return x0.lerp(eps, u), FLOW.truth(x0, eps, lv(1 - u, u))


FLOW_PAIR = Exercise(
    flow_pair,
    [(A, B, tensor(u)) for u in (0.3, 0.9)],
    {
        "Return the point first, then the velocity.": swapped(flow_pair),
        "Here u = 0 is the data and u = 1 the noise.": lambda x0, e, u: flow_pair(e, x0, u),
        "The velocity is the derivative in u, so it points towards the noise.": (
            lambda x0, e, u: (x0.lerp(e, u), x0 - e)
        ),
        "No roots on this path: the weights themselves add up to 1.": (
            lambda x0, e, u: ((1 - u) ** 0.5 * x0 + u**0.5 * e, e - x0)
        ),
    },
)


def from_flow(velocity: Tensor, x: Tensor, u: Tensor) -> Estimate:
    return FLOW.estimate(velocity, x, lv(1 - u, u))


FROM_FLOW = Exercise(
    from_flow,
    [(A, B, tensor(u)) for u in (0.3, 0.9)],
    {
        "Return x0 first, then ε.": swapped(from_flow),
        "The velocity points to the noise: go against it for x0, and with it for ε.": (
            lambda f, x, u: from_flow(-f, x, u)
        ),
        "The data is u behind you, and the noise 1 − u ahead.": lambda f, x, u: from_flow(
            f, x, 1 - u
        ),
        "x0 is right. The noise is 1 − u away, not u.": lambda f, x, u: (x - u * f, x + u * f),
    },
    edge=(
        (A, B, tensor(1.0)),
        "The algebra is right, but at u = 1, where sampling starts, you divide by 0. "
        "Get x0 straight from x and the velocity.",
    ),
)

# 11
MASK = (IMAGES[2] > 0).float()
WITH_KNOWN = Exercise(
    with_known,
    [(IMAGES[0], IMAGES[1], lv(*weights), IMAGES[2], MASK) for weights in WEIGHTS]
    + [(A, B, lv(*WEIGHTS[0]), Z[0], tensor([1.0, 0.0]))],
    {
        "The mask is inverted: where `known` is 1, take the image.": (
            lambda x0, x, level, image, known: with_known(x0, x, level, image, 1 - known)
        ),
        "x0 is right, but ε is stale: work it out from the new x0.": (
            lambda x0, x, level, image, known: (
                with_known(x0, x, level, image, known).x0,
                estimate_from_x0(x0, x, level).eps,
            )
        ),
        "Replace the known pixels of x0; you added to them.": (
            lambda x0, x, level, image, known: estimate_from_x0(x0 + known * image, x, level)
        ),
        "Return x0 first, then ε.": swapped(with_known),
    },
)


# 12
STUDENT_LOSS = Exercise(
    student_loss,
    [(A.clone().requires_grad_(), B, Z)],
    {
        "No push reaches the student, since its goal moves with it: use drawn.detach() there.": (
            lambda drawn, real, own: (drawn - (drawn + real - own)).square().mean()
        ),
        "That pulls towards the teacher's estimate, an average: subtract the critic's.": (
            lambda drawn, real, own: (drawn - real).square().mean()
        ),
        "You push away from the real images: swap the two estimates.": (
            lambda drawn, real, own: student_loss(drawn, own, real)
        ),
        "Take the mean of the squares, not their sum.": (
            lambda drawn, real, own: student_loss(drawn, real, own) * drawn.numel()
        ),
    },
)


# 13
def data_x0(x: Tensor, signal: Tensor, noise: Tensor, data: Tensor) -> Tensor:
    return exact_denoiser(data)(x, lv(signal, noise)).x0


def weighted(logits: Callable[..., Tensor], axis: int = 1) -> Callable[..., Tensor]:
    """An average of the data, whose log weights come from (|x − signal·image|, noise) otherwise."""

    def wrong(x: Tensor, signal: Tensor, noise: Tensor, data: Tensor) -> Tensor:
        return logits(torch.cdist(x, signal * data), noise).softmax(axis) @ data

    return wrong


DATA_X0 = Exercise(
    data_x0,
    [(A[:4], *weights, B) for weights in WEIGHTS],
    {
        "Compare x with signal·image, not with the image itself.": (
            lambda x, signal, noise, data: data_x0(x, tensor(1.0), noise, data)
        ),
        "Square the distances.": weighted(lambda d, noise: -d / (2 * noise**2)),
        "The 2 in 2·noise² is missing.": weighted(lambda d, noise: -(d**2) / noise**2),
        "Divide by the variance, noise².": weighted(lambda d, noise: -(d**2) / (2 * noise)),
        "Far images got the most weight: a minus sign is missing.": weighted(
            lambda d, noise: d**2 / (2 * noise**2)
        ),
        "The weights must add up to 1 over the images, not over the batch.": weighted(
            lambda d, noise: -(d**2) / (2 * noise**2), axis=0
        ),
        "Average the clean images, without the factor `signal`.": (
            lambda x, signal, noise, data: signal * data_x0(x, signal, noise, data)
        ),
    },
    edge=(
        (10 * A[:4], tensor(0.96), tensor(0.28), B),
        "The algebra is right, but far from the data every exp() rounds to 0, and 0/0 is NaN. "
        "Use softmax, which subtracts the largest exponent first.",
    ),
)


# 14
class Output(dict[Any, Tensor]):
    """As in diffusers, the answer is output.sample, output["sample"] and output[0]."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__({"sample": sample, 0: sample})
        self.sample = sample


class StandIn:
    """Answers as a `UNet2DModel` does."""

    def __call__(self, sample: Tensor, timestep: Any, return_dict: bool = True) -> Any:
        t = torch.as_tensor(timestep).reshape(-1, 1, 1, 1)
        answer = 0.7 * sample + t / 500
        return Output(answer) if return_dict else (answer,)


FOREIGN_ESTIMATE = Exercise(
    foreign_estimate,
    [(StandIn(), IMAGES[0], level_at(alpha_bar, t)) for alpha_bar, t in ((0.36, 310), (0.9, 95))],
    {
        "This network's answer is ε, not x0.": (
            lambda unet, x, level: estimate_from_x0(unet(x, level.t).sample, x, level)
        ),
        "Return x0 first, then ε.": swapped(foreign_estimate),
        "diffusers counts t from 0, as we do: do not add 1.": (
            lambda unet, x, level: estimate_from_eps(unet(x, level.t + 1).sample, x, level)
        ),
        "Give it t itself, from 0 to 999, not a fraction.": (
            lambda unet, x, level: estimate_from_eps(unet(x, level.t / 1000).sample, x, level)
        ),
    },
)

EXERCISES = {
    "film": FILM,
    "ema_update": EMA_UPDATE,
    "langevin_step": LANGEVIN_STEP,
    "reverse_sde_step": REVERSE_SDE_STEP,
    "midpoint_x0": MIDPOINT_X0,
    "flow_pair": FLOW_PAIR,
    "from_flow": FROM_FLOW,
    "with_known": WITH_KNOWN,
    "student_loss": STUDENT_LOSS,
    "data_x0": DATA_X0,
    "foreign_estimate": FOREIGN_ESTIMATE,
}
