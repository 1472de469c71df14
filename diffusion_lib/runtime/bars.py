"""Progress bars, for a terminal or a notebook."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(*arguments: Any, **options: Any) -> Any:
    """tqdm's. In a notebook it goes to stdout, since Jupyter shows stderr as an error."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    options["file"] = sys.stdout if in_notebook else sys.stderr
    return tqdm(*arguments, **options)
