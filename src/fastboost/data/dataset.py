"""A table with its targets, read once and binned once."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from fastboost._params import DECLARED, FUNCTION, NONE, PATH, integer, is_auto
from fastboost._threads import count_threads
from fastboost.data import sources
from fastboost.data.batches import Batch, Batches, read_batches
from fastboost.data.binned import Binned, bin_matrix
from fastboost.data.examples import Examples, read_examples
from fastboost.data.streamed import Storage

PAGE_BYTES = 2**25


class Dataset:
    """A table that is binned once, for many fits: pass it to `fit` as `X`, or in `eval_set`.

    The arguments are those of `fit` and of the estimators. An array of floats is not copied, so leave it unchanged.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        qid: Any = None,
        max_bins: Any = "auto",
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._bin(partial(read_examples, X, y, sample_weight, offset, qid), max_bins, categorical_features, n_jobs)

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
        **options: Any,
    ) -> "Dataset":
        """Stream Parquet files: a path, a folder, a pattern or a list of those. The rows are never all in memory.

        `target`, `sample_weight`, `offset` and `qid` name columns. The features are `columns`, or else all the others.
        The `options` are `max_bins`, `categorical_features`, `n_jobs`, `folder` and `page_bytes`, as in `from_batches`.
        """
        roles = _roles(target, sample_weight, offset, qid)
        return cls._stream(partial(sources.read_files, sources.find_files(paths), roles, columns), **options)

    @classmethod
    def from_batches(
        cls,
        make_iterator: Callable[[], Iterable[Any]],
        target: str | list[str] | None = None,
        *,
        sample_weight: str | None = None,
        offset: str | None = None,
        qid: str | None = None,
        **options: Any,
    ) -> "Dataset":
        """Stream batches of rows. `make_iterator` is called once for each pass, and must repeat its batches.

        A batch is `(X, y)`, `(X, y, sample_weight)` or a dict of `fit`'s arguments; or, if `target` names a column, a
        frame. The `options` are `max_bins`, `categorical_features` and `n_jobs` as for a Dataset; `folder`, where the
        binned rows are kept, by default the system's temporary one; and `page_bytes`, how much of them is in memory.
        """
        FUNCTION.check("make_iterator", make_iterator)
        return cls._stream(
            partial(sources.read_iterator, make_iterator, _roles(target, sample_weight, offset, qid)), **options
        )

    def __repr__(self) -> str:
        return f"<fastboost.Dataset: {self.shape[0]:,} rows, {self.shape[1]:,} columns>"

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return self._examples.n_rows, self._examples.schema.n_columns

    @classmethod
    def _stream(
        cls,
        read: Callable[[], Iterable[Batch]],
        *,
        max_bins: Any = "auto",
        categorical_features: Any = None,
        n_jobs: int | None = None,
        folder: str | os.PathLike[str] | None = None,
        page_bytes: int = PAGE_BYTES,
    ) -> "Dataset":
        (PATH | NONE).check("folder", folder)
        integer(1024, 2**40).check("page_bytes", page_bytes)
        if folder is not None and not os.path.isdir(folder):
            raise FileNotFoundError(f"folder={os.fspath(folder)!r} does not exist: create it")
        dataset, batches = cls.__new__(cls), Batches(read, storage=Storage(folder, page_bytes))
        dataset._bin(partial(read_batches, batches), max_bins, categorical_features, n_jobs)
        return dataset

    def _bin(self, read: Callable[..., Examples], max_bins: Any, categorical: Any, n_jobs: int | None) -> None:
        DECLARED["max_bins"]["rule"].check("max_bins", max_bins)
        DECLARED["categorical_features"]["rule"].check("categorical_features", categorical)
        self._max_bins = DECLARED["max_bins"]["plain"] if is_auto(max_bins) else int(max_bins)
        n_threads = count_threads(n_jobs)
        self._examples = examples = read(categorical=categorical)
        self._binned = bin_matrix(
            examples.matrix, examples.schema.n_categories(), examples.rows(n_threads), self._max_bins
        )


def unpack(dataset: Dataset) -> tuple[Examples, Binned, int]:
    """A dataset's rows, their bins, and its `max_bins`."""
    return dataset._examples, dataset._binned, dataset._max_bins


def _roles(*names: Any) -> sources.Roles:
    return {role: name for role, name in zip(sources.FIELDS[1:], names, strict=True) if name is not None}
