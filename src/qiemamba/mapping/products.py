"""The layers that can be made beside a class map."""

from dataclasses import dataclass

import numpy as np

FIXED_POINT = 10_000  # probabilities are stored as multiples of one over this


@dataclass(frozen=True)
class Product:
    """How a layer beside the class map is stored."""

    dtype: str
    description: str
    per_class: bool = False
    scale: float = 1.0

    @property
    def nodata(self) -> int:
        return int(np.iinfo(self.dtype).max)


PRODUCTS = {
    "confidence": Product("uint16", "probability of the mapped class", scale=1 / FIXED_POINT),
    "probabilities": Product("uint16", "probability", True, 1 / FIXED_POINT),
    "sets": Product("uint8", "1 if in the prediction set", per_class=True),
    "applicability": Product("uint8", "1 if unlike anything in training"),
}
CALIBRATED = {"confidence", "probabilities", "sets"}
