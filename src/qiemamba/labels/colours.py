"""Colours for classes: the user's own, or defaults that are easy to tell apart."""

import colorsys
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from PIL import ImageColor

PALETTE = (
    "#2e8b57", "#e69f00", "#56b4e9", "#cc3311", "#8856a7", "#f0e442", "#0060a8", "#cc79a7",
    "#8c510a", "#99d594", "#00b3a4", "#555555", "#fdbf9f", "#7a8b00", "#c2c2f0", "#7f0040",
)  # fmt: skip
MOST_DISTINCT = 8  # the palette's first colours, which are furthest apart
WORDS = {  # positions in PALETTE
    "tree": 0, "forest": 0, "broadleaf": 0, "conifer": 13, "grass": 9, "soil": 8, "sand": 12,
    "water": 2, "road": 11, "roof": 3, "building": 3, "urban": 3, "pavement": 11,
    "wood": 0, "shrub": 13, "scrub": 13, "vegetation": 9, "herb": 9, "meadow": 9, "pasture": 9,
    "impervious": 3,
}  # fmt: skip
GREENS = PALETTE[0], PALETTE[9], PALETTE[13], PALETTE[10]
COLOUR_COLUMNS = ("colour", "color", "fill")
RGB_COLUMNS = ("red", "green", "blue")  # as ArcGIS saves training samples


def parse_colour(text: str) -> str | None:
    """As #rrggbb, from that, from #rgb, from "r,g,b" or from a name such as "dark green"."""
    text = "".join(text.split())
    if numbers := re.fullmatch(r"(\d{1,3},\d{1,3},\d{1,3})(,\d{1,3})?", text):
        text = f"rgb({numbers[1]})"
    elif re.fullmatch("[0-9a-fA-F]{6}", text):
        text = f"#{text}"
    try:
        return "#" + bytes(ImageColor.getrgb(text)[:3]).hex()
    except ValueError:
        return None


def default_colour(index: int) -> str:
    if index < len(PALETTE):
        return PALETTE[index]
    rgb = colorsys.hls_to_rgb(index * 0.618034 % 1, (0.35, 0.55, 0.75)[index % 3], 0.65)
    return "#" + bytes(round(255 * part) for part in rgb).hex()


def spare_colours(used: Collection[str]) -> Iterator[str]:
    return (colour for colour in map(default_colour, itertools.count()) if colour not in used)


def colours_for(
    names: Sequence[str],
    given: Mapping[int, str] | None = None,
    counts: Sequence[int] | np.ndarray | None = None,
) -> list[str]:
    """A colour for each name. Those that are `given`, by position, are kept.

    Water is blue and grass is green, if the names say so. The classes with the highest `counts`
    get the colours that are furthest apart.
    """
    colours = dict(given or {})
    order = _by_priority(np.zeros(len(names)) if counts is None else np.asarray(counts))
    for choices in (_fitting, _other_greens):
        for index in order:
            free = [colour for colour in choices(names[index]) if colour not in colours.values()]
            if free:
                colours.setdefault(index, free[-1])
    spare = spare_colours(set(colours.values()))
    colours |= {index: next(spare) for index in order if index not in colours}
    return [colours[index] for index in range(len(names))]


def _by_priority(counts: np.ndarray) -> list[int]:
    """Positions of the classes, the commonest first.

    Those few keep their order of position, so that a few more labels change no colour.
    """
    ranked = np.argsort(-counts, kind="stable").tolist()
    return sorted(ranked[:MOST_DISTINCT]) + ranked[MOST_DISTINCT:]


def _fitting(name: str) -> list[str]:
    return [PALETTE[at] for word, at in WORDS.items() if re.search(rf"\b{word}", name, re.I)]


def _other_greens(name: str) -> list[str]:
    """Spare greens for a plant's class, in case another class has taken its own."""
    return list(GREENS[::-1]) if set(_fitting(name)) & set(GREENS) else []
