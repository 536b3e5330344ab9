"""The target of a fit, and how each task makes it from `y`: numbers, classes, labels, relevance grades or durations."""

import os
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fastboost._core import limits
from fastboost._core.caching import cached_property
from fastboost._core.options import Task
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import map_row_blocks
from fastboost.data.arguments import RowValues, as_numbers, read_text
from fastboost.data.examples import Examples
from fastboost.data.read.columns import LabelColumn, NumberColumn, RawColumn, read_array
from fastboost.data.schema.column import sort_labels
from fastboost.data.schema.matching import spelling_groups


@dataclass(frozen=True, eq=False)
class Queries:
    """The grouping of rows into queries, for ranking.

    `of_row` is each row's query. Queries are numbered in order of first appearance, and query q has the rows
    `order[starts[q]:starts[q + 1]]`.
    """

    of_row: np.ndarray  # (rows,) of int32
    order: np.ndarray  # (rows,)
    starts: np.ndarray  # (queries + 1,)

    @classmethod
    def of(cls, ids: np.ndarray) -> "Queries":
        """Group rows by `ids`, which has each row's query id."""
        _, first_rows, codes = np.unique(ids, return_index=True, return_inverse=True)
        of_row = np.argsort(np.argsort(first_rows))[codes].astype(np.int32)
        sizes = np.bincount(of_row)
        if sizes.max(initial=0) > limits.MAX_QUERY_ROWS:
            raise ValueError(f"qid has a query of {sizes.max():,} rows, and the limit is {limits.MAX_QUERY_ROWS:,}")
        return cls(of_row, np.argsort(of_row, kind="stable"), np.append(0, np.cumsum(sizes)))

    @property
    def count(self) -> int:
        """How many queries there are."""
        return len(self.starts) - 1


@dataclass(frozen=True, eq=False)
class Target:
    """What a loss is computed from: `y`, and the rows' weights, offsets and queries.

    `rows` holds the weights, `offset` is added to the raw scores, and `queries` is set only for ranking. What `y` holds
    depends on `kind`:

    - "values": numbers, or one column of class codes. Only in that case is `n_classes` above 0.
    - "labels": a column of 0 and 1 for each label of a multilabel classification.
    - "durations": for survival, the durations, the events, and the entry times if any entry is late.

    Where one of several targets is unknown, `known` is false and `y` has a stand-in.
    """

    y: np.ndarray  # (columns, rows) of float64
    rows: WeightedRows
    offset: np.ndarray | None = None  # (outputs or 1, rows)
    queries: Queries | None = None
    n_classes: int = 0
    kind: Literal["values", "labels", "durations"] = "values"
    known: np.ndarray | None = None  # (columns, rows) of bool

    @property
    def values_per_row(self) -> int:
        """How many rows of regression one row is worth in validation: its classes if there are over two, or else 1."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def entries(self) -> np.ndarray | None:
        """For survival, the time at which each row came under observation; None if all were observed from 0."""
        return self.y[2] if self.kind == "durations" and len(self.y) > 2 else None

    def take(self, chosen: np.ndarray) -> "Target":
        """Return the target of the rows at the ascending indices `chosen`."""
        offset = None if self.offset is None else self.offset.take(chosen, axis=1)
        queries = self.queries and Queries.of(self.queries.of_row[chosen])
        y, known = self.y.take(chosen, axis=1), None if self.known is None else self.known.take(chosen, axis=1)
        return replace(self, y=y, rows=self.rows.take(chosen), offset=offset, queries=queries, known=known)

    def rows_of(self, output: int) -> WeightedRows:
        """Return the rows that count for `output`: those whose target is unknown have a weight of 0."""
        return self.rows if self.known is None else self._known_rows[output]

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean of each output's `values`, (outputs, rows), over the rows that count for it.

        An output with no known target in these rows takes the mean over all of them, and so of its stand-ins.
        """
        counted = (self.rows_of(output) for output in range(len(values)))
        return np.array(
            [(rows if rows.total_weight else self.rows).mean(each) for rows, each in zip(counted, values, strict=True)]
        )

    @cached_property
    def y_with_nan(self) -> np.ndarray:
        """`y` with NaN where it is unknown."""
        return self.y if self.known is None else np.where(self.known, self.y, np.nan)

    @cached_property
    def _known_rows(self) -> list[WeightedRows]:
        assert self.known is not None
        return [self.rows.scaled(each) for each in self.known]

    def weighted(self, weights: np.ndarray | None) -> "Target":
        """Return the same target with other weights."""
        return replace(self, rows=self.rows.weighted(weights))

    def start_scores(self, baseline: np.ndarray) -> np.ndarray:
        """Return the raw scores before the first tree, (outputs, rows): `baseline`, (outputs,), plus the offset."""
        return start_scores(baseline, self.rows.count, self.offset)

    @cached_property
    def query_rows(self) -> WeightedRows:
        """A `WeightedRows` with one entry per query, whose weight is the mean weight of the query's rows."""
        assert self.queries is not None
        weights = self.rows.weights
        if weights is not None:
            weights = np.bincount(self.queries.of_row, weights) / np.diff(self.queries.starts)
        return WeightedRows.of(self.rows.layout.take(self.queries.order[self.queries.starts[:-1]]), weights)


