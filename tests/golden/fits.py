"""Small fits whose models are pinned. `python tests/golden/fits.py` checks them, and `--write` pins them anew.

The tables use only uniform draws and arithmetic, which give the same bits on every platform.
"""

import hashlib
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

import fastboost as fb
from fastboost.model.model import model_data
from fastboost.model.record import TrainingRecord
from fastboost.model.storage.contents import take_apart

PINNED = Path(__file__).with_name("fingerprints.json")
N_ROWS = 1500

draws = np.random.default_rng(0).random((12, N_ROWS))
X = np.where(draws[:6].T < 0.04, np.nan, 4 * draws[:6].T - 2)
Y = (4 * draws[0] - 2) * (4 * draws[1] - 2) + 3 * draws[2] * draws[2] + draws[6]
GRADES = np.digitize(Y, [0.5, 1.5, 2.5])
SHOP, KIND = (draws[7] * 60).astype(int), (draws[8] * 4).astype(int)
TABLE = {
    "a": X[:, 0],
    "b": X[:, 1],
    "shop": [f"shop {code}" for code in SHOP],
    "kind": ["wxyz"[code] for code in KIND],
    "day": (draws[9] * 4e7).astype("M8[s]"),
}
TABLE_Y = Y + SHOP % 7 / 3 + (KIND == 2) + (draws[9] * 4e7 // 86_400 % 7 < 2)
WORDS = np.array(
    [first + second for first in ("ba", "de", "fi", "go", "ku", "la") for second in ("mon", "ret", "sil", "tup", "ven")]
)
PICKS = (draws[:4].T * len(WORDS)).astype(int)
NOTES = {"note": [" ".join(row) for row in WORDS[PICKS]], "a": X[:, 4]}
WEIGHTS = 0.1 + draws[10]
BATCHES = [({name: values[a:b] for name, values in TABLE.items()}, TABLE_Y[a:b]) for a, b in ((0, 400), (400, None))]


def regressor(**options):
    return fb.FastBoostRegressor(n_estimators=8, **options)


def classifier(**options):
    return fb.FastBoostClassifier(n_estimators=8, **options)


FITS = {
    "depthwise": lambda: regressor().fit(X, Y),
    "leafwise": lambda: classifier(grow_policy="leafwise", min_samples_leaf=5).fit(X, Y > 1, WEIGHTS),
    "symmetric": lambda: regressor(grow_policy="symmetric", colsample_bynode=0.7).fit(TABLE, TABLE_Y),
    "exact": lambda: regressor(tree_method="exact", reg_alpha=0.5, monotone_constraints={2: 1}).fit(X, Y),
    "grid": lambda: regressor(tree_method="grid", min_samples_leaf=3).fit(X, Y + 5 * (draws[3] > 0.4)),
    "many rows": lambda: classifier(min_samples_leaf=30).fit(np.tile(X, (8, 1)), np.tile(Y, 8) > 1),
    "multiclass": lambda: classifier(subsample=0.7, colsample_bytree=0.7).fit(X, GRADES),
    "poisson, GOSS": lambda: regressor(loss="poisson", sampling="goss", subsample=0.4).fit(X, GRADES, offset=draws[11]),
    "tweedie, MVS": lambda: regressor(loss="tweedie", sampling="mvs", subsample=0.4).fit(X, GRADES, WEIGHTS),
    "quantiles": lambda: regressor(loss="quantile", quantile=[0.2, 0.8]).fit(X, Y, WEIGHTS),
    "huber": lambda: regressor(loss="huber").fit(X, Y),
    "ranking": lambda: fb.FastBoostRanker(n_estimators=8).fit(X, GRADES, qid=np.arange(N_ROWS) // 15),
    "early stopping": lambda: classifier(learning_rate=1.5, early_stopping_rounds=2).fit(X, Y > 1),
    "sparse": lambda: regressor().fit(sparse.csr_array(np.where(draws.T > 0.9, draws.T, 0)), Y),
    "streamed": lambda: regressor().fit(fb.Dataset.from_batches(lambda: BATCHES, page_bytes=4096)),
    "cox": lambda: fb.FastBoostSurvival(n_estimators=8).fit(X, GRADES + draws[6], WEIGHTS, event=draws[7] < 0.7),
    "aft": lambda: fb.FastBoostSurvival(n_estimators=8, loss="aft").fit(X, GRADES + draws[6], event=draws[7] < 0.7),
    "gaussian": lambda: fb.FastBoostRegressor(loss="gaussian", effort="fast", learning_rate=0.3).fit(X, Y),
    "automatic": lambda: fb.FastBoostRegressor(learning_rate=0.3).fit(TABLE, TABLE_Y),
    "automatic, classes": lambda: fb.FastBoostClassifier(effort="fast").fit(X, GRADES),
    "text": lambda: classifier(derive_features=True, text_features=["note"]).fit(NOTES, (PICKS % 3).sum(axis=1) > 4),
    "vectors": lambda: regressor(derive_features="all").fit({"v": draws[:5].T, "a": X[:, 0], "b": X[:, 1]}, Y),
    "ordinal": lambda: classifier(loss="ordinal").fit(X, GRADES),
    "threshold": lambda: classifier(threshold="f1", cv=2).fit(X, Y > 2),
    "update": lambda: fb.FastBoostRegressor().fit(TABLE, TABLE_Y + KIND, init_model=regressor().fit(TABLE, TABLE_Y)),
    "smooth": lambda: fb.FastBoostRegressor(learning_rate=0.3).fit(draws[:4].T, Y),
    "trend": lambda: fb.FastBoostRegressor(loss="quantile", quantile=[0.1, 0.9], learning_rate=0.3).fit(
        TABLE, (5 + TABLE_Y) * (1 + 3 * draws[9]), time=TABLE["day"]
    ),
}


def fingerprint(model):
    """A hash of the model's file, without the parts that no prediction depends on."""
    header, arrays = take_apart(replace(model_data(model), record=TrainingRecord(), horizon=None, profile=None))
    return hashlib.sha256(json.dumps(header, sort_keys=True).encode() + arrays).hexdigest()[:16]


if __name__ == "__main__":
    found = {name: fingerprint(fit()) for name, fit in FITS.items()}
    if "--write" in sys.argv:
        PINNED.write_text(json.dumps(found, indent=2) + "\n")
    moved = [name for name, pinned in json.loads(PINNED.read_text()).items() if found[name] != pinned]
    sys.exit(f"these fingerprints moved: {moved}" if moved else print(f"all {len(found)} fingerprints hold"))
