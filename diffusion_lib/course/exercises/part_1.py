"""The exercises of lessons 00 to 06, and of the appendices."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, tensor

from diffusion_lib.course.exercises.inputs import IMAGES, A, B, Z, grid, level_of, tensors
from diffusion_lib.course.exercises.kinds import HALF, Exercise, refuse
from diffusion_lib.denoisers import Network
from diffusion_lib.guidance import guide
from diffusion_lib.samplers import State, ddim, ddpm
from diffusion_lib.schedules import Level, add_noise, cosine, level_at, linear
from diffusion_lib.targets import EPS, X0, Estimate, estimate_from_v
from diffusion_lib.training import Batch, denoising_loss

BETAS = tensor([0.1, 0.2, 0.3, 0.15, 0.4])
STRIDES = [tensors(*pair) for pair in ((0.25, 0.64), (0.6, 0.7), (0.02, 0.3), (0.9, 1.0))]
LINEAR_BETAS, BARS = linear().betas.float(), linear().alpha_bars.float()
END_STRIDES = [(BARS[999], BARS[998]), (BARS[999], BARS[499]), (BARS[1], BARS[0])] + [
    (BARS[t], tensor(1.0)) for t in (0, 999)
]
AT_THE_ENDS = (
    "Right in the middle of the schedule, but not at its ends, where ᾱ or 1 − ᾱ is 0.0001 or less. "
    "Do not clamp these, round them or add anything to them."
)
ROOTS = "The weights are square roots: ᾱ and 1 − ᾱ are variances."


# 00
def scale_pixels(pixels: Tensor) -> Tensor:
    return pixels / 127.5 - 1


SCALE_PIXELS = Exercise(
    scale_pixels,
    [
        (tensor([0.0, 51.0, 128.0, 255.0]),),
        (tensor([[10.0, 20.0], [30.0, 200.0]]),),
        (255 * IMAGES[0].sigmoid(),),
    ],
    {
        "That runs from 0 to 1. Stretch it, and shift it down to −1.": lambda p: p / 255,
        "That runs from −0.5 to 0.5. Double it.": lambda p: p / 255 - 0.5,
        "That runs from 0 to 2. Shift it down.": lambda p: p / 127.5,
        "Close, but the largest pixel is 255, not 256.": lambda p: p / 128 - 1,
        "Close, but half of 255 is 127.5.": lambda p: p / 127 - 1,
        "That runs from −1 to 0. Divide by half as much.": lambda p: p / 255 - 1,
        "Use 0 and 255, not this image's own darkest and brightest pixels.": (
            lambda p: 2 * (p - p.min()) / (p.max() - p.min()) - 1
        ),
        "Use 255, not this image's own brightest pixel.": lambda p: 2 * p / p.max() - 1,
    },
)


# 01
def jump(x0: Tensor, eps: Tensor, betas: Tensor, t: int) -> Tensor:
    return add_noise(x0, eps, level_at((1 - betas[: t + 1]).prod()))


def mixing(
    weights: Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]],
) -> Callable[..., Tensor]:
    """A jump that takes its two weights from (ᾱ, β, t) in some other way."""

    def wrong(x0: Tensor, eps: Tensor, betas: Tensor, t: int) -> Tensor:
        signal, noise = weights((1 - betas[: t + 1]).prod(), betas, t)
        return signal * x0 + noise * eps

    return wrong


JUMP = Exercise(
    jump,
    [(a, b, BETAS, t) for a, b, _, t in grid(3, 0, 1, 4)] + [(A[:, 0], B[:, 0], BETAS, 2)],
    {
        "You used α where ᾱ belongs: ᾱ is the product of every α from step 0 to step t.": mixing(
            lambda a, b, t: ((1 - b[t]).sqrt(), b[t].sqrt())
        ),
        "You stopped one step early: ᾱ_t includes step t, unlike betas[:t] or entry t − 1.": (
            lambda x0, eps, betas, t: jump(x0, eps, betas, t - 1)
        ),
        "You went one step too far: t counts from 0, so ᾱ_t is entry t of the running product.": (
            lambda x0, eps, betas, t: jump(x0, eps, betas, t + 1)
        ),
        "You left out step 0: the product starts at betas[0].": (
            lambda x0, eps, betas, t: jump(x0, eps, betas[1:], t - 1)
        ),
        "You used all the steps: ᾱ_t stops at step t.": (
            lambda x0, eps, betas, t: jump(x0, eps, betas, len(betas))
        ),
        ROOTS: mixing(lambda a, b, t: (a, 1 - a)),
        "ε needs √(1 − ᾱ): 1 − ᾱ is its variance.": mixing(lambda a, b, t: (a.sqrt(), 1 - a)),
        "x0 needs √ᾱ, not ᾱ.": mixing(lambda a, b, t: (a, (1 - a).sqrt())),
        "The root goes around all of 1 − ᾱ.": mixing(lambda a, b, t: (a.sqrt(), 1 - a.sqrt())),
        "The two weights are swapped.": lambda x0, eps, betas, t: jump(eps, x0, betas, t),
        "Subtract each β from 1 before you multiply, not afterwards.": mixing(
            lambda a, b, t: ((1 - b[: t + 1].prod()).sqrt(), b[: t + 1].prod().sqrt())
        ),
        "You multiplied the βs. ᾱ is the product of the αs, and α = 1 − β.": (
            lambda x0, eps, betas, t: jump(x0, eps, 1 - betas, t)
        ),
        "You used one α again and again. Each step has its own.": (
            lambda x0, eps, betas, t: jump(x0, eps, betas[t].expand(t + 1), t)
        ),
        "x0 is right. ε needs √(1 − ᾱ), all the noise so far, and β is one step's.": mixing(
            lambda a, b, t: (a.sqrt(), b[t].sqrt())
        ),
    },
    edges={AT_THE_ENDS: [(10 * A, 10 * B, LINEAR_BETAS, t) for t in (0, 300, 999)]},
    linear_in=("x0", "eps"),
    errors={
        "must match the size": "Each weight is one number, and yours is a row. `cumprod` gives "
        "the ᾱ of every step: take entry t."
    },
)


# 02
class Probe(torch.nn.Module):
    """Stands in for a network. Its answer depends on each of its inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = torch.nn.Parameter(tensor(0.7))

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        flat = isinstance(t, Tensor) and t.shape == (len(x),)
        refuse(
            {
                "The network wants t as one flat row: level.t.flatten().": not flat,
                "The network's weights are float32, so x_t must be too.": x.dtype != torch.float32,
            }
        )
        return self.gain * x + (t / 500 + labels / 3)[:, None]


