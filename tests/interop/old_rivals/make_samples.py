"""Writes a few models and their predictions, with whichever old release of XGBoost or LightGBM is installed.

python make_samples.py xgboost|lightgbm
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

random = np.random.RandomState(0)
X = random.randn(200, 3).round(2)
Y = X[:, 0] + X[:, 1] ** 2
SHARES = 1 / (1 + np.exp(1 - Y))


def sample(save, suffix, rows, expected, **more):
    with tempfile.TemporaryDirectory() as folder:
        save(str(path := Path(folder) / f"model.{suffix}"))
        return {"file": path.read_text(), "rows": rows[:20].tolist(), "expected": expected[:20].tolist(), **more}


def xgboost_samples(xgb):
    version, small = tuple(map(int, xgb.__version__.split(".")[:2])), {"n_estimators": 2, "max_depth": 2, "n_jobs": 1}
    options = {"objective": "binary:logitraw", "base_score": 0.3, "max_depth": 2, "nthread": 1}
    booster = xgb.train(options, xgb.DMatrix(X, Y > 1), 2)
    yield "logitraw", sample(booster.save_model, "json", X, booster.predict(xgb.DMatrix(X)))
    if version < (2, 0):  # whose files keep the estimator's `missing`
        marked = np.where(X > 0.5, -999.0, X)
        model = xgb.XGBRegressor(missing=-999.0, **small).fit(marked, Y)
        yield "missing", sample(model.save_model, "json", marked, model.predict(marked))
    if (1, 6) <= version < (3, 1):
        sizes = random.choice([10, 20, 30, 40], (200, 1))
        table = pd.DataFrame({"size": pd.Categorical(sizes[:, 0], [40, 10, 30, 20])})
        model = xgb.XGBRegressor(enable_categorical=True, tree_method="hist", **small).fit(table, sizes % 20)
        yield "categories", sample(model.save_model, "json", sizes, model.predict(table), categories=[40, 10, 30, 20])
    for levels in ([0.8], [0.1, 0.5, 0.9]) if version >= (3, 3) else ():
        options = {"objective": "reg:expectileerror", "expectile_alpha": np.array(levels), "max_depth": 2, "nthread": 1}
        booster = xgb.train(options, xgb.DMatrix(X, Y), 2)
        yield f"{len(levels)} expectiles", sample(booster.save_model, "json", X, booster.predict(xgb.DMatrix(X)))


def lightgbm_samples(lgb):
    targets = {"regression": Y, "binary": Y > 1, "xentropy": SHARES, "xentlambda": SHARES, "multiclass": X.argmax(1)}
    for objective, y in targets.items():
        options = {"objective": objective, "num_leaves": 4, "verbose": -1, "num_threads": 1}
        options["num_class"] = 3 if objective == "multiclass" else 1
        booster = lgb.train(options, lgb.Dataset(X, y * 1.0), 2)
        yield objective, sample(booster.save_model, "txt", X, booster.predict(X))


if __name__ == "__main__":
    library = __import__(sys.argv[1])
    samples = dict((xgboost_samples if sys.argv[1] == "xgboost" else lightgbm_samples)(library))
    path = Path(__file__).with_name(f"{sys.argv[1]}-{library.__version__}.json.gz")
    path.write_bytes(gzip.compress(json.dumps(samples).encode(), mtime=0))
