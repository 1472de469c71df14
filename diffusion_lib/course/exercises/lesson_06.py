"""Lesson 06: label dropout, guidance in one call, and a guided sampling loop."""

from collections.abc import Sequence

import torch
from torch import Tensor

from diffusion_lib.course.exercises.inputs import IMAGES, A
from diffusion_lib.course.exercises.kinds import (
    Exercise,
    Fault,
    Function,
    Planted,
    Stage,
    answered,
    refuse,
)
from diffusion_lib.course.exercises.trials import check_form
from diffusion_lib.data import five_modes
from diffusion_lib.denoisers import Denoiser, Network
from diffusion_lib.guidance import drop_labels, guided, guided_network, only_between
from diffusion_lib.samplers import ddim, final, trajectory
from diffusion_lib.schedules import Level, cosine
from diffusion_lib.targets import Estimate


def examine_dropout(answer: Function) -> None:
    labels = torch.arange(4000) % 5
    for p, null in (0.2, 5), (0.7, 10), (0.0, 5), (1.0, 5):
        result = answered(answer(labels, p, null))
        check_form(result, labels)
        dropped = result != labels
        share = dropped.float().mean()
        alone = torch.cat([answer(labels[:1], p, null) for _ in range(200)]) == null
        refuse(
            {
                f"A label either stays or becomes `null`, which here is {null}.": (
                    result[dropped] != null
                ).any(),
                f"With p = {p:g} you dropped {share:.0%}. p is the chance of being dropped, not "
                "of being kept.": abs(share - (1 - p)) < 0.03,
                "You dropped all the labels or none. Draw a random number for each label.": (
                    0 < p < 1 and share in (0, 1)
                ),
                f"With p = {p:g} you dropped {share:.0%}. Compare p with uniform numbers, from "
                "torch.rand and not randn.": abs(share - p) > 0.03 * (0 < p < 1),
                "Each label needs a draw of its own, and a new one at every call.": 0 < p < 1
                and (
                    abs(alone.float().mean() - p) > 0.15
                    or torch.equal(answer(labels, p, null), result)
                ),
            }
        )


def in_one_call(
    network: Network, x: Tensor, t: Tensor, labels: Tensor, null: int, w: float
) -> Tensor:
    return guided_network(network, null, w)(x, t, labels)