LEVELS = level_at(torch.linspace(0.9, 0.1, 6)[:, None], torch.arange(6)[:, None] * 150)
noise_loss = denoising_loss(EPS)


def miss(network: Network, batch: Batch) -> Tensor:
    x0, labels, eps, level = batch
    return network(add_noise(x0, eps, level), level.t.flatten(), labels) - eps


def loss_at(power: float, noise_power: float, network: Network, batch: Batch) -> Tensor:
    t, signal, noise = batch.level
    return noise_loss(network, batch._replace(level=Level(t, signal**power, noise**noise_power)))


NOISE_LOSS = Exercise(
    noise_loss,
    [(Probe(), Batch(A, torch.arange(6), B, LEVELS))],
    {
        "You compared the prediction with x0. This network predicts ε.": denoising_loss(X0),
        "The network must see the noisy x_t, not the clean x0.": lambda network, b: (
            (network(b.x0, b.level.t.flatten(), b.labels) - b.eps).square().mean()
        ),
        "Take the mean of the squares, not their sum.": lambda n, b: miss(n, b).square().sum(),
        "Take the mean over the coordinates too.": lambda n, b: miss(n, b).square().sum(1).mean(),
        "Square the error: the absolute error would learn a median.": (
            lambda n, b: miss(n, b).abs().mean()
        ),
        "Square each error before you average.": lambda n, b: miss(n, b).mean().square(),
        "Square the errors, or they cancel.": lambda n, b: miss(n, b).mean(),
        "Weigh x0 by level.signal and ε by level.noise; both are roots already.": partial(
            loss_at, 2, 2
        ),
        "Take no roots: level.signal is √ᾱ already.": partial(loss_at, 0.5, 0.5),
        "x_t is signal·x0 + noise·ε, and your x0 has no weight.": partial(loss_at, 0, 1),
        "You compared the prediction with x_t. This network predicts ε.": lambda n, b: (
            (miss(n, b) + b.eps - add_noise(b.x0, b.eps, b.level)).square().mean()
        ),
        "Compare the prediction with ε itself, not with noise·ε.": lambda n, b: (
            (miss(n, b) + (1 - b.level.noise) * b.eps).square().mean()
        ),
        "Subtract ε from the prediction; you added it.": lambda n, b: (
            (miss(n, b) + 2 * b.eps).square().mean()
        ),
        "Square the difference, not each of the two.": lambda n, b: (
            (miss(n, b) + b.eps) ** 2 - b.eps**2
        ).mean(),
        "Take no root of the mean squared error.": lambda n, b: noise_loss(n, b).sqrt(),
        "That is the error's length. Take the mean of its squares.": lambda n, b: miss(n, b).norm(),
        "x_t is signal·x0 + noise·ε, and your ε has no weight.": partial(loss_at, 1, 0),
        "x_t is signal·x0 + noise·ε, and you left out both weights.": partial(loss_at, 0, 0),
        "The order is network(x_t, t, labels).": lambda n, b: noise_loss(
            lambda x, t, labels: n(x, labels, t), b
        ),
        "Give the network t itself, from 0 to 999, not a fraction.": lambda n, b: noise_loss(
            lambda x, t, labels: n(x, t / 1000, labels), b
        ),
    },
    variants={HALF: lambda n, b: noise_loss(n, b) / 2},
    dtype=torch.float32,
)


