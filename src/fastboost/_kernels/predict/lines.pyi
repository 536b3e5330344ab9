from collections.abc import Sequence
from typing import Any

from numpy import ndarray

MAX_SERIES_COLUMNS: int

class LineRunner:
    def __init__(self, lines: Any, columns: Sequence[int]) -> None: ...
    def add_scores(self, matrix: ndarray, scores: ndarray) -> None: ...
    def locate(self, matrix: ndarray) -> tuple[ndarray, ndarray]: ...
