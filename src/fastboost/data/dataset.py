"""A table with its targets, read once and binned once."""

from typing import Any

from fastboost._params import DECLARED, is_auto
from fastboost._sums import Rows
from fastboost._threads import count_threads
from fastboost.data.binned import Binned, bin_matrix
from fastboost.data.examples import Examples, read_examples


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
        DECLARED["max_bins"]["rule"].check("max_bins", max_bins)
        DECLARED["categorical_features"]["rule"].check("categorical_features", categorical_features)
        self._max_bins = DECLARED["max_bins"]["plain"] if is_auto(max_bins) else int(max_bins)
        self._examples = examples = read_examples(X, y, sample_weight, offset, qid, categorical=categorical_features)
        rows = Rows.of(examples.n_rows, examples.weights, n_threads=count_threads(n_jobs))
        self._binned = bin_matrix(examples.matrix, examples.schema.n_categories(), rows, self._max_bins)

    def __repr__(self) -> str:
        return f"<fastboost.Dataset: {self.shape[0]:,} rows, {self.shape[1]:,} columns>"

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return self._examples.n_rows, self._examples.schema.n_columns


def unpack(dataset: Dataset) -> tuple[Examples, Binned, int]:
    """A dataset's rows, their bins, and its `max_bins`."""
    return dataset._examples, dataset._binned, dataset._max_bins
