"""Lazy results for the rows of a Dask frame, which can go back into that frame.

Dask assigns an array to a frame through the frame's index, and fails if that was set, shuffled or repartitioned. It
calls a callable with the frame, though, and takes the series that comes back partition for partition.
"""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

RowFunction = Callable[[Any, Any], np.ndarray]  # of a partition and its offset


class FrameRows(da.Array):
    """A Dask array that remembers the frame and the function that it came from."""

    _origin: tuple[Any, RowFunction, Any]

    @classmethod
    def of(cls, array: da.Array, frame: Any, function: RowFunction, offsets: Any) -> "FrameRows":
        """Wrap the array. `offsets` is one for all partitions, or a delayed list with one for each."""
        rows = cls(array.dask, array.name, array.chunks, meta=array._meta)
        rows._origin = frame, function, offsets
        return rows

    def __call__(self, target: Any) -> Any:
        """Return the same values as a series with the frame's index. `assign` calls this."""
        frame, function, offsets = self._origin
        if self.ndim > 1 or target.npartitions != frame.npartitions:
            raise ValueError("assign one column of the predictions, such as [:, 1], to the frame that they are of")
        (offsets,) = dask.compute(offsets)  # older Dask would hand them on still delayed
        return frame.map_partitions(_as_series, function, offsets, meta=(None, self.dtype))

    def __getitem__(self, key: Any) -> Any:
        taken, (frame, function, offsets) = super().__getitem__(key), self._origin
        if isinstance(key, tuple) and isinstance(key[0], slice) and key[0] == slice(None):
            return self.of(taken, frame, lambda rows, offset: function(rows, offset)[key], offsets)
        return taken


def _as_series(rows: Any, function: RowFunction, offsets: Any, partition_info: Any = None) -> Any:
    offset = offsets[partition_info["number"]] if isinstance(offsets, list) else offsets
    return pd.Series(function(rows, offset), rows.index)
