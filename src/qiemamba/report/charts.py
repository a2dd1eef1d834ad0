"""Charts as data URIs and PDFs, drawn without pyplot so that no global state is touched."""

import io
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from qiemamba.labels.classes import Classes
from qiemamba.labels.colours import default_colour
from qiemamba.process import ignoring
from qiemamba.report.fonts import choose_fonts
from qiemamba.report.pictures import Picture, data_uri

STYLE: Any = {
    "text.parse_math": False,  # a class name with dollar signs is still a name
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType, because journals refuse Type 3 fonts
}
_DRAWING = threading.Lock()  # matplotlib's style belongs to the whole process


@contextmanager
def _styled() -> Iterator[None]:
    """Our style, without a warning for each missing character: `choose_fonts` notes those once."""
    no_glyph = ignoring(UserWarning, "Glyph .* missing|Matplotlib currently does not support")
    with _DRAWING, matplotlib.rc_context(STYLE), no_glyph:
        yield


@dataclass
class Chart:
    title: str
    png: bytes = b""
    figure: Figure | None = None
    explanation: str = ""  # how to read it

    @property
    def uri(self) -> str:
        return data_uri(self.png, "image/png")

    def pdf(self, warning: str = "") -> bytes:
        """The chart for a paper, without its title, since a caption will give that."""
        assert self.figure
        with _styled():
            if warning:
                self.figure.suptitle(warning, fontsize=6, color="#a05a00")
            metadata = {"Title": self.title, "CreationDate": None}
            self.figure.savefig(file := io.BytesIO(), format="pdf", metadata=metadata)
        return file.getvalue()


@contextmanager
def drawing(chart: Chart, size: tuple[float, float] = (4.4, 3.1), **grid: Any) -> Iterator[Any]:
    """Yield axes, and keep what is drawn on them in `chart`."""
    with _styled():
        figure = Figure(size, dpi=130, layout="constrained")
        yield figure.subplots(**grid)
        choose_fonts(figure)
        figure.savefig(file := io.BytesIO(), format="png")
    chart.png, chart.figure = file.getvalue(), figure


def lines(
    title: str,
    series: Mapping[str, tuple[Any, Any]],
    x: str,
    y: str,
    colours: Sequence[str] = (),
    log: str = "",
) -> Chart:
    """A line chart. `log` names its logarithmic axes. With `colours`, it draws no legend."""
    with drawing(chart := Chart(title)) as axes:
        for index, (name, (xs, ys)) in enumerate(series.items()):
            colour = colours[index] if colours else default_colour(index)
            axes.plot(xs, ys, color=colour, label=name, marker="o" * (len(xs) < 12), lw=1.3, ms=4)
        axes.set(xlabel=x, ylabel=y, **{f"{axis}scale": "log" for axis in log})
        for axis in log:
            getattr(axes, f"{axis}axis").set(major_formatter="{x:g}", minor_formatter="")
        if len(series) > 1 and not colours:
            axes.legend()
    return chart


def bars(title: str, names: Sequence[str], values: Any, spread: Any, x: str) -> Chart:
    spread = [deviation or 0 for deviation in spread]  # one run has none
    with drawing(chart := Chart(title), (4.4, 1 + 0.22 * len(names))) as axes:
        axes.errorbar(values, range(len(names)), xerr=spread, fmt="o", color=default_colour(0))
        axes.set(
            xlabel=x, yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5)
        )
    return chart


def reliability_diagram(bins: Sequence[Sequence[float]]) -> Chart:
    count, confidence, accuracy = np.array(bins).T
    with drawing(chart := Chart("Confidence against results")) as axes:
        axes.plot([0, 1], [0, 1], color="#999", lw=1, ls="--")
        axes.scatter(confidence, accuracy, 12 + 160 * count / count.max(), default_colour(0))
        axes.set(xlabel="Stated confidence", ylabel="Share that is right")
    return chart


