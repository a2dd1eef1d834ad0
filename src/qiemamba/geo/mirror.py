"""Mirroring data over edges and holes, the same way however the scene is tiled."""

import numpy as np

MARGIN_PER_REACH = 3  # a fill `reach` away from a pixel may copy from twice as far again


def mirror_sources(valid: np.ndarray, reach: int) -> np.ndarray:
    """For each pixel, the flat index of the valid pixel that stands in for it.

    Gaps are mirrored along rows, then along columns, up to `reach` pixels deep. On a rectangle
    this is NumPy's "symmetric" padding. Deeper pixels reach no window, and get any valid pixel.
    """
    source = np.where(valid, np.arange(valid.size, dtype="int32").reshape(valid.shape), -1)
    for lines in (source, source.T):
        gappy = np.flatnonzero((lines < 0).any(axis=1))
        lines[gappy] = _mirror_rows(lines[gappy], reach)
    return np.where(source < 0, valid.argmax(), source)


def _mirror_rows(source: np.ndarray, reach: int) -> np.ndarray:
    width = source.shape[1]
    position, far = np.arange(width, dtype="int32"), width + reach + 1
    before = np.maximum.accumulate(np.where(source >= 0, position, -far), axis=1)
    after = np.minimum.accumulate(np.where(source >= 0, position, far)[:, ::-1], axis=1)[:, ::-1]
    near = np.minimum(position - before, after - position) <= reach
    rows, cols = np.nonzero(near & (source < 0))
    before, after = before[rows, cols], after[rows, cols]
    edge = np.where(cols - before <= after - cols, before, after)
    image = 2 * edge - cols + np.sign(cols - edge)
    mirrored = np.where((image >= 0) & (image < width), source[rows, image % width], -1)
    source[rows, cols] = np.where(mirrored >= 0, mirrored, source[rows, edge])
    return source
