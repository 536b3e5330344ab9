"""A fit to make, and the fresh rows that judge it."""

import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

import fastboost as fb
from benchmarks.trials.losses import ROW_LOSSES

Task = Literal["regression", "classification", "ranking"]
ESTIMATORS = {
    "regression": fb.FastBoostRegressor,
    "classification": fb.FastBoostClassifier,
    "ranking": fb.FastBoostRanker,
}


def keyed_random(*keys: object) -> np.random.Generator:
    """Return a generator that depends on `keys` alone, so that a new draw elsewhere does not shift this one."""
    return np.random.default_rng([zlib.crc32(str(key).encode()) for key in keys])


@dataclass(frozen=True)
class Rows:
    """A table, its target, and the other arguments of `fit` that have a value for each row.

    Classes are numbered from 0. The rows of a query or a group are adjacent, and all have the same number of rows.
    """

    X: pd.DataFrame
    y: np.ndarray | pd.Series
    arguments: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.X)

    def take(self, positions: np.ndarray) -> "Rows":
        arguments = {name: values[positions] for name, values in self.arguments.items()}
        return Rows(self.X.iloc[positions].reset_index(drop=True), self.y[positions], arguments)

    def with_columns(self, /, **columns: Any) -> Self:
        X = self.X.copy()
        for name, values in columns.items():  # `assign` cannot take a column called "self".
            X[name] = values
        return replace(self, X=X)

    def with_arguments(self, **arguments: np.ndarray) -> Self:
        return replace(self, arguments=self.arguments | arguments)

    def only(self, *names: str) -> dict[str, np.ndarray]:
        """Return those of the named arguments that these rows have."""
        return {name: self.arguments[name] for name in names if name in self.arguments}

    @property
    def unit_size(self) -> int:
        """The number of rows in an independent unit, which is a query, a group or a single row."""
        units = self.arguments.get("qid", self.arguments.get("groups"))
        return 1 if units is None else len(self) // len(np.unique(units))


def fit_fastboost(trial: "Trial", seed: int) -> Any:
    """Make the trial's fit, on one thread."""

    def fit(rows: Rows, **more: Any) -> Any:
        estimator = ESTIMATORS[trial.task](loss=trial.loss, random_state=seed, n_jobs=1, verbose=False, **trial.options)
        return estimator.fit(rows.X, rows.y, **rows.arguments, **more)

    if trial.is_update:
        return fit(trial.train, init_model=fit(trial.spare))
    tables = [getattr(trial, name) for name in trial.eval_sets]
    eval_set = [{"X": rows.X, "y": rows.y, **rows.only("sample_weight", "offset", "qid")} for rows in tables]
    return fit(trial.train, eval_set=eval_set or None)


class Fit(NamedTuple):
    model: Any
    cpu_seconds: float


@dataclass(frozen=True)
class Trial:
    """What to fit, on which rows. A check varies it with `dataclasses.replace`, and compares the two.

    `train`, `fresh` and `spare` are rows of one process; a real table has none to spare. `eval_sets` names those of
    them that are passed as `eval_set`. An update goes on from a model of the spare rows. In a real table's
    `other_splits`, each of these training rows is fresh once.
    """

    name: str
    description: str
    task: Task
    loss: str
    train: Rows
    fresh: Rows
    spare: Rows | None = None
    options: dict[str, Any] = field(default_factory=dict)
    eval_sets: tuple[str, ...] = ()
    is_update: bool = False
    other_splits: tuple["Trial", ...] = ()
    fitter: Callable[["Trial", int], Any] = fit_fastboost
    _fits: dict[int, Fit] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_automatic(self) -> bool:
        return "n_estimators" not in self.options

    @property
    def holds_out_at_random(self) -> bool:
        """Whether the automatic mode fits from scratch, and is told nothing about how to validate."""
        return self.is_automatic and not (self.eval_sets or self.is_update or self.train.only("groups", "time"))

    @property
    def model(self) -> Any:
        return self.fit().model

    def fit(self, seed: int = 0) -> Fit:
        if seed not in self._fits:
            started = time.process_time()
            self._fits[seed] = Fit(self.fitter(self, seed), time.process_time() - started)
        return self._fits[seed]

    def with_rows(self, change: Callable[[Rows], Rows]) -> Self:
        """Return this trial with the same change made to all its sets of rows."""
        return replace(self, train=change(self.train), fresh=change(self.fresh), spare=change(self.spare))

    def with_options(self, **options: Any) -> Self:
        return replace(self, options=self.options | options)

    def predict(self, rows: Rows, seed: int = 0) -> np.ndarray:
        """Return the model's predictions, or a classifier's probabilities."""
        model = self.fit(seed).model
        method = model.predict_proba if self.task == "classification" else model.predict
        return method(rows.X, **rows.only("offset"))

    def losses_of(self, predicted: np.ndarray) -> np.ndarray:
        """Return the loss of these predictions for each independent unit of the fresh rows."""
        return (
            ROW_LOSSES[self.loss](self.fresh.y, predicted).reshape(len(self.fresh) // self.fresh.unit_size, -1).mean(1)
        )

    def losses(self, seed: int = 0) -> np.ndarray:
        return self.losses_of(self.predict(self.fresh, seed))
