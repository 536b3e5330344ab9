"""Models of every link, kind of column and derived feature as a release pickled them, beside what they gave.

A pickled model holds the bytes of its file, so these pin its format as well as the paths of the public classes.
`python -m golden.frozen NAME.pickle.gz`, from `tests/`, makes such a sample of the present code. Never replace one.
"""

import gzip
import pickle
import sys
import tempfile
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from helpers import claims, classifier, fits_of_every_kind, frame, notes, numbers, regressor

import fastboost as fb
from fastboost.data.schema.column import ColumnKind, Reading
from fastboost.features import KINDS
from fastboost.links import LINKS
from fastboost.model.branches import TERMS
from fastboost.model.model import as_model, model_data

N_ROWS = 12


def answers(model, rows):
    """What a model gives for some rows, by name."""
    model, data = as_model(model), model_data(model)
    predicted = model.predict(rows, offset=0 if data.record.offset else None)
    found = {"raw": model.predict_raw(rows), "predict": predicted, "gains": data.importances("gain")}
    if data.hazard_curve.size:
        found["curves"] = model.predict_survival(rows, [0.5, 2, 9])
    return found | {"shap": fb.shap_values(model, rows).values}


def settled(model, what, values):
    """The part of an answer that may never change. Directions' SHAP values are shared by another rule than at first."""
    shared = sorted(
        {index for each in model_data(model).derived if each.kind == "directions" for index in each.columns}
    )
    if what != "shap" or not shared:
        return values
    return np.concatenate([np.delete(values, shared, axis=1), values[:, shared].sum(axis=1, keepdims=True)], axis=1)


def own_models():
    for name, (estimator, arguments) in fits_of_every_kind(300).items():
        yield name, estimator.fit(**arguments), arguments["X"]
    X, y = claims()
    number = np.arange(400)
    X = X.assign(
        grade=pd.Categorical(np.array([*"CAB"])[number % 3], [*"CAB"], ordered=True),
        wait=pd.to_timedelta(number % 7, "h"),
        price=(number % 11 / 4).astype(str),
        day=(np.datetime64("2024-01-01") + number % 13).astype(str),
        huge=2**60 + number % 5,
        place=[f"p{each}" if each % 4 else "home" for each in number],
    )
    y = y + sum(number % period / period for period in (3, 7, 11, 13, 5)) + (number % 4 == 0)
    limits = {"monotone_constraints": {"grade": 1}, "interaction_constraints": [["wait", "price"]]}
    yield "columns", regressor(30, learning_rate=0.5, max_depth=2, **limits).fit(X, y), X
    X, y = numbers(1500, 4)
    quick = fb.FastBoostRegressor(learning_rate=0.7, early_stopping_rounds=2, max_leaves=4)
    yield "oblique", quick.fit(X, X.sum(axis=1) + 3 * X[:, 0] * X[:, 1]), X
    yield "shares", regressor(3, loss="cross_entropy").fit(X, 1.0 * (y > 0)), X
    yield "threshold", classifier(3, threshold=0.2).fit(X, y > 0), X
    yield "vectors", regressor(9, derive_features="all").fit({"v": X}, X.sum(axis=1)), pd.DataFrame({"v": X.tolist()})
    X, y = frame(300)
    first, X = regressor(3).fit(X, y), X.assign(job=X["job"].cat.rename_categories({"cook": "poet"}))
    yield "update", fb.FastBoostRegressor(learning_rate=0.7).fit(X, y + 9 * (X["job"] == "poet"), init_model=first), X
    X = pd.DataFrame(
        {"cost": X["visits"].map("{} €".format), "at": X["joined"].map(pd.Timestamp.isoformat), "no": None}
    )
    yield "as text", regressor(5, derive_features=True).fit(X, y), X
    X, y = notes(300)
    yield "digits", regressor(3, derive_features=True).fit(X[["code"]], X["code"].astype(int)), X[["code"]]


def imported_models():
    import catboost
    import lightgbm
    import xgboost
    from interop.test_old_rivals import SAMPLES, imported

    (X, y), few = numbers(200, missing=0.1), {"n_estimators": 3, "max_depth": 2}
    hinge = xgboost.XGBClassifier(objective="binary:hinge", missing=0, **few).fit(X.round(), y > 0)
    yield "step", fb.from_xgboost(hinge), X.round()
    for link, options in {"softplus": {"objective": "cross_entropy_lambda"}, "square": {"reg_sqrt": True}}.items():
        yield link, fb.from_lightgbm(lightgbm.LGBMRegressor(verbose=-1, **few, **options).fit(X, 1.0 * (y > 0))), X
    with tempfile.TemporaryDirectory() as folder:
        for name in SAMPLES:
            model = imported(name, Path(folder))
            if model_data(model).link.name == "stacked" or model_data(model).schema.special:
                yield name, model, np.array(SAMPLES[name]["rows"], float)
    X, y = frame(200)
    X = X[["age", "job"]].astype({"job": str})
    rival = catboost.CatBoostRegressor(one_hot_max_size=9, verbose=False, allow_writing_files=False, **few)
    yield "hashed", fb.from_catboost(rival.fit(X, y + (X["job"] == "cook") * 9, cat_features=["job"])), X


def plain_rows(X):
    """The first rows, in types whose pickles any pandas can read."""
    if isinstance(X, np.ndarray):
        return X[:N_ROWS]

    def plain(value):
        if isinstance(value, list | np.ndarray):
            return list(map(float, value))
        if isinstance(value, pd.Timedelta):
            return value.to_pytimedelta()
        return value.isoformat() if isinstance(value, pd.Timestamp) else None if pd.isna(value) else value

    return {name: list(map(plain, column[:N_ROWS].tolist())) for name, column in X.items()}


def freeze(path):
    models = {name: (model, plain_rows(X)) for name, model, X in (*own_models(), *imported_models())}
    parts = [model_data(model) for model, _ in models.values()]
    columns = [each.schema[index] for each in parts for index in range(each.schema.n_columns)]
    assert not set(LINKS) - {each.link.name for each in parts}
    assert not set(KINDS) - {derived.kind for each in parts for derived in each.derived}
    assert not {*get_args(ColumnKind), *get_args(Reading)} - {
        word for each in columns for word in (each.kind, each.reading)
    }
    assert not set(TERMS) - {term.kind for each in parts for term in each.terms}
    objects = [fb.Checkpoint("model.fb", 7), *(getattr(fb.losses, name)() for name in fb.losses.__all__)]
    content = {
        "models": {
            name: (model, rows, answers(model, rows), model_data(model).record.to_json())
            for name, (model, rows) in models.items()
        },
        "objects": [(each, repr(each)) for each in objects],
    }
    path.write_bytes(gzip.compress(pickle.dumps(content), mtime=0))


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))
