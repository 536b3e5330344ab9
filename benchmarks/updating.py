"""Updating a model with new rows, and the targets that are not one number or class a row.

python -m benchmarks.updating FOLDER [update] [ordinal] [gaps] [embeddings]
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss, mean_poisson_deviance, root_mean_squared_error

import fastboost as fb
from benchmarks import report

IN_TIME_ORDER = {"beijing_pm25": "squared_error", "bikeshare": "poisson", "timed/house_prices": "squared_error"}


def timed_fit(loss: str, X: pd.DataFrame, y: pd.Series, times: Any, **arguments: Any) -> tuple[Any, float]:
    started = time.process_time()
    model = fb.FastBoostRegressor(loss=loss, n_jobs=1, verbose=False).fit(X, y, time=times, **arguments)
    return model, time.process_time() - started


def compare_updates(folder: Path) -> None:
    """A model of the first 80% of the rows gets the next 10%, and is tested on the last 10%."""
    rows = []
    for name, loss in IN_TIME_ORDER.items():
        X = pd.read_parquet(folder / f"{name}.parquet")
        X = X.sort_values("month", kind="stable") if name.startswith("timed") else X
        y, (first, second) = X.pop("target"), (len(X) * tenths // 10 for tenths in (8, 9))
        metric = mean_poisson_deviance if loss == "poisson" else root_mean_squared_error
        for has_time in (False, True):
            times = X["month"].to_numpy() if name.startswith("timed") else np.arange(len(X))
            parts = (slice(first), slice(first, second), slice(second))
            past, new, both = ((X[part], y[part], times[part] if has_time else None) for part in parts)
            (old, _), (alone, _), (whole, seconds) = (timed_fit(loss, *each) for each in (past, new, both))
            updated, own_seconds = timed_fit(loss, *new, init_model=old)
            losses = (metric(y[second:], model.predict(X[second:])) for model in (updated, old, alone, whole))
            rows.append(
                [name, "yes" if has_time else "no", *map(report.figure, losses), f"{own_seconds / seconds:.2f}"]
            )
    report.table(
        ["table", "`time=`", "updated", "old model", "new rows alone", "all rows", "time over that fit's"], rows
    )


def compare_ordinal(folder: Path) -> None:
    X = pd.read_parquet(folder / "wine_quality.parquet")
    y, losses = X.pop("target").astype(int), []
    settings = {'`loss="ordinal"`': {"loss": "ordinal"}, "the default": {}, "trees alone": {"learners": ["trees"]}}
    for seed in range(10):
        order = np.random.default_rng(100 + seed).permutation(len(y))
        train, test = order[:500], order[500:][y.iloc[order[500:]].isin(y.iloc[order[:500]])]
        models = (fb.FastBoostClassifier(**options).fit(X.iloc[train], y.iloc[train]) for options in settings.values())
        losses.append([log_loss(y.iloc[test], model.predict_proba(X.iloc[test])) for model in models])
    report.table(["", *settings], [["log loss on 500 wines", *map(report.figure, np.mean(losses, axis=0))]])


def compare_gaps(folder: Path) -> None:
    """Five labels that mix the same five effects, of which 70% are hidden."""
    rows = []
    for n_rows in (2000, 10_000):
        random = np.random.default_rng(n_rows)
        X = random.normal(size=(n_rows + 10_000, 12))
        effects = [
            X[:, 0] * X[:, 1],
            np.sin(2 * X[:, 2]),
            np.sign(X[:, 3]),
            X[:, 4] + X[:, 5] / 2,
            np.abs(X[:, 6]) - 0.8,
        ]
        y = np.column_stack(effects) @ random.normal(1, 0.5, (5, 5)) > random.logistic(size=(len(X), 5))
        (X, later), (y, truth), known = np.split(X, [n_rows]), np.split(y, [n_rows]), random.random((n_rows, 5)) < 0.3
        together = fb.FastBoostClassifier().fit(X, np.where(known, y, np.nan)).predict_proba(later)
        apart = [
            fb.FastBoostClassifier().fit(X[own], y[own, k]).predict_proba(later)[:, 1] for k, own in enumerate(known.T)
        ]
        rows.append(
            [f"{n_rows:,}", *(report.figure(log_loss(truth.T.ravel(), np.ravel(each))) for each in (together.T, apart))]
        )
    report.table(["rows", "log loss of one model with gaps", "of a model for each label"], rows)


def compare_embeddings(folder: Path) -> None:
    """Correlated vectors of length 1 in 384 dimensions, whose label is linear in them."""
    import catboost

    random = np.random.default_rng(0)
    vectors = (
        random.normal(size=(15_000, 384)) / np.sqrt(np.arange(1, 385)) @ np.linalg.qr(random.normal(size=(384, 384)))[0]
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = vectors @ random.normal(size=384)
    y, X = 3 * scores / scores.std() > random.logistic(size=15_000), pd.DataFrame({"text": list(vectors)})
    rival = catboost.CatBoostClassifier(embedding_features=["text"], verbose=False, allow_writing_files=False)
    contestants = {
        "the default": (fb.FastBoostClassifier(), X),
        '`"fast"`': (fb.FastBoostClassifier(effort="fast"), X),
        "logistic regression, tuned": (LogisticRegressionCV(Cs=20, scoring="neg_log_loss", max_iter=1000), vectors),
        "CatBoost's `embedding_features`": (rival, X),
    }
    rows = []
    for name, (model, table) in contestants.items():
        started = time.perf_counter()
        model.fit(table[:5000], y[:5000])
        seconds = time.perf_counter() - started
        rows.append([name, report.figure(log_loss(y[5000:], model.predict_proba(table[5000:]))), f"{seconds:.1f} s"])
    report.table(["5,000 embeddings", "log loss", "fit time"], rows)


SECTIONS = {
    "update": compare_updates,
    "ordinal": compare_ordinal,
    "gaps": compare_gaps,
    "embeddings": compare_embeddings,
}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        SECTIONS[section](Path(sys.argv[1]))
