"""Which codes or colours of a label raster mean unlabelled."""

from collections import Counter

from qiemamba.errors import InputError
from qiemamba.formats.source import Source
from qiemamba.geo.raster import Raster
from qiemamba.labels.class_matching import NO_CLASS, folded
from qiemamba.labels.colours import parse_colour
from qiemamba.progress import note
from qiemamba.rules.evidence import Reading, settle
from qiemamba.wording import listed

BLACK, WHITE = 0x000000, 0xFFFFFF
NODATA = -1  # stands for declared nodata, negatives and NaN alike
FILLS = (255, 256, 9999, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)  # usual for no data
BACKGROUNDS = {"background", "undefined", "0", "255", *NO_CLASS}  # as a name of 0 or 255


def unlabelled_codes(source: Source, raster: Raster, counts: Counter[int]) -> set[int]:
    """By the user's hints, or else by the file. `counts` are the pixels of each code."""
    if source.colours and raster.colours:
        present = {
            code: int(raster.colours.get(code, "#0")[1:], 16) for code in counts if code >= 0
        }
        wanted = listed_colours(source, set(present.values()))
        others = {code for code, colour in present.items() if colour not in wanted}
        return others.union(source.ignore or ())
    if source.ignore is None:
        return _background(raster, counts)
    ignored = set(source.ignore)
    if not ignored or any(code <= 0 or code in FILLS for code in ignored):
        return ignored  # the user has said what the background is
    ignored |= _declared_unlabelled(raster, counts)
    if 0 in ignored or 0 in raster.names or counts[0] <= sum(counts[code] for code in ignored):
        return ignored
    codes = ",".join(map(str, source.ignore))
    raise InputError(
        f"{raster.name} has {counts[0]} pixels of 0, which #ignore={codes} leaves as a class. "
        f"Write #ignore={codes},0 if 0 is unlabelled too, or #ignore={codes},-1 if it is a class."
    )


def _named_codes(raster: Raster) -> set[int]:
    return {code for code, name in raster.names.items() if folded(name) not in BACKGROUNDS}


def _declared_unlabelled(raster: Raster, counts: Counter[int]) -> set[int]:
    """The codes that the file's own legend gives to no class."""
    names = {code: folded(name) for code, name in raster.names.items()}
    declared = {*raster.unlabelled, *(code for code, name in names.items() if name in NO_CLASS)}
    declared |= {code for code in (0, 255) if names.get(code) in BACKGROUNDS - {str(code)}}
    named = _named_codes(raster)
    if named and 0 not in named and named.issuperset(set(counts) - {NODATA, 0, *declared}):
        declared.add(0)  # the one code that the legend leaves out
    return declared


def _background(raster: Raster, counts: Counter[int]) -> set[int]:
    """The codes that mean unlabelled: as the file declares them, or else as is usual."""
    declared, named = _declared_unlabelled(raster, counts), _named_codes(raster)
    black = {code for code in counts if raster.colours.get(code) == "#000000"} - named
    if black and raster.colours.get(0) not in ("#000000", "#ffffff") and 0 in counts:
        return black | declared  # a palette whose first entry is a class
    if 0 in named and 0 in counts and (raster.nodata or declared):
        return declared  # a map that names its class 0
    fill = [code for code in sorted({255, max(counts)}) if code in FILLS and code in counts]
    fill = [code for code in fill if code not in named]
    suspects = [code for code in (0, *fill, NODATA) if code in counts]
    if 0 in declared and not fill:
        return declared
    if 0 in suspects and (len(suspects) > 1 or 0 in named):
        raise _unclear_background(raster, suspects, counts)
    if len(suspects) == 1 and suspects != [NODATA]:
        note(f"Took {suspects[0]} to mean unlabelled.")
        return {suspects[0], *declared}
    tops_several = len(counts) > 2 and max(counts) in fill  # as 255 does over 1, 2 and 3
    if tops_several and fill[0] not in {*declared, *raster.names}:
        raise _unclear_background(raster, suspects, counts)
    return declared


def _unclear_background(raster: Raster, suspects: list[int], counts: Counter[int]) -> InputError:
    """The error for a raster with several usual backgrounds, of which the first is in doubt."""
    names = {NODATA: "nodata"} | {code: f"{code} ({name})" for code, name in raster.names.items()}
    listing = ", ".join(f"{counts[code]} pixels of {names.get(code, code)}" for code in suspects)
    codes = [str(code) for code in suspects if code != NODATA]
    return InputError(
        f"{raster.name} has {listing}, so {codes[0]} may be a class or may mean unlabelled. Add "
        f"#ignore={','.join(codes)} to its name if unlabelled, or "
        f"#ignore={','.join(codes[1:]) or -1} if a class."
    )


def background_colour(source: Source, counts: Counter[int]) -> int:
    """Transparent, or else black or white. More white than black leaves that in doubt."""
    if NODATA in counts or not (BLACK in counts or WHITE in counts):
        return NODATA

    def others(background: int) -> str:
        return "add #colours=" + ",".join(f"{c:06x}" for c in sorted(counts) if c != background)

    readings = [
        Reading(BLACK, "a black background", others(BLACK), BLACK in counts),
        Reading(WHITE, "a white one", others(WHITE), counts[WHITE] > counts[BLACK]),
    ]
    return settle(f"{source} has both black and white.", readings).value


def listed_colours(source: Source, present: set[int]) -> set[int]:
    """The colours of `#colours=`, as 0xRRGGBB. The picture must have each of them."""
    colours = set()
    for text in source.colours or ():
        colour = parse_colour(text)
        if colour is None:
            raise InputError(f"{source}: write colours as in #colours=ff0000,00ff00.")
        if int(colour[1:], 16) not in present:
            own = [f"{code:06x}" for code in sorted(present - {NODATA})]
            raise InputError(f"{source} has no pixel of {text}. Choose from {listed(own, 30)}.")
        colours.add(int(colour[1:], 16))
    return colours
