"""With no arguments, rerun the recorded sweeps and experiments, the notebooks and what follows."""

import argparse

from authoring import cheat_sheet, experiments, figures, notebooks, sweeps
from authoring.classifier import train_classifier
from diffusion_lib.course.integrity import write_manifest

PARTS = {
    "sweeps": sweeps.rebuild,
    "experiments": experiments.rebuild,
    "notebooks": notebooks.rebuild,
    "figures": figures.rebuild,
    "cheat-sheet": cheat_sheet.rebuild,
}

parser = argparse.ArgumentParser(prog="python -m authoring", description=__doc__)
parser.add_argument("part", nargs="?", choices=[*PARTS, "classifier"], help="only this part")
parser.add_argument("names", nargs="*", help="only those whose names start like this")
args = parser.parse_args()

if args.part == "classifier":
    train_classifier()
else:
    for part in [args.part] if args.part else PARTS:
        PARTS[part](tuple(args.names) or ("",))
write_manifest()
