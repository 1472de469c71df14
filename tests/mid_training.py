"""Breaking into a training run."""

from contextlib import contextmanager

import pytest

from diffusion_lib.trainer import progress
from diffusion_lib.training import EMA


def after_step(patch, step, action):
    """Call `action(ema, network)` once this step is taken. The run saves as often as it can."""
    update = EMA.update

    def watched(ema, network):
        update(ema, network)
        if ema.updates == step:
            action(ema, network)

    patch.setattr(EMA, "update", watched)
    patch.setattr(progress, "SAVE_EVERY", 0)


def press_ctrl_c(*args, **kwargs):
    raise KeyboardInterrupt  # which is also what a kernel interrupt does


@contextmanager
def stopped_after(step):
    """The training in this block must get as far as this step, and is stopped there."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_step(patch, step, press_ctrl_c)
        yield
