import random
from functools import partial
from itertools import pairwise

import pytest
import torch

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES
from diffusion_lib.guidance import guide


def in_place(labels, p, null):
    labels[torch.bernoulli(torch.full(labels.shape, p)).bool()] = null
    return labels


def one_by_one(labels, p, null):
    return torch.tensor([null if random.random() < p else c for c in labels.tolist()])


def a_fixed_share(labels, p, null):
    labels[torch.randperm(len(labels))[: int(p * len(labels))]] = null
    return labels


def labels_first(network, x, t, labels, null, w, unconditional_half=1):
    both = torch.cat([labels, torch.full_like(labels, null)])
    halves = network(torch.cat([x, x]), t.repeat(2), both).chunk(2)
    return guide(halves[unconditional_half], halves[1 - unconditional_half], w)


def in_two_calls(network, x, t, labels, null, w):
    return guide(network(x, t, 0 * labels + null), network(x, t, labels), w)


def through_eps(u, c, x, levels, w, low, high):
    while len(levels) > 1:
        level = levels.pop(0)
        eps = c(x, level).eps
        if w != 1 and int(level.t) in range(low, high):
            eps = w * eps + (1 - w) * u(x, level).eps
        x = levels[0].signal * (x - level.noise * eps) / level.signal + levels[0].noise * eps
    return x


def loop(u, c, x, levels, w, low, high, slip=""):
    for level, to in pairwise(levels):
        x0, eps = c(x, to if slip == "ahead" else level)
        if slip == "twice":
            eps = c(x, level).eps
        if low <= level.t < high + (slip == "inclusive"):
            plain = u(x, level)
            eps = guide(plain.eps, eps, w)
            x0 = x0 if slip == "half" else guide(plain.x0, x0, w)
        elif slip == "wasteful":
            u(x, level)
        elif slip == "unlabelled":
            x0, eps = u(x, level)
        at = level if slip == "stays" else to
        x = at.signal * x0 + at.noise * eps
    return x


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("hide_labels", in_place),
        ("hide_labels", one_by_one),
        ("hide_labels", lambda c, p, null: c.masked_fill(torch.rand(len(c)) >= 1 - p, null)),
        ("in_one_call", labels_first),
        ("guided_loop", through_eps),
        ("guided_loop", loop),
    ],
)
def test_other_right_answers_pass(name, answer):
    random.seed(0)
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("hide_labels", lambda c, p, null: in_place(c, 1 - p, null), "not of being kept"),
        ("hide_labels", lambda c, p, null: in_place(c, p, 0), "becomes `null`"),
        ("hide_labels", lambda c, p, null: in_place(c, p, 5), "here is 10"),
        ("hide_labels", lambda c, p, null: c.masked_fill(torch.rand(1) < p, null), "all the"),
        ("hide_labels", lambda c, p, null: c.masked_fill(torch.randn(len(c)) < p, null), "randn"),
        ("hide_labels", lambda c, p, null: in_place(c, p, null).float(), "int64"),
        ("hide_labels", lambda c, p, null: c.masked_fill(torch.rand_like(c) < p, null), "a.shape"),
        ("hide_labels", a_fixed_share, "a draw of its own"),
        ("in_one_call", partial(labels_first, unconditional_half=0), "fault is still there"),
        ("in_one_call", in_two_calls, "one call"),
        ("in_one_call", lambda *given: labels_first(*given[:-1], 1), "w does nothing"),
        ("guided_loop", partial(loop, slip="ahead"), "The last level is clean"),
        ("guided_loop", partial(loop, slip="wasteful"), "only at the levels that are guided"),
        ("guided_loop", partial(loop, slip="twice"), "at most once"),
        ("guided_loop", partial(loop, slip="inclusive"), "Check the interval"),
        ("guided_loop", partial(loop, slip="half"), "only eps"),
        ("guided_loop", partial(loop, slip="unlabelled"), "the label still counts"),
        ("guided_loop", partial(loop, slip="stays"), "check the step"),
        ("guided_loop", lambda u, c, *rest: loop(c, u, *rest), "swapped"),
        ("guided_loop", lambda *given: loop(*given[:5], 0, 1000), "at every level"),
        ("guided_loop", lambda *given: loop(*given[:5], 0, 0), "never guide"),
        ("guided_loop", lambda *given: loop(*given[:4], given[4] + 1, *given[5:]), "paper's w"),
        ("guided_loop", lambda u, c, x, ls, *rest: loop(u, c, x, ls[:-1], *rest), "but the last"),
    ],
)
def test_a_slip_is_named(name, answer, message):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict.passed and message in verdict.message, verdict.message