def reverse_step(
    x_t: Tensor, x0: Tensor, alpha_bar: Tensor, alpha_bar_to: Tensor, z: Tensor
) -> Tensor:
    now = State(x_t, level_at(alpha_bar), Estimate(x0, torch.zeros_like(x0)))
    return ddpm()(now, level_at(alpha_bar_to), None, lambda: z)


def with_deviation(sigma: Callable[[Tensor, Tensor], Tensor | float]) -> Callable[..., Tensor]:
    """A reverse step with the right mean, whose σ comes from (β, β̃) in some other way."""

    def wrong(x_t: Tensor, x0: Tensor, a: Tensor, to: Tensor, z: Tensor) -> Tensor:
        beta = 1 - a / to
        return reverse_step(x_t, x0, a, to, 0 * z) + sigma(beta, beta * (1 - to) / (1 - a)) * z

    return wrong


def with_weights(weights: Callable[..., tuple[Tensor, Tensor]]) -> Callable[..., Tensor]:
    """A reverse step with the right noise, whose numerators come from (α, ᾱ, ᾱ′) another way."""

    def wrong(x_t: Tensor, x0: Tensor, a: Tensor, to: Tensor, z: Tensor) -> Tensor:
        of_x0, of_x = weights(a / to, a, to)
        return (of_x0 * x0 + of_x * x_t) / (1 - a) + reverse_step(0 * x_t, 0 * x0, a, to, z)

    return wrong


def upside_down(x_t: Tensor, x0: Tensor, a: Tensor, to: Tensor, z: Tensor) -> Tensor:
    alpha = to / a
    mean = (to.sqrt() * (1 - alpha) * x0 + alpha.sqrt() * (1 - to) * x_t) / (1 - a)
    return mean + ((1 - alpha) * (1 - to) / (1 - a)).sqrt() * z


REVERSE_STEP = Exercise(
    reverse_step,
    [(a, b, *stride, z) for a, b, z, stride in grid(*STRIDES)],
    {
        "Your mean is right. Now add the noise, √β̃·z.": with_deviation(lambda beta, tilde: 0),
        "β̃ is a variance: multiply z by its square root.": with_deviation(
            lambda beta, tilde: tilde
        ),
        "You used β as the variance. The posterior's is β̃, which is 0 on the last step.": (
            with_deviation(lambda beta, tilde: beta.sqrt())
        ),
        "The weights of x0 and x_t are swapped.": (
            lambda x_t, x0, a, to, z: reverse_step(x0, x_t, a, to, z)
        ),
        "In the weight of x_t you used ᾱ where α belongs: α = ᾱ/ᾱ′.": with_weights(
            lambda alpha, a, to: (to.sqrt() * (1 - alpha), a.sqrt() * (1 - to))
        ),
        "In the weight of x0 you used ᾱ where ᾱ′, the destination's, belongs.": with_weights(
            lambda alpha, a, to: (a.sqrt() * (1 - alpha), alpha.sqrt() * (1 - to))
        ),
        "α is upside down: α = ᾱ/ᾱ′, which is below 1.": upside_down,
        "β is one step's variance, 1 − α with α = ᾱ/ᾱ′. You used 1 − ᾱ, all the noise so far.": (
            lambda x_t, x0, a, to, z: (
                to.sqrt() * x0 + (a / to).sqrt() * (1 - to) / (1 - a) * x_t + (1 - to).sqrt() * z
            )
        ),
    },
    edges={AT_THE_ENDS: [(A, B, *stride, Z) for stride in END_STRIDES]},
    linear_in=("x_t", "x0", "z"),
    tolerance=3e-3,  # β is the difference of two float32 numbers near 1
)


