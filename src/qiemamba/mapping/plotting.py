"""Drawing a map with Matplotlib, in its own coordinates."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from qiemamba.geo.crs import crs_name
from qiemamba.geo.grid import Grid, common_grid
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.targets import AmountTarget, NumberTarget

LONGEST_SIDE = 2000  # a larger map is thinned to this many pixels
LEGEND_ROWS = 20


def plot_classes(rasters: Sequence[Raster], classes: Classes, axes: Axes | None) -> Axes:
    def paint(codes: np.ndarray) -> np.ndarray:
        return classes.paint(classes.positions(codes[0]))

    axes = _plot(rasters, paint, axes)
    _add_legend(classes, axes)
    return axes


def plot_amounts(rasters: Sequence[Raster], target: AmountTarget, axes: Axes | None) -> Axes:
    """A number on its ramp, or fractions as a blend of their classes' colours."""
    if not isinstance(target, NumberTarget):
        axes = _plot(rasters, lambda shares: blended(shares, target.classes), axes)
        _add_legend(target.classes, axes)
        return axes
    ramp = ScalarMappable(Normalize(*target.shown), "viridis")
    axes = _plot(rasters, lambda values: ramp.to_rgba(values[0], bytes=True), axes)
    axes.figure.colorbar(ramp, ax=axes).set_label(target.classes.names[0], parse_math=False)
    return axes


def blended(shares: np.ndarray, classes: Classes) -> np.ndarray:
    """RGBA from shares (classes, rows, cols) in any unit. It is transparent where they are NaN."""
    shares = np.nan_to_num(np.moveaxis(shares, 0, -1).astype("float32"))
    shares /= shares.sum(axis=-1, keepdims=True).clip(1e-9)
    return (shares @ classes.paint(np.arange(len(classes)))).round().astype("uint8")


def _plot(
    rasters: Sequence[Raster], paint: Callable[[np.ndarray], np.ndarray], axes: Axes | None
) -> Axes:
    """`paint` gives RGBA for the stored (bands, rows, cols)."""
    if axes is None:
        from matplotlib import pyplot

        _, axes = pyplot.subplots(layout="compressed")
    whole = common_grid([raster.grid for raster in rasters])
    thinned = whole.finer(1 / math.ceil(max(whole.shape) / LONGEST_SIDE))
    values, has_data = Layer(rasters).read(thinned)
    colours = paint(values) * has_data[..., None]
    if whole.placed:
        _draw_in_place(colours, thinned, axes)
    else:
        axes.imshow(colours, extent=(0, whole.cols, whole.rows, 0), interpolation="nearest")
        axes.set(xlabel="Column", ylabel="Row")
    return axes


def _draw_in_place(colours: np.ndarray, grid: Grid, axes: Axes) -> None:
    """The grid may be rotated, so its pixels are drawn through its transform."""
    to_ground = Affine2D(np.reshape(grid.transform[:9], (3, 3)).astype(float))
    image = axes.imshow(colours, extent=(0, grid.cols, grid.rows, 0), interpolation="nearest")
    image.set_transform(to_ground + axes.transData)
    x, y = grid.xy(*np.meshgrid([0, grid.rows], [0, grid.cols]))
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    axes.set(xlabel=f"x ({crs_name(grid.crs)})" if grid.crs else "x", ylabel="y")
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(nbins=4)


def _add_legend(classes: Classes, axes: Axes) -> None:
    legend = axes.legend(
        [Patch(color=colour) for colour in classes.colours],
        classes.names,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=math.ceil(len(classes) / LEGEND_ROWS),
        frameon=False,
    )
    for name in legend.get_texts():
        name.set_parse_math(False)  # a name with dollar signs is still a name
