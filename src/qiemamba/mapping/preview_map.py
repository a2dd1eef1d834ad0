"""Mapping the part of a scene that a preview shows."""

import numpy as np

from qiemamba.mapping.engine import Job, Task, map_locally
from qiemamba.mapping.writing.writer import Layout
from qiemamba.progress import track
from qiemamba.scene.preview import Preview


def map_preview(job: Job, preview: Preview) -> dict[str, np.ndarray]:
    """A canvas for the "map" and for each of the job's products.

    A class map is (rows, cols) of positions, with -1 for none. Any other is (bands, rows, cols) of
    true values, with NaN for none.
    """
    layouts = {name: job.target.layout(name) for name in ("map", *job.products)}
    canvases = {
        name: np.full((layout.count, *preview.shape), layout.nodata, layout.dtype)
        for name, layout in layouts.items()
    }
    panels = list(preview.pieces(48 if job.mapper.patchwise else 256))
    results = map_locally(job, (Task(panel.tile, panel.window) for panel in panels))
    for result, panel in zip(track(results, "Mapping", len(panels)), panels, strict=True):
        for name, values in result.layers.items():
            canvases[name][panel.place.slices] = values
    return {name: _shown(stored, layouts[name]) for name, stored in canvases.items()}


def _shown(stored: np.ndarray, layout: Layout) -> np.ndarray:
    if layout.classes:
        return layout.classes.positions(stored[0])
    return np.where(stored == layout.nodata, np.nan, stored * np.float32(layout.scale))
