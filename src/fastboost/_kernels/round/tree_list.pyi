from collections.abc import Iterable
from typing import Any

from numpy import ndarray

class TreeList:
    def __init__(self, trees: Iterable[Any] = ()) -> None: ...
    def arrays(self) -> tuple[ndarray, ndarray, ndarray, ndarray]: ...
