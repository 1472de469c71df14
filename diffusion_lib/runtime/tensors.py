"""Tensors and a description of them, in one safetensors file."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from diffusion_lib.runtime.files import remedy_for, write_atomically

FORMAT = 1
HEADER = "diffusion-course"


def write_tensors(path: Path, kind: str, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    """One safetensors file, with the facts as JSON in its metadata."""
    header = json.dumps({"format": FORMAT, "kind": kind, **facts})
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError(f"the weights hold NaN or infinite numbers, so {path} was not written")
    write_atomically(path, safetensors.torch.save(tensors, {HEADER: header}))


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """What `write_tensors` wrote, or one line on why this file is not that."""
    remedy = remedy_for(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {}).get(HEADER, "{}"))
            if isinstance(facts.get("format"), int) and facts["format"] > FORMAT:
                raise ValueError(
                    f"{path} has format {facts['format']}, and this release reads {FORMAT}: "
                    "update the course"
                )
            if facts.get("kind") != kind:
                raise ValueError(f"{path} is a safetensors file, but not a {kind} of this course")
            # Cloned, so that no tensor keeps the file mapped while it is replaced.
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    except (safetensors.SafetensorError, json.JSONDecodeError):
        raise ValueError(f"{path} is cut short, or is not a safetensors file: {remedy}") from None
    except OSError:
        raise ValueError(f"{path} is missing or unreadable: {remedy}") from None
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError(f"{path} holds NaN or infinite numbers: {remedy}")
    return tensors, facts


def without_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with the prefix, named without it."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
