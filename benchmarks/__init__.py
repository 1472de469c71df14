"""Speed and quality, side by side with diffusers: `python -m benchmarks --help`."""
