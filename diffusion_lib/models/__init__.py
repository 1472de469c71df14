"""Everything around the mathematics: checkpoints, recipes, devices and quality figures."""

from diffusion_lib.runtime.devices import cap_threads, keep_freed_memory

cap_threads()
keep_freed_memory()
