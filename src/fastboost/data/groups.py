"""Groups of rows, numbered consistently across workers."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.rows import Communicator, RowLayout
from fastboost.data.read.columns import LabelColumn


@dataclass(frozen=True, eq=False)
class Groups:
    """An assignment of rows to groups, which are numbered in order of first appearance in the whole table.

    `of_row` is the group number of each of this worker's rows, and `count` the number of groups on all workers.
    """

    of_row: np.ndarray  # int64: each local row's group number
    count: int  # the number of groups over all workers
    comm: Communicator

    @classmethod
    def of_keys(cls, keys: np.ndarray, layout: RowLayout) -> "Groups":
        """Group the rows whose integer keys are equal."""
        appearances = [_in_order_of_appearance(keys[rows]) for rows in layout.slices]
        known = _in_order_of_appearance(np.concatenate(layout.comm.in_order(layout.partitions, appearances)))
        order = known.argsort()
        return cls(order[known[order].searchsorted(keys)], len(known), layout.comm)

    @classmethod
    def of_labels(cls, labels: LabelColumn, layout: RowLayout) -> "Groups":
        """Group the rows whose labels are equal."""
        everyone = itertools.chain.from_iterable(layout.comm.gather(labels.values))
        keys = {label: key for key, label in enumerate(everyone)}
        return cls.of_keys(np.array([keys[label] for label in labels.values], np.int64)[labels.codes], layout)

    def take(self, chosen: np.ndarray) -> "Groups":
        """Return the groups of the rows at the indices `chosen`. Groups keep their numbers, so some may be empty."""
        return replace(self, of_row=self.of_row[chosen])

    def least(self, values: np.ndarray) -> np.ndarray:
        """Return each group's minimum of the per-row `values` over all workers; infinity for an empty group."""
        found = np.full(self.count, np.inf)
        np.minimum.at(found, self.of_row, values)
        return np.min(self.comm.gather(found), axis=0)

    def greatest(self, values: np.ndarray) -> np.ndarray:
        """Return each group's maximum of the per-row `values` over all workers; -infinity for an empty group."""
        return -self.least(-values)


def _in_order_of_appearance(keys: np.ndarray) -> np.ndarray:
    return keys[np.sort(np.unique(keys, return_index=True)[1])]
