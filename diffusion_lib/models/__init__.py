"""Everything around the mathematics: checkpoints, recipes, devices and quality figures."""

from diffusion_lib.models.devices import cap_threads

cap_threads()
