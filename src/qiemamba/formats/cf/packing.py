"""What a variable's attributes say of its stored values: scale, offset, fill and valid range."""

from dataclasses import dataclass, replace

import numpy as np

from qiemamba.formats.cf.variables import Variable, Variables
from qiemamba.geo.grid import Window
from qiemamba.geo.raster import Raster, one_or_each
from qiemamba.geo.store import Store

FILL_KEYS = ("_FillValue", "missing_value", "data_ignore_value", "Data_Ignore_Value", "nodata")
SCALE_KEYS = ("scales", "scale_factor")  # rioxarray's for bands that differ, and CF's
OFFSET_KEYS = ("offsets", "add_offset")
DIVISOR_KEYS = ("reflectance_scale_factor", "Scale_Factor")  # ENVI's, and NEON's
RANGE_KEYS = ("valid_range", "valid_min", "valid_max")
MOST_FILLS = 4


def with_packing(raster: Raster, variables: Variables, variable: Variable) -> Raster:
    def by_band(keys: tuple[str, ...], default: float) -> np.ndarray:
        found = (variables.numbers(key, 0, 1, raster.count, of=variable) for key in keys)
        return next((numbers for numbers in found if len(numbers)), np.array([default]))

    scale, divisor = by_band(SCALE_KEYS, 1), by_band(DIVISOR_KEYS, 1)
    if (scale == 1).all() and divisor.all():
        scale = 1 / divisor
    raster = replace(raster, scale=one_or_each(scale), shift=one_or_each(by_band(OFFSET_KEYS, 0)))
    counts = range(MOST_FILLS + 1)
    fills = np.concatenate([variables.numbers(key, *counts, of=variable) for key in FILL_KEYS])
    bounds = _bounds(raster, variables, variable)
    is_unsigned = str(variable.attribute("_Unsigned")).lower() == "true"
    if is_unsigned and np.dtype(raster.dtype).kind == "i":
        span = 2.0 ** np.iinfo(raster.dtype).bits
        fills, bounds = (np.where(signed < 0, signed + span, signed) for signed in (fills, bounds))
        raster = replace(raster, dtype=f"u{raster.dtype}", store=_Unsigned(raster.store))
    nodata, *others = list(dict.fromkeys(fills.tolist())) or [None]
    valid_range = (float(bounds[0]), float(bounds[1])) if np.isfinite(bounds).any() else None
    return replace(raster, nodata=nodata, more_nodata=tuple(others), valid_range=valid_range)


def _bounds(raster: Raster, variables: Variables, variable: Variable) -> np.ndarray:
    """The least and the greatest valid stored value."""
    least = [*variables.numbers("valid_min", 0, 1, of=variable), -np.inf][0]
    greatest = [*variables.numbers("valid_max", 0, 1, of=variable), np.inf][0]
    both = variables.numbers("valid_range", 0, 2, of=variable)
    bounds = both if len(both) else np.array([least, greatest])
    stated_as = np.asarray(variable.attribute(*RANGE_KEYS)).dtype
    if stated_as.kind == "f" and np.dtype(raster.dtype).kind != "f":  # so they are true values
        return np.sort((bounds - np.mean(raster.shift)) / np.mean(raster.scale))
    return bounds


@dataclass(frozen=True)
class _Unsigned:
    """Classic NetCDF has only signed types, and marks those that stand for unsigned ones."""

    signed: Store

    def read(self, window: Window) -> np.ndarray:
        values = self.signed.read(window)
        return values.astype(f"u{values.dtype.itemsize}")
