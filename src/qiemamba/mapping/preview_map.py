"""Mapping the part of a scene that a preview shows."""

import numpy as np

from qiemamba.mapping.engine import Job, Task, map_locally
from qiemamba.mapping.products import PRODUCTS
from qiemamba.progress import track
from qiemamba.scene.preview import Preview


def map_preview(job: Job, preview: Preview) -> dict[str, np.ndarray]:
    """Canvases: class positions under "map", -1 for none, and the job's products, NaN for none."""
    canvases = {name: np.full(preview.shape, np.nan, "float32") for name in job.products}
    canvases["map"] = np.full(preview.shape, -1)
    panels = list(preview.pieces(48 if job.mapper.patchwise else 256))
    results = map_locally(job, (Task(panel.tile, panel.window) for panel in panels))
    for result, panel in zip(track(results, "Mapping", len(panels)), panels, strict=True):
        for name, values in result.layers.items():
            shown = job.classes.positions(values) if name == "map" else PRODUCTS[name].true(values)
            canvases[name][panel.place.slices] = shown[0]
    return canvases
