"""The three stages that take lesson 15 from points to digits. Their network predicts x0."""

import torch
from torch import Tensor, nn, tensor
from torch.nn import functional as F

from diffusion_lib.course.exercises.image_networks import examine_image_network
from diffusion_lib.course.exercises.inputs import three
from diffusion_lib.course.exercises.kinds import (
    HALF,
    Exercise,
    Fault,
    Function,
    Stage,
    answered,
    refuse,
)
from diffusion_lib.course.exercises.stage_loss import same
from diffusion_lib.course.exercises.stand_ins import COSINE_BARS, LINEAR_BARS, examine_noise
from diffusion_lib.course.exercises.trials import NO_GRADIENT
from diffusion_lib.unet import sinusoidal

NULL = 10


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.film = nn.GroupNorm(1, width), nn.Linear(64, 2 * width)
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, h: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.film(condition)[:, :, None, None].chunk(2, 1)
        inner = self.first(F.silu(self.norm(h))) * (1 + scale) + shift
        return h + self.second(F.silu(inner))  # type: ignore[no-any-return]


class DigitNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.time, self.label = nn.Linear(32, 64), nn.Embedding(11, 64)
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(64, 64), nn.SiLU())
        self.stem, self.shrink = nn.Conv2d(1, 32, 4, 2, 1), nn.Conv2d(32, 48, 3, 2, 1)
        self.grow, self.head = nn.ConvTranspose2d(48, 32, 2, 2), nn.ConvTranspose2d(32, 1, 4, 2, 1)
        self.down, self.low, self.lower, self.up = Block(32), Block(48), Block(48), Block(32)
        self.gather = nn.Sequential(nn.GroupNorm(1, 48), nn.Flatten(), nn.Linear(48 * 49, 128))
        self.spread = nn.Sequential(nn.LayerNorm(128), nn.SiLU(), nn.Linear(128, 48 * 49))

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        condition = self.mix(self.time(sinusoidal(t, 32)) + self.label(labels))
        skip = self.down(self.stem(x), condition)
        h = self.low(self.shrink(skip), condition)
        h = self.lower(h + self.spread(self.gather(h)).view(h.shape), condition)
        return self.head(self.up(skip + self.grow(h), condition))  # type: ignore[no-any-return]


def examine_digit_network(answer: Function) -> None:
    examine_image_network(answer())


def digit_loss(network: Function, x0: Tensor, labels: Tensor, alpha_bars: Tensor) -> Tensor:
    t, eps = torch.randint(len(alpha_bars), (len(x0),)), torch.randn_like(x0)
    bar = alpha_bars[t].view(-1, 1, 1, 1)
    told = torch.where(torch.rand(len(x0)) < 0.1, NULL, labels)
    return F.mse_loss(network(bar.sqrt() * x0 + (1 - bar).sqrt() * eps, t, told), x0)


def examine_call(x: Tensor, t: Tensor, labels: Tensor) -> None:
    """Refuse what a real network for digits would."""
    if not isinstance(x, Tensor) or x.ndim != 4 or x.shape[1] != 1:
        raise Fault("The network wants images first, of shape (n, 1, rows, columns).")
    for name, row, top in ("t", t, len(LINEAR_BARS) - 1), ("labels", labels, NULL):
        if not isinstance(row, Tensor) or row.shape != (len(x),) or row.is_floating_point():
            raise Fault(f"The network wants {name} as a row of whole numbers, one for each image.")
        if row.min() < 0 or row.max() > top:
            raise Fault(f"The network wants {name} from 0 to {top}. The null label is {NULL}.")


