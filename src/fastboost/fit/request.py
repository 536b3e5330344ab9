"""The arguments of `fit`, brought into one form before any row is read."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.lazy import is_lazy
from fastboost._core.options import Options, Task
from fastboost._core.threads import count_threads
from fastboost.boosting.training_data import TrainingData
from fastboost.data.dataset import Dataset, unpack
from fastboost.data.matrix import StreamedMatrix
from fastboost.data.read.columns import as_labels
from fastboost.data.read.tables import FIELDS, ROW_ARGUMENTS, Batch, Batches
from fastboost.fit.clock import Clock
from fastboost.fit.folds import Split
from fastboost.fit.replay import ReplayLog
from fastboost.model.model_data import ModelData


@dataclass(frozen=True)
class FitRequest:
    """The arguments of one call of `fit` in a uniform form, and the means with which this process is to run it."""

    task: Task
    options: Options
    earlier: ModelData | None  # The fit goes on from this model.
    sources: Sequence[Batches | Dataset] = ()  # The training rows come first, and then each item of `eval_set`.
    n_threads: int = 1
    started: float = field(default_factory=time.monotonic)  # The time budget counts from this moment.
    log: ReplayLog | None = None  # A fit on several workers restarts from it.
    check_cancelled: Callable[[], None] | None = None  # On a cluster, it raises once the client has given up.

    def clock_for(self, data: TrainingData) -> Clock:
        """Return the clock of this fit, for the workers that hold `data`."""
        return Clock(time.monotonic, self.started, self.options.time_budget, data.target.rows.comm, self.log)

    def in_this_process(self, tables: Sequence[Batch]) -> "FitRequest":
        """Return the request for a fit here to `tables`: the training table, and then each item of `eval_set`."""
        options = _with_bins_of(tables[0].X, self.options) if isinstance(tables[0].X, Dataset) else self.options
        return replace(
            self, options=options, sources=list(map(_source, tables)), n_threads=count_threads(options.n_jobs)
        )


def list_eval_sets(eval_set: Any, task: Task, options: Options) -> list[Batch]:
    """Validate `eval_set`, and return each of its items, whether a tuple, a dict or a Dataset, as a `Batch`."""
    names = ["X", "y", *{"ranking": ["qid"], "survival": ["event"]}.get(task, [])]
    form = f"({', '.join(names)})"
    if eval_set is None:
        return []
    if not isinstance(eval_set, list | tuple) or not all(
        isinstance(item, Dataset | tuple | list | dict) for item in eval_set
    ):
        raise TypeError(f"eval_set must be a list of {form} tuples or of Datasets, as in eval_set=[{form}]")
    if eval_set and options.is_set("validation_fraction"):
        raise ValueError("validation_fraction has no effect with an eval_set: remove one of them")
    if eval_set and options.is_set("cv"):
        raise ValueError("cv has no effect with an eval_set: remove one of them")
    listed = []
    for index, item in enumerate(eval_set):
        if isinstance(item, Dataset):
            listed.append(Batch(item))
        elif isinstance(item, dict) and {"X", "y"} <= set(item) <= set(FIELDS):
            listed.append(Batch(**item))
        elif not isinstance(item, dict) and len(item) in (len(names), 3 if task == "ranking" else 2):
            listed.append(Batch(**dict(zip(names, item, strict=False))))
        else:
            raise ValueError(f"eval_set[{index}] must be {form}, a Dataset, or a dict with keys among {FIELDS}")
    return listed


def list_splits(cv: Any, table: Batch) -> list[Split]:
    """Expand `cv`, a scikit-learn splitter or an iterable, into a list of (training, held-out) row indices."""
    X, y, groups = table.X, table.y, table.groups
    if isinstance(X, Dataset):
        examples = unpack(X)[0]
        X, y = examples.encoded.matrix, as_labels(examples.values.y[0]).codes
        groups = examples.values.groups and examples.values.groups.codes
    if is_lazy(X) or isinstance(X, StreamedMatrix):
        raise ValueError(
            "cv as a splitter or as pairs needs the rows in memory: streamed or on Dask, give a number of folds"
        )
    if hasattr(cv, "split"):
        rows = np.empty((len(y), 0)) if isinstance(X, Mapping) else X  # `len` of a dict would count its columns.
        cv = cv.split(rows, y, groups)
    splits = list(itertools.islice(cv, limits.MAX_FOLDS + 1))
    if not splits:
        raise ValueError("cv gives no fold. A generator is used up by one fit: pass a list of it, or the splitter")
    if len(splits) > limits.MAX_FOLDS:
        raise ValueError(f"cv has more than {limits.MAX_FOLDS} folds, which all train at once: use fewer")
    return splits


def _source(table: Batch) -> Batches | Dataset:
    if not isinstance(table.X, Dataset):
        return Batches.whole(table)
    for name in ROW_ARGUMENTS:
        if getattr(table, name) is not None:
            raise ValueError(f"a Dataset holds its own {name}: pass it to Dataset(), and not to fit()")
    return table.X


def _with_bins_of(dataset: Dataset, options: Options) -> Options:
    """Return `options` with the `max_bins` that `dataset` was binned with. Raise `ValueError` if they conflict."""
    max_bins = unpack(dataset)[2]
    if options.tree_method == "exact":
        raise ValueError('tree_method="exact" cannot use a Dataset, which is binned: pass the table itself')
    if options.is_set("max_bins") and options.max_bins != max_bins:
        raise ValueError(f"max_bins={options.max_bins}, but the Dataset was binned with {max_bins}: set it there")
    return options.filled(max_bins=max_bins)
