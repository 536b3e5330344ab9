"""Collective operations (all-gather, all-reduce) between the workers of a distributed fit."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Communicator:
    """Single-process communicator. Subclasses implement the collective operations for several workers.

    Every worker of a fit must make the same calls in the same order.
    """

    rank = 0
    size = 1

    def gather(self, item: T) -> list[T]:
        """All-gather: return the list of every worker's `item`, in order of rank."""
        return [item]

    def sum(self, integers: Any) -> Any:
        """All-reduce: return the elementwise sum over workers of `integers`, an array of whole numbers."""
        return integers if self.size == 1 else np.sum(self.gather(integers), axis=0)

    def max(self, value: float) -> float:
        """All-reduce: return the maximum of `value` over workers, or NaN if any worker's value is NaN."""
        return value if self.size == 1 else float(np.max(self.gather(value)))

    def join(self, array: np.ndarray) -> np.ndarray:
        """Return every worker's `array`, concatenated along the first axis in order of rank."""
        return array if self.size == 1 else np.concatenate(self.gather(array))

    def in_order(self, partitions: Sequence[int], items: Sequence[T]) -> list[T]:
        """All-gather one item per partition, and return the items of all workers sorted by partition number.

        `partitions` holds the numbers of this worker's partitions, and `items` one item for each of them.
        """
        found = {
            number: item for pairs in self.gather(list(zip(partitions, items, strict=True))) for number, item in pairs
        }
        return [found[number] for number in range(len(found))]


ALONE = Communicator()
