"""Any text, drawn into an image: a class may be called 猫, and a title may hold a stray $."""

import unicodedata
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager, get_font
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

USUAL_FONT = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))


def missing_from(font: str, text: str) -> set[str]:
    glyphs = get_font(font)
    return {char for char in text if char != "\n" and not glyphs.get_char_index(ord(char))}


@cache
def spelled(text: str) -> tuple[str, str]:
    """The text and the installed font that has most of it. Letters that it lacks become U+732B."""
    text = unicodedata.normalize("NFC", text)
    if not missing_from(USUAL_FONT, text):
        return text, USUAL_FONT
    plain_first = sorted(
        fontManager.ttflist, key=lambda f: (f.style != "normal", f.weight != 400, f.fname)
    )
    # A "last resort" font has a placeholder for every letter.
    fonts = [f.fname for f in plain_first if "lastresort" not in f.name.lower().replace(" ", "")]
    present = [font for font in dict.fromkeys([USUAL_FONT, *fonts]) if Path(font).exists()]
    best = min(present, key=lambda font: len(missing_from(font, text)))
    codes = {ord(char): f"U+{ord(char):04X} " for char in missing_from(best, text)}
    return text.translate(codes).rstrip(), best


def make_drawable(sheet: Figure) -> None:
    """Give each text a font that has its letters, and show a $…$ that is no formula as it is."""
    for label in sheet.findobj(Text):
        if not label.get_text().isascii():
            text, font = spelled(label.get_text())
            label.set_text(text)
            if font != USUAL_FONT:
                label.set_fontproperties(FontProperties(fname=font, size=label.get_fontsize()))
        if "$" in label.get_text():
            try:
                MathTextParser("path").parse(label.get_text())
            except ValueError:
                label.set_parse_math(False)
