"""The `diffusion-course` command. Each subcommand imports what it needs when it runs."""

import argparse
import io
import sys
from pathlib import Path
from typing import NoReturn


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see `{self.prog} --help`)\n")


def start(args: argparse.Namespace) -> int:
    from diffusion_lib import working_copy

    lesson = working_copy.find_lesson(working_copy.FIRST if args.fresh is None else args.fresh)
    added, notebook = working_copy.make_working_copy(args.folder), args.folder / lesson.name
    print(f"{len(added)} lessons added to {args.folder}. No file of yours was changed.", flush=True)
    if args.fresh is not None and notebook not in added:
        notebook = working_copy.fresh_copy(lesson, args.folder)
        print(f"The fresh copy is {notebook}.", flush=True)
    return 0 if args.copy_only else working_copy.open_in_jupyterlab(notebook, args.jupyter)


def doctor(args: argparse.Namespace) -> int:
    from diffusion_lib.doctor import examine

    return 0 if examine() else 1


def sample(args: argparse.Namespace) -> int:
    import secrets

    from tqdm import tqdm

    import diffusion_lib as dl
    from diffusion_lib.models.images import png
    from diffusion_lib.runtime.files import check_writable, write_atomically

    if args.out.suffix.lower() != ".png":
        raise ValueError(f"the picture is a PNG, so --out must end in .png, not {args.out.name!r}")
    check_writable(args.out, args.overwrite)
    seed = secrets.randbelow(1_000_000) if args.seed is None else args.seed
    names = "n", "sampler", "steps", "spacing", "eta", "guidance", "guide_between", "autoguidance"
    options = {name: getattr(args, name) for name in names}
    model = dl.load(args.model, args.device)
    with tqdm(total=1, delay=2, leave=False, bar_format="{l_bar}{bar}| {remaining} left") as bar:
        samples = dl.sample(
            model,
            args.labels or None,
            seed=seed,
            progress=lambda f: bar.update(f - bar.n),
            **options,
        )
    picture = model.codec.picture(samples, columns=10 * max(1, round(len(samples) ** 0.5 / 10)))
    write_atomically(args.out, png(picture), args.overwrite)
    print(f"wrote {args.out} (seed {seed})")
    return 0


def train(args: argparse.Namespace) -> int:
    import diffusion_lib as dl

    names = "target schedule teacher data size minutes seed device overwrite"
    try:
        dl.train(args.recipe, args.out, **{name: getattr(args, name) for name in names.split()})
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the last saved step.", file=sys.stderr)
        return 130
    print(f"wrote {args.out}, and samples from it to {args.out}.png")
    return 0


def path(text: str) -> Path:
    return Path(text).expanduser()


def parser() -> Parser:
    top = Parser(prog="diffusion-course", description="A course on diffusion models.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    device = Parser(add_help=False)
    device.add_argument("--device", help="cpu, cuda or mps (default: the best one here)")

    command = commands.add_parser(
        "start",
        help="copy the lessons to a folder and open them",
        epilog="Options after -- go to JupyterLab, as in: start -- --no-browser --port 8890",
    )
    command.add_argument("folder", nargs="?", type=path, default="my-course")
    command.add_argument(
        "--fresh", metavar="LESSON", help="add a fresh copy of one lesson, such as 03, beside yours"
    )
    command.add_argument("--copy-only", action="store_true", help="do not open JupyterLab")
    command.set_defaults(run=start)

    commands.add_parser("doctor", help="check the installation").set_defaults(run=doctor)

    command = commands.add_parser("sample", parents=[device], help="draw samples to a PNG")
    command.add_argument("labels", nargs="*", help="what to draw, such as 2 0 2 7, or cat dog")
    command.add_argument("--out", type=path, required=True, help="the PNG to write")
    command.add_argument("--model", default="mnist", help="a shipped name or a checkpoint file")
    command.add_argument("-n", "--n", type=int, help="how many, of one label or of none")
    command.add_argument("--sampler", help="ddpm, ddim or dpmpp2m (default: the model's best)")
    command.add_argument("--steps", type=int, help="1 to 1000")
    command.add_argument("--spacing", help="where the steps fall: even (default) or log-snr")
    command.add_argument("--eta", type=float, help="fresh noise in ddim and dpmpp2m, 0 to 1")
    command.add_argument("--guidance", type=float, help="0: no label; 1: plain; more: pushed")
    command.add_argument(
        "--guide-between", type=int, nargs=2, metavar=("LOW", "HIGH"), help="guide only at these t"
    )
    command.add_argument("--autoguidance", type=float, help="1: plain; more: crisper (quick only)")
    command.add_argument("--seed", type=int, help="default: a new one, which is printed")
    command.add_argument("--overwrite", action="store_true", help="replace an existing PNG")
    command.set_defaults(run=sample)

    command = commands.add_parser("train", parents=[device], help="train on MNIST or on a folder")
    command.add_argument(
        "--recipe", default="quick", help="quick, matched, cpu, gpu, classic, 1step or 1step-gpu"
    )
    command.add_argument("--out", type=path, required=True, help="the checkpoint to write")
    command.add_argument("--data", type=path, help="a folder of pictures; subfolders are classes")
    command.add_argument(
        "--size", type=int, help="pixels a side for --data: even, 8 to 64 (default 32)"
    )
    command.add_argument(
        "--minutes", type=float, help="train for about this long, with a network to fit"
    )
    command.add_argument("--target", help="eps, x0, v or flow")
    command.add_argument("--schedule", help="linear, cosine, linear-zero-snr or flow")
    command.add_argument("--teacher", help="the model to distil (1step only; default: mnist)")
    command.add_argument("--seed", type=int, default=0)
    command.add_argument("--overwrite", action="store_true", help="replace an existing checkpoint")
    command.set_defaults(run=train)
    return top


def main(argv: list[str] | None = None) -> int:
    # A file's name may not fit the terminal's alphabet.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if argv is None else argv
    cut = words.index("--") if words[:1] == ["start"] and "--" in words else len(words)
    args = parser().parse_args(words[:cut], argparse.Namespace(jupyter=words[cut + 1 :]))
    try:
        return int(args.run(args))
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
