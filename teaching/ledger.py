"""Writing again and again in a folder that is also the teacher's, and losing nothing of theirs."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from diffusion_lib.runtime.files import write_atomically, write_numbered
from teaching.cells import digest


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


class Ledger:
    """A digest of each file that we have written in a folder. Any other file is the teacher's."""

    def __init__(self, folder: Path, earlier: Callable[[], dict[Path, bytes]]) -> None:
        """If there is no ledger yet, `earlier` gives what we wrote before one was kept."""
        self.folder, self.path = folder, folder / ".written"
        if not self.path.exists():
            entries = (self.entry(path, content) for path, content in earlier().items())
            write_atomically(self.path, "\n".join(entries).encode())
        self.entries = set(self.path.read_text(encoding="ascii").split())

    def entry(self, path: Path, content: bytes) -> str:
        return digest([path.relative_to(self.folder).as_posix(), digest(content)])

    def is_ours(self, path: Path) -> bool:
        return self.entry(path, path.read_bytes()) in self.entries

    def claim(self, path: Path, content: bytes) -> None:
        if (entry := self.entry(path, content)) not in self.entries:
            self.entries.add(entry)
            with self.path.open("a", encoding="ascii") as file:
                file.write(f"\n{entry}")

    def write(self, path: Path, content: bytes) -> None:
        """Make `path` hold `content`, first keeping a copy if the teacher has edited it."""
        self.claim(path, content)
        if path.exists() and path.read_bytes() == content:
            return
        if path.exists() and not self.is_ours(path):
            # At the top of the folder, where it will not be handed out.
            name = self.folder / f"{path.stem}-edited{path.suffix}"
            shutil.copymode(path, copy := write_numbered(name, path.read_bytes()))
            print(f"You had edited {path}. Your version is now {copy}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)

    def copy(self, path: Path, destination: Path) -> None:
        """The copy is ours if the original is, and is as private."""
        if self.is_ours(path):
            self.claim(destination, path.read_bytes())
        destination.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(destination, path.read_bytes(), private_as=path)

    def mirror(self, drafts: Path, folder: Path) -> None:
        """Give `folder` the files in `drafts`, and remove those of ours that are not among them."""
        wanted = {folder / path.relative_to(drafts): path for path in files_in(drafts)}
        for path, draft in wanted.items():
            self.write(path, draft.read_bytes())
        for path in files_in(folder):
            if path not in wanted and self.is_ours(path):
                path.unlink()


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Refuse, with a ValueError, to work in a folder while another run does."""
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"another run is at work in {folder}: wait for it to end") from None
    with lock:
        yield
