"""`TrainingData`: the inputs of a fit, which are fixed once they have been read and validated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.rows import RowSample
from fastboost.boosting.constraints import Constraints
from fastboost.data.bins import Binned
from fastboost.data.groups import Groups, find_copies
from fastboost.data.matrix import AnyMatrix, EncodedRows, StreamedMatrix, column_of, take_columns
from fastboost.data.pooling import RowIdentities
from fastboost.data.read.columns import NumberColumn
from fastboost.data.read.spellings import Notation
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target
from fastboost.links import Link, LogisticLink
from fastboost.losses.base import Loss
from fastboost.losses.robust import Quantile
from fastboost.metrics.metric import Metric, Tuning
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord


@dataclass(frozen=True, eq=False)
class EvalSet:
    """One item of `eval_set`, encoded by the training schema."""

    encoded: EncodedRows  # These are in memory, even if the training rows are streamed.
    target: Target
    number: int  # It has this place in the user's list.


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The encoded training table and its target, with the validated loss, metrics, constraints and evaluation sets."""

    schema: Schema
    encoded: EncodedRows
    binned: Binned | None  # A `Dataset` may bring bins that can be reused.
    target: Target
    classes: np.ndarray | None  # Only a classifier has these labels.
    loss: Loss  # It is already bound to the target.
    metrics: list[Metric]  # The first decides early stopping.
    constraints: Constraints
    eval_sets: list[EvalSet]  # The last one validates.
    groups: Groups | None = None
    time: np.ndarray | None = None  # (rows,)
    time_column: int | None = None  # The automatic mode has found that this column has the values of `time`.
    drift: float = np.nan  # If it was measured, the periods of `time` explain this share of what the columns do not.
    class_weights: np.ndarray | None = None  # The target's weights have been multiplied by these.
    threshold: float | None = None  # With two classes, it is the option's, or the earlier model's, or else 0.5.
    tuning: Tuning = Tuning()
    earlier: ModelData | None = None  # The fit goes on from this model, whose schema and classes it shares.
    is_first_order: bool = False  # The option `update` is "gradient", so no Hessian is used.
    is_update: bool = False  # The scores of `earlier` are in the targets' offsets, and the new model is added to it.
    row_numbers: tuple[int, ...] = ()  # These columns were found to number the rows.
    has_offset: bool = False  # The user gave an offset.
    has_entry: bool = False  # The user gave `entry`, even if no row entered late.
    targets: tuple[str, ...] = ()  # These are the names of several targets or labels, if they have any.
    notation: Notation = Notation()

    @property
    def link(self) -> Link:
        """The model's link, with any fixed decision threshold."""
        return LogisticLink(self.threshold) if self.threshold else self.loss.link(self.target)

    @property
    def matrix(self) -> AnyMatrix:
        """The input columns as numbers."""
        return self.encoded.matrix

    @property
    def n_job_threads(self) -> int:
        """The threads for Python jobs on this data: 1 if the matrix is streamed, or the loss is a user's code."""
        is_serial = isinstance(self.matrix, StreamedMatrix) or self.loss.task is None
        return 1 if is_serial else self.target.rows.n_job_threads

    @cached_property
    def relatives(self) -> Groups | None:
        """Rows between which the target could leak: the `groups`, or else, without `time`, each row's `copies`."""
        return self.groups or (self.copies if self.time is None else None)

    @cached_property
    def copies(self) -> Groups | None:
        """Each row grouped with its copies, or None if the table has too few of them, or has queries."""
        return None if self.target.queries else find_copies(self.encoded, self.target, self.schema, self.ignored)

    @cached_property
    def identities(self) -> RowIdentities:
        """What tells the rows apart, so that the model keeps no value of a single one."""
        return RowIdentities.of(self.encoded, self.schema, list(map(NumberColumn, self.target.y)), self.target.rows)

    @cached_property
    def is_original(self) -> np.ndarray:
        """A mask of the rows of positive weight that are no copy of an earlier such row."""
        rows = self.target.rows
        if not self.copies:
            return rows.has_weight
        numbers = np.where(rows.has_weight, rows.layout.numbers, np.inf)
        return rows.has_weight & (numbers == self.copies.least(numbers)[self.copies.of_row])

    @cached_property
    def n_independent_rows(self) -> int:
        """The number of rows on all workers. Duplicates count once, unless there are `groups`, `time` or queries."""
        if self.groups or not self.relatives:
            return self.target.rows.n_global_rows
        return self.relatives.count

    @cached_property
    def ignored(self) -> tuple[int, ...]:
        """The columns of the option `ignored_features`, and the `row_numbers`."""
        return tuple(sorted(self.schema.ignored))

    @cached_property
    def usable(self) -> list[int]:
        """The indices of the columns that are not ignored. The others' values must not affect the model."""
        return np.setdiff1d(np.arange(self.schema.n_columns), self.ignored).tolist()

    @property
    def special(self) -> Mapping[int, ColumnSpec]:
        """The usable columns that are not plain numbers, by index."""
        return self.schema.special

    @property
    def vector_widths(self) -> dict[int, int]:
        """The width of each usable column of vectors, by ascending index."""
        return {index: self.schema[index].width for index in self.schema.vector_columns}

    def table_of(self, sample: RowSample, columns: Sequence[int]) -> tuple[np.ndarray, dict[int, int]]:
        """Return all workers' sampled rows of some `columns`, and the number of categories by place among those."""
        table, counts = take_columns(self.matrix, np.array(columns, np.intp), sample.chosen), self.schema.n_categories()
        return sample.join(table), {place: counts[index] for place, index in enumerate(columns) if index in counts}

    def column(self, index: int) -> np.ndarray:
        """Return each row's value in one column, as float64."""
        return column_of(self.matrix, index).astype(np.float64)

    def ignoring(self, columns: Sequence[int]) -> "TrainingData":
        """Return the same data, for a fit that may not read more `columns`."""
        schema = self.schema.ignoring({*self.ignored, *columns})
        return replace(self, schema=schema, encoded=self.encoded.without(schema.ignored), binned=None)

    def only(self, is_kept: np.ndarray) -> "TrainingData":
        """Return the same data, in which the rows outside the mask `is_kept` weigh nothing."""
        return replace(self, target=replace(self.target, rows=self.target.rows.scaled(is_kept)), binned=None)

    def take(self, chosen: np.ndarray) -> "TrainingData":
        """Return the training data of only the rows at the ascending indices `chosen`, without any prebuilt bins."""
        groups, time = self.groups and self.groups.take(chosen), None if self.time is None else self.time[chosen]
        encoded, target = self.encoded.take(chosen), self.target.take(chosen)
        return replace(self, encoded=encoded, binned=None, target=target, groups=groups, time=time)

    def record(self) -> TrainingRecord:
        """Return a `TrainingRecord` with the fields that are known before training, such as the loss and row count."""
        name, direction, groups = self.schema.name, self.constraints.direction, self.constraints.groups
        return TrainingRecord(
            loss=self.loss.name,
            loss_parameters=self.loss.arguments(),
            class_weights=[] if self.class_weights is None else self.class_weights.tolist(),
            n_rows=self.target.rows.n_global_rows,
            offset=self.has_offset,
            late_entry=self.target.entries is not None,
            targets=list(self.targets),
            quantiles=list(self.loss.quantile) if isinstance(self.loss, Quantile) else [],
            notation=self.notation,
            ignored=list(map(name, self.ignored)),
            row_numbers=list(map(name, self.row_numbers)),
            monotone_constraints={name(index): int(direction[index]) for index in np.flatnonzero(direction).tolist()},
            interaction_constraints=sorted(list(map(name, np.flatnonzero(group).tolist())) for group in groups.T),
        )
