"""Lesson 14: a fault in preparing pictures, and an experiment that finds a network's target."""

import torch
from torch import Tensor

from diffusion_lib.course.exercises.kinds import Exercise, Fault, Function, Planted, Stage, answered
from diffusion_lib.schedules import Schedule, add_noise, cosine, linear
from diffusion_lib.targets import EPS, X0, Target, V

CANDIDATES = EPS, X0, V
SPREAD = 0.3  # of each pixel of the check's pictures, around their average


def prepare(photos: Tensor) -> Tensor:
    return photos.permute(0, 3, 1, 2) / 127.5 - 1


def photos_of(*shape: int) -> tuple[Tensor]:
    generator = torch.Generator().manual_seed(0)
    return (torch.randint(256, (*shape, 3), generator=generator, dtype=torch.uint8),)


MENDED_PICTURES = Exercise(
    prepare,
    [photos_of(1, 2, 2), photos_of(2, 4, 4), photos_of(2, 3, 5)],
    {
        "The colours are right now, but rows and columns have changed places.": (
            lambda photos: prepare(photos).mT
        ),
        "The pixels are in place, but they run from 0 to 1. They must run from −1 to 1.": (
            lambda photos: (prepare(photos) + 1) / 2
        ),
    },
    planted=Planted(
        lambda photos: photos.reshape(prepare(photos).shape) / 127.5 - 1,
        "The shape is right, but the pictures are scrambled.",
    ),
)


def target_of(network: Function, x0: Tensor, schedule: Schedule) -> str:
    level, eps = schedule.level(schedule.T // 3), torch.randn_like(x0)
    guess = network(add_noise(x0, eps, level), level.t)
    return min(CANDIDATES, key=lambda c: (guess - c.truth(x0, eps, level)).square().mean()).name


def stranger(target: Target, average: Tensor, schedule: Schedule) -> Function:
    """A good network for Gaussian pictures around this average. Like a real one, it errs."""

    def network(x: Tensor, t: Tensor) -> Tensor:
        if not isinstance(x, Tensor) or x.shape[1:] != average.shape:
            raise Fault("The network wants a batch of noisy pictures first, shaped like x0.")
        if torch.as_tensor(t).numel() != 1:
            raise Fault("Give the network one time for the whole batch, such as level.t.")
        level = schedule.level(torch.as_tensor(t).reshape(()))
        eps = level.noise * (x - level.signal * average)
        eps = eps / ((level.signal * SPREAD) ** 2 + level.noise**2)
        truth = target.truth((x - level.noise * eps) / level.signal, eps, level)
        return truth + 0.05 * torch.randn_like(x)

    return network


def examine_detective(answer: Function) -> None:
    names, said = [target.name for target in CANDIDATES], []
    for schedule, size in (linear(), 8), (cosine(), 12):
        for target in V, EPS, X0:
            average = 0.6 * torch.randn(3, size, size).sign()
            x0 = average + SPREAD * torch.randn(16, *average.shape)
            name = answered(answer(stranger(target, average, schedule), x0, schedule))
            if not isinstance(name, str) or name not in names:
                raise Fault('Return one of the three words "eps", "x0" and "v".')
            said.append((target.name, name))
    wrong = [(truth, name) for truth, name in said if truth != name]
    if not wrong:
        return
    truth, name = wrong[0]
    if len(wrong) == len(said):
        advice = "You are never right. Do you pick the largest error, and not the smallest?"
    else:
        advice = (
            "Noise x0 to a middling t, and compare the answer with each of the three right "
            "answers. v is signal·ε − noise·x0."
        )
    raise Fault(f'For a network that predicts {truth}, you say "{name}". {advice}')


EXERCISES: dict[str, Exercise | Stage] = {
    "mended_pictures": MENDED_PICTURES,
    "target_of": Stage(target_of, examine_detective),
}
