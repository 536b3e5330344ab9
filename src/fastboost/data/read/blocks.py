"""Reading a frame's plain numeric columns as one matrix, since its library is slow to hand over each of a thousand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboost._core.caching import cached_property

_SHORT = {"float32", "bool", "int8", "int16", "uint8", "uint16"}  # float32 holds these exactly.
_PLAIN = _SHORT | {"float64", "int32", "int64", "uint32"}
_SYNONYMS = {"float": "float32", "double": "float64", "boolean": "bool"}


def plain_name(dtype: Any) -> str:
    """Return NumPy's name for a column type of NumPy, Polars or PyArrow, or "" if it is not of plain numbers."""
    name = str(dtype).lower()
    return name if name in _PLAIN else _SYNONYMS.get(name, "")


class NumberBlocks:
    """The plain numbers of a pandas, Polars or PyArrow `frame`. Any other frame has none."""

    def __init__(self, frame: Any, n_columns: int) -> None:
        self.frame, self.n_columns = frame, n_columns
        self.library = "pandas" if hasattr(type(frame), "iloc") else type(frame).__module__.partition(".")[0]

    @cached_property
    def types(self) -> list[str]:
        """For each column, the name of its NumPy dtype, or "" if it is not plain numbers."""
        if self.library == "pandas":
            types = [each if isinstance(each, np.dtype) else None for each in self.frame.dtypes.tolist()]
        elif self.library in ("polars", "pyarrow"):
            types = self.frame.dtypes if self.library == "polars" else self.frame.schema.types
        else:
            return [""] * self.n_columns
        names = list(map({each: plain_name(each) for each in set(types)}.__getitem__, types))
        # Arrow makes no matrix of flags.
        return [name.replace("bool", "") for name in names] if self.library == "pyarrow" else names

    def read(self, places: Sequence[int]) -> np.ndarray:
        """Return the plain columns at `places` as floats, with NaN for the missing. The frame must have a row."""
        frame, is_whole = self.frame, list(places) == list(range(self.n_columns))
        dtype = np.float32 if _SHORT.issuperset(map(self.types.__getitem__, places)) else np.float64
        if self.library == "pandas":
            return (frame if is_whole else frame.take(places, axis=1)).to_numpy(dtype)
        if self.library == "polars":
            return np.asarray((frame if is_whole else frame[:, places]).to_numpy(), dtype)
        frame = frame if is_whole else frame.select(places)
        batch = frame.combine_chunks().to_batches()[0] if hasattr(frame, "to_batches") else frame
        return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy(), dtype)

    def whole(self) -> np.ndarray | None:
        """Return the frame as a matrix if all its columns have one plain type, and it has no huge integers."""
        names = set(self.types)
        if len(names) != 1 or "" in names or not len(self.frame):
            return None
        matrix = self.read(range(self.n_columns))
        if matrix.dtype == np.float64 and names != {"float64"}:
            largest = max(np.fmax.reduce(matrix, None), -np.fmin.reduce(matrix, None))
            return None if largest >= 2**53 else matrix.astype(np.float32) if largest <= 2**24 else matrix
        return np.require(matrix, requirements="A")