def examine_digit_loss(answer: Function) -> str | None:
    x0, labels = 2 * torch.rand(2000, 1, 4, 4) - 1, torch.randint(10, (2000,))
    guess = torch.randn_like(x0).requires_grad_()
    calls: list[tuple[Tensor, Tensor, Tensor]] = []

    def network(x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        examine_call(x, t, labels)
        calls.append((x, t, labels))
        return guess[: len(x)].clone()

    for bars in LINEAR_BARS, COSINE_BARS:
        calls.clear()
        value = answered(answer(network, x0, labels, bars))
        if len(calls) != 1 or len(calls[0][0]) != len(x0):
            raise Fault("Call the network once, on the whole batch.")
        x, t, told = calls[0]
        bar, dropped = bars[t].view(-1, 1, 1, 1), (told == NULL).float().mean()
        eps = (x - bar.sqrt() * x0) / (1 - bar).sqrt()
        refuse(
            {
                f"Return one number, not shape {tuple(value.shape)}: take the mean.": value.ndim,
                NO_GRADIENT: not value.requires_grad,
                "Give each image its own t, from the whole range.": t.min() > 20 or t.max() < 979,
                "The network must see the noisy x_t, not the clean x0.": same(x, x0),
                "A label that is not dropped must stay as it is.": (
                    ((told != labels) & (told != NULL)).any()
                ),
                f"You replace {dropped:.0%} of the labels by the null label, {NULL}. Do so for "
                "about one in ten, drawn afresh for each image.": not 0.04 < dropped < 0.3,
            }
        )
        try:
            examine_noise(eps.flatten(1), "ε")
        except Fault as fault:
            raise Fault(f"The network's input must be √ᾱ·x0 + √(1 − ᾱ)·ε. If so: {fault}") from None
        ratio = value / F.mse_loss(guess, x0)
        refuse(
            {
                "You compare the answer with ε. This network predicts x0.": (
                    same(value, F.mse_loss(guess, eps))
                ),
                "Take the mean of the squares, not their sum.": ratio > 10,
                "The loss is not the mean squared error between the answer and x0.": not (
                    same(ratio, 1) or same(ratio, 0.5)
                ),
            }
        )
    return HALF if same(ratio, 0.5) else None


def stand_in(x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
    """A network whose answer depends on all three inputs."""
    examine_call(x, t, labels)
    return (x + (t / 400 + 0.7 * labels).view(-1, 1, 1, 1)).sin()


def guided_x0(network: Function, x: Tensor, t: Tensor, labels: Tensor, w: float) -> Tensor:
    plain: Tensor = network(x, t, torch.full_like(labels, NULL))
    return plain.lerp(network(x, t, labels), w)


def eps_of(x0: Tensor, x: Tensor, t: Tensor, alpha_bars: Tensor) -> Tensor:
    bar = alpha_bars[t].view(-1, 1, 1, 1)
    return (x - bar.sqrt() * x0) / (1 - bar).sqrt()


def guided_eps(
    network: Function, x: Tensor, t: Tensor, labels: Tensor, w: float, alpha_bars: Tensor
) -> Tensor:
    return eps_of(guided_x0(network, x, t, labels, w).clamp(-1, 1), x, t, alpha_bars)


GUIDED_EPS = Exercise(
    guided_eps,
    [
        (stand_in, three(3, 1, 4, 4)[0], tensor(t), tensor([3, 0, 9]), w, bars)
        for t, w, bars in (
            ([300, 300, 300], 3.0, LINEAR_BARS),
            ([20, 500, 999], 2.0, COSINE_BARS),
            ([700, 100, 400], 4.5, LINEAR_BARS),
        )
    ],
    {
        "Clip the guided x0 to [−1, 1] before you turn it into ε.": (
            lambda net, x, t, c, w, bars: eps_of(guided_x0(net, x, t, c, w), x, t, bars)
        ),
        "That is x0. Your sampler wants ε: solve the jump for it.": (
            lambda net, x, t, c, w, bars: guided_x0(net, x, t, c, w).clamp(-1, 1)
        ),
        "Clip x0, not ε: noise can be any number.": (
            lambda net, x, t, c, w, bars: eps_of(guided_x0(net, x, t, c, w), x, t, bars).clamp(
                -1, 1
            )
        ),
        "Start from the answer without the label, so that w = 1 gives the answer with it.": (
            lambda net, x, t, c, w, bars: guided_eps(net, x, t, c, w + 1, bars)
        ),
        "The answers with and without the label are swapped.": (
            lambda net, x, t, c, w, bars: guided_eps(net, x, t, c, 1 - w, bars)
        ),
        f"There is no guidance. Call the network again, with the null label, {NULL}.": (
            lambda net, x, t, c, w, bars: guided_eps(net, x, t, c, 1.0, bars)
        ),
    },
)

EXERCISES: dict[str, Exercise | Stage] = {
    "digit_network": Stage(DigitNetwork, examine_digit_network),
    "digit_loss": Stage(digit_loss, examine_digit_loss, torch.float32),
    "digit_guidance": GUIDED_EPS,
}