def start_scores(baseline: np.ndarray, n_rows: int, offset: np.ndarray | None) -> np.ndarray:
    """Return the raw scores before the first tree, (outputs, rows): `baseline`, (outputs,), plus any `offset`."""
    scores = baseline[:, None].repeat(n_rows, axis=1)
    if offset is not None:
        if len(offset) not in (1, len(baseline)):
            raise ValueError(f"offset has {len(offset)} columns: give one, or one for each of {len(baseline)} outputs")
        scores += offset
    return scores


def as_classes(column: RawColumn, n_threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of a raw target column, and each row's index into them."""
    if isinstance(column, NumberColumn):
        values, n_rows = column.values, len(column.values)
        if values.dtype.kind == "f" or column.missing is not None:
            as_numbers([column], "y")
        classes = np.unique(np.concatenate(map_row_blocks(lambda rows: np.unique(values[rows]), n_rows, n_threads)))
        codes = np.empty(n_rows, np.intp)
        map_row_blocks(lambda rows: np.copyto(codes[rows], classes.searchsorted(values[rows])), n_rows, n_threads)
    elif isinstance(column, LabelColumn):
        if column.converted:
            raise ValueError(f"y holds {column.converted} labels, which a model cannot return: convert them to text")
        labels = sort_labels(column.counts(), "y")
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"y mixes numbers and text, such as {labels[0]!r} and {labels[-1]!r}: convert it to one")
        places: dict[Any, int] = {label: place for place, label in enumerate(labels)}
        codes = np.array([*(places.get(label, np.nan) for label in column.values), np.nan])[column.codes]
        if n_missing := np.isnan(codes).sum():
            raise ValueError(f"y is missing (None or NaN) in {n_missing:,} of {len(codes):,} rows: drop them")
        classes = np.array(labels, object if labels and isinstance(labels[0], str) else None)
    else:
        raise ValueError("Unknown label type: y holds times; convert them to text or numbers")
    if classes.dtype.kind == "f" and np.any(classes != np.floor(classes)):
        raise ValueError("Unknown label type: y is continuous. Use FastBoostRegressor, or convert the classes to text")
    if len(classes) > limits.MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, and the limit is {limits.MAX_CLASSES:,}: use a regressor")
    return classes, codes.astype(np.intp, copy=False)


def find_classes(examples: Examples, known: np.ndarray | None, n_threads: int, *, is_ordered: bool) -> np.ndarray:
    """Return the sorted classes in `y` on all workers, or the `known` ones of a model that a fit continues from.

    For a multilabel `y`, return the indices of its columns. If `is_ordered`, an ordered categorical sorts them.
    """
    y, orders = examples.values.y, examples.values.orders
    if len(y) > 1:
        return np.arange(len(y))
    if known is not None:
        return known
    classes = as_classes(y[0], n_threads)[0]
    if len(everyone := examples.layout.comm.gather(classes)) > 1:
        classes = as_classes(read_array(np.concatenate([each for each in everyone if len(each)])))[0]
    labels = classes.tolist()
    if len(labels) < 2:
        raise ValueError(f"y has one class, {labels[0]!r}, and a classifier needs at least two")
    if not examples.values.is_categorical and (groups := spelling_groups(labels)):
        one, other = (labels[index] for index in groups[0][:2])
        raise ValueError(
            f"y has the classes {one!r:.40} and {other!r:.40}, which differ only in case or spaces: spell them alike, "
            "or if they do differ, pass y as a categorical"
        )
    if is_ordered and len(orders) > 1:
        raise ValueError(
            "y is an ordered categorical whose order differs between batches: give all the same categories"
        )
    if is_ordered and orders:
        return classes[np.argsort(list(map(orders[0].index, labels)))]
    if is_ordered and len(labels) > 2 and isinstance(labels[0], str):
        if order := _natural_order(labels):
            return classes[order]
        raise ValueError(
            f'loss="ordinal" needs the order of the classes, and y has words with none: {labels!s:.100}. Pass '
            "numbers, or an ordered categorical such as pandas.Categorical(y, [lowest, ..., highest], ordered=True)"
        )
    return classes


