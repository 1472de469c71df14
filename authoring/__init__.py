"""Rebuilds what the course derives from its weights and sources: `python -m authoring --help`."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
