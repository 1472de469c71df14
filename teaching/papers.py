"""A paper is one student's answer to one set. Its marks follow it when its file moves."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import Path

import nbformat
from nbgrader.api import Grade, Gradebook, MissingEntry, SubmittedNotebook
from nbgrader.utils import rmtree

from diffusion_lib.runtime.files import write_atomically
from teaching.ledger import Ledger, files_in
from teaching.uploads import work_in

STAGES = "submitted", "autograded", "feedback"


def hand_mark(mark: Grade) -> list[float | None] | None:
    """The score and the extra credit that the teacher typed in, or None for neither."""
    typed = [mark.manual_score, mark.extra_credit]
    return None if typed == [None, None] else typed


def is_unmarked(mark: Grade) -> bool:
    return mark.auto_score is None and mark.manual_score is None


@dataclass
class Record:
    """What the gradebook does not know about a paper, as of its last grading."""

    file: str
    work: str  # see `work_in`
    checksums: dict[str, str] = field(default_factory=dict)  # of each graded cell of the set
    outdated: dict[str, list[float | None] | None] = field(default_factory=dict)  # hand marks

    def is_outdated(self, mark: Grade) -> bool:
        """Whether a hand mark predates the paper or its test, and has not been confirmed since."""
        unchanged = mark.name in self.outdated and self.outdated[mark.name] == hand_mark(mark)
        return unchanged and mark.needs_manual_grade


@dataclass(frozen=True)
class Paper:
    root: Path
    student: str
    assignment: str
    notebook: str

    @property
    def set_name(self) -> str:
        return f"{self.assignment}/{self.notebook}"

    def path(self, stage: str, suffix: str = ".ipynb") -> Path:
        return self.root / stage / self.student / self.assignment / f"{self.notebook}{suffix}"

    def entry(self, gradebook: Gradebook) -> SubmittedNotebook | None:
        with suppress(MissingEntry):
            return gradebook.find_submission_notebook(self.notebook, self.assignment, self.student)
        return None

    def marks(self, gradebook: Gradebook) -> list[Grade]:
        return entry.grades if (entry := self.entry(gradebook)) else []

    def record(self, gradebook: Gradebook) -> Record:
        """For a paper with none saved, the record is made from what nbgrader has kept."""
        if (saved := self.path("submitted", ".record")).exists():
            return Record(**json.loads(saved.read_bytes()))
        submitted = self.path("submitted")
        work = work_in(nbformat.read(submitted, as_version=4)) if submitted.exists() else ""
        marks = filter(hand_mark, self.marks(gradebook))
        outdated = {mark.name: hand_mark(mark) for mark in marks if mark.needs_manual_grade}
        return Record(f"submitted/{self.student}", work, outdated=outdated)

    def update_record(self, gradebook: Gradebook, file: str, work: str) -> None:
        """Record the paper as it now is, and which of its hand marks that puts in doubt."""
        old = self.record(gradebook)
        cells = gradebook.find_notebook(self.notebook, self.assignment).source_cells
        new = Record(file, work, {cell.name: cell.checksum for cell in cells})
        for mark in filter(hand_mark, self.marks(gradebook)):
            checksum = new.checksums[mark.name]
            same_test = old.checksums.get(mark.name, checksum) == checksum
            if old.is_outdated(mark) or old.work != work or not same_test:
                new.outdated[mark.name] = hand_mark(mark)
        self.save(new, gradebook)

    def save(self, record: Record, gradebook: Gradebook) -> None:
        """Write the record, and have the Formgrader ask about just its outdated hand marks.

        Left alone, it asks about every hand mark of a paper that was run again.
        """
        for mark in filter(hand_mark, self.marks(gradebook)):
            mark.needs_manual_grade = mark.name in record.outdated or is_unmarked(mark)
        gradebook.db.commit()
        (path := self.path("submitted", ".record")).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(asdict(record)).encode())


@dataclass
class Upload:
    file: str  # from the class's folder
    paper: Paper
    work: str  # see `work_in`


def papers_in(root: Path, gradebook: Gradebook) -> list[Paper]:
    """Every paper that has been graded, and is still in submitted/."""
    papers = (
        Paper(root, submission.student_id, assignment.name, notebook.name)
        for assignment in gradebook.assignments
        for submission in assignment.submissions
        for notebook in assignment.notebooks
    )
    return [paper for paper in papers if paper.path("submitted").exists()]


def follow_moves(ledger: Ledger, gradebook: Gradebook, uploads: list[Upload]) -> None:
    """Hand each paper whose file has gone to the new upload that is that file.

    A file is known by the digest of its path, which ends its student id, or by the work in it.
    Among identical papers, the nearest names pair.
    """
    present = {upload.paper: upload.work for upload in uploads}
    gone = {
        paper: paper.record(gradebook).work
        for paper in papers_in(ledger.folder, gradebook)
        if paper not in present
    }
    arrived = [paper for paper in present if paper.entry(gradebook) is None]

    def likeness(pair: tuple[Paper, Paper]) -> tuple[bool, bool, float]:
        old, new = pair
        spelling = SequenceMatcher(None, old.student[:-8], new.student[:-8]).ratio()
        return same_path(old, new), same_name(old, new), spelling

    pairs = [
        (old, new)
        for old in gone
        for new in arrived
        if replace(old, student=new.student) == new
        and (same_path(old, new) or gone[old] == present[new])
    ]
    paired: set[Paper] = set()
    for old, new in sorted(pairs, key=likeness, reverse=True):
        if not paired & {old, new}:
            paired |= {old, new}
            if not same_name(old, new):  # it may be another student's copy of the same work
                outdated = {m.name: hand_mark(m) for m in old.marks(gradebook) if hand_mark(m)}
                old.save(replace(old.record(gradebook), outdated=outdated), gradebook)
            move(old, new, gradebook, ledger)


def same_path(old: Paper, new: Paper) -> bool:
    return old.student[-8:] == new.student[-8:]


def same_name(old: Paper, new: Paper) -> bool:
    """Whether one's name only adds words to the other's, as a subfolder does."""
    before, after = (set(paper.student.split("-")[:-1]) for paper in (old, new))
    return same_path(old, new) or before <= after or after <= before


def move(old: Paper, new: Paper, gradebook: Gradebook, ledger: Ledger) -> None:
    """Copy the files, rename the student, and only then delete: Ctrl-C loses nothing."""
    folders = {old.path(stage).parent: new.path(stage).parent for stage in STAGES}
    for origin, destination in folders.items():
        for path in files_in(origin):
            ledger.copy(path, destination / path.relative_to(origin))
    submission = gradebook.find_submission(old.assignment, old.student)
    details = "first_name", "last_name", "email", "lms_user_id"
    student = submission.student
    submission.student = gradebook.update_or_create_student(
        new.student, **{name: getattr(student, name) for name in details if getattr(student, name)}
    )
    gradebook.db.commit()
    if not student.submissions:
        gradebook.remove_student(old.student)
    for origin in filter(Path.exists, folders):
        rmtree(origin)
        with suppress(OSError):  # it stays if it holds anything else
            origin.parent.rmdir()
