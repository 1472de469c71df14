"""From the uploads to feedback pages and one table of grades."""

from contextlib import suppress
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.api import Gradebook

from teaching import notes
from teaching.cells import digest, problems
from teaching.class_folder import CONFIG, ClassFolder, require
from teaching.ledger import files_in
from teaching.mending import mend
from teaching.papers import Paper, Upload, follow_moves, hand_mark, is_unmarked, papers_in
from teaching.table import Row, as_csv, figures
from teaching.uploads import possible_sets, read_upload, student_id, uploaded, work_in


class Grading:
    """One run of `teach grade`. It releases the sets first, since a test may have been mended."""

    def __init__(self, folder: ClassFolder) -> None:
        self.folder, self.root, self.api = folder, folder.path, folder.api
        self.files = uploaded(self.root)
        if not self.files:
            where = self.root / "uploads"
            raise ValueError(f"nothing to grade: put the students' notebooks in {where}")
        self.refused = folder.release_all()
        self.handouts = readable_notebooks(self.root / "release")
        self.versions = {
            name: [ours] for name, ours in readable_notebooks(self.root / "source").items()
        }
        for name, handout in self.handouts.items():
            if name in self.versions or name.split("/")[0] in self.refused:
                self.versions.setdefault(name, []).append(handout)

    def run(self) -> list[Row]:
        """Grade what is new or changed, and write grades.csv."""
        uploads: list[Upload] = []
        rows: list[Row] = []

        def report(file: str, row: Row) -> None:
            score = f"{row['score']} of {row['out of']}. " if "score" in row else ""
            print(f"{len(rows) + 1}/{len(self.files)} {file!r}: {score}{row['note']}", flush=True)
            rows.append({"file": file} | row)

        for file in self.files:
            try:
                uploads.append(self.identify(file))
            except (ValueError, OSError) as error:
                report(file, {"note": f"Not graded: {error}."})
        with self.folder.gradebook as gradebook:
            follow_moves(self.folder.ledger, gradebook, uploads)
            gone = self.marked_but_gone(gradebook, uploads)
        for upload in uploads:
            report(upload.file, self.grade(upload, uploads + gone))
        for upload in gone:
            note = (
                "This paper is no longer in uploads/, but it has marks by hand. To drop its row, "
                f"delete submitted/{upload.paper.student}/{upload.paper.assignment}."
            )
            rows.append({"file": upload.file} | self.row(upload.paper, [note]))
        rows.sort(key=lambda row: row["file"])
        self.folder.ledger.write(self.root / "grades.csv", as_csv(rows))
        return rows

    def identify(self, file: str) -> Upload:
        notebook = read_upload(self.root / file)
        names = possible_sets(notebook, file, self.versions)
        papers = [Paper(self.root, student_id(file), *name.split("/")) for name in names]
        if len(papers) > 1:
            papers = [paper for paper in papers if paper.path("submitted").exists()]
        if len(papers) != 1:
            choices = " or ".join(name.split("/")[0] for name in names)
            raise ValueError(f"it could be {choices}: put it in a subfolder named after its set")
        return Upload(file, papers[0], work_in(notebook))

    def marked_but_gone(self, gradebook: Gradebook, uploads: list[Upload]) -> list[Upload]:
        present = {upload.paper for upload in uploads}
        return [
            Upload((record := paper.record(gradebook)).file, paper, record.work)
            for paper in papers_in(self.root, gradebook)
            if paper not in present and any(map(hand_mark, paper.marks(gradebook)))
        ]

    def grade(self, upload: Upload, everyone: list[Upload]) -> Row:
        """The upload's row. If it cannot be graded, a score that it already has still stands."""
        paper = upload.paper
        try:
            if paper.assignment in self.refused:
                raise ValueError(self.refused[paper.assignment])
            notebook, handout = read_upload(self.root / upload.file), self.handouts[paper.set_name]
            mended, doubts = mend(notebook, handout)
            self.autograde(upload, mended)
        except (ValueError, OSError) as error:
            row = self.row(paper, [f"Not graded again, so this is its last score: {error}."])
            return row or {"set": self.label(paper), "note": f"Not graded: {error}."}
        with self.folder.gradebook as gradebook:
            doubts += notes.on_answers(paper.marks(gradebook), notebook, mended, handout)
        doubts += notes.on_run(nbformat.read(paper.path("autograded"), as_version=4))
        doubts += notes.on_pictures(mended, handout)
        doubts += notes.on_set(notebook, paper.set_name)
        doubts += notes.on_other_files(upload, everyone, blank=work_in(handout))
        try:
            self.folder.write_feedback(paper.assignment, paper.student)
        except (ValueError, OSError) as error:
            return self.row(paper, [*doubts, f"Its feedback could not be written: {error}."])
        page = paper.path("feedback", ".html").relative_to(self.root)
        return self.row(paper, doubts) | {"feedback": page.as_posix()}

    def autograde(self, upload: Upload, mended: NotebookNode) -> None:
        """Run the paper, unless it has been run with this very set and these settings."""
        paper, content = upload.paper, nbformat.writes(mended).encode(errors="replace")
        inputs = [*files_in(self.root / "source" / paper.assignment), self.root / CONFIG]
        inputs = [path for path in inputs if ".ipynb_checkpoints" not in path.parts]
        done = digest([digest(content), *(digest(path.read_bytes()) for path in inputs)])
        stamp = paper.path("autograded").with_name(f".{done}")
        with self.folder.gradebook as gradebook:
            paper.update_record(gradebook, upload.file, upload.work)
            if stamp.exists() and paper.entry(gradebook):
                return
        self.folder.ledger.write(paper.path("submitted"), content)
        try:
            require(self.api.autograde(paper.assignment, paper.student))
        finally:
            with self.folder.gradebook as gradebook:
                paper.save(paper.record(gradebook), gradebook)
        stamp.touch()

    def label(self, paper: Paper) -> str:
        """The name of the set's folder, and of its notebook if there are several."""
        siblings = sum(name.startswith(f"{paper.assignment}/") for name in self.versions)
        return paper.set_name if siblings > 1 else paper.assignment

    def row(self, paper: Paper, doubts: list[str]) -> Row:
        """What the gradebook holds for a paper. It is empty if the paper has never been run."""
        problem_of = (
            problems(self.handouts[paper.set_name]) if paper.set_name in self.handouts else {}
        )
        with self.folder.gradebook as gradebook:
            entry = paper.entry(gradebook)
            never_run = all(map(is_unmarked, paper.marks(gradebook)))
            if entry is None or (never_run and not paper.path("autograded").exists()):
                return {}
            doubts = [*doubts, *notes.on_marks(entry, paper.record(gradebook), problem_of)]
            note = " ".join(dict.fromkeys(doubts))
            return {"set": self.label(paper), **figures(entry, problem_of), "note": note}


def readable_notebooks(stage: Path) -> dict[str, NotebookNode]:
    """The notebooks of source/ or release/, by set. `release_all` reports a damaged one."""
    notebooks = {}
    for path in sorted(stage.glob("[!.]*/[!.]*.ipynb")):
        with suppress(ValueError, OSError, AttributeError, nbformat.ValidationError):
            notebooks[f"{path.parent.name}/{path.stem}"] = nbformat.read(path, as_version=4)
    return notebooks
