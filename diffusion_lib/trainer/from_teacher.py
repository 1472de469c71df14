"""Distillation: a student learns to draw in one call what its teacher draws in many."""

import copy
import dataclasses

import torch
from torch import nn

from diffusion_lib.distillation import distribution_matching
from diffusion_lib.guidance import guided_network
from diffusion_lib.models.checkpoints import load
from diffusion_lib.models.conditions import Vectors
from diffusion_lib.models.muon import Muon
from diffusion_lib.models.recipes import Distillation
from diffusion_lib.models.settings import Settings
from diffusion_lib.runtime.arguments import require_whole
from diffusion_lib.runtime.tensors import fingerprint
from diffusion_lib.schedules import Level
from diffusion_lib.trainer.run import Job, Run
from diffusion_lib.training import EMA, linear_decay, noisy_batches


def prepare(recipe: Distillation, job: Job) -> Run:
    """A network in the job is the one that the teacher's checkpoint needs."""
    teacher = load(recipe.teacher, job.device, network=job.network)
    if teacher.one_step or teacher.data_range != (-1, 1) or isinstance(teacher.condition, Vectors):
        raise ValueError(
            f"{recipe.teacher} cannot be a teacher: give a many-step model of images, "
            "with classes or with no labels"
        )
    require_whole("the recipe's start", recipe.start, 0, teacher.schedule.T - 1)
    student, critic = (copy.deepcopy(teacher.network).requires_grad_() for _ in range(2))
    ema, betas = EMA(student, recipe.ema_decay), teacher.schedule.betas
    model = dataclasses.replace(
        teacher,
        network=ema.network,
        schedule=dataclasses.replace(teacher.schedule, betas=betas[: recipe.start + 1]),
        label_dropout=0.0,
        defaults=Settings("ddim", 1, bfloat16=job.network is None),
        training=job.record(recipe) | {"teacher": fingerprint(*teacher.network.parameters())},
        options=(),
        early=None,
    )
    teach = job.accelerated(teacher.network, recipe)
    loss = distribution_matching(
        guided_network(teach, teacher.null, recipe.guidance) if teacher.label_dropout else teach,
        job.accelerated(critic, recipe),
        teacher.target,
        Level(*(part.to(job.device) for part in teacher.schedule.level(recipe.start))),
    )
    labels = torch.arange(1000 * recipe.batch_size) % max(1, len(teacher.classes))
    blanks = torch.zeros((), device=job.device).expand(
        len(labels), *teacher.shape
    )  # no data is needed
    return Run(
        recipe,
        model,
        nn.ModuleDict({"live": student, "critic": critic}),
        job.accelerated(student, recipe),
        ema,
        loss,
        noisy_batches(blanks, teacher.schedule, recipe.batch_size, job.seed, labels),
        # Little momentum, since each of the two chases a goal that the other keeps moving.
        Muon({student: 1.0, critic: recipe.critic_pace}, weight_decay=0.0, momentum=0.5),
        linear_decay,
    )