def _natural_order(labels: list[str]) -> list[int] | None:
    """Return the indices that put sorted `labels` in order, if that is sure, as for A to C or "stage 1"."""
    stem = os.path.commonprefix(labels)
    # Initials, such as H, L and M, leave gaps in the alphabet. School grades skip only the E.
    letters = "".join(label.removeprefix(stem) for label in labels).upper()
    if len(letters) == len(labels) and (letters in string.ascii_uppercase or letters == "ABCDF"):
        return list(range(len(labels)))
    found = [re.search(r"((?<!\w)-)?[0-9]{1,18}(,[0-9]{3})*(\.[0-9]+)?", label) for label in labels]
    numbers = [float(match[0].replace(",", "")) for match in found if match]
    # Numbers in different units, as in "30 min" and "1 hour", say nothing. Those of a numbered list do.
    units = {re.sub(r"s\b|[\W\d]", "", label) for label in labels}
    is_sure = len(set(numbers)) == len(labels) and (len(units) == 1 or np.all(np.diff(np.sort(numbers)) == 1))
    return np.argsort(numbers).tolist() if is_sure else None


def is_all_nines(value: float) -> bool:
    """Return whether `value` is written as codes for "unknown" are, such as -999 or 99.9."""
    # Seven digits undo the rounding of a float32.
    return any(re.fullmatch(r"-?9+(\.9+)?", f"{value:.{digits}g}") for digits in (7, 15))


def is_far(value: float, low: float, high: float, reach: float) -> bool:
    """Return whether `value` lies `reach` widths outside the range from `low` to `high`, or alone is negative."""
    return max(low - value, value - high) >= reach * (high - low) or value < 0 <= low


def read_target(task: Task, examples: Examples, classes: np.ndarray | None, n_threads: int, title: str) -> Target:
    """Validate the `y` of `examples` for `task`, and return it as a `Target`. `title` names `y` in error messages."""
    values, rows = examples.values, examples.rows(n_threads)
    _check_arguments(task, values, title)
    if classes is not None and len(values.y) == 1:
        return Target(_class_codes(values, classes, title, n_threads), rows, values.offset, n_classes=len(classes))
    columns = read_text(values.y, examples.notation.for_target(), rows.comm, title)
    y, known = as_numbers(columns, title, allows_nan=len(columns) > 1), None
    if len(y) > 1 and rows.count_where(np.isnan(y)):
        y, known = _with_stand_ins(y, rows, is_labels=classes is not None), ~np.isnan(y)
    if classes is not None and rows.count_where((y != 0) & (y != 1)):
        raise ValueError(f"{title} should be a 1d array of classes, or for several labels a matrix of 0 and 1")
    queries = Queries.of(values.qid.codes) if values.qid else None
    if queries and not rows.has_weight.all():  # A row without weight is a query of its own, and so in no ranked pair.
        queries = Queries.of(np.where(rows.has_weight, queries.of_row, -1 - np.arange(rows.count)))
    if values.event is not None:
        return survival_target(y, values, rows, title)
    return Target(y, rows, values.offset, queries, kind="values" if classes is None else "labels", known=known)


def _with_stand_ins(y: np.ndarray, rows: WeightedRows, *, is_labels: bool) -> np.ndarray:
    """Return `y` with each NaN replaced by a value that any loss allows: 0 for a label, or its column's median."""
    filled = np.nan_to_num(y)
    for column, is_known in zip(() if is_labels else filled, ~np.isnan(y), strict=False):
        column[~is_known] = rows.weighted(1.0 * is_known).quantile(column, 0.5) if rows.count_where(is_known) else 1
    return filled


