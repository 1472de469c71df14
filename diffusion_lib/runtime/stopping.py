"""Ending a long job, when the user asks, with one sentence."""


class Stopped(KeyboardInterrupt):
    """An interrupt that a notebook shows as its message alone. It ends Run All, as errors do."""

    def _render_traceback_(self) -> list[str]:
        """IPython prints these lines in place of a traceback."""
        return [str(self)]
