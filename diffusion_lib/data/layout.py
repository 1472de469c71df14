"""Which files of a folder are data, and which of its subfolders are the classes."""

import itertools
import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

MAX_FILES, MAX_CLASSES = 200_000, 1000
SYSTEM = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "icon\r"}
SYSTEM |= {"thumbs.db", "ehthumbs.db", "desktop.ini"}

# Words that tell a subfolder's role.
TRAIN = {"train", "training", "trainset", "trainval"}
SPLIT = TRAIN | {"test", "testing", "testset", "val", "valid", "validation", "validate", "dev"}
SPLIT |= {"eval", "evaluation", "holdout", "pred", "predict", "prediction", "unlabeled"}
SPLIT |= {"unlabelled", "fold", "split"}
IMAGES = {"image", "images", "img", "imgs", "frames", "photos", "pictures", "rgb"}
MASKS = {"mask", "masks", "label", "labels", "annotation", "annotations", "segmentation"}
MASKS |= {"segmentations", "gt", "truth", "groundtruth", "trimaps", "depth"}
FILLERS = {"set", "data", "jpeg", "jpg", "png", "ground", "class", "object"}

Place = tuple[str, ...]  # the names of the subfolders that lead to a file


class Listing(NamedTuple):
    files: dict[Path, Place]  # in the order of their names
    skipped: dict[Path, str]
    subfolders: list[Place]
    containers: set[Place]  # such as images/ beside masks/


def list_folder(root: Path) -> Listing:
    """Every file but the hidden, the system's and masks.

    A folder that links make reachable twice is read where it lies highest.
    """
    found = Listing({}, {}, [], set())
    seen, above = set(), set(root.resolve().parents)
    level: list[Place] = [()]
    while level:
        below: list[Place] = []
        for place in sorted(
            level, key=lambda place: (os.path.islink(root.joinpath(*place)), place)
        ):
            folder = root.joinpath(*place)
            if (real := folder.resolve()) in seen or real in above:
                found.skipped[folder] = "it leads back to files that are read anyway"
                continue
            seen.add(real)
            try:
                files, names = contents(folder)
            except OSError as error:
                found.skipped[folder] = str(error.strerror)
                continue
            found.subfolders.append(place)
            found.files.update((folder / name, place) for name in files)
            if len(found.files) > MAX_FILES:
                raise ValueError(
                    f"{printable(root)} holds more than {MAX_FILES:,} files, which is the limit"
                )
            masks = masks_among(names)
            for name, images in masks.items():
                found.skipped[folder / name] = f"it annotates the pictures in {printable(images)}"
                found.containers.add((*place, images))
            below += [(*place, name) for name in names if name not in masks]
        level = below
    ordered = sorted(found.files.items(), key=lambda item: (*item[1], item[0].name))
    return found._replace(files=dict(ordered))


def contents(folder: Path) -> tuple[list[str], list[str]]:
    """The names of its files, and of its subfolders."""
    files: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith(".") and entry.name.lower() not in SYSTEM:
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                (folders if is_folder else files).append(entry.name)
    return files, sorted(folders)


def words(name: str) -> set[str]:
    """Of train_images, JPEGImages or val2017, in lower case and without the numbers."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)}


def subject(name: str) -> set[str]:
    """What a name says besides a role: "bullet train" and "test tube" are no pair of splits."""
    return words(name) - SPLIT - IMAGES - MASKS - FILLERS


def masks_among(names: list[str]) -> dict[str, str]:
    """Each folder of masks or labels, and the folder of images that it lies beside."""
    masks = [name for name in names if words(name) & MASKS and not words(name) & IMAGES]
    images = [name for name in names if words(name) & IMAGES and not words(name) & MASKS]
    return {mask: name for mask in masks for name in images if subject(mask) == subject(name)}


def class_level(root: Path, places: Collection[Place], containers: set[Place]) -> Place:
    """The folder whose subfolders are the classes, given the places that hold pictures.

    It lies below any folders that only wrap it. Raises ValueError if it holds splits instead.
    """
    level: Place = ()
    branch = level
    while len(names := names_below(branch, places)) == 1:
        branch = (*branch, *names)
        level = branch if branch in containers else level
    level = branch if names else level  # a lone subfolder that never branches is a lone class
    if len(names) > MAX_CLASSES:
        raise ValueError(
            f"{printable(root)} has more than {MAX_CLASSES:,} subfolders, which is the limit"
        )
    if splits := splits_among(names) or beside_train(level, names, places):
        parent = root.joinpath(*level)
        raise ValueError(
            f"{printable(parent)} is split into {printable(', '.join(splits[:4]))}, which are not "
            f"classes: give {printable(parent / splits[0])} (if they are classes, rename them)"
        )
    return level


def names_below(parent: Place, places: Iterable[Place]) -> set[str]:
    depth = len(parent)
    return {place[depth] for place in places if len(place) > depth and place[:depth] == parent}


def splits_among(names: set[str]) -> list[str]:
    """Those such as train and test, the one to train on first. A lone "train" may be a vehicle."""
    named = [name for name in names if words(name) & SPLIT]
    splits = {
        name
        for one, other in itertools.combinations(named, 2)
        if subject(one) == subject(other)
        for name in (one, other)
    }
    return sorted(
        splits, key=lambda name: (not words(name) & TRAIN, bool(words(name) & MASKS), name)
    )


def beside_train(level: Place, names: set[str], places: Collection[Place]) -> list[str]:
    """Splits of any name: a training folder, and others that all repeat some of its classes."""
    for train in sorted(name for name in names if words(name) & TRAIN and not subject(name)):
        classes = {name for name in names_below((*level, train), places) if not words(name) & SPLIT}
        others = sorted(names - {train})
        if len(classes) > 1 and all(classes & names_below((*level, o), places) for o in others):
            return [train, *others]
    return []


def class_names(folders: set[str]) -> dict[str, str]:
    """A name that can be typed, printed and stored for each subfolder.

    Two folders share one only if they spell the same text: macOS stores é as e and an accent.
    """
    names = {
        name: unicodedata.normalize("NFC", name) for name in folders if printable(name) == name
    }
    for folder in sorted(folders - set(names)):
        numbered = (f"{printable(folder)} ({number})" for number in itertools.count(2))
        choices = itertools.chain([printable(folder)], numbered)
        names[folder] = next(name for name in choices if name not in names.values())
    return names


def printable(name: str | Path) -> str:
    """Bytes that are not UTF-8 are read as Western European, and control characters escaped."""

    def decoded(match: re.Match[str]) -> str:
        return bytes([ord(match[0]) - 0xDC00]).decode("cp1252", "backslashreplace")

    text = re.sub("[\udc80-\udcff]", decoded, str(name))
    return re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def natural_order(name: str) -> tuple[str, str]:
    """So that 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name
