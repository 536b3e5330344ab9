"""What goes with the rows of a table, read batch by batch and joined."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost._core.comm import Communicator
from fastboost.data.read.batches import Batch
from fastboost.data.read.columns import LabelColumn, RawColumn, as_labels, join_columns
from fastboost.data.vectors import read_ids, read_offset, read_vectors, read_weights


@dataclass(frozen=True, eq=False)
class RowValues:
    """The arguments of `fit` that have a value for each row, checked. The task decides later how `y` is read."""

    y: list[RawColumn]
    weights: np.ndarray | None
    offset: np.ndarray | None  # (columns, rows)
    qid: LabelColumn | None

    @classmethod
    def read(cls, batch: Batch, n_rows: int) -> "RowValues":
        """Read those of one batch."""
        if batch.y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        return cls(
            copy.deepcopy(read_vectors(batch.y, n_rows, "y")),  # a view would hold on to the whole batch
            read_weights(batch.sample_weight, n_rows),
            read_offset(batch.offset, n_rows),
            None if batch.qid is None else read_ids(batch.qid, n_rows, "qid"),
        )

    @classmethod
    def join(cls, parts: Sequence["RowValues"], widths: Mapping[str, int], comm: Communicator) -> "RowValues":
        """Put a worker's batches end to end. It may have none, so the `widths` say which arguments there are."""

        def each(name: str) -> list[Any]:
            return [getattr(part, name) for part in parts]

        weights = np.concatenate([np.empty(0), *each("weights")]) if widths["sample_weight"] else None
        if weights is not None and not comm.max(weights.max(initial=0)):
            raise ValueError("sample_weight is all zero: give some row a weight above zero")
        if widths["qid"] and comm.size > 1:
            _refuse_split_queries(each("qid"), comm)
        return cls(
            [join_columns([part.y[index] for part in parts]) for index in range(widths["y"])],
            weights,
            np.hstack([np.empty((widths["offset"], 0)), *each("offset")]) if widths["offset"] else None,
            as_labels(join_columns(each("qid"))) if widths["qid"] else None,
        )

    @property
    def widths(self) -> dict[str, int]:
        """Number of columns of each argument: 0 if it was not given."""
        return {
            "y": len(self.y),
            "sample_weight": int(self.weights is not None),
            "offset": 0 if self.offset is None else len(self.offset),
            "qid": int(self.qid is not None),
        }


def _refuse_split_queries(partitions: list[LabelColumn], comm: Communicator) -> None:
    own = [{part.values[code] for code in np.unique(part.codes).tolist()} for part in partitions]
    counts = Counter(label for worker in comm.gather(own) for labels in worker for label in labels)
    if split := [label for label, count in counts.items() if count > 1]:
        raise ValueError(
            f"query {split[0]!r} has rows in several partitions, so its pairs cannot be formed: shuffle by qid"
        )
