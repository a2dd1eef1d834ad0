"""Focal statistics: each cell combined with those in a square around it.

SciPy's filters would do, but importing them would cost every `predict` 0.2 s.
"""

import numpy as np


def focal(combine: np.ufunc, values: np.ndarray, side: int) -> np.ndarray:
    """Reduce each whole square of (..., rows, cols), which leaves `side - 1` fewer of each.

    With `np.add` it is a moving sum, and with `np.maximum` a dilation. `side` is at least 2.
    """
    rows, cols = (length - side + 1 for length in values.shape[-2:])
    down = _reduced(combine, [values[..., row : row + rows, :] for row in range(side)])
    return _reduced(combine, [down[..., col : col + cols] for col in range(side)])


def _reduced(combine: np.ufunc, shifted: list[np.ndarray]) -> np.ndarray:
    result = combine(shifted[0], shifted[1])
    for values in shifted[2:]:
        combine(result, values, out=result)
    return result
