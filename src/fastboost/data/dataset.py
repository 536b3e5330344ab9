"""`Dataset`: a table and its targets, read and binned once for use in many fits."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from fastboost._core.hints import with_keyword_hints
from fastboost._core.options import DECLARED, Columns
from fastboost._core.rules import FUNCTION, NONE, PATH, Auto, integer, is_auto, is_sequence
from fastboost._core.threads import count_threads
from fastboost.data.bins import Binned, bin_matrix
from fastboost.data.examples import Declarations, Examples, read_examples
from fastboost.data.matrix import Storage, StreamedMatrix
from fastboost.data.pooling import find_pooling
from fastboost.data.read.parquet import parquet_reader
from fastboost.data.read.periods import with_period_types
from fastboost.data.read.tables import FIELDS, ROW_ARGUMENTS, Batch, Batches, RawTable, blaming, open_table

PAGE_BYTES = 2**25
Roles = Mapping[str, list[str]]  # This maps an argument of `fit`, such as "y", to the columns that hold it.


class Dataset:
    """A table that is binned once, for many fits: pass it to `fit` as `X`, or in `eval_set`.

    Parameters
    ----------
    X, y, sample_weight, offset, qid, groups, time, event, entry : table and arrays
        As for `fit`. An array of floats is not copied, so leave it unchanged.
    max_bins, categorical_features, text_features, n_jobs : optional
        As for the estimators.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> rows = fb.Dataset(X, y)
    >>> [fb.FastBoostRegressor(n_estimators=n).fit(rows).n_estimators_ for n in (5, 10)]
    [5, 10]
    """

    @with_keyword_hints
    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        qid: Any = None,
        groups: Any = None,
        time: Any = None,
        event: Any = None,
        entry: Any = None,
        max_bins: int | Auto = "auto",
        categorical_features: Columns | None = None,
        text_features: Columns | None = None,
        n_jobs: int | None = None,
    ) -> None:
        batch = Batch(X, y, sample_weight, offset, qid, groups, time, event, entry)
        self._bin(Batches.whole(batch), max_bins, Declarations(categorical_features, text_features), n_jobs)

    @classmethod
    def from_parquet(
        cls,
        paths: Any,
        target: str | list[str],
        *,
        columns: list[str] | None = None,
        sample_weight: str | None = None,
        offset: str | None = None,
        qid: str | None = None,
        groups: str | None = None,
        time: str | None = None,
        event: str | None = None,
        entry: str | None = None,
        **options: Any,
    ) -> "Dataset":
        """Build a Dataset by streaming Parquet files. The rows are never all in memory.

        Parameters
        ----------
        paths : path, list or pyarrow.dataset.Dataset
            A file, a folder, a pattern, a URI that PyArrow knows, or a list of those. A folder may be a Delta or an
            Iceberg table, which needs the extra `delta` or `iceberg`.
        target : str or list of str
            The column or columns to predict.
        columns : list of str, optional
            The features. The default is every column that has no other role.
        sample_weight, offset, qid, groups, time, event, entry : str, optional
            The columns to use as these arguments of `fit`. Of these, only the `time` column is also a feature.
        **options
            As for `from_batches`.

        Returns
        -------
        Dataset
            The table, binned on disk.
        """
        roles = _roles(target, sample_weight, offset, qid, groups, time, event, entry)
        read = parquet_reader(paths, columns, _role_columns(roles))
        split = partial(_split, roles=roles, is_time_a_feature=columns is None or time in columns)
        return cls._stream(lambda: starmap(split, read()), True, **options)

    @classmethod
    def from_batches(
        cls,
        make_iterator: Callable[[], Iterable[Any]],
        target: str | list[str] | None = None,
        *,
        sample_weight: str | None = None,
        offset: str | None = None,
        qid: str | None = None,
        groups: str | None = None,
        time: str | None = None,
        event: str | None = None,
        entry: str | None = None,
        **options: Any,
    ) -> "Dataset":
        """Build a Dataset by streaming batches of rows from an iterator.

        Parameters
        ----------
        make_iterator : callable
            Returns an iterator of batches. It is called once for each pass over the data, and must give the same
            batches every time. A batch is `(X, y)`, `(X, y, sample_weight)` or a dict of `fit`'s arguments; or, if
            `target` names a column, a frame.
        target, sample_weight, offset, qid, groups, time, event, entry : str, optional
            The frames' columns to use as these arguments of `fit`. Of these, only the `time` column is also a feature.
        **options
            `max_bins`, `categorical_features`, `text_features` and `n_jobs` as for a Dataset; `folder`, where the
            binned rows are stored, by default the system's temporary folder; and `page_bytes`, the size of one page
            of binned rows, which is how much of them is in memory at a time.

        Returns
        -------
        Dataset
            The table, binned on disk.
        """
        FUNCTION.check("make_iterator", make_iterator)
        roles = _roles(target, sample_weight, offset, qid, groups, time, event, entry)
        return cls._stream(partial(_read_iterator, make_iterator, roles), False, **options)

    def __repr__(self) -> str:
        return f"<fastboost.Dataset: {self.shape[0]:,} rows, {self.shape[1]:,} columns>"

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._examples.layout.count, self._examples.schema.n_columns

    @classmethod
    def _stream(
        cls,
        read: Callable[[], Iterable[Batch]],
        is_typed: bool,
        /,
        *,
        max_bins: int | Auto = "auto",
        categorical_features: Columns | None = None,
        text_features: Columns | None = None,
        n_jobs: int | None = None,
        folder: str | os.PathLike[str] | None = None,
        page_bytes: int = PAGE_BYTES,
    ) -> "Dataset":
        (PATH | NONE).check("folder", folder)
        integer(1024, 2**40).check("page_bytes", page_bytes)
        if folder is not None and not os.path.isdir(folder):
            raise FileNotFoundError(f"folder={os.fspath(folder)!r} does not exist: create it")
        dataset, batches = cls.__new__(cls), Batches(read, storage=Storage(folder, page_bytes), is_typed=is_typed)
        dataset._bin(batches, max_bins, Declarations(categorical_features, text_features), n_jobs)
        return dataset

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._examples.encoded.matrix, StreamedMatrix):
            raise TypeError(
                "a streamed Dataset cannot be pickled, as its pages are in a file: make it where it is used"
            )
        return self.__dict__

    def _bin(self, batches: Batches, max_bins: int | Auto, declared: Declarations, n_jobs: int | None) -> None:
        DECLARED["max_bins"].rule.check("max_bins", max_bins)
        DECLARED["categorical_features"].rule.check("categorical_features", declared.categorical)
        DECLARED["text_features"].rule.check("text_features", declared.text)
        self._max_bins = DECLARED["max_bins"].plain if is_auto(max_bins) else int(max_bins)
        n_threads = count_threads(n_jobs)
        # As an evaluation set or an update, the table needs all its values. The bins serve a fresh fit.
        self._examples = examples = read_examples(batches, declared, None, n_threads)
        if any(column.has_many_levels for column in examples.schema.special.values()):
            examples = examples.spooled()  # Pooling takes several passes. The copy is dropped once the rows are binned.
        pool = find_pooling(examples, n_threads)
        self._pooled, ready = pool(self._examples), pool(examples)
        binned = bin_matrix(ready.encoded.matrix, ready.schema.n_categories(), ready.rows(n_threads), self._max_bins)
        self._binned = replace(binned, matrix=self._pooled.encoded.matrix)


def unpack(dataset: Dataset) -> tuple[Examples, Binned, int]:
    """Return a dataset's encoded table, the bins of its `pooled_examples` and its `max_bins`."""
    return dataset._examples, dataset._binned, dataset._max_bins