# 03
def ddim_step(
    x0: Tensor, eps: Tensor, alpha_bar: Tensor, alpha_bar_to: Tensor, eta: float, z: Tensor
) -> Tensor:
    level = level_at(alpha_bar)
    now = State(add_noise(x0, eps, level), level, Estimate(x0, eps))
    return ddim(eta)(now, level_at(alpha_bar_to), None, lambda: z)


def with_noises(weights: Callable[..., tuple[Any, Any]]) -> Callable[..., Tensor]:
    """A DDIM step whose weights of ε and z come from (1 − ᾱ′, β̃, η) in some other way."""

    def wrong(x0: Tensor, eps: Tensor, a: Tensor, to: Tensor, eta: float, z: Tensor) -> Tensor:
        old, new = weights(1 - to, (1 - a / to) * (1 - to) / (1 - a), eta)
        return to.sqrt() * x0 + old * eps + new * z

    return wrong


DDIM_STEP = Exercise(
    ddim_step,
    [
        (a, b, *setting, z)
        for a, b, z, setting in grid(*[(*stride, eta) for stride in STRIDES for eta in (0.5, 0, 1)])
    ],
    {
        "That is right for η = 0. Now let η replace some of ε by z.": with_noises(
            lambda total, tilde, eta: (total.sqrt(), 0)
        ),
        "You added fresh noise and kept all the old: take σ² out of ε's variance.": with_noises(
            lambda total, tilde, eta: (total.sqrt(), eta * tilde.sqrt())
        ),
        "η multiplies σ, so σ² = η²·β̃.": with_noises(
            lambda total, tilde, eta: ((total - eta * tilde).sqrt(), (eta * tilde).sqrt())
        ),
        "Multiply z by σ, not by σ².": with_noises(
            lambda total, tilde, eta: ((total - eta**2 * tilde).sqrt(), eta**2 * tilde)
        ),
        "You made room for the fresh noise but did not add σ·z.": with_noises(
            lambda total, tilde, eta: ((total - eta**2 * tilde).sqrt(), 0)
        ),
        "x0 needs the destination's √ᾱ′, not √ᾱ.": lambda x0, eps, a, to, eta, z: ddim_step(
            x0 * (a / to).sqrt(), eps, a, to, eta, z
        ),
        "Under ε's root goes σ², not σ.": with_noises(
            lambda total, tilde, eta: ((total - eta * tilde.sqrt()).sqrt(), eta * tilde.sqrt())
        ),
        "β̃ is a variance already: σ² = η²·β̃.": with_noises(
            lambda total, tilde, eta: ((total - (eta * tilde) ** 2).sqrt(), eta * tilde)
        ),
    },
    edges={
        AT_THE_ENDS: [(10 * A, B, *stride, eta, Z) for stride in END_STRIDES for eta in (0, 1)],
        "Right on the way down. Later we run η = 0 upwards, where β̃ is negative and has no root: "
        "compute σ² = η²·β̃ first, and take the root of that.": [
            (A, B, *tensors(0.64, 0.25), 0, Z),
            (A, B, BARS[0], BARS[999], 0, Z),
        ],
    },
    linear_in=("x0", "eps", "z"),
)


# 04
def from_v(v: Tensor, x_t: Tensor, signal: Tensor, noise: Tensor) -> Estimate:
    return estimate_from_v(v, x_t, level_of(signal, noise))


FROM_V = Exercise(
    from_v,
    [(a, b, *tensors(*pair)) for a, b, _, pair in grid((0.6, 0.8), (0.96, 0.28), (0.28, 0.96))],
    {
        "Return x0 first, then ε.": lambda v, x, s, n: from_v(v, x, s, n)[::-1],
        "You turned the wrong way: check both signs in front of v.": (
            lambda v, x, s, n: from_v(-v, x, s, n)
        ),
        "Signal and noise are swapped.": lambda v, x, s, n: from_v(v, x, n, s),
        "ε is right. In x0, check the sign of v.": lambda v, x, s, n: (
            s * x + n * v,
            n * x + s * v,
        ),
        "x0 is right. In ε, check the sign of v.": lambda v, x, s, n: (
            s * x - n * v,
            n * x - s * v,
        ),
    },
    edges={
        "The algebra is right, but you divide by a weight that can be 0, which magnifies errors. "
        "Multiply out, and simplify with signal² + noise² = 1.": [
            (A, B, *tensors(1.0, 0.0)),
            (A, B, *tensors(0.0, 1.0)),
        ]
    },
    linear_in=("v", "x_t"),
)


