import re

import pytest

from authoring import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for snippet in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(snippet, {})
    links = re.findall(r'(?:\]\(|src=")(?!https:|#)([^)"#]+)', text)
    assert [link for link in links if not (page.parent / link).exists()] == []