def pooled_examples(dataset: Dataset) -> Examples:
    """Return a dataset's table as a fresh fit of all its columns reads it."""
    return dataset._pooled


def _roles(*names: Any) -> Roles:
    given = {role: name for role, name in zip(ROW_ARGUMENTS, names, strict=True) if name is not None}
    return {role: list(name) if is_sequence(name) else [name] for role, name in given.items()}


def _read_iterator(make_iterator: Callable[[], Iterable[Any]], roles: Roles) -> Iterator[Batch]:
    """Yield each item as a `Batch`. It is a frame with the columns in `roles`, or else the arguments of `fit`."""
    for number, item in enumerate(make_iterator()):
        title = f"batch {number}"
        if roles:
            yield _split(title, item, roles, is_time_a_feature=True)
        elif isinstance(item, tuple | list) and len(item) in (2, 3):
            yield replace(Batch(*item), title=title)
        elif isinstance(item, Mapping) and {"X", "y"} <= set(item) <= set(FIELDS):
            yield Batch(**item, title=title)
        else:
            raise TypeError(
                f"{title} must be (X, y), (X, y, sample_weight), a dict of {FIELDS}, or a frame with target="
            )


def _role_columns(roles: Roles) -> list[str]:
    return [name for names in roles.values() for name in names]


def _split(title: str, frame: Any, roles: Roles, *, is_time_a_feature: bool) -> Batch:
    """Split `frame` into a `Batch` called `title`. The columns in `roles` become arguments, and the others features."""
    hidden = _role_columns({role: names for role, names in roles.items() if not (role == "time" and is_time_a_feature)})
    with blaming(title):
        table = open_table(frame := with_period_types(frame))
        labels = table.labels or ()
        if absent := [name for name in _role_columns(roles) if name not in labels]:
            raise ValueError(f"it has no column {absent[0]!r}")
        arguments: dict[str, Any] = {
            role: np.column_stack([frame[name] for name in names]) if len(names) != 1 else frame[names[0]]
            for role, names in roles.items()
        }
    kept = [place for place, label in enumerate(labels) if label not in hidden]
    X = RawTable(table.n_rows, len(kept), [labels[place] for place in kept], lambda index: table.reader(kept[index]))
    targets = roles.get("y", [])
    are_named = len(targets) > 1 and all(isinstance(name, str) for name in targets)
    return Batch(X, title=title, targets=tuple(targets) if are_named else (), **arguments)
