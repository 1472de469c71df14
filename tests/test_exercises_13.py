import pytest
import torch
from torch.nn import functional as F

from diffusion_lib.course.checks import judge
from diffusion_lib.course.exercises import EXERCISES


def near(width):
    return torch.ones(28, 28).triu(-(width // 2)).tril(width // 2)


def by_convolution(values, width):
    box = torch.ones(1, 1, width, width)
    return F.conv2d(values.reshape(-1, 1, 28, 28), box, padding="same").view_as(values)


def closest(samples, data, rank=1):
    return torch.cdist(samples, data).kthvalue(rank).values


def by_the_datas_own_gaps(samples, data):
    return closest(samples, data) < closest(data, data, 2).quantile(0.02)


def by_angle(samples, data):
    return ((F.normalize(samples) @ F.normalize(data).T).amax(1) > 0.99).tolist()


def by_the_batch(samples, data):
    distances = closest(samples, data)
    return distances <= distances.median()


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("window_sums", by_convolution),
        ("window_sums", lambda x, width: F.avg_pool2d(x, width, 1, width // 2) * width**2),
        ("window_sums", lambda x, width: (near(width) @ (near(width) @ x).mT).mT),
        ("is_copy", by_the_datas_own_gaps),
        ("is_copy", by_angle),
        ("is_copy", lambda x, data: closest(x, data) < closest(data, data, 2).min()),
        ("is_copy", lambda x, data: closest(x, data) < closest(x, data, 2) / 2),
        ("is_copy", lambda x, data: (closest(x, data) / 28 < 0.18 * data.std()).numpy()),
    ],
)
def test_other_right_answers_pass(name, answer):
    verdict = judge(EXERCISES[name], answer)
    assert verdict.passed, verdict.message


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("window_sums", lambda x, width: near(width) @ x, "still there"),
        ("window_sums", lambda x, width: x @ near(width), "one row high"),
        ("window_sums", lambda x, width: near(width) @ near(width) @ x, "one column wide"),
        ("window_sums", lambda x, width: near(width) @ x + x @ near(width), "a cross"),
        ("window_sums", lambda x, width: F.avg_pool2d(x, width, 1, width // 2), "window's mean"),
        ("is_copy", lambda x, data: closest(x, data) < 0.1, "be less strict"),
        ("is_copy", lambda x, data: closest(x, data) < 3, "faint"),
        ("is_copy", lambda x, data: closest(x, data) > 3, "wrong way round"),
        (
            "is_copy",
            lambda x, data: closest(x, data) < torch.cdist(x, data).mean(1) / 2,
            "Be stricter",
        ),
        ("is_copy", closest, "True or False"),
        ("is_copy", lambda x, data: closest(x, data) < closest(data, data).mean(), "to itself"),
        ("is_copy", by_the_batch, "not by the other samples"),
    ],
)
def test_a_slip_is_named(name, answer, message):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict.passed and message in verdict.message, verdict.message
