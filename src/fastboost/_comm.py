"""Exchanges between the workers that share a fit."""

from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Communicator:
    """The workers of one fit. This one is alone, and a subclass has company. All must make the same calls in order."""

    rank = 0
    size = 1

    def gather(self, item: T) -> list[T]:
        """Every worker's item, in the order of their rows."""
        return [item]

    def sum(self, integers: Any) -> Any:
        """The sum of every worker's int64 array."""
        return integers if self.size == 1 else np.sum(self.gather(integers), axis=0)

    def max(self, value: float) -> float:
        """The greatest of the workers' values, or NaN if one is."""
        return value if self.size == 1 else float(np.max(self.gather(value)))

    def join(self, array: np.ndarray) -> np.ndarray:
        """The workers' arrays, end to end."""
        return array if self.size == 1 else np.concatenate(self.gather(array))


ALONE = Communicator()