def survival_target(durations: np.ndarray, values: RowValues, rows: WeightedRows, title: str) -> Target:
    """Return the target of `durations`, (1, rows), with the events of `values`, and their entries if any is late."""
    assert values.event is not None
    y = np.vstack([durations, values.event])
    if values.entry is not None and rows.count_where(values.entry > 0):
        if n_late := rows.count_where(values.entry > y[0]):
            raise ValueError(
                f"entry is later than {title} in {n_late:,} rows: count both from the same origin, such as birth, so "
                f"that {title} is the time of the event or of censoring, and not the time since entry"
            )
        y = np.vstack([y, values.entry])
        if rows.count_where(is_never_at_risk := (values.entry == y[0]) & (values.entry > 0)):
            rows = rows.scaled(~is_never_at_risk)
            if not rows.total_weight:
                raise ValueError(f"entry equals {title} in every row, so no row was ever at risk: check entry")
    return Target(y, rows, values.offset, kind="durations")


def _check_arguments(task: Task, values: RowValues, title: str) -> None:
    """Check that `qid` and `event` are given exactly when `task` needs them, and that `y` then has one column."""
    if task in ("ranking", "survival") and len(values.y) > 1:
        raise ValueError(f"{title} should be a 1d array for {task}, but has {len(values.y)} columns")
    if (task == "ranking") != (values.qid is not None):
        raise ValueError("qid, each row's query, is needed by FastBoostRanker and taken by no other estimator")
    if values.entry is not None and task != "survival":
        raise ValueError("entry is taken by FastBoostSurvival alone: remove it")
    if (task == "survival") != (values.event is not None):
        raise ValueError(
            f"event, whether each duration in {title} ended in the event, is needed by FastBoostSurvival and taken by "
            "no other estimator"
        )


def _class_codes(values: RowValues, classes: np.ndarray, title: str, n_threads: int) -> np.ndarray:
    """Return each row's index in `classes`, as (1, rows) of float64. Raise `ValueError` for an unknown class."""
    own, codes = as_classes(values.y[0], n_threads)
    places = {label: place for place, label in enumerate(classes.tolist())}
    if unknown := [label for label in own.tolist() if label not in places]:
        raise ValueError(f"{title} has the class {unknown[0]!r}, which is not among those of the model")
    return np.array([places[label] for label in own.tolist()], np.float64)[codes][None]


def weigh_classes(
    target: Target, classes: np.ndarray | None, class_weight: Mapping[Any, float] | str | None
) -> np.ndarray | None:
    """Return a weight for each of `classes`, from the option `class_weight`: a dict or "balanced". None gives None."""
    if class_weight is None:
        return None
    if classes is None or not target.n_classes:
        raise ValueError("class_weight applies to FastBoostClassifier alone, with one class a row: use sample_weight")
    if not isinstance(class_weight, Mapping):
        _, weights = target.rows.group_totals(target.y[0], target.y[0].astype(np.int32), len(classes))
        return np.divide(target.rows.total_weight / len(classes), weights, out=np.ones_like(weights), where=weights > 0)
    labels = classes.tolist()
    for label, weight in class_weight.items():
        # A cross-validation fold may lack a class, so an unknown label is allowed if every class here has a weight.
        if label not in labels and not set(labels) <= set(class_weight):
            raise ValueError(f"class_weight has {label!r}, which is not one of the classes {labels[:20]}")
        if not isinstance(weight, int | float | np.number) or not 0 <= weight < 1e100:
            raise ValueError(f"class_weight must be numbers from 0 up, but has {weight!r} for {label!r}")
    return np.array([class_weight.get(label, 1) for label in labels], np.float64)


def with_class_weights(target: Target, class_weights: np.ndarray | None) -> Target:
    """Return `target` with each row's weight multiplied by its class's entry in `class_weights`, if those are given."""
    if class_weights is None:
        return target
    target = replace(target, rows=target.rows.scaled(class_weights[target.y[0].astype(np.intp)]))
    if not target.rows.total_weight:
        raise ValueError("class_weight leaves every row with a weight of zero")
    return target
