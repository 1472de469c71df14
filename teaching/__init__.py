"""The problem sets, and their way through nbgrader. Nothing here imports torch."""
