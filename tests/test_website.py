"""The built site, opened from the disk in Chromium with no network."""

import re
from urllib.parse import unquote, urldefrag, urlsplit

import pytest
from bs4 import BeautifulSoup
from jupyterlab_driver import CHROMIUM, needs_chromium
from playwright.sync_api import expect, sync_playwright

from authoring import ROOT
from authoring.notebooks import SOURCES, read_source
from authoring.screens import screens
from website.build import build, rebuild

PHONE, PROJECTOR = {"width": 360, "height": 740}, {"width": 1024, "height": 768}
DECKS = [source for source in SOURCES if source.stem != "playground"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    build(folder := tmp_path_factory.mktemp("site"))
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Any error, failed request or try for the network fails the test."""
    page, faults = browser.new_page(offline=True, viewport=PHONE), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "request", lambda request: request.url.startswith("http") and faults.append(request.url)
    )
    yield page
    page.close()
    assert faults == []


def visit(page, path):
    page.goto(path.as_uri())
    page.evaluate("window.MathJax?.startup?.promise")
    expect(page.locator("[data-mml-node=merror], [data-mml-node=mtext][fill=red]")).to_have_count(0)


def test_every_link_leads_somewhere(site):
    pages = {
        path: BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")
        for path in site.rglob("*.html")
        if "_static" not in path.parts
    }
    ids = {path: {tag["id"] for tag in page.select("[id]")} | {""} for path, page in pages.items()}
    broken = []
    for path, page in pages.items():
        for link in {tag.get("href", tag.get("src")) for tag in page.select("[href], [src]")}:
            if not urlsplit(link).scheme:
                file, anchor = unquote(urlsplit(link).path), unquote(urldefrag(link).fragment)
                target = (path.parent / file).resolve() if file else path
                if not target.exists() or anchor not in ids.get(target, {""}):
                    broken.append((path.name, link))
    assert len(pages) > 2 * len(SOURCES) and broken == []


@needs_chromium
def test_the_front_page_plays_recorded_digits(site, page):
    visit(page, site / "index.html")
    generator = page.locator("#generator")
    picture = generator.locator("img").first
    expect(generator).to_contain_text("Recorded runs")
    generator.get_by_role("combobox").select_option("7")
    expect(picture).to_have_attribute("alt", re.compile("handwritten 7"))
    first = picture.get_attribute("src")
    generator.get_by_role("button", name="Generate").click()
    expect(generator.locator("output")).to_contain_text("t = ")
    expect(generator.locator("output")).to_have_text("finished", timeout=30_000)
    assert picture.get_attribute("src") != first


@needs_chromium
def test_a_phones_menu_leads_to_the_lessons(site, page):
    visit(page, site / "index.html")
    page.locator(".primary-toggle:visible").click()
    page.get_by_role("link", name="03 · DDIM").click(timeout=10_000)
    expect(page.locator("article h1")).to_contain_text("03 · DDIM")


@needs_chromium
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_a_lesson_reads_and_scrubs_on_a_phone(source, site, page):
    visit(page, site / "notebooks" / f"{source.stem}.html")
    prose = "".join(c.source for c in read_source(source).cells if c.cell_type == "markdown")
    expect(page.locator("mjx-container[display]")).to_have_count(prose.count("$$") // 2)
    assert "$" not in "".join(page.locator("article p, article td").all_text_contents())
    expect(page.locator("img[data-live]")).to_have_count(0)
    for scrubber in page.locator(".dl-scrubber").all():
        captions = []
        for key in "Home", "End":
            scrubber.locator("input").press(key)
            captions.append(scrubber.locator("output").text_content())
        assert captions[0] != captions[1]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@needs_chromium
def test_the_other_pages_fit_a_phone_and_search_finds_things(site, page):
    for path in [*site.glob("*.html"), *site.glob("docs/*.html")]:
        visit(page, path)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path.name
    for words, found in [
        ("Frechet", "Glossary"),
        ("Fréchet", "Glossary"),
        ("Tweedie", "02 · DDPM"),
        ("zero_terminal_snr", "diffusion_lib.schedules"),
    ]:
        page.goto(f"{(site / 'search.html').as_uri()}?q={words}")
        expect(page.locator("#search-results")).to_contain_text(found)


@needs_chromium
@pytest.mark.parametrize(
    ("words", "lesson"),
    [
        ("v-prediction", "04"),
        ("classifier free guidance", "06"),
        ("DDIM", "03"),
        ("memorization", "13"),
    ],
)
def test_search_puts_a_subjects_own_lesson_first(site, page, words, lesson):
    page.goto(f"{(site / 'search.html').as_uri()}?q={words}")
    expect(page.locator("#search-results li").first).to_contain_text(f"{lesson} · ")


@needs_chromium
def test_the_cheat_sheet_prints_on_one_page(site, page):
    visit(page, site / "docs/cheat-sheet.html")
    for paper in "A4", "Letter":
        margin = dict.fromkeys(["top", "right", "bottom", "left"], "1cm")
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper, margin=margin))) == 1


@needs_chromium
@pytest.mark.parametrize("source", DECKS, ids=lambda source: source.stem)
def test_each_slide_fills_one_screen_and_obeys_a_clicker(source, site, page):
    page.set_viewport_size(PROJECTOR)
    visit(page, site / "slides" / f"{source.stem}.html")
    slide = page.locator("section.present:not(.stack)")
    assert len(screens(source)) >= 2
    for screen in screens(source):
        page.keyboard.press("PageDown")
        expect(slide.locator(".stage :is(img, table, mjx-container)").first).to_be_visible()
        assert slide.locator("h2").evaluate("title => title.scrollHeight == title.clientHeight")
        stage, content = (slide.locator(part).bounding_box() for part in (".stage", ".stage > div"))
        filled = max(content[side] / stage[side] for side in ("width", "height"))
        assert 0.25 < filled < 1.01, screen.title
        if "dl-scrubber" in screen.picture:
            slide.locator("input").click()  # the mouse must not take the keys away
            before = int(slide.locator("input").input_value())
            page.keyboard.press("ArrowUp")
            expect(slide.locator("input")).to_have_value(str(before + 1))
    assert page.evaluate("Reveal.isLastSlide()")


def test_every_page_of_the_manual_is_on_the_site(site):
    for page in (ROOT / "docs").glob("*.md"):
        assert f"docs/{page.stem}.html" in (site / "index.html").read_text(encoding="utf-8")


def test_building_again_loses_nothing_of_the_teachers(tmp_path):
    site = tmp_path / "website"

    def writing(**pages):
        return lambda folder: [(folder / name).write_text(text) for name, text in pages.items()]

    def failing(folder):
        writing(index="half")(folder)
        with pytest.raises(ValueError, match="another run is at work"):
            rebuild(site, writing())
        raise KeyboardInterrupt

    def contents():
        return {path.name: path.read_text() for path in site.iterdir()}

    rebuild(site, writing(index="first", dropped="first", slides="first"))
    writing(CNAME="mine", slides="edited", copied="first")(site)
    before = contents()
    with pytest.raises(KeyboardInterrupt):
        rebuild(site, failing)
    assert contents() == before
    rebuild(site, writing(index="second", slides="second"))
    assert contents() == {"index": "second", "slides": "second", "CNAME": "mine", "copied": "first"}
    assert (tmp_path / "slides-edited-1").read_text() == "edited"
