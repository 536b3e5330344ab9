"""Generated tables that have broken the default fit, each beside a plain fit of 150 rounds.

python -m benchmarks.structures [--only NAME ...] [--seed 0] [--effort balanced]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_poisson_deviance, root_mean_squared_error

import fastboost as fb
from benchmarks import report

N_TEST = 20_000


class Table(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    loss: str = "squared_error"
    weights: np.ndarray | None = None


Random = np.random.Generator


def columns(random: Random, n_rows: int, *levels: int) -> tuple[pd.DataFrame, np.ndarray, list[np.ndarray]]:
    """Three numbers, and a categorical column for each count of levels."""
    x, codes = random.normal(size=(n_rows, 3)), [random.integers(count, size=n_rows) for count in levels]
    named = {f"c{index}": pd.Categorical(each) for index, each in enumerate(codes)}
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(**named), x.T, codes


def effects(levels: int, random: Random, n_rows: int) -> Table:
    X, x, (code,) = columns(random, n_rows, levels)
    return Table(X, random.normal(size=levels)[code] + x[0] + 0.3 * random.normal(size=n_rows))


def slopes(levels: int, random: Random, n_rows: int) -> Table:
    X, x, (code,) = columns(random, n_rows, levels)
    return Table(X, random.normal(size=levels)[code] * x[0] + 0.1 * random.normal(size=n_rows))


def pairs(levels: int, random: Random, n_rows: int) -> Table:
    X, _, (first, second) = columns(random, n_rows, levels, 4)
    sign = random.choice([-1, 1], size=levels)[first] * np.array([-1, 1, 1, -1])[second]
    return Table(X, random.random(n_rows) < 0.5 + 0.4 * sign, "log_loss")


def classes(levels: int, n_classes: int, random: Random, n_rows: int) -> Table:
    X, _, (code,) = columns(random, n_rows, levels)
    is_noise = random.random(n_rows) < 0.05
    return Table(X, np.where(is_noise, random.integers(n_classes, size=n_rows), code % n_classes), "log_loss")


def parity(random: Random, n_rows: int) -> Table:
    X, x, _ = columns(random, n_rows)
    return Table(X, ((x > 0).sum(axis=0) % 2 == 0) ^ (random.random(n_rows) < 0.05), "log_loss")


def rare(n_classes: int, random: Random, n_rows: int) -> Table:
    X, x, _ = columns(random, n_rows)
    is_rare = x[0] + 0.3 * random.normal(size=n_rows) > 2.6
    return Table(
        X,
        np.where(is_rare, n_classes - 1, (x[1] * 2 + random.normal(size=n_rows)).astype(int) % (n_classes - 1)),
        "log_loss",
    )


def skewed(loss: str, random: Random, n_rows: int) -> Table:
    X, x, _ = columns(random, n_rows)
    mean = np.exp(1.5 * x[0] + 0.5 * x[1])
    return Table(X, random.poisson(mean) if loss == "poisson" else mean * random.gamma(8, 1 / 8, n_rows), loss)


def two_rates(random: Random, n_rows: int) -> Table:
    X, x, _ = columns(random, n_rows)
    return Table(X, random.poisson(np.where(x[0].round(1) > 0, 5000, np.exp(x[1] / 2))), "poisson")


def weighted(spread: float, unit: float, random: Random, n_rows: int) -> Table:
    X, x, _ = columns(random, n_rows)
    y = x[0] * x[1] + np.sin(2 * x[2]) + 0.3 * random.normal(size=n_rows)
    return Table(X, y, weights=unit * np.exp(spread * random.normal(size=n_rows)))


def few_heavy(random: Random, n_rows: int) -> Table:
    return weighted(0, 1, random, n_rows)._replace(weights=np.where(random.random(n_rows) < 0.002, 1e6, 1))


STRUCTURES: dict[str, tuple[Callable[[Random, int], Table], int]] = {
    **{f"effects of {count} levels": (partial(effects, count), 10_000) for count in (2, 20, 300, 5000)},
    **{f"slopes of {count} levels": (partial(slopes, count), 10_000) for count in (2, 20, 33, 100, 1000)},
    **{f"pairs of {count} and 4 levels": (partial(pairs, count), 8000) for count in (10, 60, 400)},
    "60 levels decide 12 classes": (partial(classes, 60, 12), 3000),
    "400 levels decide 20 classes": (partial(classes, 400, 20), 5000),
    "parity of three signs": (parity, 5000),
    "a rare class of two": (partial(rare, 2), 8000),
    "a rare class of four": (partial(rare, 4), 5000),
    "skewed amounts": (partial(skewed, "squared_error"), 5000),
    "skewed counts": (partial(skewed, "poisson"), 5000),
    "rates of 1 and 5,000": (two_rates, 4000),
    "tiny weights": (partial(weighted, 0.5, 1e-200), 4000),
    "huge weights": (partial(weighted, 0.5, 1e50), 4000),
    "weights over six decades": (partial(weighted, 3, 1), 4000),
    "a few heavy rows": (few_heavy, 4000),
}


def trial(name: str, seed: int, **options: Any) -> float:
    """The test loss of one fit. Weights are independent of the rows, so the test does without them."""
    make, n_rows = STRUCTURES[name]
    X, y, loss, weights = make(np.random.default_rng(seed), n_rows + N_TEST)
    model = (fb.FastBoostClassifier if loss == "log_loss" else fb.FastBoostRegressor)(loss=loss, n_jobs=1, **options)
    model.fit(X[:n_rows], y[:n_rows], None if weights is None else weights[:n_rows])
    if loss == "log_loss":
        return log_loss(y[n_rows:], model.predict_proba(X[n_rows:]))
    return (mean_poisson_deviance if loss == "poisson" else root_mean_squared_error)(
        y[n_rows:], model.predict(X[n_rows:])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="words that a structure's name must have")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", default="balanced")
    given, rows = parser.parse_args(), []
    for name in (name for name in STRUCTURES if any(word in name for word in given.only)):
        plain, started = trial(name, given.seed, n_estimators=150), time.process_time()
        default = trial(name, given.seed, effort=given.effort)
        rows.append([name, f"{plain:.4g}", f"{default / plain - 1:+.1%}", f"{time.process_time() - started:.1f} s"])
    report.table(["structure", "plain fit's loss", "the default's", "its time"], rows)


if __name__ == "__main__":
    main()
