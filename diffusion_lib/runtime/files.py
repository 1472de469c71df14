"""Writing files without losing anything."""

import itertools
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ASSETS = Path(__file__).parents[1] / "assets"
RESTORE = "install the course again, or in a clone run `git restore diffusion_lib/assets`"


class Exists(ValueError):
    """A file is in the way, and nobody asked for it to be replaced."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} exists: choose another name, or "
            "replace it with --overwrite (in Python, overwrite=True)"
        )


def remedy_for(path: Path) -> str:
    return RESTORE if ASSETS in path.parents else "copy it again, or train a new one"


def hidden_beside(path: Path, ending: str) -> Path:
    """A hidden name that belongs to `path`, and is short however long that is."""
    return path.with_name(f".{zlib.crc32(os.fsencode(path.name.lower())):08x}.{ending}")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A name beside `path` that no other writer has. Whatever is left under it is deleted."""
    draft = hidden_beside(path, f"{secrets.token_hex(8)}.tmp")
    try:
        yield draft
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def check_writable(path: Path, overwrite: bool = True) -> None:
    """Find out now, not after an hour's work, that a file cannot be written."""
    if os.path.isdir(path):
        raise ValueError(f"cannot write {path}: it is a folder")
    with draft_of(path) as draft:
        draft.touch()
        with suppress(FileNotFoundError):
            path.lstat()  # fails if the name is too long
    if not overwrite and os.path.lexists(path):
        raise Exists(path)


def write_atomically(
    path: Path, content: bytes, overwrite: bool = True, private_as: Path | None = None
) -> None:
    """Whatever happens, the path holds either its old content or all of the new.

    A file that is replaced keeps its permissions. A new one takes those of `private_as`, if that
    exists.
    """
    if overwrite and os.path.islink(path):
        path = Path(os.path.realpath(path))
    with draft_of(path) as draft:
        with draft.open("xb") as file:
            if original := next((p for p in (path, private_as) if p and p.exists()), None):
                shutil.copymode(original, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            try:
                path.touch(exist_ok=False)  # of two writers, only one gets past this
            except FileExistsError:
                raise Exists(path) from None
        draft.replace(path)


@contextmanager
def reserved(path: Path, *companions: Path) -> Iterator[None]:
    """Keep other runs from these files, until this block or this process ends."""
    from filelock import FileLock, Timeout

    lock_file = hidden_beside(Path(os.path.realpath(path)), "lock")
    try:
        lock = FileLock(lock_file).acquire(timeout=0)
    except Timeout:
        raise ValueError(f"another run is writing {path}: wait, or choose another name") from None
    with lock:
        try:
            for file in path, *companions:  # the drafts of a run that was killed
                for draft in file.parent.glob(hidden_beside(file, "*.tmp").name):
                    draft.unlink()
            yield
        finally:
            with suppress(OSError):  # filelock turns away a run that opened it before this
                lock_file.unlink()


def unused(name: str | Path) -> Path:
    """The first of name-1.ext, name-2.ext, … that does not exist."""
    path = Path(name)
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    return next(path for path in numbered if not os.path.lexists(path))


def write_numbered(name: str | Path, content: bytes) -> Path:
    """Write to `unused(name)`, even if another program is doing the same, and return that path."""
    while True:
        with suppress(Exists):
            write_atomically(path := unused(name), content, overwrite=False)
            return path
