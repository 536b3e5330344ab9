from collections.abc import Sequence
from typing import Any

import numpy as np

MAX_SERIES_COLUMNS: int

class LineRunner:
    def __init__(self, lines: Any, columns: Sequence[int]) -> None: ...
    def add_scores(self, matrix: np.ndarray, scores: np.ndarray) -> None: ...
    def locate(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
