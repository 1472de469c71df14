import re
import shlex

import pytest

from authoring import ROOT, cheat_sheet
from authoring.notebooks import SOURCES
from diffusion_lib.cli import parser

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def text_of(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}  # a page's examples build on each other
    for snippet in re.findall(r"```python\n(.*?)```", text_of(page), re.DOTALL):
        exec(snippet, names)
    links = re.findall(r'(?:\]\(|src=")(?!https:|#)([^)"#]+)', text_of(page))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_command_that_is_shown_parses():
    shown = r"(?:diffusion-course|run\.py) ((?:start|sample|train) [^`\n#]*)"
    commands = {found for path in PAGES + SOURCES for found in re.findall(shown, text_of(path))}
    assert len(commands) > 10
    for command in commands:
        assert parser().parse_args(shlex.split(command.split(" -- ")[0])).run


def test_the_cheat_sheet_is_the_lessons_own():
    assert text_of(cheat_sheet.PATH) == cheat_sheet.page(), "run `python -m authoring cheat-sheet`"


def test_each_term_of_the_glossary_is_in_the_lesson_that_it_names():
    entries = re.findall(r"\| \*\*(.+?)\*\* \|.*notebooks/(\w+)", text_of(DOCS / "glossary.md"))
    assert len(entries) > 40
    for term, lesson in entries:
        stem = re.sub(r"p?ing$", "", term.split(", ")[-1].lower())
        prose = " ".join(text_of(ROOT / "notebooks/src" / f"{lesson}.py").lower().split())
        assert stem in prose, term


@pytest.mark.parametrize("source", SOURCES[:-1], ids=lambda source: source.stem)
def test_each_lessons_plan_adds_up_to_the_time_that_it_promises(source):
    promise = re.search(r"\*\*(Two classes of a|A)bout\s+(\d+)\s+minutes", text_of(source))
    plan = rf"{source.stem}\.ipynb\)\n\n.*\n- \*\*(\d+) minutes:\*\*(.*)"
    total, parts = re.search(plan, text_of(DOCS / "lesson-plans.md")).groups()
    assert int(total) == int(promise[2]) * (1 if promise[1] == "A" else 2)
    assert int(total) == sum(map(int, re.findall(r" (\d+)[,;.]", parts)))
