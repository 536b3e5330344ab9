"""Exchanges between the workers that share a fit."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")


class cached_exchange(Generic[T]):
    """A cached property that talks to the other workers.

    Python 3.11's own holds one lock for all instances, so two workers or fits in a process would wait for each other.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type) -> T:
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


class Communicator:
    """The workers of one fit. This one is alone, and a subclass has company. All must make the same calls in order."""

    rank = 0
    size = 1

    def gather(self, item: T) -> list[T]:
        """Return every worker's item, by rank."""
        return [item]

    def sum(self, integers: Any) -> Any:
        """Return the sum of every worker's array of whole numbers."""
        return integers if self.size == 1 else np.sum(self.gather(integers), axis=0)

    def max(self, value: float) -> float:
        """Return the greatest of the workers' values, or NaN if one is."""
        return value if self.size == 1 else float(np.max(self.gather(value)))

    def join(self, array: np.ndarray) -> np.ndarray:
        """Return the workers' arrays, end to end, by rank."""
        return array if self.size == 1 else np.concatenate(self.gather(array))

    def in_order(self, partitions: Sequence[int], items: Sequence[T]) -> list[T]:
        """The items of all workers, from one for each of a worker's partitions, in the order of the partitions."""
        found = {
            number: item for pairs in self.gather(list(zip(partitions, items, strict=True))) for number, item in pairs
        }
        return [found[number] for number in range(len(found))]


ALONE = Communicator()