# 05
def cosine_betas(T: int, s: float) -> Tensor:
    return cosine(T, s).betas


def betas_of(
    T: int, s: float, power: int = 2, cap: float = 0.999, turn: float = math.pi / 2
) -> Tensor:
    u = torch.linspace(0, 1, T + 1, dtype=torch.float64)
    f = torch.cos((u + s) / (1 + s) * turn) ** power
    return (1 - f[1:] / f[:-1]).clamp(max=cap)


COSINE_BETAS = Exercise(
    cosine_betas,
    [(10, 0.008), (50, 0.1), (1000, 0.008)],
    {
        "Your last β is 1. Cap the βs at 0.999.": partial(betas_of, cap=1.0),
        "Square the cosine: cos is √ᾱ.": partial(betas_of, power=1),
        "You left out the offset s.": lambda T, s: betas_of(T, 0.0),
        "Use the argument s, not a fixed 0.008.": lambda T, s: betas_of(T, 0.008),
        "That is 1 − ᾱ, all the noise so far. β is one step's: 1 − ᾱ_t/ᾱ_{t−1}.": (
            lambda T, s: (1 - cosine(T, s).alpha_bars).clamp(max=0.999)
        ),
        "Those are the ᾱs. Divide each by the one before, and subtract from 1.": (
            lambda T, s: (1 - betas_of(T, s, cap=1.0)).cumprod(0)
        ),
        "Those are the αs, and β = 1 − α.": lambda T, s: 1 - betas_of(T, s),
        "The angle runs to a quarter turn: π/2, not π.": partial(betas_of, turn=math.pi),
        "The angle runs to a quarter turn: multiply by π/2.": partial(betas_of, turn=1),
        "The ratio is upside down: β = 1 − ᾱ_t/ᾱ_{t−1}.": partial(betas_of, power=-2),
        "Cap the βs from above: clamp(max=0.999). Yours is a floor.": lambda T, s: betas_of(
            T, s, cap=1.0
        ).clamp(min=0.999),
        "Divide u + s by 1 + s, so that the angle ends at π/2.": (
            lambda T, s: betas_of(T, s, turn=(1 + s) * math.pi / 2)
        ),
        "Those are the ratios, the αs. Subtract them from 1 before you cap them.": (
            lambda T, s: (1 - betas_of(T, s, cap=1.0)).clamp(max=0.999)
        ),
        "Your βs run backwards: the smallest comes first.": lambda T, s: betas_of(T, s).flip(0),
    },
    dtype=torch.float64,
    tolerance=2e-6,  # the first β is 4e-5
)

# 06
GUIDE = Exercise(
    guide,
    [(a, b, w) for a, b, _, w in grid(3, 0, 0.5, 1, -1, 12.5)],
    {
        "That is the paper's w. Ours is one larger: w = 1 gives the conditional prediction.": (
            lambda u, c, w: guide(u, c, w + 1)
        ),
        "Conditional and unconditional are swapped.": lambda u, c, w: guide(c, u, w),
        "You pushed away from the label: the direction is conditional − unconditional.": (
            lambda u, c, w: guide(u, c, -w)
        ),
        "w multiplies the difference of the two, not the conditional one.": lambda u, c, w: (
            u + w * c
        ),
        "That is the push alone. Add it to the unconditional prediction.": (
            lambda u, c, w: w * (c - u)
        ),
    },
    linear_in=("unconditional", "conditional"),
)


# A
def gaussian_kl(mean_q: Tensor, var_q: Tensor, mean_p: Tensor, var_p: Tensor) -> Tensor:
    return ((var_p / var_q).log() + (var_q + (mean_q - mean_p) ** 2) / var_p - 1) / 2


