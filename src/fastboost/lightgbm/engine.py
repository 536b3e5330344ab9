"""LightGBM's `train` and `cv`."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from fastboost._core.files import replacing
from fastboost._core.vocabularies import LIGHTGBM
from fastboost.lightgbm.basic import Booster, Dataset
from fastboost.lightgbm.callback import CallbackEnv, EarlyStopException, Results, early_stopping, record_evaluation
from fastboost.lightgbm.rules import main_name

Callbacks = Iterable[Callable[[CallbackEnv], Any]] | None


def train(
    params: Mapping[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: Dataset | Sequence[Dataset] | None = None,
    valid_names: str | Sequence[str] | None = None,
    feval: Any = None,
    init_model: Any = None,
    keep_training_booster: bool = False,
    callbacks: Callbacks = None,
) -> Booster:
    """Train a booster for `num_boost_round` rounds, after those of any `init_model`, as LightGBM's `train` does.

    Examples
    --------
    >>> import fastboost.lightgbm as lgb
    >>> rows = lgb.Dataset([[1], [2], [3], [4]], [1, 1, 5, 5])
    >>> lgb.train({"objective": "regression", "min_data_in_leaf": 1}, rows).predict([[4]]).round(2)
    array([5.])
    """
    booster, watches_training = _start(params, train_set, init_model), False
    names = [valid_names] if isinstance(valid_names, str) else list(valid_names or ())
    for index, rows in enumerate([valid_sets] if isinstance(valid_sets, Dataset) else valid_sets or ()):
        if rows is train_set:
            watches_training, booster._train_data_name = True, names[index] if index < len(names) else "training"
        else:
            booster.add_valid(rows, names[index] if index < len(names) else f"valid_{index}")

    def evaluate() -> Results:
        return (booster.eval_train(feval) if watches_training else []) + booster.eval_valid(feval)

    booster.best_iteration, results = _run(booster, [booster], num_boost_round, callbacks, evaluate)
    for data, metric, value, *_ in results:
        booster.best_score.setdefault(data, {})[metric] = value
    if not keep_training_booster:
        booster.free_dataset()._adopt(booster._chosen(None))
    return booster


def _start(params: Mapping[str, Any], rows: Dataset, init_model: Any) -> Booster:
    booster = Booster(params, rows)
    if init_model is not None:
        earlier = init_model if hasattr(init_model, "model_to_string") else Booster(model_file=init_model)
        earlier = earlier if isinstance(earlier, Booster) else Booster(model_str=earlier.model_to_string())
        booster._continue(earlier, rows)
    return booster


def _run(
    model: Any, boosters: list[Booster], n_rounds: int, callbacks: Callbacks, evaluate: Callable[[], Results]
) -> tuple[int, Results]:
    """Grow the `boosters` in step. Return the best number of rounds, or 0 if none was chosen, and the results there."""
    settings, params, first = boosters[0]._settings, dict(boosters[0].params), boosters[0].current_iteration()
    n_rounds = settings["num_iterations"] if "num_iterations" in boosters[0]._params else n_rounds
    if n_rounds <= 0:
        raise ValueError(f"Number of boosting rounds must be greater than 0. Got {n_rounds}.")
    listed, objective = list(callbacks or ()), settings["objective"] if callable(settings["objective"]) else None
    if (patience := settings["early_stopping_round"]) > 0:
        is_verbose, delta = settings["verbosity"] > 0, settings["early_stopping_min_delta"]
        listed.append(early_stopping(patience, settings["first_metric_only"], is_verbose, delta))
    listed.sort(key=lambda each: getattr(each, "order", -1))

    def call(is_before: bool, number: int, results: Results | None) -> None:
        for each in listed:
            if getattr(each, "before_iteration", False) == is_before:
                each(CallbackEnv(model, params, number, first, first + n_rounds, results))

    if not listed and not objective:  # Nobody hears of the rounds, so one compiled call grows them all.
        for booster in boosters:
            booster._grow(booster.train_set, n_rounds)  # type: ignore[arg-type]
        return 0, evaluate()
    for number in range(first, first + n_rounds):
        call(True, number, None)
        for booster in boosters:
            booster.update(fobj=objective)
        try:
            call(False, number, results := evaluate())
        except EarlyStopException as stop:
            return stop.best_iteration + 1, stop.best_score
    return 0, results


class CVBooster:
    """The `boosters` of all folds. Calling a method of theirs on it gives a list of their results."""

    _train_data_name = "train"

    def __init__(self, model_file: str | os.PathLike[str] | None = None) -> None:
        empty: Any = {"boosters": [], "best_iteration": -1}
        stored = json.loads(Path(model_file).read_bytes()) if model_file else empty
        self.boosters = [Booster(model_str=text) for text in stored["boosters"]]
        self.best_iteration: int = stored["best_iteration"]

    def __getattr__(self, name: str) -> Callable[..., list[Any]]:
        if name.startswith("_") or not callable(method := getattr(Booster, name, None)):
            raise AttributeError(f"a CVBooster has no attribute {name!r}")
        return lambda *arguments, **options: [method(each, *arguments, **options) for each in self.boosters]

    def save_model(self, filename: str | os.PathLike[str], **options: Any) -> "CVBooster":
        """Write all the boosters to one JSON file."""
        texts = [each.model_to_string(**options) for each in self.boosters]
        with replacing(filename) as file:
            file.write(json.dumps({"boosters": texts, "best_iteration": self.best_iteration}).encode())
        return self


def cv(
    params: Mapping[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    folds: Any = None,
    nfold: int = 5,
    stratified: bool = True,
    shuffle: bool = True,
    metrics: Any = None,
    feval: Any = None,
    init_model: Any = None,
    fpreproc: Callable[..., Any] | None = None,
    seed: int = 0,
    callbacks: Callbacks = None,
    eval_train_metric: bool = False,
    return_cvbooster: bool = False,
) -> dict[str, Any]:
    """Cross-validate as LightGBM's `cv` does, and return each round's results under keys like "valid l2-mean"."""
    params = train_set.params | dict(params) | ({} if metrics is None else {"metric": metrics})
    model, settings = CVBooster(), LIGHTGBM.read(params, warns=False)
    take, queries = partial(train_set._take, settings=settings), train_set._target().queries
    if folds is None and main_name(settings["objective"]) in ("lambdarank", "rank_xendcg") and queries:
        folds = GroupKFold(nfold)
    elif folds is None:
        splitter = StratifiedKFold if stratified else KFold
        folds = splitter(nfold, shuffle=shuffle, random_state=seed if shuffle else None)
    if hasattr(folds, "split"):
        labels, is_grouped = train_set._target().y[0], not isinstance(folds, KFold | StratifiedKFold)
        folds = folds.split(labels, labels, queries.of_row if queries and is_grouped else None)
    for trained, held_out, *_ in folds:
        own = take(sorted(trained)), take(sorted(held_out)), dict(params)
        training, validation, own_params = fpreproc(*own) if fpreproc else own
        model.boosters.append(_start(own_params, training, init_model).add_valid(validation, "valid"))
        model.boosters[-1]._train_data_name = "train"

    def evaluate() -> Results:
        by_fold = [
            (each.eval_train(feval) if eval_train_metric else []) + each.eval_valid(feval) for each in model.boosters
        ]
        pairs = ((alike[0], [each[2] for each in alike]) for alike in zip(*by_fold, strict=True))
        return [(*one[:2], float(np.mean(values)), one[3], float(np.std(values))) for one, values in pairs]

    history: dict[str, dict[str, list[float]]] = {}
    first = model.boosters[0].current_iteration()
    best, _ = _run(model, model.boosters, num_boost_round, [record_evaluation(history), *(callbacks or ())], evaluate)
    model.best_iteration = best or -1
    for booster in model.boosters:
        booster.best_iteration = model.best_iteration
    end = best - first if best else None
    results = {f"{data} {name}": values[:end] for data, own in history.items() for name, values in own.items()}
    return results | ({"cvbooster": model} if return_cvbooster else {})
