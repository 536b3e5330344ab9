"""The per-row arguments of `fit` (`y`, `sample_weight`, `qid`, ...), read batch by batch and concatenated."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.rows import Communicator
from fastboost.data.arguments import (
    read_argument,
    read_entries,
    read_events,
    read_ids,
    read_offset,
    read_times,
    read_weights,
    split_outcome,
    warn_if_index_differs,
)
from fastboost.data.read.batches import ROW_ARGUMENTS, Batch
from fastboost.data.read.columns import LabelColumn, RawColumn, as_labels, join_columns


@dataclass(frozen=True, eq=False)
class RowValues:
    """The validated per-row arguments of `fit`. `y` stays raw, because each estimator interprets it differently."""

    y: list[RawColumn]
    weights: np.ndarray | None
    offset: np.ndarray | None  # (columns, rows)
    qid: LabelColumn | None
    groups: LabelColumn | None
    time: np.ndarray | None
    event: np.ndarray | None
    entry: np.ndarray | None = None
    orders: Sequence[tuple[Any, ...]] = ()  # once joined: the distinct category lists of a `y` that is ordered

    @classmethod
    def read(cls, batch: Batch, n_rows: int) -> "RowValues":
        """Read and validate the per-row arguments of `batch`, which has `n_rows` rows."""
        if batch.y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        warn_if_index_differs(batch.X, **{name: getattr(batch, name) for name in ROW_ARGUMENTS})
        y, event, entry = split_outcome(batch.y, batch.event, batch.entry)
        return cls(
            copy.deepcopy(read_argument(y, n_rows, "y")),  # a view would hold on to the whole batch
            read_weights(batch.sample_weight, n_rows),
            read_offset(batch.offset, n_rows),
            None if batch.qid is None else read_ids(batch.qid, n_rows, "qid"),
            None if batch.groups is None else read_ids(batch.groups, n_rows, "groups"),
            None if batch.time is None else read_times(batch.time, n_rows),
            None if event is None else read_events(event, n_rows),
            None if entry is None else read_entries(entry, n_rows),
        )

    @classmethod
    def join(cls, parts: Sequence["RowValues"], widths: Mapping[str, int], comm: Communicator) -> "RowValues":
        """Concatenate `parts`, the per-row arguments (`y`, weights, ...) of each of this worker's batches.

        `widths` has each argument's number of columns, or 0 if it was not given: a worker may have no batch to tell
        from.
        """

        def each(name: str) -> list[Any]:
            return [getattr(part, name) for part in parts]

        orders = [tuple(y.values) for y, *_ in each("y") if isinstance(y, LabelColumn) and y.is_ordered]
        weights = np.concatenate([np.empty(0), *each("weights")]) if widths["sample_weight"] else None
        if widths["qid"] and comm.size > 1:
            _refuse_split_queries(each("qid"), comm)
        return cls(
            [join_columns([part.y[index] for part in parts]) for index in range(widths["y"])],
            None if weights is None else _usable_weights(weights, comm),
            np.hstack([np.empty((widths["offset"], 0)), *each("offset")]) if widths["offset"] else None,
            as_labels(join_columns(each("qid"))) if widths["qid"] else None,
            as_labels(join_columns(each("groups"))) if widths["groups"] else None,
            np.concatenate([np.empty(0), *each("time")]) if widths["time"] else None,
            np.concatenate([np.empty(0), *each("event")]) if widths["event"] else None,
            np.concatenate([np.empty(0), *each("entry")]) if widths["entry"] else None,
            list(dict.fromkeys(order for own in comm.gather(orders) for order in own)),
        )

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns of each per-row argument of `fit`, by its name: 0 if it was not given."""
        return {
            "y": len(self.y),
            "sample_weight": int(self.weights is not None),
            "offset": 0 if self.offset is None else len(self.offset),
            "qid": int(self.qid is not None),
            "groups": int(self.groups is not None),
            "time": int(self.time is not None),
            "event": int(self.event is not None),
            "entry": int(self.entry is not None),
        }


def _usable_weights(weights: np.ndarray, comm: Communicator) -> np.ndarray:
    """Return `weights`, scaled up if all are tiny. Raise `ValueError` if they are zero on all workers."""
    peak = comm.max(weights.max(initial=0))
    if not peak:
        raise ValueError("sample_weight is all zero: give some row a weight above zero")
    # Products of such tiny weights would underflow. Scaling by a power of two keeps their ratios exact.
    return np.ldexp(weights, 1 - math.frexp(peak)[1]) if peak < 1 / limits.MAX_MAGNITUDE else weights


def _refuse_split_queries(partitions: list[LabelColumn], comm: Communicator) -> None:
    own = [{part.values[code] for code in np.unique(part.codes).tolist()} for part in partitions]
    counts = Counter(label for worker in comm.gather(own) for labels in worker for label in labels)
    if split := [label for label, count in counts.items() if count > 1]:
        raise ValueError(
            f"query {split[0]!r} has rows in several partitions, so its pairs cannot be formed: shuffle by qid"
        )
