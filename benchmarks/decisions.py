"""What comes after the fit: tuned thresholds, totals, and the cost of the report and of watching the columns.

python -m benchmarks.decisions FOLDER [thresholds] [totals] [costs]
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

import fastboost as fb
from benchmarks import report
from benchmarks.accuracy import REPORTED_SEED
from benchmarks.measure import best_time
from benchmarks.suite.tables import real
from fastboost.model.model import model_data, scorer_of

RARE_CLASSES = ("caravan", "mammography", "bank_marketing", "telco_churn")


def compare_thresholds(folder: Path) -> None:
    rows = []
    for name in RARE_CLASSES:
        data = real(folder, name, REPORTED_SEED)
        model = fb.FastBoostClassifier(threshold="f1").fit(data.X, data.y)
        chances = model.predict_proba(data.X_test)[:, 1]
        best = max(f1_score(data.y_test, chances > each) for each in np.quantile(chances, np.linspace(0.5, 0.999, 200)))
        scores = f1_score(data.y_test, chances > 0.5), f1_score(data.y_test, model.predict(data.X_test)), best
        rows.append([name, *(f"{score:.3f}" for score in scores)])
    report.table(["test F1", "at 0.5", 'with `threshold="f1"`', "at the best threshold in hindsight"], rows)


def compare_totals(folder: Path) -> None:
    """Simulated claims with a heavy tail, whose true means are known."""
    rows = []
    for loss in ("tweedie", "gamma"):
        ratios = []
        for seed in range(10):
            random = np.random.default_rng(seed)
            X, later = random.normal(size=(2, 10_000, 8))
            rates = [np.exp(-3 + 0.5 * each[:, 0]) if loss == "tweedie" else np.ones(10_000) for each in (X, later)]
            counts = random.poisson(rates[0]) if loss == "tweedie" else 1
            y = counts * np.exp(0.3 * X[:, 2]) * random.lognormal(-1.125, 1.5, 10_000)
            models = (fb.FastBoostRegressor(loss=loss, n_estimators=rounds).fit(X, y) for rounds in ("auto", 100))
            ratios.append([model.predict(later).sum() / (rates[1] @ np.exp(0.3 * later[:, 2])) for model in models])
        rows.append([loss, *(f"{mean:.2f}" for mean in np.mean(ratios, axis=0))])
    report.table(["predicted total over the true one, in ten simulations", "the default", "a plain fit"], rows)


def measure_costs(folder: Path) -> None:
    data = real(folder, "flights_delay", REPORTED_SEED)
    model = fb.FastBoostClassifier().fit(data.X, data.y)
    chosen = np.random.default_rng(0).integers(len(data.y_test), size=1_000_000)
    started = time.perf_counter()
    fb.report(model, data.X_test.iloc[chosen], data.y_test[chosen])
    rows = [["a report on a million flights, for the default model", f"{time.perf_counter() - started:.1f} s"]]

    # The cheapest batch there is: numbers that need no reading, and a small model.
    X = np.random.default_rng(0).lognormal(size=(5000, 30))
    plain = fb.FastBoostRegressor(n_estimators=100).fit(X, np.log(X).sum(axis=1))
    unwatched = fb.Model(replace(model_data(plain), profile=None))
    for n_rows in (200, 2000):
        watch = best_time(lambda n=n_rows: scorer_of(plain).check_rows(X[:n]))[0]
        batch = best_time(lambda n=n_rows: unwatched.predict(X[:n]))[0]
        rows.append([f"watching 30 columns, over predicting {n_rows:,} rows with 100 trees", f"{watch / batch:.1%}"])
    report.table(["", "cost"], rows)


SECTIONS = {"thresholds": compare_thresholds, "totals": compare_totals, "costs": measure_costs}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        SECTIONS[section](Path(sys.argv[1]))
