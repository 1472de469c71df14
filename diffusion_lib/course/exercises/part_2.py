"""The exercises of lessons 07 to 14."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, tensor
from torch.overrides import TorchFunctionMode

from diffusion_lib.course.exercises.inputs import (
    IMAGES,
    LARGE,
    POINTS,
    SMALL,
    A,
    B,
    Z,
    grid,
    level_of,
    tensors,
    three,
)
from diffusion_lib.course.exercises.kinds import HALF, Exercise, Function, refuse
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.distillation import student_loss
from diffusion_lib.editing import with_known
from diffusion_lib.models.foreign import foreign_estimate
from diffusion_lib.samplers import midpoint_x0
from diffusion_lib.schedules import Level, level_at
from diffusion_lib.targets import FLOW, Estimate, estimate_from_eps, estimate_from_x0


def swapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *given: function(*given)[::-1]


WEIGHTS = [tensors(0.6, 0.8), tensors(0.96, 0.28)]


# 07
def film(h: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return h * (1 + scale[..., None, None]) + shift[..., None, None]


def learning(*inputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(value.clone().requires_grad_() for value in inputs)


FILM = Exercise(
    film,
    [
        learning(tensor([[[[2.0, -1.0, 3.0]], [[0.5, 4.0, -2.0]]]]), *SMALL[1:]),
        learning(three(6, 2, 3, 3)[0], A, B),
        learning(three(9, 2, 4, 4)[0], *LARGE[1:]),
    ],
    {
        "Multiply by 1 + scale, so that a scale of 0 leaves h as it is.": (
            lambda h, scale, shift: film(h, scale - 1, shift)
        ),
        "Scale and shift are swapped.": lambda h, scale, shift: film(h, shift, scale),
        "Scale first, and then shift.": lambda h, scale, shift: film(h, scale, shift * (1 + scale)),
        "The scale is right. Now add the shift.": lambda h, scale, shift: film(h, scale, 0 * shift),
        "Put brackets round 1 + scale.": lambda h, scale, shift: film(h, 0 * scale, scale + shift),
    },
    errors={
        "must match the size": "PyTorch lines shapes up from the right. Give scale and shift two "
        "more axes at the end, for the rows and the columns: each None in an index adds one."
    },
)


def ema_update(average: Tensor, weight: Tensor, decay: float) -> Tensor:
    return average.lerp(weight, 1 - decay)


EMA_UPDATE = Exercise(
    ema_update,
    [(a, b, decay) for a, b, _, decay in grid(0.9, 0.25, 0.999, 0.0, 1.0)]
    + [(A[:, 0], B[:, 0], 0.95)],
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
    linear_in=("average", "weight"),
)


# 08
TINY_STEPS = {
    "Right for large steps, but not for tiny ones. Do not clamp the step's size, or add to it.": [
        (A, 100 * B, tensor(size), Z) for size in (1e-5, 0.0)
    ]
}


def langevin_step(x: Tensor, score: Tensor, h: float, z: Tensor) -> Tensor:
    return x + h * score + (2 * h) ** 0.5 * z


LANGEVIN_STEP = Exercise(
    langevin_step,
    [(a, b, h, z) for a, b, z, h in grid(*tensors(0.1, 0.02, 0.3))],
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
        "The root goes around all of 2h, not h alone.": (
            lambda x, s, h, z: x + h * s + 2 * h**0.5 * z
        ),
        "The root goes around all of 2h, not the 2 alone.": (
            lambda x, s, h, z: x + h * s + 2**0.5 * h * z
        ),
        "That is the move alone. Add it to x.": lambda x, s, h, z: langevin_step(0 * x, s, h, z),
    },
    edges=TINY_STEPS,
    linear_in=("x", "score", "z"),
)


def reverse_sde_step(x: Tensor, score: Tensor, b: Tensor, z: Tensor) -> Tensor:
    return x + b * (x / 2 + score) + b**0.5 * z


REVERSE_SDE_STEP = Exercise(
    reverse_sde_step,
    [(x, score, b, z) for x, score, z, b in grid(*tensors(0.1, 0.02, 1.5))],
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
        "That is dx, the move alone. Add it to x.": (
            lambda x, s, b, z: reverse_sde_step(x, s, b, z) - x
        ),
        "The drift has two terms, and b·x/2 is missing.": lambda x, s, b, z: x + b * s + b**0.5 * z,
        "The drift holds half of x, not all of it.": (
            lambda x, s, b, z: x + b * (x + s) + b**0.5 * z
        ),
        "That is Langevin's noise. Here its variance is b, not 2b.": (
            lambda x, s, b, z: reverse_sde_step(x, s, b, 2**0.5 * z)
        ),
        "That is the ODE. The SDE takes all of the score, and adds noise.": (
            lambda x, s, b, z: x + b * (x + s) / 2
        ),
    },
    edges=TINY_STEPS,
    linear_in=("x", "score", "z"),
)

# 09
MIDPOINT_X0 = Exercise(
    midpoint_x0,
    [
        (a, b, *tensors(*pair))
        for a, b, _, pair in grid((0.6, 0.4), (1.0, 1.0), (0.3, 2.0), (8.0, 0.5))
    ],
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
        "Start at the new estimate, not at the old one.": (
            lambda x0, old, h, k: midpoint_x0(x0, old, h, k) - x0 + old
        ),
        "That is the move alone. Add it to x0.": (
            lambda x0, old, h, k: midpoint_x0(x0, old, h, k) - x0
        ),
        "The slope is the change divided by h_before, and you do not divide.": (
            lambda x0, old, h, k: midpoint_x0(x0, old, h, k / k)
        ),
        "You multiply by h_before. Divide by it: h / 2 * h_before needs brackets.": (
            lambda x0, old, h, k: midpoint_x0(x0, old, h, 1 / k)
        ),
        "The middle lies h/2 ahead, and you go ½.": (
            lambda x0, old, h, k: midpoint_x0(x0, old, h / h, k)
        ),
        "Put brackets round x0 − x0_before, and divide all of it by h_before.": (
            lambda x0, old, h, k: x0 + h / 2 * (x0 - old / k)
        ),
        "That is between the two estimates. The next stride lies beyond the new one.": (
            lambda x0, old, h, k: (x0 + old) / 2
        ),
    },
    edges={
        "Right for long strides, but not for short ones. Do not clamp h_before, or add to it.": [
            (A, B, *tensors(0.01, 0.01))
        ]
    },
    linear_in=("x0", "x0_before"),
)


# 10
def flow_pair(x0: Tensor, eps: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    return x0.lerp(eps, u), FLOW.truth(x0, eps, level_of(1 - u, u))


FLOW_PAIR = Exercise(
    flow_pair,
    [(a, b, u) for a, b, _, u in grid(*tensors(0.3, 0.9, 0.6))],
    {
        "Return the point first, then the velocity.": swapped(flow_pair),
        "Here u = 0 is the data and u = 1 the noise.": lambda x0, e, u: flow_pair(e, x0, u),
        "The velocity is the derivative in u, so it points towards the noise.": (
            lambda x0, e, u: (x0.lerp(e, u), x0 - e)
        ),
        "No roots on this path: the weights themselves add up to 1.": (
            lambda x0, e, u: ((1 - u) ** 0.5 * x0 + u**0.5 * e, e - x0)
        ),
        "No u is left in the velocity: it is the same all along the line.": (
            lambda x0, e, u: (x0.lerp(e, u), e - x0.lerp(e, u))
        ),
    },
    edges={
        "In training, u is a column, with one value for each row of x0. Use it as it comes: "
        "no float(u), .item() or `if`.": [(A, B, torch.linspace(0.1, 0.9, 6)[:, None])],
        "Right in the middle of the path, but not at its ends, u = 0 and u = 1. "
        "Do not divide by u or 1 − u, or clamp them.": [
            (10 * A, 10 * B, u) for u in tensors(0.0, 1.0)
        ],
    },
    linear_in=("x0", "eps"),
)


def from_flow(velocity: Tensor, x: Tensor, u: Tensor) -> Estimate:
    return FLOW.estimate(velocity, x, level_of(1 - u, u))


FROM_FLOW = Exercise(
    from_flow,
    [(a, b, u) for a, b, _, u in grid(*tensors(0.3, 0.9, 0.6))],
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
    edges={
        "The algebra is right, but at u = 1, where sampling starts, you divide by 0 or clamp. "
        "Get x0 straight from x and the velocity.": [(10 * A, B, tensor(1.0))],
        "The algebra is right, but at u = 0, where the path meets the data, you divide by 0 or "
        "clamp. Get ε straight from x and the velocity.": [(10 * A, B, tensor(0.0))],
    },
    linear_in=("velocity", "x"),
)


# 11
def with_eps(eps_of: Callable[..., Tensor]) -> Function:
    """The right x0, with an ε that comes from (x_t, x0, signal, noise) in some other way."""

    def wrong(x0: Tensor, x_t: Tensor, level: Level, image: Tensor, known: Tensor) -> Estimate:
        x0 = with_known(x0, x_t, level, image, known).x0
        return Estimate(x0, eps_of(x_t, x0, level.signal, level.noise))

    return wrong


FIRST_PIXEL, TOP_ROWS = tensor([1.0, 0.0]), tensor([[1.0], [1.0], [0.0], [0.0]])
WITH_KNOWN = Exercise(
    with_known,
    [(*SMALL[:2], level_of(a, b), SMALL[2], FIRST_PIXEL) for a, b in WEIGHTS]
    + [(a, b, level_of(0.6, 0.8), z[0], FIRST_PIXEL) for a, b, z in (POINTS, LARGE)]
    + [
        (*IMAGES[:2], level_of(0.6, 0.8), IMAGES[2], known)
        for known in (TOP_ROWS, 0 * TOP_ROWS, (IMAGES[2] > 0).float())
    ],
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
        "x0 is right. For ε, divide by level.noise too.": with_eps(lambda x, x0, s, n: x - s * x0),
        "x0 is right. For ε, divide by level.noise: you multiply.": with_eps(
            lambda x, x0, s, n: (x - s * x0) * n
        ),
        "Take the image only where `known` is 1: multiply it by the mask.": (
            lambda x0, x, level, image, known: estimate_from_x0(image + (1 - known) * x0, x, level)
        ),
        "x0 is right. For ε, weigh it by level.signal.": with_eps(lambda x, x0, s, n: (x - x0) / n),
        "x0 is right. Put brackets round x_t − signal·x0.": with_eps(
            lambda x, x0, s, n: x - s * x0 / n
        ),
        "x0 is right. For ε, subtract signal·x0 from x_t.": with_eps(
            lambda x, x0, s, n: (x + s * x0) / n
        ),
        "Where `known` is 0, keep the denoiser's x0, not x_t.": (
            lambda x0, x, level, image, known: with_known(x, x, level, image, known)
        ),
    },
    edges={
        "Right at high noise, but not at t = 0, where level.noise is 0.01. "
        "Do not clamp it, or add to it.": [(A, B, level_at(0.9999, 0), Z, FIRST_PIXEL)]
    },
)


# 12
STUDENT_LOSS = Exercise(
    student_loss,
    [(*learning(a), b, z) for a, b, z in (SMALL, POINTS, LARGE)],
    {
        "No push reaches the student, since its goal moves with it: use drawn.detach() there.": (
            lambda drawn, real, own: (drawn - (drawn + real - own)).square().mean()
        ),
        "That pulls towards the teacher's estimate, an average: subtract the critic's.": (
            lambda drawn, real, own: (drawn - real).square().mean()
        ),
        "You push away from the real images. Either the two estimates are swapped, or the detach "
        "is on the wrong side: it is the goal that must stand still.": (
            lambda drawn, real, own: student_loss(drawn, own, real)
        ),
        "Take the mean of the squares, not their sum.": (
            lambda drawn, real, own: student_loss(drawn, real, own) * drawn.numel()
        ),
        "The goal is the drawing plus the difference, not the difference alone.": (
            lambda drawn, real, own: (drawn - (real - own)).square().mean()
        ),
        "Take the mean over the coordinates too.": (
            lambda drawn, real, own: student_loss(drawn, real, own) * drawn.shape[1]
        ),
        "Square the errors, or they cancel.": (
            lambda drawn, real, own: (drawn - (drawn.detach() + real - own)).mean()
        ),
        "Square the errors: with the absolute error, every push is as strong.": (
            lambda drawn, real, own: (drawn - (drawn.detach() + real - own)).abs().mean()
        ),
    },
    variants={
        HALF: lambda drawn, real, own: student_loss(drawn, real, own) / 2,
        "It is no squared error, but its gradient pushes the same way.": (
            lambda drawn, real, own: (drawn * (own - real)).mean()
        ),
    },
    dtype=torch.float32,
)


# 13
def data_x0(x: Tensor, signal: Tensor, noise: Tensor, data: Tensor) -> Tensor:
    return exact_denoiser(data)(x, level_of(signal, noise)).x0


def weighted(logits: Callable[..., Tensor], axis: int = 1) -> Callable[..., Tensor]:
    """An average of the data, whose log weights come from (|x − signal·image|, noise) otherwise."""

    def wrong(x: Tensor, signal: Tensor, noise: Tensor, data: Tensor) -> Tensor:
        return logits(torch.cdist(x, signal * data), noise).softmax(axis) @ data

    return wrong


class Cost(TorchFunctionMode):
    """Within `with`, it notes the size of each tensor that torch makes."""

    def __init__(self) -> None:
        self.sizes: list[int] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor):
            self.sizes.append(result.numel())
        return result


def examine_cost(answer: Function) -> None:
    """The lesson has thousands of images, so a wasteful answer would stall it."""
    n, pixels = 100, 16
    x, data, _ = three(n, pixels)
    with Cost() as cost:
        answer(x, *tensors(0.6, 0.8), data)
    refuse(
        {
            "The result is right, but a Python loop would take minutes on the digits. "
            "torch.cdist takes every distance at once.": len(cost.sizes) > n,
            "The result is right, but a tensor of shape (batch, N, pixels) would take gigabytes on "
            "the digits. Use torch.cdist, and a matrix product for the average.": (
                max(cost.sizes) >= n * n * pixels
            ),
        }
    )


DATA_X0 = Exercise(
    data_x0,
    [(SMALL[0], *WEIGHTS[0], tensor([[1.0, -1.0], [2.0, -3.0], [0.0, -2.0]]))]
    + [(A[:4], *weights, B) for weights in WEIGHTS]
    + [(IMAGES[0].flatten(1), *WEIGHTS[0], three(5, 16)[0] / 2)],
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
        "Divide by 2·noise², in brackets: you multiply by noise².": weighted(
            lambda d, noise: -(d**2) / 2 * noise**2
        ),
        "Softmax takes the exponents, and does the exp() itself.": weighted(
            lambda d, noise: (-(d**2) / (2 * noise**2)).exp()
        ),
        "The weights must add up to 1: use softmax.": lambda x, signal, noise, data: (
            (-(torch.cdist(x, signal * data) ** 2) / (2 * noise**2)).exp() @ data
        ),
        "It is the image that shrinks by `signal`, not x.": (
            lambda x, signal, noise, data: data_x0(signal * x, tensor(1.0), noise, data)
        ),
    },
    edges={
        "The algebra is right, but far from the data every exp() rounds to 0, and 0/0 is NaN. "
        "Use softmax, which subtracts the largest exponent first.": [
            (10 * A[:4], *WEIGHTS[1], B),
            (A[:4], *level_at(0.9999)[1:], 5 * B),
        ],
    },
    examine=examine_cost,
)


# 14
class Output(dict[Any, Tensor]):
    """As in diffusers, the answer is output.sample, output["sample"] and output[0]."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__({"sample": sample, 0: sample})
        self.sample = sample


