"""Lazy predictions for a Dask frame that can be assigned to that frame as a new column.

Dask assigns an array to a frame by aligning on the frame's index, which fails if the index was set or the frame was
shuffled or repartitioned. Given a callable instead, Dask calls it with the frame and assigns the resulting series
partition by partition. So `FrameRows` is both an array and such a callable.
"""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

RowFunction = Callable[[Any, Any], np.ndarray]  # It takes a partition of X and its offset, and gives a result per row.


class FrameRows(da.Array):
    """A Dask array of per-row results that remembers the frame and the function that produced it."""

    _origin: tuple[Any, RowFunction, Any]

    @classmethod
    def of(cls, array: da.Array, frame: Any, function: RowFunction, offsets: Any) -> "FrameRows":
        """Wrap `array`, the result of applying `function` to each partition of `frame`.

        `offsets` is the `offset` argument of prediction: None or a scalar for all partitions, or a delayed list with an
        entry per partition.
        """
        rows = cls(array.dask, array.name, array.chunks, meta=array._meta)
        rows._origin = frame, function, offsets
        return rows

    def __call__(self, target: Any) -> Any:
        """Return the array's values as a lazy series with the index of the frame that they were computed from.

        `frame.assign(name=self)` calls this, and passes the frame being assigned to as `target`.
        """
        frame, function, offsets = self._origin
        if self.ndim > 1 or target.npartitions != frame.npartitions:
            raise ValueError("assign one column of the predictions, such as [:, 1], to the frame that they are of")
        (offsets,) = dask.compute(offsets)  # Older Dask would pass them to `_as_series` uncomputed.
        return frame.map_partitions(_as_series, function, offsets, meta=(None, self.dtype))

    def __getitem__(self, key: Any) -> Any:
        taken, (frame, function, offsets) = super().__getitem__(key), self._origin
        if isinstance(key, tuple) and isinstance(key[0], slice) and key[0] == slice(None):
            return self.of(taken, frame, lambda rows, offset: function(rows, offset)[key], offsets)
        return taken


def _as_series(rows: Any, function: RowFunction, offsets: Any, partition_info: Any = None) -> Any:
    offset = offsets[partition_info["number"]] if isinstance(offsets, list) else offsets
    return pd.Series(function(rows, offset), rows.index)