GAUSSIAN_KL = Exercise(
    gaussian_kl,
    [
        tuple(tensor([[1, 0, -2], [0.5, 2, 3], [3, 0.5, -1], [4, 0.25, 1.5]])),
        tensors(0.0, 1.0, 1.0, 4.0),
        (A, B**2 + 0.5, 10 * Z, A**2 + 0.03),
    ],
    {
        "That is KL(p‖q). The order matters.": lambda m, v, n, w: gaussian_kl(n, w, m, v),
        "You are given variances: do not square them.": (
            lambda m, v, n, w: gaussian_kl(m, v**2, n, w**2)
        ),
        "A factor of ½ is missing.": lambda m, v, n, w: 2 * gaussian_kl(m, v, n, w),
        "The −½ is missing: KL(q‖q) must be 0.": lambda m, v, n, w: gaussian_kl(m, v, n, w) + 0.5,
        "The logarithm of the variances' ratio needs a ½ too.": (
            lambda m, v, n, w: gaussian_kl(m, v, n, w) + (w / v).log() / 2
        ),
        "The logarithm's ratio is upside down: p's variance goes on top.": (
            lambda m, v, n, w: gaussian_kl(m, v, n, w) - (w / v).log()
        ),
        "The logarithm has its ½ twice: you are given variances.": (
            lambda m, v, n, w: gaussian_kl(m, v, n, w) - (w / v).log() / 4
        ),
        "Square the difference of the means.": (
            lambda m, v, n, w: gaussian_kl(m, v, m, w) + (m - n) / (2 * w)
        ),
        "Divide the means' squared difference by p's variance, not q's.": (
            lambda m, v, n, w: gaussian_kl(m, v, m, w) + (m - n) ** 2 / (2 * v)
        ),
        "Divide the means' squared difference by p's variance too.": (
            lambda m, v, n, w: gaussian_kl(m, v, m, w) + (m - n) ** 2 / 2
        ),
        "The squared difference of the means is over 2·var_p, like var_q.": (
            lambda m, v, n, w: gaussian_kl(m, v, n, w) + (m - n) ** 2 / (2 * w)
        ),
        "The logarithms of the two variances are missing.": (
            lambda m, v, n, w: gaussian_kl(m, v, n, w) - (w / v).log() / 2
        ),
        "Under q, the mean of (x − mean_p)² holds var_q too.": (
            lambda m, v, n, w: gaussian_kl(m, v, n, w) - v / (2 * w)
        ),
    },
    dtype=torch.float32,
)


# B
def elbo_weight(beta: Tensor, alpha_bar: Tensor, variance: Tensor) -> Tensor:
    return beta**2 / (2 * variance * (1 - beta) * (1 - alpha_bar))


ELBO_WEIGHT = Exercise(
    elbo_weight,
    [tuple(tensor([[0.1, 0.2, 0.4], [0.8, 0.5, 0.25], [0.05, 0.15, 0.3]]))],
    {
        "A factor of ½ is missing.": lambda b, a, v: 2 * elbo_weight(b, a, v),
        "You used ᾱ where α = 1 − β belongs.": lambda b, a, v: b**2 / (2 * v * a * (1 - a)),
        "You are given σ² itself: do not square it.": lambda b, a, v: elbo_weight(b, a, v**2),
        "The factor in front of ε is squared along with it.": (
            lambda b, a, v: b / (2 * v * ((1 - b) * (1 - a)).sqrt())
        ),
        "You used α where ᾱ belongs, in 1 − ᾱ.": lambda b, a, v: elbo_weight(b, 1 - b, v),
        "The 1/√α in front of the means is squared too, and is missing.": (
            lambda b, a, v: elbo_weight(b, a, v) * (1 - b)
        ),
        "Square β too.": lambda b, a, v: elbo_weight(b, a, v) / b,
        "Squaring takes the root off 1 − ᾱ.": lambda b, a, v: elbo_weight(b, a, v) * (1 - a).sqrt(),
        "Squaring takes the root off α.": lambda b, a, v: elbo_weight(b, a, v) * (1 - b).sqrt(),
        "Put brackets round all that you divide by.": lambda b, a, v: (
            b**2 / 2 * v * (1 - b) * (1 - a)
        ),
    },
    edges={AT_THE_ENDS: [(linear().betas, linear().alpha_bars, linear().betas / 2)]},
    dtype=torch.float64,
)

EXERCISES = {
    "scale_pixels": SCALE_PIXELS,
    "jump": JUMP,
    "noise_loss": NOISE_LOSS,
    "reverse_step": REVERSE_STEP,
    "ddim_step": DDIM_STEP,
    "from_v": FROM_V,
    "cosine_betas": COSINE_BETAS,
    "guide": GUIDE,
    "gaussian_kl": GAUSSIAN_KL,
    "elbo_weight": ELBO_WEIGHT,
}
