"""Whether the shipped data, weights and results are the ones that were shipped."""

import hashlib
from pathlib import Path

from diffusion_lib.runtime.files import ASSETS

MANIFEST = "SHA256SUMS"


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_manifest() -> None:
    files = sorted(f for kind in ("gz", "safetensors", "json") for f in ASSETS.glob(f"*/*.{kind}"))
    lines = [f"{sha256(path)}  {path.relative_to(ASSETS).as_posix()}\n" for path in files]
    (ASSETS / MANIFEST).write_bytes("".join(lines).encode())


def damaged_files(assets: Path = ASSETS) -> list[str]:
    """The shipped files that are missing or changed."""
    listed = [line.split() for line in (assets / MANIFEST).read_text(encoding="utf-8").splitlines()]
    return [n for digest, n in listed if not (assets / n).is_file() or sha256(assets / n) != digest]
