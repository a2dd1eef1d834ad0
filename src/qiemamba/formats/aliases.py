"""What an input may be, as types. They name no optional library, so they always import."""

from os import PathLike
from typing import Protocol

AnyPath = str | PathLike[str]


class Array(Protocol):
    """A NumPy array or an xarray DataArray."""

    @property
    def ndim(self) -> int: ...


class XarrayDataset(Protocol):
    """An xarray Dataset."""

    @property
    def data_vars(self) -> object: ...


class Frame(Protocol):
    """A DataFrame, a GeoDataFrame or a GeoSeries."""

    @property
    def iloc(self) -> object: ...