def measured_against_predicted(title: str, measured: np.ndarray, predicted: np.ndarray) -> Chart:
    """A dot for each place. Perfect predictions would lie on the dashed line."""
    ends = [min(measured.min(), predicted.min()), max(measured.max(), predicted.max())]
    opacity = float(np.clip(15 / np.sqrt(len(measured)), 0.1, 0.9))
    with drawing(chart := Chart(title), (3.4, 3.4)) as axes:
        axes.plot(ends, ends, color="#999", lw=1, ls="--")
        axes.scatter(predicted, measured, 12, default_colour(0), lw=0, alpha=opacity)
        axes.set(xlabel="Predicted", ylabel="Measured", aspect="equal")
    return chart


def heat_map(title: str, matrix: np.ndarray) -> Chart:
    with drawing(chart := Chart(title), (6, 6)) as axes:
        axes.imshow(matrix / matrix.sum(axis=1, keepdims=True).clip(1), cmap="Greens")
        axes.set(xlabel="Mapped class", ylabel="Reference class")
    return chart


def scatter(title: str, points: Any, targets: Any, classes: Classes) -> Chart:
    with drawing(chart := Chart(title), (3.4, 3.4 + _legend_height(classes, 2))) as axes:
        axes.scatter(*np.array(points).T, s=7, c=[classes.colours[t] for t in targets], lw=0)
        axes.set_axis_off()
        _legend_below(axes, classes, 2)
    return chart


def picture_sheet(title: str, pictures: Sequence[Picture], classes: Classes | None) -> Chart:
    """The pictures on a page's width, pixel for pixel, above one legend."""
    rows, cols = pictures[0].rgba.shape[:2]
    across = 1 if cols > 3 * rows else min(len(pictures), 3 if len(pictures) in (5, 6) else 4)
    down = -(-len(pictures) // across)
    height = down * (0.3 + min(6.6 / across * rows / cols, 5)) + _legend_height(classes, 4)
    grid = {"nrows": down, "ncols": across, "squeeze": False}
    with drawing(chart := Chart(title), (7, height), **grid) as panels:
        for axes in panels.flat:
            axes.set_axis_off()
        for axes, picture in zip(panels.flat, pictures, strict=False):
            axes.imshow(picture.rgba, interpolation="none")
            span = f", {picture.ramp[0]} to {picture.ramp[1]}" if picture.ramp else ""
            axes.set_title(picture.title + span, fontsize=9)
        if classes:
            _legend_below(panels.flat[0], classes, 4)
    return chart


def _legend_height(classes: Classes | None, columns: int) -> float:
    return 0.2 + 0.17 * -(-len(classes) // columns) if classes else 0.0


def _legend_below(axes: Any, classes: Classes, columns: int) -> None:
    keys = [Patch(color=colour) for colour in classes.colours]
    axes.figure.legend(keys, classes.names, loc="outside lower center", ncols=columns, fontsize=8)


def contact_sheet(pictures: Sequence[Picture]) -> Chart:
    """The pictures in a row, or in a column if they are wide."""
    rows, cols = pictures[0].rgba.shape[:2]
    count = len(pictures)
    if cols > 2 * rows:
        size, grid = (10.0, count * (0.5 + 10 * rows / cols)), {"nrows": count}
    else:
        size, grid = (5.0 * count, 0.8 + min(5 * rows / cols, 8)), {"ncols": count}
    with drawing(chart := Chart("Quick look"), size, squeeze=False, **grid) as panels:
        for axes, picture in zip(panels.flat, pictures, strict=True):
            axes.imshow(picture.rgba, interpolation="nearest")
            axes.set(title=picture.title, xticks=[], yticks=[], facecolor="#eee")
            if picture.legend and len(picture.legend) <= 24:
                dots = [axes.scatter([], [], color=colour) for colour in picture.legend.colours]
                axes.legend(dots, picture.legend.names, loc="upper left", bbox_to_anchor=(1, 1))
    return chart
