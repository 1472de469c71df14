"""Set up the course if need be, then open it, test it or teach it.

python3 run.py              open the lessons in JupyterLab
python3 run.py doctor       or any other `diffusion-course` command
python3 run.py test         run every test, or with --quick the fast ones
python3 run.py website      build the website and the slides
python3 run.py teach setup  or `grade`, or `open`: the problem sets
"""

# No newer syntax than Python 3.5's, so that an old Python gets as far as the message below.
import argparse
import ctypes
import hashlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
TEACHING = ROOT / ".venv-teaching"  # nbgrader adds menus to JupyterLab, so it lives apart
OLDEST_PYTHON = (3, 15)

NO_VENV = """Python could not make an environment; its reason is above.
On Debian and Ubuntu, `sudo apt install python3-venv` mends this."""

NO_INSTALL = """The installation failed; pip's reason is above. The usual ones:
- No network. Only the first run needs it; docs/installing.md says how to do without.
- "No space left". On Linux PyTorch needs 6 GB; docs/installing.md has a smaller build.
- "No matching distribution" for torch. There is none for Intel Macs. Nor is there for a 32-bit
  Python, a Python released in the last few weeks, or Windows' ARM64 Python: install another from
  https://www.python.org/downloads/ and start run.py with it. On Windows take the "64-bit"
  installer, even on an ARM laptop, where Windows 11 emulates it.
Run this command again once that is mended. It goes on where it stopped."""

NO_RUNTIME = """PyTorch needs Microsoft's Visual C++ runtime, which this computer lacks.
Install https://aka.ms/vs/17/release/vc_redist.x64.exe and run this command again."""

TWO_WORKERS = ["-n", "2", "--dist", "loadgroup", "--no-loadscope-reorder"]


def python(venv: Path) -> str:
    return str(venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))


def works(venv: Path, *arguments: str) -> bool:
    """Whether the environment's Python exists and runs these arguments."""
    quiet = subprocess.DEVNULL
    return os.path.exists(python(venv)) and not subprocess.call(
        (python(venv),) + arguments, stdout=quiet, stderr=quiet
    )


def worth_keeping(venv: Path) -> bool:
    """Not if its Python is too old, or is another that got no torch: that Python may be why."""
    if not works(venv, "-c", "import sys; sys.exit(sys.version_info < " + str(OLDEST_PYTHON) + ")"):
        return False
    same_python = "import sys; sys.exit(sys.version != " + ascii(sys.version) + ")"
    has_torch = any(venv.glob("[Ll]ib/**/site-packages/torch-*.dist-info"))
    return works(venv, "-m", "pip", "--version") and (has_torch or works(venv, "-c", same_python))


def install(venv: Path, extra: str, *commands: "list[str]") -> None:
    """Run the commands, unless a stamp shows that this very list was installed here to the end."""
    wanted = b"".join((ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml"))
    digest = hashlib.sha256(wanted + os.fsencode(str(ROOT))).hexdigest()
    stamp = "installed-" + digest[:16]
    enough = [extra, "[test]"] if extra else ["", "[website]", "[test]"]
    if any((venv / (stamp + kind)).exists() for kind in enough) and works(venv, "-c", ""):
        return
    print("Installing into " + venv.name + ". This happens once, and takes minutes.", flush=True)
    if not worth_keeping(venv) and subprocess.call(
        [sys.executable, "-m", "venv", "--clear", str(venv)]
    ):
        sys.exit(NO_VENV)
    # A package that was cut off while being unpacked has no INSTALLER file, yet pip counts it.
    for info in venv.glob("[Ll]ib/**/site-packages/*.dist-info"):
        if not (info / "INSTALLER").exists():
            shutil.rmtree(str(info))
    # Told where its kernel goes, ipykernel does not warn that it may not be found there.
    environment = dict(os.environ, JUPYTER_PATH=str(venv / "share" / "jupyter"))
    if any(subprocess.call(command, cwd=str(ROOT), env=environment) for command in commands):
        sys.exit(NO_INSTALL)
    (venv / (stamp + extra)).touch()


def install_course(extra: str = "") -> None:
    install(VENV, extra, [python(VENV), "-m", "pip", "install", "-e", "." + extra])


def install_teaching() -> None:
    """nbgrader without torch. Its notebooks run in the learner's environment, as a student's do."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    packages = project["optional-dependencies"]["teaching"]
    register = [python(VENV), "-m", "ipykernel", "install", "--prefix", str(TEACHING)]
    install(TEACHING, "", [python(TEACHING), "-m", "pip", "install"] + packages, register)


def with_own_folder(words: "list[str]") -> "list[str]":
    """With no folder, `start` and `teach` mean the course's own, wherever they are run from."""
    ours = words[: words.index("--")] if "--" in words else words  # the rest are JupyterLab's
    if words[0] == "teach" and len(ours) == 2 and not os.path.isdir("my-class"):
        return ours + [str(ROOT / "my-class")] + words[2:]
    if words[0] != "start":
        return words
    parser = argparse.ArgumentParser(prog="run.py start", add_help=False)
    parser.add_argument("--fresh")
    _, others = parser.parse_known_args(ours[1:])
    named = any(not word.startswith("-") for word in others)
    return words if named else ["start", str(ROOT / "my-course")] + words[1:]


def check_computer() -> None:
    """Stop before the download if the course could not run after it."""
    if sys.version_info < OLDEST_PYTHON:
        oldest, this = ".".join(map(str, OLDEST_PYTHON)), sys.version.split()[0]
        sys.exit(
            "The course needs Python " + oldest + " or later, and this is " + this + ". "
            "Get one from https://www.python.org/downloads/"
        )
    if sys.platform == "win32":
        try:
            ctypes.CDLL("msvcp140.dll")  # the part of the runtime that Python does not bring
        except OSError:
            sys.exit(NO_RUNTIME)


def main(words: "list[str]") -> int:
    check_computer()
    words = with_own_folder(words or ["start"])
    install_course({"test": "[test]", "website": "[website]"}.get(words[0], ""))
    if words[0] in ("test", "teach"):
        install_teaching()
    signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C is for the command
    if words[0] in ("test", "website"):
        module = ["pytest"] + TWO_WORKERS if words[0] == "test" else ["website"]
        return subprocess.call([python(VENV), "-m"] + module + words[1:], cwd=str(ROOT))
    if words[0] == "teach":
        command = [python(TEACHING), "-m", "teaching"] + words[1:]
        return subprocess.call(command, env=dict(os.environ, PYTHONPATH=str(ROOT)))
    return subprocess.call([python(VENV), "-m", "diffusion_lib"] + words)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("\nStopped. Run the same command to go on.")
