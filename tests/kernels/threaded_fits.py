"""Fits and predictions that use every threaded path, for `make race-check` to run under ThreadSanitizer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

import fastboost as fb

random = np.random.default_rng(0)
X = random.normal(size=(40_000, 12))
X[:, 6:] = X[:, 6:].round()
y = X[:, 0] * X[:, 1] + X[:, 7] + random.normal(size=len(X))
classes = np.digitize(y, [-1, 0, 1])

for options in (
    {"grow_policy": "leafwise", "subsample": 0.5, "sampling": "mvs", "subsample_freq": 2},
    {"grow_policy": "symmetric", "loss": "huber"},
    {"tree_method": "exact", "max_depth": 3},
    {"tree_method": "grid", "min_samples_leaf": 5},
):
    model = fb.FastBoostRegressor(n_estimators=4, n_jobs=4, **options).fit(X, y)
fb.FastBoostRegressor(n_estimators=3, n_jobs=4).fit(sparse.csr_array(np.where(X > 1.5, X, 0)), y)
fb.FastBoostClassifier(n_estimators=3, n_jobs=4, vector_leaves=True).fit(X, classes)
fb.FastBoostRanker(n_estimators=2, n_jobs=4).fit(X, classes, qid=np.arange(len(X)) // 20)
fb.FastBoostRegressor(n_jobs=8, learning_rate=0.7).fit(X[:9000], y[:9000])
table = {"a": X[:, 0], "b": X[:, 1], "kind": X[:, 7].astype(str), "shop": (40 * X[:, 2]).astype(int).astype(str)}
fb.FastBoostRegressor(n_jobs=4, learning_rate=0.8, categorical_features=["kind", "shop"]).fit(table, y).predict(table)
fb.FastBoostRegressor(n_jobs=4, learning_rate=0.8).fit(X[:2000], np.sin(X[:2000, :3].sum(axis=1))).predict(X)
fb.FastBoostRegressor(n_jobs=4, learning_rate=0.8).fit(X[:2000], np.exp(X[:2000, 0]), time=X[:2000, 0])
regressor = fb.FastBoostRegressor(n_estimators=3, n_jobs=3, grow_policy="leafwise", colsample_bynode=0.5)
regressor.fit(X[:6000], y[:6000])
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda rows: (model.predict(rows), fb.shap_values(model, rows[:999], n_jobs=3)), [X] * 8))
print("done")
