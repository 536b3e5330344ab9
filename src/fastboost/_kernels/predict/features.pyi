from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy import ndarray

def hash_category(text: bytes) -> int: ...

class Step:
    n_parts: int
    def compute(self, matrix: ndarray, columns: ndarray, out: ndarray) -> None: ...

class CalendarStep(Step):
    def __init__(self, columns: Sequence[int], parts: Sequence[int], changes: ndarray, offsets: ndarray) -> None: ...
    def redo_at_offset(self, matrix: ndarray, row: int, first: int, offset: float) -> None: ...

class ArithmeticStep(Step):
    def __init__(self, columns: Sequence[int], parts: Sequence[int]) -> None: ...

class LookupStep(Step):
    def __init__(self, columns: Sequence[int], radices: Sequence[int], keys: ndarray, values: ndarray) -> None: ...

class DirectionsStep(Step):
    def __init__(self, columns: Sequence[int], scaling: ndarray, weights: ndarray) -> None: ...

class RowEncoder:
    def __init__(
        self,
        readings: list[Mapping[Any, int] | None],
        encode_item: Callable[[int, Any], float],
        steps: list[tuple[Step, int]],
        n_features: int,
    ) -> None: ...
    def encode(self, rows: list[Any]) -> ndarray: ...

class NoveltyStep(Step):
    def __init__(self, columns: Sequence[int], scales: ndarray, radix: int, keys: ndarray) -> None: ...
