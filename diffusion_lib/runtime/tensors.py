"""Tensors and a description of them, in one safetensors file."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from diffusion_lib.runtime.files import remedy_for, write_atomically

FORMAT = 2
HEADER = "diffusion-course"

Tensors = dict[str, Tensor]
Description = dict[str, Any]


def fingerprint(*tensors: Tensor) -> str:
    """A checksum of these numbers."""
    digest = hashlib.sha256()
    for tensor in tensors:
        for part in torch.atleast_1d(tensor.detach()).split(4096):
            digest.update(part.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def checksum(tensors: Tensors, description: Description) -> str:
    """Of all that a file holds. The description is as JSON gives it back."""
    listed = {name: [t.shape, str(t.dtype), fingerprint(t)] for name, t in tensors.items()}
    return hashlib.sha256(json.dumps([listed, description], sort_keys=True).encode()).hexdigest()


def all_finite(tensors: Tensors) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors.values())


def serialised(kind: str, tensors: Tensors, description: Description) -> bytes:
    """A safetensors file, with the description and a checksum as JSON in its metadata."""
    # Cloned, since safetensors refuses two names for one tensor.
    tensors = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    if not all_finite(tensors):
        raise ValueError("the weights hold NaN or infinite numbers, so they were not written")
    description = json.loads(json.dumps({**description, "format": FORMAT, "kind": kind}))
    header = json.dumps(description | {"checksum": checksum(tensors, description)})
    return safetensors.torch.save(tensors, {HEADER: header})


def write_tensors(path: Path, kind: str, tensors: Tensors, description: Description) -> None:
    write_atomically(path, serialised(kind, tensors, description))


def read_tensors(path: Path, kind: str) -> tuple[Tensors, Description]:
    """What `write_tensors` wrote, or one line on why this file is not that."""
    remedy = remedy_for(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            description = dict(json.loads((file.metadata() or {}).get(HEADER, "{}")))
            version = description.get("format", 0)
            ours = description.get("kind") == kind and 1 <= version <= FORMAT
            # Cloned, so that no tensor keeps the file mapped while it is replaced.
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys() if ours}
            newer, finite = version > FORMAT, all_finite(tensors)
    except safetensors.SafetensorError, ValueError, TypeError, RuntimeError:
        raise ValueError(f"{path} is cut short, or is not a safetensors file: {remedy}") from None
    except OSError:
        raise ValueError(f"{path} is missing or unreadable: {remedy}") from None
    if newer:
        raise ValueError(
            f"{path} has format {version}, and this release reads {FORMAT}: update the course"
        )
    if not ours:
        raise ValueError(f"{path} is a safetensors file, but not a {kind} of this course")
    if not finite:
        raise ValueError(f"{path} holds NaN or infinite numbers: {remedy}")
    recorded = description.pop("checksum", None)  # format 1 has none
    if version > 1 and recorded != checksum(tensors, description):
        raise ValueError(f"{path} is damaged, for it does not match its checksum: {remedy}")
    return tensors, description


def holds(path: Path, kind: str) -> bool:
    """Whether `path` is a sound file of this kind."""
    try:
        return bool(read_tensors(path, kind))
    except ValueError:
        return False


def without_prefix(prefix: str, tensors: Tensors) -> Tensors:
    """The tensors whose names start with the prefix, named without it."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
