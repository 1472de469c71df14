"""Set up the course if need be, then open it or test it.

python3 run.py          open the lessons in JupyterLab
python3 run.py test     run every test
python3 run.py doctor   or any other `diffusion-course` command
"""

# No newer syntax than Python 3.5's, so that an old Python gets as far as the message below.
import hashlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))

NO_VENV = """Python could not make the environment in .venv; its reason is above.
On Debian and Ubuntu, `sudo apt install python3-venv` mends this."""

NO_INSTALL = """The installation failed; pip's reason is above. The usual ones:
- No network. Only the first run needs it.
- "No space left". On Linux PyTorch needs 6 GB; docs/troubleshooting.md has a smaller build.
- "No matching distribution" for torch. There is none for Intel Macs, 32-bit Python, or a Python
  released in the last few weeks.
Run this command again once that is mended. It goes on where it stopped."""


def works(*arguments: str) -> bool:
    """Whether the environment's Python exists and runs these arguments."""
    quiet = subprocess.DEVNULL
    return os.path.exists(PYTHON) and not subprocess.call(
        (PYTHON,) + arguments, stdout=quiet, stderr=quiet
    )


def install(extra: str) -> None:
    """Install, unless a stamp shows that this very list was installed here to the end."""
    wanted = b"".join((ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml"))
    digest = hashlib.sha256(wanted + os.fsencode(str(ROOT))).hexdigest()
    stamps = [VENV / ("installed-" + digest[:16] + kind) for kind in (extra, "[test]")]
    if any(stamp.exists() for stamp in stamps) and works("-c", ""):
        return
    print("Installing into .venv. This happens once, and takes a few minutes.", flush=True)
    if not works("-m", "pip", "--version") and subprocess.call(
        [sys.executable, "-m", "venv", "--clear", str(VENV)]
    ):
        sys.exit(NO_VENV)
    # A package that was cut off while being unpacked has no INSTALLER file, yet pip counts it.
    for info in VENV.glob("[Ll]ib/**/site-packages/*.dist-info"):
        if not (info / "INSTALLER").exists():
            shutil.rmtree(str(info))
    if subprocess.call([PYTHON, "-m", "pip", "install", "-e", "." + extra], cwd=str(ROOT)):
        sys.exit(NO_INSTALL)
    stamps[0].touch()


def main(words: "list[str]") -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(
            "The course needs Python 3.11 or later, and this is " + sys.version.split()[0] + ". "
            "Get one from https://www.python.org/downloads/"
        )
    if words[:1] == ["test"]:
        install("[test]")
        return subprocess.call([PYTHON, "-m", "pytest"] + words[1:], cwd=str(ROOT))
    install("")
    words = words or ["start", str(ROOT / "my-course")]
    signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C is for the command
    return subprocess.call([PYTHON, "-m", "diffusion_lib"] + words)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("\nStopped. Run the same command to go on.")
