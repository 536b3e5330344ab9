"""The crossed benchmark's cases, each beside the fastest rival or a stated baseline, on one thread.

python -m benchmarks.corners [--seed N] [WORD ...]

The rivals get what their users would make of the table, and the time for that counts. They have as many trees and
leaves as our model. A ratio is our time over the allowed one, so a corner has a ratio above 1.
"""

import argparse
import json
import pickle
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse, stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss

import fastboost as fb
from benchmarks import report
from benchmarks.suite import crossed
from benchmarks.suite.crossed import Case, scratch
from benchmarks.suite.tables import scattered

Call = Callable[[], Any]
Baselines = dict[str, tuple[float, Call]]  # Each has the multiple of its time that is allowed.

MIN_SECONDS = 0.001  # A quicker case is no corner.
SECONDS_EACH = 0.2
MAX_SHAP_ROWS = 2000  # The rivals would take minutes for more, so their time is scaled up.
SCRIPT = """import sys, lightgbm, pandas
rows = pandas.read_csv(sys.argv[2]).apply(lambda x: x if x.dtype.kind == "f" else x.factorize()[0])
predictions = lightgbm.Booster(model_file=sys.argv[1]).predict(rows, predict_disable_shape_check=True)
pandas.Series(predictions).to_csv(sys.argv[3])"""


