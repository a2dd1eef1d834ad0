"""Fonts for class names in any script. Matplotlib's own covers Latin, Greek and Cyrillic."""

from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text

from qiemamba.progress import note

USUAL = "DejaVu Sans"


def choose_fonts(figure: Figure) -> None:
    """Let each text fall back on the installed fonts that have the characters that it needs."""
    texts = figure.findobj(Text)
    characters = {character for text in texts for character in text.get_text().replace("\n", "")}
    families = set(map(_family_with, characters))
    if None in families:
        note("No installed font has every character of the names, so charts show boxes for some.")
    if fallbacks := sorted(filter(None, families - {USUAL})):
        for text in texts:
            text.set_fontfamily([USUAL, *fallbacks])


@cache
def _family_with(character: str) -> str | None:
    if _has(findfont(USUAL), character):
        return USUAL
    # Matplotlib's "Last Resort" font has every character, as a box.
    fonts = (font for font in fontManager.ttflist if not font.name.startswith("Last Resort"))
    return next((font.name for font in fonts if _has(font.fname, character)), None)


def _has(font_file: str, character: str) -> bool:
    return bool(get_font([font_file]).get_char_index(ord(character)))
