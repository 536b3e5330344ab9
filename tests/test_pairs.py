"""Of every pair of options both take effect, or the pair is refused by name."""

import re
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import cut, fingerprint, numbers, thirds
from scipy import sparse

import fastboost as fb

pytestmark = pytest.mark.slow

LOSSES = [
    "squared_error",
    "absolute_error",
    "huber",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
    "lambdarank",
    "pairwise",
]
CHOICES = {
    "loss": {name: {"loss": name} for name in LOSSES} | {name: {} for name in ("binary", "multiclass")},
    "growth": {name: {"grow_policy": name} for name in ("leafwise", "symmetric")},
    "method": {"exact": {"tree_method": "exact"}, "grid": {"tree_method": "grid"}, "fine bins": {"max_bins": 1000}},
    "update": {"first order": {"update": "gradient", "learning_rate": 0.3}},
    "sampling": {
        name: {"sampling": name, "subsample": 0.6, "colsample_bynode": 0.8} for name in ("uniform", "goss", "mvs")
    },
    "constraints": {
        "monotone": {"monotone_constraints": {3: 1}},
        "interaction": {"interaction_constraints": [[0, 1], [2, 3]]},
    },
    "rules": {"penalties": {"min_samples_leaf": 5, "reg_alpha": 0.01, "gamma": 1e-3}},
    "storage": {"sparse": {}, "streamed": {}},
    "mode": {"automatic": {"n_estimators": "auto", "early_stopping_rounds": 3, "learning_rate": 0.5}},
}
REFUSED = {
    ("symmetric", "exact"): "symmetric",
    ("exact", "sparse"): "sparse",
    ("exact", "streamed"): "Dataset",
    ("multiclass", "monotone"): "monotone_constraints",
}
OPTIONS = {name: options for choices in CHOICES.values() for name, options in choices.items()}
PAIRS = [(first, second) for one, other in combinations(CHOICES.values(), 2) for first in one for second in other]
CHANGE_NOTHING = ("squared_error", "sparse", "streamed")
NO_FURTHER_CHANGE = {("automatic", "first order")}  # the Hessians of squared error are ones anyway
X, Y = numbers(800, 4, missing=0.05)
X, Y = np.where(X < -0.5, 0, X), Y + 2 * np.nan_to_num(X[:, 3])


def fit(pair):
    kind, arguments = fb.FastBoostRegressor, {"X": X, "y": np.exp(Y / 8)}
    if pair[0] in ("binary", "multiclass"):
        kind, arguments = fb.FastBoostClassifier, {"X": X, "y": Y > 0 if pair[0] == "binary" else thirds(Y)}
    elif pair[0] in ("lambdarank", "pairwise"):
        kind, arguments = fb.FastBoostRanker, {"X": X, "y": thirds(Y), "qid": np.arange(800) % 20}
    model = kind(**{"n_estimators": 10, "eval_metric": "loss"} | OPTIONS[pair[0]] | OPTIONS[pair[-1]])
    if "streamed" in pair:
        return model.fit(
            fb.Dataset.from_batches(lambda: cut(arguments, [150]), page_bytes=1024, max_bins=model.max_bins)
        )
    return model.fit(**arguments | ({"X": sparse.csr_array(X)} if "sparse" in pair else {}))


@cache
def fingerprint_alone(name):
    return fingerprint(fit((name,)))


def holds_its_constraints(model, pair):
    if "monotone" in pair:
        return np.all(model.predict_raw(X + [0, 0, 0, 0.5]) >= model.predict_raw(X))
    if "interaction" in pair:
        by_tree = pd.DataFrame(fb.tree_table(model)).dropna(subset="feature").groupby("tree").feature.agg(set)
        columns = [set(re.findall(r"x\d", " ".join(features))) for features in by_tree]
        return all(used <= {"x0", "x1"} or used <= {"x2", "x3"} for used in columns)
    return True


@pytest.mark.parametrize("pair", PAIRS, ids=" and ".join)
def test_pair(pair):
    if pair in REFUSED:
        with pytest.raises(ValueError, match=REFUSED[pair]):
            fit(pair)
        return
    model = fit(pair)
    (losses,) = (values["loss"] for values in model.history_.values())
    assert min(losses) < 0.9 * losses[0] and holds_its_constraints(model, pair)
    for kept, dropped in (pair, pair[::-1]):
        is_same = fingerprint(model) == fingerprint_alone(kept)
        assert is_same == (dropped in CHANGE_NOTHING or (kept, dropped) in NO_FURTHER_CHANGE), dropped