class Rivals:
    """LightGBM and XGBoost, fitted to the table that `crossed.fitted` uses."""

    def __init__(self, kind: str, n_columns: int, model: str) -> None:
        self.kind, self.special = kind, crossed.special_columns(kind, n_columns)
        frame, y = crossed.make_table(kind, crossed.TRAINING_ROWS, n_columns, 0)
        self.names, self.levels = (
            list(frame),
            {name: pd.Index(frame[name].astype(str).unique()) for name in self.special},
        )
        self.words = TfidfVectorizer(max_features=300).fit(frame[self.special[0]]) if kind == "text" else None
        self.X, trees = self.prepared(frame), fb.tree_table(crossed.fitted(kind, n_columns, model))
        self.n_trees = len(np.unique(trees["tree"]))
        n_leaves, share = max(2, (len(trees["tree"]) // self.n_trees + 1) // 2), min(1, 30 / n_columns)
        common = {"max_leaves": n_leaves, "colsample_bytree": share, "eta": 0.02, "max_bin": 8, "n_jobs": 1}
        data = lightgbm.Dataset(self.X, y, categorical_feature=self.special if kind == "categories" else "auto")
        data.feature_name = self.names if kind == "categories" else "auto"
        self.lightgbm = lightgbm.train(common | {"verbose": -1, "min_data": 2}, data, self.n_trees)
        growth = {"max_depth": 0, "grow_policy": "lossguide"}
        self.xgboost = xgboost.train(common | growth, xgboost.DMatrix(self.X, y), self.n_trees)

    def as_frame(self, X: Any) -> pd.DataFrame:
        """Return any container as a pandas frame, by one library call."""
        if isinstance(X, pd.DataFrame) or hasattr(X, "to_pandas"):
            return X if isinstance(X, pd.DataFrame) else X.to_pandas()
        return pd.DataFrame(X, columns=self.names)

    def prepared(self, X: Any) -> Any:
        """Return `X` as a matrix of numbers."""
        if sparse.issparse(X):
            return X[:, : X.shape[1] - len(self.special)] if self.special else X
        if not self.special:
            return self.as_frame(X).to_numpy() if isinstance(X, list) and isinstance(X[0], dict) else np.asarray(X)
        frame = self.as_frame(X)
        numbers = frame.iloc[:, : -len(self.special)].to_numpy(np.float32)
        return np.column_stack([numbers, *(self._encoded(frame[name]) for name in self.special)])

    def _encoded(self, column: pd.Series) -> np.ndarray:
        if self.kind == "dates":
            times = pd.to_datetime(column).dt
            return np.column_stack([times.dayofyear, times.weekday, times.hour])
        if self.words:
            return self.words.transform(column).toarray()
        if self.kind in ("vectors", "ignored"):
            return np.stack(column.tolist()) if self.kind == "vectors" else np.empty((len(column), 0))
        return self.levels[column.name].get_indexer(column)

    def predictions(self, X: Any, **options: bool) -> Baselines:
        """Return each rival's call to predict, with LightGBM's `options`."""
        theirs = {name.replace("contrib", "contribs"): True for name in options}

        def by_xgboost() -> Any:
            matrix = self.prepared(X)
            if not options:
                return self.xgboost.inplace_predict(matrix)
            return self.xgboost.predict(xgboost.DMatrix(matrix, nthread=1), **theirs)

        by_lightgbm = partial(self.lightgbm.predict, num_threads=1, **options)
        return {"LightGBM": (1, lambda: by_lightgbm(self.prepared(X))), "XGBoost": (1, by_xgboost)}

    def staged(self, X: Any) -> None:
        matrix = self.prepared(X)
        for index in range(self.n_trees):
            self.xgboost.inplace_predict(matrix, iteration_range=(index, index + 1))

    def drift(self, X: Any) -> None:
        matrix = self.prepared(X)
        stats.ks_2samp(self.X, matrix.toarray() if sparse.issparse(matrix) else matrix, method="asymp")

    def files(self) -> tuple[str, str]:
        self.lightgbm.save_model(text := str(scratch("model.txt")))
        self.xgboost.save_model(binary := str(scratch("model.ubj")))
        return text, binary


rivals_of = cache(Rivals)


def baselines(case: Case, frame: pd.DataFrame, y: np.ndarray) -> Baselines:
    """Return what the case must not be slower than."""
    rivals = rivals_of(case.kind, case.columns, "plain" if case.job == "fit" else case.model)
    X = crossed.held_in(case.container, frame) if case.container else frame
    text, binary = rivals.files()
    load = {
        "LightGBM": partial(lightgbm.Booster, model_file=text),
        "XGBoost": partial(xgboost.Booster, None, [], binary),
    }
    boosters = {"LightGBM": rivals.lightgbm, "XGBoost": rivals.xgboost}
    match case.job:
        case "fit":
            theirs = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1)
            return {"LightGBM": (1 if case.model == "plain" else 10, lambda: theirs.fit(rivals.prepared(X), y))}
        case "predict":
            if case.container in ("pandas", "sparse"):
                return rivals.predictions(X)
            predict = partial(crossed.fitted(case.kind, case.columns, case.model).model_.predict, n_jobs=1)
            return rivals.predictions(X) | {"through pandas": (2, lambda: predict(rivals.as_frame(X).infer_objects()))}
        case "apply":
            predict = crossed.our_call(case._replace(job="predict"), frame, y)
            return rivals.predictions(X, pred_leaf=True) | {"predict": (4, predict)}
        case "staged":
            return {"XGBoost, by round": (1, partial(rivals.staged, X))}
        case "shap" | "report":
            few = crossed.held_in(case.container, frame[:MAX_SHAP_ROWS])
            factor = max(len(y) / MAX_SHAP_ROWS, 1) if case.job == "shap" else 10
            return {
                f"{name}'s SHAP": (factor, call)
                for name, (_, call) in rivals.predictions(few, pred_contrib=True).items()
            }
        case "drift":
            return {"SciPy's KS test": (1, partial(rivals.drift, X))}
        case "C":
            predict, rows = crossed.fitted(case.kind, case.columns, case.model).model_.predict, frame.to_dict("records")
            return {"our requests": (1, lambda: list(map(predict, rows)))}
        case "ONNX":
            numbers = pd.DataFrame(rivals.prepared(X)).add_prefix("x")
            (named := rivals.xgboost.copy()).feature_names = list(numbers)
            return {"XGBoost's trees on numbers": (2, crossed.onnx_call(fb.from_xgboost(named), numbers))}
        case "command":
            command = [sys.executable, "-c", SCRIPT, text, scratch("rows.csv"), scratch("out.csv")]
            return {"a LightGBM script": (1, partial(subprocess.run, command, check=True, capture_output=True))}
        case "save":
            paths = zip(boosters.items(), (text, binary), strict=True)
            return {name: (1, partial(booster.save_model, path)) for (name, booster), path in paths}
        case "load":
            return {name: (1, call) for name, call in load.items()}
        case "pickle":
            return {name: (1, lambda x=booster: pickle.loads(pickle.dumps(x))) for name, booster in boosters.items()}
        case "import":
            return {"each rival's load": (3, lambda: [call() for call in load.values()])}
    return {"LightGBM's JSON": (1, lambda: json.dumps(rivals.lightgbm.dump_model()))}


def our_call(case: Case, frame: pd.DataFrame, y: np.ndarray) -> Call:
    if case.job != "import":
        return crossed.our_call(case, frame, y)
    text, binary = rivals_of(case.kind, case.columns, case.model).files()
    return lambda: (fb.from_lightgbm(text), fb.from_xgboost(binary))


def least_seconds(calls: list[Call]) -> np.ndarray:
    """Return each call's best time. They take turns, and only a slow one runs just once."""
    times: list[list[float]] = [[] for _ in calls]
    pairs = list(zip(calls, times, strict=True))
    while due := [(call, own) for call, own in pairs if sum(own) < SECONDS_EACH * (10 if len(own) < 2 else 1)]:
        for call, own in due:
            started = time.perf_counter()
            call()
            own.append(time.perf_counter() - started)
    return np.array(list(map(min, times)))


def compare(case: Case) -> tuple[float, list[str]]:
    """Return the case's ratio, or 0 if it is too quick to matter, and its row of the report."""
    table = crossed.make_table(case.kind, case.rows or 1, case.columns, 1)
    call, others = our_call(case, *table), baselines(case, *table)
    ours, *theirs = least_seconds([call, *(each for _, each in others.values())])
    allowed, name = min((seconds * others[name][0], name) for seconds, name in zip(theirs, others, strict=True))
    cells = [repr(case), report.figure(ours * 1e3), f"{others[name][0]:g} × {name}", f"{ours / allowed:.2f}"]
    return ours / allowed * (ours > MIN_SECONDS), cells


def wide_tables() -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield tables of which the first half is for training."""
    random = np.random.default_rng(0)
    yield "sparse, 10,000 × 10,000", *scattered(20_000, 10_000, 0.005)
    flags = (random.random((8000, 1500)) < 0.05).astype(np.float32)
    yield "flags, 4,000 × 1,500", flags, flags[:, :60] @ random.normal(size=60) + random.logistic(size=8000) / 2 > 0
    embeddings = random.normal(size=(4000, 40)) @ random.normal(size=(40, 1536)) + 3 * random.normal(size=(4000, 1536))
    yield "embeddings, 2,000 × 1,536", embeddings, embeddings[:, :5].sum(axis=1) / 8 + random.logistic(size=4000) > 0


def compare_wide_fits() -> None:
    report.table(["the default", "seconds", "over default LightGBM's", "test loss", "LightGBM's"], [])
    for title, X, y in wide_tables():
        models = fb.FastBoostClassifier(n_jobs=1, verbose=False), lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)
        half = len(y) // 2
        ours, theirs = least_seconds([partial(model.fit, X[:half], y[:half]) for model in models])
        losses = [report.figure(log_loss(y[half:], model.predict_proba(X[half:]))) for model in models]
        report.row([title, f"{ours:.1f}", f"{ours / theirs:.1f}×", *losses])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases that have all of these in their names")
    parser.add_argument("--seed", type=int, default=0, help="which sample of the combinations to draw")
    arguments, header = parser.parse_args(), ["case", "ms", "allowed", "ratio"]
    warnings.simplefilter("ignore")
    report.table(header, [])
    found = []
    for case in crossed.draw_cases(arguments.seed):
        if all(word in repr(case) for word in arguments.words):
            found.append(compare(case))
            report.row(found[-1][1])
    corners = [cells for ratio, cells in sorted(found, reverse=True) if ratio > 1]
    print(f"\n{len(corners)} of {len(found)} cases take over a millisecond, and longer than is allowed:")
    report.table(header, corners)
    if not arguments.words:
        compare_wide_fits()


if __name__ == "__main__":
    main()
