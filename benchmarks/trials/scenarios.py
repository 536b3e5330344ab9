"""Random scenarios: clean tables from a known process, which gives as many fresh rows as a verdict needs.

To extend them, add to `COLUMNS`, to `TARGETS` or to the choices in `Scenario.draw`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import ndtr

from benchmarks.trials.losses import QUANTILE, QUERY_SIZE
from benchmarks.trials.trial import Rows, Task, Trial, keyed_random

N_FRESH = 6000
GROUP_SIZE = 5
TALL_ROWS, TALL_EVERY = 320_000, 150  # One seed in so many has so many rows that its trees are grown on samples.
FIRST_DAY, N_DAYS = np.datetime64("2021-01-01", "s"), 200
DAY = np.timedelta64(1, "D")


def levels(cause: np.ndarray, n_levels: int) -> np.ndarray:
    """Cut a standard normal cause into equally common levels, whose numbers do not show their order."""
    return keyed_random("levels").permutation(n_levels)[(ndtr(cause) * n_levels).astype(int)]


def addresses(n_rows: int, random: Generator) -> list[str]:
    """Return e-mail addresses, of which about half are in one row alone."""
    people = random.integers(10**8) + random.integers(int(1.5 * n_rows), size=n_rows)
    return [f"person{each:09}@example.org" for each in people]


def notes(cause: np.ndarray, random: Generator) -> list[str]:
    moods = np.array(["awful", "poor", "fair", "good", "superb"])[levels(cause, 5)]
    return [f"visit {random.integers(10**6)} found the service {mood} that day" for mood in moods]


def tags(cause: np.ndarray, random: Generator) -> list[str]:
    names = np.array(["wifi", "pool", "garden", "lift", "sauna", "view"])
    return [
        "|".join(random.permutation(names[each > np.linspace(-1, 1, 6) + random.normal(0, 0.3, 6)])) for each in cause
    ]


# How a table may show a standard normal cause.
COLUMNS: dict[str, Callable[[np.ndarray, Generator], Any]] = {
    "number": lambda cause, random: cause.round(3),
    "skewed": lambda cause, random: np.exp(8 + 1.5 * cause).round(2),
    "rating": lambda cause, random: (cause + 3).round().clip(1, 5).astype(int),
    "flag": lambda cause, random: cause > 0.5,
    "gaps": lambda cause, random: np.where(random.random(len(cause)) < 0.2, np.nan, cause),
    "plan": lambda cause, random: pd.Categorical.from_codes(levels(cause, 4), ["basic", "plus", "team", "max"]),
    "shop": lambda cause, random: [f"shop {1000 + level}" for level in levels(cause, 60)],
    "date": lambda cause, random: FIRST_DAY + (ndtr(cause) * 1000).astype(int) * DAY,
    "note": notes,
    "tags": tags,
    "email": lambda cause, random: addresses(len(cause), random),
}


def noisy(signal: np.ndarray, random: Generator) -> np.ndarray:
    return signal + random.normal(size=signal.shape)


def grades(signal: np.ndarray, random: Generator) -> np.ndarray:
    """Give each query's best row the grade 2, its next two the grade 1, and the others 0."""
    ranks = np.argsort(np.argsort(-noisy(signal, random).reshape(-1, QUERY_SIZE))).ravel()
    return (ranks < 1).astype(int) + (ranks < 3)


def amounts(signal: np.ndarray, random: Generator) -> np.ndarray:
    return random.gamma(2 * random.poisson(np.exp(signal / 3)), 50)


class Target(NamedTuple):
    """A kind of target, and how to draw it from signals, which are (rows,) or (rows, `n_signals`)."""

    task: Task
    loss: str
    draw: Callable[[np.ndarray, Generator], np.ndarray]
    n_signals: int = 1


TARGETS = {
    "mean": Target("regression", "squared_error", lambda s, random: 20 + noisy(s, random)),
    "two targets": Target("regression", "squared_error", noisy, n_signals=2),
    "median": Target("regression", "absolute_error", lambda s, random: s + random.standard_t(4, len(s))),
    "quantile": Target("regression", "quantile", noisy),
    "prices": Target("regression", "mape", lambda s, random: np.exp(5 + noisy(s, random) / 4)),
    "counts": Target("regression", "poisson", lambda s, random: random.poisson(2 * np.exp(s / 3))),
    "costs": Target("regression", "gamma", lambda s, random: random.gamma(3, 100 * np.exp(s / 3))),
    "claims": Target("regression", "tweedie", amounts),
    "two classes": Target("classification", "log_loss", lambda s, random: (noisy(s, random) > 0).astype(int)),
    "rare class": Target("classification", "log_loss", lambda s, random: (noisy(s / 2, random) > 1.6).astype(int)),
    "four classes": Target("classification", "log_loss", lambda s, random: noisy(s, random).argmax(1), n_signals=4),
    "stages": Target("classification", "ordinal", lambda s, random: np.digitize(noisy(s, random), [-1, 0, 1])),
    "lambdarank": Target("ranking", "lambdarank", grades),
    "pairwise": Target("ranking", "pairwise", grades),
}

RANKED = [name for name, target in TARGETS.items() if target.task == "ranking"]


def falling_rate(number: int) -> float:
    return 0.3 * 0.98**number