def stand_in(x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
    """A network whose answer depends on each of its inputs."""
    if not len(x) == len(t) == len(labels):
        raise Fault("The network needs one t and one label for each image.")
    return x * (1 + t / 500 + labels / 3).view(-1, *[1] * (x.ndim - 1))


ROWS = stand_in, A, 100.0 * torch.arange(6), torch.arange(6), 10


def examine_calls(answer: Function) -> None:
    calls = []

    def counted(x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        calls.append(len(x))
        return stand_in(x, t, labels)

    answer(counted, *(part.clone() for part in ROWS[1:4]), 10, 3)
    refuse({"The result is right. Now get it from one call of the network.": len(calls) > 1})


IN_ONE_CALL = Exercise(
    in_one_call,
    [(*ROWS, w) for w in (3, 0, 1, -0.5)]
    + [(stand_in, IMAGES[0], torch.tensor([50.0, 700.0]), torch.tensor([2, 0]), 5, 2)],
    {
        "Now w = 0 obeys the label and larger w pushes the right way, but w = 0 must ignore it.": (
            lambda n, x, t, c, null, w: in_one_call(n, x, t, c, null, 1 + w)
        ),
        "Now w = 0 ignores the label, but a larger w pushes away from it.": (
            lambda n, x, t, c, null, w: in_one_call(n, x, t, c, null, -w)
        ),
        "Now it draws what is asked for, but w does nothing. It must still guide.": (
            lambda n, x, t, c, null, w: n(x, t, c)
        ),
    },
    examine=examine_calls,
    planted=Planted(
        lambda n, x, t, c, null, w: in_one_call(n, x, t, c, null, 1 - w),
        "The larger w is, the less the samples obey their label.",
    ),
)


def guided_loop(
    unconditional: Denoiser,
    conditional: Denoiser,
    x: Tensor,
    levels: Sequence[Level],
    w: float,
    low: int,
    high: int,
) -> Tensor:
    denoiser = only_between(low, high, guided(unconditional, conditional, w), conditional)
    return final(trajectory(denoiser, ddim(), x, levels, lambda: torch.zeros_like(x)))


def noting(denoiser: Denoiser, times: list[int]) -> Denoiser:
    def noted(x: Tensor, level: Level) -> Estimate:
        if not isinstance(level, Level):
            raise Fault("Call a denoiser as denoiser(x, level), with the level itself and not t.")
        if level.noise == 0:
            raise Fault("The last level is clean: step to it, but ask no denoiser there.")
        times.append(int(level.t))
        return denoiser(x, level)

    return noted


def examine_guided_loop(answer: Function) -> None:
    mixture, levels = five_modes(std=0.7), cosine().levels(10)[1:]
    u, c = mixture.denoiser, mixture.only([1]).denoiser
    times = [int(level.t) for level in levels[:-1]]

    def half_guided(w: float, half: str) -> Denoiser:
        return lambda x, level: c(x, level)._replace(
            **{half: getattr(guided(u, c, w)(x, level), half)}
        )

    def gives(result: Tensor, *given: object) -> bool:
        loop: Function = guided_loop
        return torch.allclose(result, loop(*given), atol=2e-3)

    for w, low, high in (1, 0, 1000), (3, 0, 1000), (3, 250, 650), (2, 299, 699):
        asked_u: list[int] = []
        asked_c: list[int] = []
        result = answered(
            answer(noting(u, asked_u), noting(c, asked_c), A, [*levels], w, low, high)
        )
        check_form(result, A)
        inside = [t for t in times if low <= t < high]
        if gives(result, u, c, A, levels, w, low, high):
            refuse(
                {
                    "The samples are right. Now save the work: call `unconditional` only at the "
                    "levels that are guided.": not set(asked_u) <= set(inside),
                    "The samples are right. Now save the work: call each denoiser at most once "
                    "at a level, and keep its estimate.": any(
                        len(set(asked)) < len(asked) for asked in (asked_u, asked_c)
                    ),
                }
            )
            continue
        plain_u = only_between(low, high, guided(u, c, w), u)
        slips = {
            "That is the paper's w. Ours is one larger.": (u, c, A, levels, w + 1, low, high),
            "Conditional and unconditional are swapped.": (c, u, A, levels, w, low, high),
            "You guide at every level. Do so only where low ≤ t < high.": (
                (u, c, A, levels, w, 0, 1000)
            ),
            "You never guide. Do so where low ≤ t < high.": (u, c, A, levels, 1, low, high),
            "Outside the interval, use the conditional estimate: the label still counts.": (
                (u, plain_u, A, levels, 1, 0, 0)
            ),
            **{
                f"You guide only {half}. The step uses both x0 and eps, so guide both.": (
                    (u, half_guided(w, half), A, levels, 1, 0, 0)
                )
                for half in Estimate._fields
            },
        }
        refuse(
            {
                "Ask the denoisers at every level but the last, in order, where x stands and not "
                "where it is going.": sorted({*asked_u, *asked_c}, reverse=True) != times,
                **{advice: gives(result, *slip) for advice, slip in slips.items()},
                "It is wrong even at w = 1, so check the step: mix the two estimates with the "
                "signal and noise of the next level, and go on from that x.": w == 1,
                "It is right at w = 1. For a larger w, check the line that guides.": low == 0,
                "It is right when every level is guided. Check the interval: low ≤ t < high, "
                "with the t of the level where x stands.": True,
            }
        )


def hide_labels(labels: Tensor, p: float, null: int) -> Tensor:
    return drop_labels(labels, p, null)


EXERCISES: dict[str, Exercise | Stage] = {
    "hide_labels": Stage(hide_labels, examine_dropout),
    "in_one_call": IN_ONE_CALL,
    "guided_loop": Stage(guided_loop, examine_guided_loop),
}
