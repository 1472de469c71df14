"""Reading and writing files without losing anything."""

import itertools
import json
import os
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

ASSETS = Path(__file__).parents[1] / "assets"
RESTORE = "install the course again, or in a clone run `git restore diffusion_lib/assets`"
FORMAT = 1
HEADER = "diffusion-course"


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.tmp")


def check_writable(path: Path) -> None:
    """Find out now, not after an hour's work, that a file cannot be written."""
    if os.path.isdir(path):
        raise ValueError(f"cannot write {path}: it is a folder")
    try:
        draft_of(path).write_bytes(b"")
        draft_of(path).unlink()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


def remedy_for(path: Path) -> str:
    return RESTORE if ASSETS in path.parents else "copy it again, or train a new one"


def unused(name: str | Path) -> Path:
    """The first of name-1.ext, name-2.ext, … that does not exist."""
    path = Path(name)
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    return next(path for path in numbered if not os.path.lexists(path))


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever happens, the path holds either its old content or all of the new."""
    draft = draft_of(path)
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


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


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with the prefix, named without it."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
