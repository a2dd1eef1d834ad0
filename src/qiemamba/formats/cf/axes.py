"""Which axes of an array are its bands, rows and columns."""

import re
from collections.abc import Collection

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.cf.variables import Variable, Variables
from qiemamba.formats.expected import Expected
from qiemamba.formats.stores import Axes
from qiemamba.geo.grid import Window
from qiemamba.geo.validity import FILL_ABOVE, FILL_BELOW
from qiemamba.limits import LIMITS
from qiemamba.rules.evidence import Reading, settle

BANDS_FIRST, BANDS_BETWEEN, BANDS_LAST = (0, 1, 2), (1, 0, 2), (2, 0, 1)
SAMPLE_LINES = 16
CLEAR_LEAD = 2  # a factor
NAMES = {  # of a dimension, or its coordinate's axis, standard name or units
    "bands": r"n?_?bands?|number_of_bands|wav.*|wv?l|lambda|channels?|spectral|.*_wavelength|nm",
    "rows": r"y|ydim|lat|(grid_)?latitude|northing|rows?|(number_of_)?lines?|downtrack|along_?track"
    r"|projection_y_coordinate|degrees?_?n(orth)?",
    "cols": r"x|xdim|lon|(grid_)?longitude|easting|col(umn)?s?|samples?|pixels(_per_line)?"
    r"|a?cross_?track|projection_x_coordinate|degrees?_?e(ast)?",
}


def named_axes(variables: Variables, variable: Variable) -> Axes | None:
    """The axes by the names of the file's own dimensions. None if they do not tell."""
    found: dict[str, int] = {}
    for axis, dim in enumerate(variable.dims):
        meaning = _meaning(dim, variables.nearest(variable, dim))
        if meaning:
            found.setdefault(meaning, axis)
    shape = variable.array.shape
    others = [axis for axis, side in enumerate(shape) if side > 1 and axis not in found.values()]
    if "rows" in found and "cols" in found:
        bands = [found["bands"]] if "bands" in found else []
        bands = [axis for axis in [*bands, *others] if shape[axis] > 1] or bands
        if len(bands) > 1:
            raise InputError(
                f"{variables.name} has {variable.name} on the axes {', '.join(variable.dims)}, "
                f"of shape {shape}. Save one date or level of it, with at most three axes."
            )
        return (*bands, found["rows"], found["cols"])
    if "bands" in found:
        for meaning in ("rows", "cols"):
            if meaning not in found and others:
                found[meaning] = others.pop(0)
        if len(found) == 3 and not others:
            return found["bands"], found["rows"], found["cols"]
    return None


def _meaning(dim: str, coordinate: Variable | None) -> str | None:
    keys = ("axis", "standard_name", "units")
    words = [str(coordinate.attribute(key)) for key in keys] if coordinate else []
    for word in [*words, dim]:
        for meaning, names in NAMES.items():
            if re.fullmatch(names, word, re.IGNORECASE):
                return meaning
    return None


def axes_by_shape(
    name: str,
    shape: tuple[int, ...],
    band_axis: int | None,
    expected: Expected,
    band_counts: Collection[int] = (),
) -> Axes | None:
    """`band_counts` are the lengths of the file's lists of wavelengths. None if nothing decides."""
    if len(shape) == 2:
        return 0, 1
    if len(shape) != 3:
        raise InputError(f"{name} has shape {shape}. An image needs two or three axes.")
    if band_axis is not None:
        if not -3 <= band_axis < 3:
            raise InputError(f"{name} has three axes, counted from 0. Correct #band-axis=.")
        return (BANDS_FIRST, BANDS_BETWEEN, BANDS_LAST)[band_axis % 3]
    ends, every = (BANDS_LAST, BANDS_FIRST), (BANDS_LAST, BANDS_FIRST, BANDS_BETWEEN)
    listed = [order for order in every if shape[order[0]] in band_counts]
    if len(listed) == 1:
        return listed[0]
    fitting = [order for order in ends if (shape[order[1]], shape[order[2]]) in expected.shapes]
    fitting = fitting or [order for order in ends if shape[order[0]] == expected.bands]
    if not fitting and expected.role == "cube" and (shape[0], shape[2]) in expected.shapes:
        return BANDS_BETWEEN
    if len(fitting) > 1:
        first = Reading[Axes](BANDS_FIRST, "the first", "add #band-axis=0 to its name")
        last = Reading[Axes](BANDS_LAST, "the last", "add #band-axis=2 (in Python, use Source)")
        doubt = f"{name} has shape {shape}, so its bands could be first or last."
        return settle(doubt, [first, last]).value
    if not fitting and expected.role != "cube":  # these have few bands
        return BANDS_FIRST if shape[0] < shape[2] else BANDS_LAST
    return fitting[0] if fitting else None


def axes_by_values(variable: Variable) -> Axes:
    """For a bare cube that nothing else explains: bands first if its values show it, else last.

    Bands differ in brightness far more than the rows or the columns of an image do, and an image
    changes about as fast along its rows as along its columns.
    """
    first, middle, last = variable.shape
    could_be_first = first <= LIMITS["bands"] and (first < last or middle == last)
    if not could_be_first or min(variable.shape) < 2:
        return BANDS_LAST
    lines = min(middle, SAMPLE_LINES)
    strip = Window((middle - lines) // 2, 0, lines, variable.array.shape[2])
    sample = variable.store(BANDS_FIRST).read(strip).astype("float32")
    sample = np.ma.masked_outside(np.ma.masked_invalid(sample), FILL_BELOW + 1, FILL_ABOVE)
    sample = sample.T if variable.reverse else sample
    first_spread, last_spread = (sample.mean(axis=others).std() for others in ((1, 2), (0, 1)))
    steps = [np.ma.median(np.abs(np.diff(sample, axis=axis))) for axis in range(3)]
    is_rougher = steps[0] > CLEAR_LEAD * max(steps[1:]) and steps[1] < CLEAR_LEAD * steps[2]
    return BANDS_FIRST if first_spread > CLEAR_LEAD * last_spread or is_rougher else BANDS_LAST


def check_hint(name: str, variable: Variable, named: Axes, band_axis: int | None) -> None:
    """Stop if `#band-axis` contradicts the axes that a file names."""
    if band_axis is not None and len(named) == 3 and band_axis % len(variable.shape) != named[0]:
        raise InputError(f"{name} itself has its bands on axis {named[0]}. Leave out #band-axis=.")
