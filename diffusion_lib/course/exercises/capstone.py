"""The five stages of lesson 15. The learner designs each, and any sound design passes.

They agree on one thing: the network is called as network(x, t), and predicts ε.
"""

import torch

from diffusion_lib.course.exercises.kinds import Stage
from diffusion_lib.course.exercises.stage_loop import examine_loop, train
from diffusion_lib.course.exercises.stage_loss import examine_loss, loss
from diffusion_lib.course.exercises.stage_network import ResidualMLP, examine_network
from diffusion_lib.course.exercises.stage_sampler import examine_sampler, sample
from diffusion_lib.course.exercises.stage_schedule import examine_schedule, make_alpha_bars

STAGES = {
    "schedule": Stage(make_alpha_bars, examine_schedule, torch.float32),
    "network": Stage(ResidualMLP, examine_network),
    "loss": Stage(loss, examine_loss, torch.float32),
    "training_loop": Stage(train, examine_loop),
    "sampler": Stage(sample, examine_sampler, torch.float32),
}
