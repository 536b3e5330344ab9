"""XGBoost's `train` and `cv`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from fastboost.xgboost.callback import EarlyStopping, EvalsLog, EvaluationMonitor, TrainingCallback
from fastboost.xgboost.core import Booster, DMatrix

Results = Iterable[tuple[str, str, Any]]


def train(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[DMatrix, str]] | None = None,
    obj: Callable[..., Any] | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Callable[..., Any] | None = None,
) -> Booster:
    """Train a booster for `num_boost_round` rounds, after those of any `xgb_model`, as XGBoost's `train` does.

    Examples
    --------
    >>> import fastboost.xgboost as xgb
    >>> rows = xgb.DMatrix([[1], [2], [3], [4]], [1, 1, 5, 5])
    >>> xgb.train({"eta": 0.5}, rows, 50).predict(rows).round(2)
    array([1., 1., 5., 5.], dtype=float32)
    """
    booster = Booster(params, model_file=xgb_model)
    booster._check_names(dtrain)
    is_watched = evals or obj or callbacks or early_stopping_rounds
    if num_boost_round > 0 and not is_watched:  # Nobody hears of the rounds, so one call grows them.
        booster._grow(dtrain, num_boost_round)
        return booster.copy()

    def step(epoch: int) -> Results:
        booster.update(dtrain, epoch, obj)
        return booster._results(evals or (), custom_metric, obj is not None)

    booster._prepare(dtrain, obj is not None)
    listed = _with_usual(callbacks, verbose_eval, False, early_stopping_rounds, maximize)
    model, history = _run(booster, step, num_boost_round, listed)
    if evals_result is not None:
        evals_result.update(history)
    return model.copy()


def _with_usual(
    callbacks: Any, period: int | None, shows_deviation: bool, patience: int | None, maximize: bool | None
) -> list[TrainingCallback]:
    """Return `callbacks` with those that print and that stop early, if they are asked for."""
    monitor = [EvaluationMonitor(period=int(period), show_stdv=shows_deviation)] if period else []
    return [*(callbacks or ()), *monitor, *([EarlyStopping(patience, maximize=maximize)] if patience else [])]


def _run(
    model: Any, step: Callable[[int], Results], n_rounds: int, callbacks: list[TrainingCallback]
) -> tuple[Any, EvalsLog]:
    history: EvalsLog = {}
    for each in callbacks:
        each.before_training(model)
    for epoch in range(n_rounds):
        if any(each.before_iteration(model, epoch, history) for each in callbacks):
            break
        for data, metric, value in step(epoch):
            history.setdefault(data, {}).setdefault(metric, []).append(value)
        if any(each.after_iteration(model, epoch, history) for each in callbacks):
            break
    for each in callbacks:
        model = each.after_training(model)
    return model, history


class _Folds:
    """What callbacks get for the model in cross-validation. Each of `cvfolds` has `bst`, `dtrain` and `dtest`."""

    def __init__(self, cvfolds: list[SimpleNamespace]) -> None:
        self.cvfolds = cvfolds

    def __getattr__(self, name: str) -> Any:
        if name in ("set_param", "set_attr"):
            return lambda *given, **named: [getattr(each.bst, name)(*given, **named) for each in self.cvfolds]
        return getattr(self.cvfolds[0].bst, name)


def cv(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: Any = (),
    obj: Callable[..., Any] | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[..., Any] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Callable[..., Any] | None = None,
) -> Any:
    """Cross-validate as XGBoost's `cv` does, and return each round's results in columns like "test-rmse-mean"."""
    model = _Folds([])
    for trained, held_out in _folds(dtrain, folds, nfold, stratified, shuffle, seed):
        own = dtrain.slice(trained), dtrain.slice(held_out), dict(params) if isinstance(params, Mapping) else params
        training, test, own_params = fpreproc(*own) if fpreproc else own
        model.cvfolds.append(SimpleNamespace(bst=Booster(own_params), dtrain=training, dtest=test))
    if metrics:
        model.set_param("eval_metric", metrics if isinstance(metrics, str) else list(metrics))

    def step(epoch: int) -> Results:
        by_fold = []
        for fold in model.cvfolds:
            fold.bst.update(fold.dtrain, epoch, obj)
            evals = [(fold.dtrain, "train"), (fold.dtest, "test")]
            by_fold.append(fold.bst._results(evals, custom_metric, obj is not None))
        pairs = ((alike[0], [each[2] for each in alike]) for alike in zip(*by_fold, strict=True))
        return [(one[0], one[1], (float(np.mean(values)), float(np.std(values)))) for one, values in pairs]

    listed = _with_usual(callbacks, verbose_eval, show_stdv, early_stopping_rounds, maximize)
    history = _run(model, step, num_boost_round, listed)[1]
    has_stopped = len(next(iter(history["test"].values()))) < num_boost_round and model.attr("best_iteration")
    results = {
        f"{data}-{metric}-{name}": [pair[place] for pair in pairs[: model.best_iteration + 1 if has_stopped else None]]
        for data, own_history in history.items()
        for metric, pairs in own_history.items()
        for place, name in enumerate(("mean", "std"))
    }
    if not (as_pandas and find_spec("pandas")):
        return results
    import pandas as pd

    return pd.DataFrame(results)


def _folds(rows: DMatrix, folds: Any, count: int, is_stratified: bool, shuffles: bool, seed: int) -> Iterable[Any]:
    target = rows._target()
    if folds is None and is_stratified:
        folds = StratifiedKFold(count, shuffle=True, random_state=seed)
    if folds is not None:
        return folds.split(target.y[0], target.y[0]) if hasattr(folds, "split") else folds
    units = target.queries.of_row if target.queries else np.arange(rows.num_row())
    order = np.random.RandomState(seed).permutation(units[-1] + 1) if shuffles else np.arange(units[-1] + 1)
    masks = (np.isin(units, part) for part in np.array_split(order, count))
    return [(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)) for is_held_out in masks]
