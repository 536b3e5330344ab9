"""Exchanges between the workers that share a fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
        """Every worker's item, by rank."""
        return [item]

    def sum(self, integers: Any) -> Any:
        """The sum of every worker's int64 array."""
        return integers if self.size == 1 else np.sum(self.gather(integers), axis=0)

    def max(self, value: float) -> float:
        """The greatest of the workers' values, or NaN if one is."""
        return value if self.size == 1 else float(np.max(self.gather(value)))

    def join(self, array: np.ndarray) -> np.ndarray:
        """The workers' arrays, end to end, by rank."""
        return array if self.size == 1 else np.concatenate(self.gather(array))

    def in_order(self, partitions: Sequence[int], items: Sequence[T]) -> list[T]:
        """The items of all workers, from one for each of a worker's partitions, in the order of the partitions."""
        found = {
            number: item for pairs in self.gather(list(zip(partitions, items, strict=True))) for number, item in pairs
        }
        return [found[number] for number in range(len(found))]


ALONE = Communicator()


@dataclass(frozen=True, eq=False)
class Spans:
    """A worker's rows are runs of the whole table's: its partitions, end to end. In memory there is one."""

    partitions: Sequence[int]  # their numbers, ascending
    bounds: np.ndarray  # where each begins among the worker's rows, and then where the last ends
    comm: Communicator = ALONE

    @classmethod
    def whole(cls, count: int) -> "Spans":
        """Of a table that is all here."""
        return cls([0], np.array([0, count]))

    def slices(self) -> list[slice]:
        """Each one's rows."""
        return list(map(slice, self.bounds[:-1].tolist(), self.bounds[1:].tolist()))

    def among(self, chosen: np.ndarray) -> "Spans":
        """The same partitions, with only the rows at those ascending positions."""
        return Spans(self.partitions, np.searchsorted(chosen, self.bounds), self.comm)

    def before(self, counts: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """From counts for each one: the sum over all earlier partitions on any worker, for each; and the sum of all."""
        everywhere = np.array(self.comm.in_order(self.partitions, counts), np.int64)
        return (everywhere.cumsum(axis=0) - everywhere)[list(self.partitions)], everywhere.sum(axis=0)
