"""Hand out and grade the problem sets. Grading runs the students' code as you."""

import argparse
import io
import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from teaching.class_folder import check_is_class, set_up, working_in
from teaching.grading import Grading


def open_jupyterlab(folder: Path, options: list[str]) -> int:
    check_is_class(folder)
    settings = [str(Path(__file__).with_name("formgrader")), os.environ.get("JUPYTER_CONFIG_PATH")]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, settings))
    signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C is for JupyterLab
    return subprocess.call([sys.executable, "-m", "jupyterlab", *options], cwd=folder)


def run(command: str, folder: Path, options: list[str]) -> int:
    if command == "open":
        return open_jupyterlab(folder, options)
    if command == "setup":
        refused = set_up(folder)
        print(f"Hand out the notebooks in {folder / 'release'}.")
        print(f"Put what comes back in {folder / 'uploads'}, and run `teach grade`.")
    else:
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # on a busy machine, more can be far slower
        with working_in(folder) as class_folder:
            grading = Grading(class_folder)
            rows, refused = grading.run(), grading.refused
        scored, noted = (sum(bool(row.get(key)) for row in rows) for key in ("score", "note"))
        summary = f"{scored} of {len(rows)} files graded, {noted} with a note"
        print(f"wrote {folder / 'grades.csv'}: {summary}")
    for reason in refused.values():
        print(f"error: {reason}", file=sys.stderr)
    return 1 if refused else 0


parser = argparse.ArgumentParser(
    prog="run.py teach", description=__doc__, epilog="Options after -- go to JupyterLab."
)
parser.add_argument(
    "command",
    choices=["setup", "grade", "open"],
    help="make the class's folder; grade its uploads; or open it in JupyterLab",
)
parser.add_argument("folder", nargs="?", default="my-class", help="default: my-class")
cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
args = parser.parse_args(sys.argv[1:cut])
if isinstance(sys.stdout, io.TextIOWrapper):  # a student's name may not fit the terminal's alphabet
    sys.stdout.reconfigure(errors="backslashreplace")
# nbgrader runs `alembic` by name, and nobody has activated this environment.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
try:
    sys.exit(run(args.command, Path(args.folder).expanduser(), sys.argv[cut + 1 :]))
except (ValueError, OSError) as error:
    sys.exit(f"error: {error}")
except KeyboardInterrupt:
    sys.exit("\nStopped. The same command goes on from here.")