MODES: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {"effort": "fast"},
    "plain": {"n_estimators": 100},
    "grid": {"n_estimators": 100, "tree_method": "grid"},
    "dropout": {"n_estimators": 100, "dropout": 0.1, "learning_rate": 0.3},
    "schedule": {"n_estimators": 100, "learning_rate": falling_rate, "colsample_bylevel": 0.7, "max_step": 1e4},
}


@dataclass(frozen=True)
class Scenario:
    """A process that makes rows, and a way to fit them. The defaults are the simplest one."""

    seed: int = 0
    target: str = "mean"
    mode: str = "default"
    n_rows: int = 600
    columns: tuple[str, ...] = ("number",) * 4
    strength: float = 2.0  # The signal's standard deviation, roughly, where that of the noise is 1.
    shape: str = "linear"
    validation: str = "random"
    has_weights: bool = False
    has_offset: bool = False

    @classmethod
    def draw(cls, seed: int) -> Self:
        def one_of(trait: str, *choices: Any) -> Any:
            return choices[keyed_random(seed, trait).integers(len(choices))]

        target = one_of("target", *TARGETS, "mean", "mean", "two targets", "two classes", "counts")
        mode = one_of("mode", "default", "default", "fast", one_of("method", "plain", "grid", "dropout", "schedule"))
        validations = ["random"] * 4 + ["eval_set", "update"] + ["groups", "time", "trend"] * (target not in RANKED)
        kinds = one_of("kinds", ["number"], ["number", "skewed", "rating", "flag", "gaps"], [*COLUMNS], [*COLUMNS])
        if seed % TALL_EVERY == TALL_EVERY - 1:
            return cls(seed, one_of("target", "mean", "two classes", "counts"), "fast", TALL_ROWS, shape="curved")
        return cls(
            seed,
            target,
            mode,
            n_rows=one_of("n_rows", 250, 250, 600, 600, 2000),
            columns=("number", *(one_of(f"column {i}", *kinds) for i in range(one_of("n_columns", 3, 5, 10)))),
            strength=one_of("strength", 0.0, 0.7, 2.0, 2.0, 4.0),
            shape=one_of("shape", "linear", "curved", "steps"),
            validation="random" if "n_estimators" in MODES[mode] else one_of("validation", *validations),
            has_weights=one_of("has_weights", False, False, True),
            has_offset=target == "counts" and one_of("has_offset", False, True, True),
        )

    def trial(self) -> Trial:
        task, loss, *_ = TARGETS[self.target]
        return Trial(
            str(self.seed),
            str(self),
            task,
            loss,
            train=self.rows("train", self.n_rows, days=(0, N_DAYS)),
            fresh=self.rows("fresh", N_FRESH, days=(N_DAYS, N_DAYS + 30)),
            spare=self.rows("spare", self.n_rows, days=(0, N_DAYS)),
            options=MODES[self.mode] | ({"quantile": QUANTILE} if loss == "quantile" else {}),
            eval_sets=("spare",) if self.validation == "eval_set" else (),
            is_update=self.validation == "update",
        )

    def rows(self, purpose: str, n_rows: int, days: tuple[int, int]) -> Rows:
        random, target = keyed_random(self.seed, purpose), TARGETS[self.target]
        causes = random.normal(size=(n_rows, len(self.columns)))
        arguments, shift = {}, np.zeros(n_rows)
        if self.validation == "groups":
            arguments["groups"] = groups = np.arange(n_rows) // GROUP_SIZE
            causes[:, :2], shift = causes[groups, :2], random.normal(size=n_rows)[groups]
        X = pd.DataFrame({f"{kind}_{i}": COLUMNS[kind](causes[:, i], random) for i, kind in enumerate(self.columns)})
        if self.validation in ("time", "trend"):
            day = np.sort(random.integers(*days, size=n_rows))
            X["day"] = arguments["time"] = FIRST_DAY + day * DAY
            shift = (2 * day / N_DAYS - 1) * (self.validation == "trend" and target.task == "regression")
        if self.has_weights:
            arguments["sample_weight"] = random.uniform(0.5, 1.5, n_rows)
        if self.has_offset:
            arguments["offset"] = np.log(random.uniform(30, 365, n_rows))
            shift = shift + 3 * (arguments["offset"] - 5)  # The log of a mean count is a third of its signal.
        signals = [self.signal(causes, output) + shift for output in range(target.n_signals)]
        y = target.draw(np.column_stack(signals).squeeze(), random)
        if target.task != "ranking":
            return Rows(X, y, arguments)
        # Logs of clicks often list each query's relevant rows first.
        qid = np.arange(n_rows) // QUERY_SIZE
        return Rows(X, y, arguments | {"qid": qid}).take(np.lexsort((-y, qid)))

    def signal(self, causes: np.ndarray, output: int) -> np.ndarray:
        """Return one output's signal, which depends on three of the causes."""
        a, b, c = causes[:, keyed_random(self.seed, "causes", output).permutation(len(self.columns))[:3]].T
        shapes = {
            "linear": 0.8 * a + 0.5 * b - 0.3 * c,
            "curved": np.sin(2 * a) + np.tanh(b * c),
            "steps": np.sign(a) * (b > -0.5) + 0.5 * np.sign(c),
        }
        return self.strength * shapes[self.shape]

    def __str__(self) -> str:
        extras = ", weights" * self.has_weights + ", offset" * self.has_offset
        signal = f"{self.shape} signal of {self.strength:g}" if self.strength else "pure noise"
        return f"{self.target}, {self.mode}, {self.n_rows} × {len(self.columns)}, {signal}, {self.validation}{extras}"