class StandIn:
    """Answers as a `UNet2DModel` does."""

    def __call__(
        self, sample: Tensor, timestep: Any, class_labels: Any = None, return_dict: bool = True
    ) -> Any:
        refuse({"Give it the time, level.t, and not the whole level.": isinstance(timestep, Level)})
        t = torch.as_tensor(timestep)
        refuse(
            {
                "This network takes no label: call unet(x, t).": class_labels is not None,
                "It takes t as one number, or as one flat row.": t.ndim > 1,
                "Its weights are float32, so x must be too.": sample.dtype != torch.float32,
            }
        )
        answer = 0.7 * sample + t.reshape(-1, 1, 1, 1) / 50
        return Output(answer) if return_dict else (answer,)


def with_x0(x0_of: Callable[..., Tensor]) -> Function:
    """The right ε, with an x0 that comes from (x, ε, signal, noise) in some other way."""

    def wrong(unet: StandIn, x: Tensor, level: Level) -> Estimate:
        eps = unet(x, level.t).sample
        return Estimate(x0_of(x, eps, level.signal, level.noise), eps)

    return wrong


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
        "diffusers counts t from 0, as we do: do not subtract 1.": (
            lambda unet, x, level: foreign_estimate(unet, x, level._replace(t=level.t - 1))
        ),
        "ε is right. For x0, divide by level.signal too.": with_x0(
            lambda x, eps, s, n: x - n * eps
        ),
        "ε is right. For x0, divide by level.signal: you multiply.": with_x0(
            lambda x, eps, s, n: (x - n * eps) * s
        ),
        "ε is right. For x0, weigh it by level.noise.": with_x0(lambda x, eps, s, n: (x - eps) / s),
        "Do not clip x0 here: `clipped` does that later, and mends ε to match.": with_x0(
            lambda x, eps, s, n: ((x - n * eps) / s).clamp(-1, 1)
        ),
        "ε is right. Put brackets round x − noise·ε.": with_x0(
            lambda x, eps, s, n: x - n * eps / s
        ),
    },
    edges={
        "Right at low noise, but not at t = 999, where level.signal is 0.006. "
        "Do not clamp it, or add to it.": [(StandIn(), IMAGES[0], level_at(4e-5, 999))]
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
