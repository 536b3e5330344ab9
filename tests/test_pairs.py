"""Every pair of options works, or is refused by name."""

from itertools import combinations

import numpy as np
import pytest
from helpers import cut, numbers, thirds
from scipy import sparse

import fastboost as fb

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
    "method": {"exact": {"tree_method": "exact"}, "fine bins": {"max_bins": 1000}},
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
PAIRS = {
    (first, second): one[first] | other[second]
    for one, other in combinations(CHOICES.values(), 2)
    for first in one
    for second in other
}
X, Y = numbers(400, 4, missing=0.05)
X, Y = np.where(X < -0.5, 0, X), Y + 2 * np.nan_to_num(X[:, 3])


def fit(pair):
    kind, arguments = fb.FastBoostRegressor, {"X": X, "y": np.exp(Y / 8)}
    if pair[0] in ("binary", "multiclass"):
        kind, arguments = fb.FastBoostClassifier, {"X": X, "y": Y > 0 if pair[0] == "binary" else thirds(Y)}
    elif pair[0] in ("lambdarank", "pairwise"):
        kind, arguments = fb.FastBoostRanker, {"X": X, "y": thirds(Y), "qid": np.arange(400) % 20}
    model = kind(**{"n_estimators": 10} | PAIRS[pair])
    if "streamed" in pair:
        return model.fit(
            fb.Dataset.from_batches(lambda: cut(arguments, [150]), page_bytes=1024, max_bins=model.max_bins)
        )
    return model.fit(**arguments | ({"X": sparse.csr_array(X)} if "sparse" in pair else {}))


@pytest.mark.parametrize("pair", PAIRS, ids=" and ".join)
def test_pair(pair):
    if pair in REFUSED:
        with pytest.raises(ValueError, match=REFUSED[pair]):
            fit(pair)
    else:
        assert np.corrcoef(fit(pair).predict_raw(X).reshape(400, -1)[:, -1], Y)[0, 1] > 0.6
