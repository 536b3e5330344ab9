"""Prediction and SHAP beside the rivals, on one thread."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from benchmarks import contestants, report
from benchmarks.contestants import Task
from benchmarks.measure import best_time
from benchmarks.suite.tables import dense, synthetic

REPEATS = 3
HEADER = ["rival", "fastboost, ms", "the rival, ms", "speed-up"]


def _line(title: str, ours: Callable[[], Any], rivals: Mapping[str, Callable[[], Any]]) -> None:
    calls = {"fastboost": ours, **rivals}
    turns = [{name: best_time(call)[0] for name, call in calls.items()} for _ in range(REPEATS)]
    best = {name: min(turn[name] for turn in turns) for name in calls}
    for name in rivals:
        times = [report.figure(best[each] * 1e3) for each in ("fastboost", name)]
        report.row([title, name, *times, f"{best[name] / best['fastboost']:.1f}×"])


def compare_predictions() -> None:
    import fastboost as fb

    data, task, X = synthetic(dense, 50_000, 32), Task("log_loss"), dense(200_000, 32, seed=1)[0]
    ours = contestants.fastboost(task, data, 1).model_
    symmetric = contestants.fastboost(Task("log_loss", ours={"grow_policy": "symmetric"}), data, 1).model_
    xgboost, lightgbm = contestants.xgboost(task, data, 1).get_booster(), contestants.lightgbm(task, data, 1).booster_
    catboost = contestants.catboost(task, data, 1)
    rivals = {"XGBoost": partial(xgboost.inplace_predict, X)}
    if find_spec("daal4py"):
        import daal4py

        daal4py.daalinit(1)
        rivals["oneDAL"] = partial(daal4py.mb.convert_model(xgboost).predict_proba, X)

    report.table(["100 trees of depth 8", *HEADER], [])
    _line("200,000 rows", partial(ours.predict_proba, X, n_jobs=1), rivals)
    _line("the same, XGBoost's model imported", partial(fb.from_xgboost(xgboost).predict_proba, X, n_jobs=1), rivals)
    _line(
        "the same, symmetric trees",
        partial(symmetric.predict_proba, X, n_jobs=1),
        {"CatBoost": partial(catboost.predict_proba, X, thread_count=1)},
    )
    _line("one row", partial(ours.predict, X[:1]), {"LightGBM": partial(lightgbm.predict, X[:1], num_threads=1)})


def compare_explanations() -> None:
    import xgboost

    import fastboost as fb

    data = synthetic(dense, 50_000, 32)
    report.table(["SHAP, 100 trees", *HEADER], [])
    for title, task, n_rows in (
        ("depth 6", Task("log_loss", depth=6), 20_000),
        ("255 leaves", Task("log_loss", None, 255), 2000),
    ):
        booster = contestants.xgboost(task, data, 1).get_booster()
        model = fb.from_xgboost(booster)
        for X in (data.X_test[:n_rows], data.X_test[:1]):

            def theirs(booster: Any = booster, X: Any = X) -> Any:
                return booster.predict(xgboost.DMatrix(X, nthread=1), pred_contribs=True)

            _line(f"{title}, {len(X):,} row(s)", partial(fb.shap_values, model, X, n_jobs=1), {"XGBoost": theirs})
