"""Small tables and shorthands that many tests share."""

import contextlib
import ctypes
import dataclasses
import enum
import hashlib
import itertools
import os
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastboost as fb
from fastboost.links import Link
from fastboost.model.model import model_data


def regressor(n_estimators=10, **options):
    return fb.FastBoostRegressor(n_estimators=n_estimators, **options)


def classifier(n_estimators=10, **options):
    return fb.FastBoostClassifier(n_estimators=n_estimators, **options)


def memoriser(**options):
    """Fits every distinct row's target."""
    return regressor(**{"n_estimators": 3, "learning_rate": 1, "reg_lambda": 0, "max_depth": None} | options)


def numbers(n_rows=500, n_columns=5, seed=0, missing=0.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns))
    y = X[:, 0] * X[:, 1 % n_columns] + np.sin(2 * X[:, 2 % n_columns]) + X[:, -1] + random.normal(size=n_rows) / 3
    X[random.random(X.shape) < missing] = np.nan
    return X, y


def frame(n_rows=600, seed=0):
    """A raw table with every common kind of column."""
    random = np.random.default_rng(seed)
    city, job, hours = (
        random.integers(40, size=n_rows),
        random.integers(4, size=n_rows),
        random.integers(9000, size=n_rows),
    )
    X = pd.DataFrame(
        {
            "age": np.where(random.random(n_rows) < 0.1, np.nan, random.uniform(18, 80, n_rows)),
            "visits": random.integers(10, size=n_rows),
            "city": [None if code == 0 else f"city {code}" for code in city],
            "job": pd.Categorical(np.array(["cook", "nurse", "pilot", "smith"])[job]),
            "member": random.random(n_rows) < 0.3,
            "joined": (pd.Timestamp("2021-01-01", tz="UTC") + pd.to_timedelta(hours, "h")).tz_convert("Europe/Paris"),
        }
    )
    y = X["age"].fillna(30) / 30 + np.sin(city) + (city % 2 == job % 2) + (X["joined"].dt.day_of_week > 4) + X["member"]
    return X, y.to_numpy() + random.normal(size=n_rows) / 4


def sales(n_rows=900, seed=0, growth=1.0):
    """Three shops of very different sizes, whose daily sales grow by `growth` in 300 days and rise at weekends."""
    random, (day, shop) = np.random.default_rng(seed), np.divmod(np.arange(n_rows), 3)
    dates = pd.Timestamp("2022-01-03") + pd.to_timedelta(day, "D")
    X = pd.DataFrame({"day": dates, "shop": np.array(["a", "b", "c"])[shop], "price": random.uniform(1, 2, n_rows)})
    logs = 1.5 * shop + growth * day / 300 * (1 - shop / 4) + 0.3 * (day % 7 > 4) - 0.2 * X.price.to_numpy()
    return X, 30 * np.exp(logs + 0.05 * random.normal(size=n_rows))


def chain(n_shops=30, n_weeks=40, seed=0):
    """Shops with a number for a name, whose weekly sales go by their area and their own luck, and grow.

    The dates are numbers such as 20220103, and the rows are shuffled.
    """
    random = np.random.default_rng(seed)
    week, shop = np.divmod(random.permutation(n_shops * n_weeks), n_shops)
    area, luck = random.uniform(100, 900, n_shops), random.lognormal(0, 0.15, n_shops)
    dates = (pd.Timestamp("2022-01-03") + pd.to_timedelta(7 * week, "D")).strftime("%Y%m%d").astype(int)
    X = pd.DataFrame({"date": dates, "shop": 101 + shop, "area": area[shop], "rain": random.normal(size=len(week))})
    return X, (area * luck)[shop] * (1 + week / 30) * random.lognormal(0, 0.03, len(week))


def patients(n_patients, seed=0):
    """Six visits each, with columns that tell the patients apart and explain little."""
    random, patient = np.random.default_rng(seed), np.arange(n_patients).repeat(6)
    X = np.column_stack([random.normal(size=(n_patients, 4))[patient], random.normal(size=len(patient))])
    return X, X[:, 0] / 2 + random.normal(size=n_patients)[patient] + random.normal(size=len(patient)) / 4, patient


def notes(n_rows=900, seed=0):
    """Sentences whose words each have a worth, beside a number held as text."""
    random, words = (
        np.random.default_rng(seed),
        np.array(["".join(each) for each in itertools.permutations("aeinrst", 3)][:60]),
    )
    picks, code = random.integers(60, size=(n_rows, 5)), random.integers(500, size=n_rows)
    X = pd.DataFrame({"note": [" ".join(words[row]).capitalize() + "." for row in picks], "code": code.astype(str)})
    return X, np.sin(np.arange(60))[picks].sum(axis=1) + code / 200


def claims(n_rows=400):
    """Ids, of which only the gaps and a common marker tell the target."""
    kind = np.minimum(np.arange(n_rows) % 40, 2) * (np.arange(n_rows) % 3 > 0)
    return pd.DataFrame({"claim": [(None, "n/a", f"c{row}")[each] for row, each in enumerate(kind)]}), kind * 1.0


def staff():
    """Addresses: of 40 teams of different people, and of 300 people who each have one row and perhaps its copies."""
    random = np.random.default_rng(0)
    emails = [f"team{n % 40:02}@example.org" for n in range(400)] + [f"person{n}@example.org" for n in range(300)]
    X = pd.DataFrame({"email": emails, "age": random.integers(20, 65, 700)})
    y = X["age"].to_numpy() / 10 + np.sin(np.arange(700) % 40) * 2 + random.normal(size=700) / 2
    rows = random.permutation([*range(700), *range(400, 450), *[699] * 12])
    return X.iloc[rows].reset_index(drop=True), y[rows]


def thirds(y):
    return np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))


def forest_of(model):
    return model_data(model).forest


def fingerprint(model):
    """A hash of each part of a model that bears on its predictions, by the part's name.

    It walks the model's own fields, so that a new field is covered without a change here.
    """
    data, advisory = model_data(model), ("record", "profile", "horizon")
    parts = [field.name for field in dataclasses.fields(data) if field.name not in advisory]
    return {name: hashlib.sha256(repr(_spelled_out(getattr(data, name))).encode()).hexdigest() for name in parts}


def fingerprint_but(model, *parts):
    """The `fingerprint` without some parts, such as the schema of a table that is spelled in another way."""
    return {name: digest for name, digest in fingerprint(model).items() if name not in parts}


def _spelled_out(value):
    """`value` as nested lists, whose repr shows every bit of it and nothing else."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name != "telling_words"]  # only described
        return [type(value).__name__, *(_spelled_out(getattr(value, name)) for name in names)]
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype.kind in "OU" else [str(value.dtype), value.shape, hash_of(value)]
    if isinstance(value, dict):
        return [(key, _spelled_out(value[key])) for key in sorted(value)]
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, list | tuple):
        return list(map(_spelled_out, value))
    if isinstance(value, Link):
        return value.name
    if isinstance(value, enum.IntEnum | np.generic):
        return int(value) if isinstance(value, int) else value.item()
    assert value is None or isinstance(value, str | int | float), f"cannot hash a {type(value)}"
    return value


def hash_of(array):
    return hashlib.sha256(array.tobytes()).hexdigest()


def run_python(code, timeout=120, **environment):
    """What the code prints, in an interpreter of its own that can import these helpers."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | environment
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=timeout, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def wide_categories(n_rows=6000, seed=0):
    """A target that only the pair of `shop` and `item` explains."""
    random = np.random.default_rng(seed)
    shop, item = random.integers(35, size=(2, n_rows))
    X = pd.DataFrame(
        {"shop": [f"s{code}" for code in shop], "item": pd.Categorical(item), "x": random.normal(size=n_rows)}
    )
    return X, np.random.default_rng(1).normal(size=(35, 35))[shop, item] + random.normal(size=n_rows) / 4


def assert_survives_damage(read, content, X, folder):
    """A file that is cut or partly zeroed is refused. With one byte changed, it is refused or gives a working model."""
    path, random = folder / "damaged", np.random.default_rng(0)
    for damaged in (b"", content[: len(content) // 2], content[:-3], content[:400] + bytes(400) + content[800:]):
        path.write_bytes(damaged)
        with pytest.raises(fb.ModelFileError):
            read(path)
    for place in random.integers(min(len(content), 2500), size=400):
        path.write_bytes(
            content[:place] + bytes([random.choice(list(b"0123456789-e \xff\x7f"))]) + content[place + 1 :]
        )
        with contextlib.suppress(fb.ModelFileError):
            model = read(path)
            assert len(model.feature_names) != X.shape[1] or len(model.predict_raw(X)) == len(X)


def fits_of_every_kind(n_rows=900):
    """Estimators with the arguments to fit them on, which between them use every sum over rows."""
    X, y = frame(n_rows)
    weights, amounts, labels = np.linspace(0.1, 3, n_rows), np.exp(y / 3), np.array(["a", "b", "c"])[thirds(y)]
    labels[-3:] = "rare"
    pairs, goal = wide_categories(n_rows * 5)
    thin = np.where(numbers(n_rows, 12)[0] > 1.4, numbers(n_rows, 12, seed=1)[0], 0)
    stop = {"early_stopping_rounds": 2, "learning_rate": 0.6}
    automatic = {"learning_rate": 0.7, "early_stopping_rounds": 2, "max_leaves": 6}
    return {
        "plain": (regressor(4, min_samples_leaf=3), {"X": X, "y": y, "sample_weight": weights.round()}),
        "classes": (
            classifier(20, class_weight="balanced", max_depth=3, eval_metric=["auc", "log_loss"], **stop),
            {"X": X, "y": labels},
        ),
        "quantiles": (
            regressor(3, loss="quantile", quantile=[0.2, 0.9], subsample=0.7),
            {"X": X, "y": y.round(1), "sample_weight": weights},
        ),
        "huber": (
            regressor(2, loss="huber", grow_policy="leafwise", max_leaves=6, subsample=0.5, sampling="goss"),
            {"X": X, "y": y},
        ),
        "offset": (
            regressor(3, loss="poisson", subsample=0.5, sampling="mvs", colsample_bynode=0.5),
            {"X": X, "y": amounts, "offset": weights},
        ),
        "grid": (
            regressor(4, tree_method="grid", grow_policy="leafwise", min_samples_leaf=4),
            {"X": X, "y": y + 5 * (X["age"] > 41).to_numpy()},
        ),
        "sparse": (regressor(3, grow_policy="symmetric"), {"X": thin, "y": thin.sum(axis=1) + y / 9}),
        "ranking": (
            fb.FastBoostRanker(n_estimators=9, **stop),
            {"X": X, "y": thirds(y), "qid": np.arange(n_rows) // 10},
        ),
        "automatic": (fb.FastBoostRegressor(**automatic), {"X": X, "y": y}),
        "groups": (
            fb.FastBoostClassifier(effort="fast", cv=2, **automatic),
            {"X": X, "y": y > 3, "groups": np.arange(n_rows) % 70},
        ),
        "time": (
            fb.FastBoostRegressor(effort="fast", **automatic),
            {"X": X, "y": y, "time": X["joined"], "groups": np.arange(n_rows) % 300},
        ),
        "text": (regressor(4, derive_features=True, **stop), dict(zip("Xy", notes(n_rows), strict=True))),
        "vectors": (
            classifier(7, vector_leaves=True, subsample=0.5, sampling="mvs", subsample_freq=3, **stop),
            {"X": X, "y": labels},
        ),
        "cox": (
            fb.FastBoostSurvival(n_estimators=5, subsample=0.7, eval_metric=["cox", "concordance"], **stop),
            {"X": X, "y": amounts.round(1), "event": X["visits"].to_numpy() > 2, "sample_weight": weights},
        ),
        "late entry": (
            fb.FastBoostSurvival(n_estimators=5, eval_metric=["cox", "concordance"], **stop),
            {"X": X, "y": amounts, "event": X["visits"].to_numpy() > 2, "entry": amounts * weights / 4},
        ),
        "aft": (
            fb.FastBoostSurvival(loss="aft", effort="fast", **automatic),
            {"X": X, "y": amounts, "event": X["visits"].to_numpy() > 2},
        ),
        "gaussian": (
            fb.FastBoostRegressor(loss="gaussian", effort="fast", cv=2, **automatic),
            {"X": X, "y": y, "offset": weights},
        ),
        "calibrated": (
            fb.FastBoostRegressor(loss="quantile", quantile=[0.1, 0.9], effort="fast", cv=2, **automatic),
            {"X": X[["age", "member"]], "y": y, "sample_weight": weights},
        ),
        "labels": (
            classifier(4, eval_metric=["average_precision", "f1_macro"], **stop),
            {"X": X, "y": np.column_stack([y > 2, X["member"]]) * 1},
        ),
        "embeddings": (
            fb.FastBoostRegressor(effort="fast", **automatic),
            {
                "X": X[["age", "job"]].assign(vector=list(numbers(n_rows, 40)[0])),
                "y": y + numbers(n_rows, 40)[0].sum(axis=1),
            },
        ),
        "ordinal": (
            fb.FastBoostClassifier(loss="ordinal", effort="fast", **automatic),
            {"X": X, "y": np.digitize(y, [1, 2, 3, 3.5]), "sample_weight": weights},
        ),
        "gaps": (
            fb.FastBoostRegressor(effort="fast", eval_metric=["rmse", "mae"], **automatic),
            {
                "X": X,
                "y": np.column_stack([y, X["age"], np.where(X["member"], amounts, np.nan)]),
                "sample_weight": weights,
            },
        ),
        "copies": (regressor(9, **stop), {"X": pd.concat([X[: n_rows // 3]] * 3), "y": np.tile(y[: n_rows // 3], 3)}),
        "numbered copies": (
            regressor(9, **stop),
            {
                "X": pd.concat([X[: n_rows // 3]] * 3).assign(row=range(n_rows // 3 * 3)),
                "y": np.tile(y[: n_rows // 3], 3),
            },
        ),
        "trend": (
            fb.FastBoostRegressor(loss="quantile", quantile=[0.1, 0.9], **automatic),
            dict(zip("Xy", sales(n_rows), strict=True)) | {"time": sales(n_rows)[0].day, "sample_weight": weights},
        ),
        "log trend": (
            fb.FastBoostRegressor(effort="fast", **automatic),
            dict(zip("Xy", sales(n_rows), strict=True)) | {"time": sales(n_rows)[0].day},
        ),
        "trend of counts": (
            fb.FastBoostRegressor(loss="poisson", effort="fast", **automatic),
            dict(zip("Xy", sales(n_rows), strict=True)) | {"time": sales(n_rows)[0].day, "offset": weights},
        ),
        "strangers": (
            fb.FastBoostRegressor(effort="fast", **automatic),
            dict(zip("Xy", chain(30, n_rows // 30), strict=True)),
        ),
        "closed days": (
            fb.FastBoostRegressor(effort="fast", **automatic),
            {
                "X": sales(n_rows)[0],
                "y": sales(n_rows)[1] * (np.arange(n_rows)[::-1] % 97 > 2),
                "time": sales(n_rows)[0].day,
            },
        ),
        "smooth": (
            fb.FastBoostRegressor(**automatic),
            {"X": X, "y": np.sin(X.visits / 3) * 9 + X.age.fillna(9) / 4 + y / 9, "sample_weight": weights},
        ),
        "pooled": (
            fb.FastBoostRegressor(effort="fast", ignored_features=["again"], **automatic),
            {"X": staff()[0].assign(again=lambda rows: rows["email"]), "y": staff()[1]},
        ),
        "combinations": (fb.FastBoostClassifier(effort="fast", **automatic), {"X": pairs, "y": goal > 0}),
    }


def cut(arguments, bounds):
    """The arguments for each run of rows."""
    return [
        {name: values[start:end] for name, values in arguments.items()} for start, end in pairwise([0, *bounds, None])
    ]


def as_seconds(column):
    return (column - pd.Timestamp(0, tz=column.dt.tz and "UTC")) / pd.Timedelta(seconds=1)


def onnx_feeds(exported, table):
    if isinstance(table, np.ndarray):
        return {"X": table}
    feeds = {}
    for given in exported.graph.input:
        column, dtype = table[given.name], {8: object, 7: int}.get(given.type.tensor_type.elem_type, float)
        column = as_seconds(column) if column.dtype.kind == "M" else column
        feeds[given.name] = (column.astype(object).fillna("") if dtype is object else column).to_numpy(dtype)[:, None]
    return feeds


def run_onnx(model, table, **options):
    import onnx
    import onnxruntime

    exported = fb.to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    return onnxruntime.InferenceSession(exported.SerializeToString()).run(None, onnx_feeds(exported, table))


def run_c(model, table, folder, command=("cc", "-std=c99", "-O1")):
    """The raw scores and the predictions, (rows, outputs) each, from a file that compiles without a warning."""
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    source, library = folder / "model.c", folder / f"model{len(list(folder.iterdir()))}.so"
    source.write_text(fb.to_c(model, prefix="my"), encoding="ascii")
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]
    subprocess.run([*command, *flags, source, "-o", library, "-lm"], check=True)
    functions, table = ctypes.CDLL(str(library)), pd.DataFrame(table)
    table = table.apply(lambda column: as_seconds(column) if column.dtype.kind == "M" else column.astype(object))
    link = model_data(model).link
    results = np.zeros((2, len(table), len(link.transform(forest_of(model).baseline[:, None]))))
    for number, row in enumerate(table.to_numpy(object).tolist()):
        values = np.array([np.nan if item is None or isinstance(item, str) else item for item in row], float)
        texts = [item.encode() if isinstance(item, str) else None for item in row]
        strings = (ctypes.c_char_p * len(row))(*texts) if any(text is not None for text in texts) else None
        for function, out in zip((functions.my_predict_raw, functions.my_predict), results[:, number], strict=True):
            function(values.ctypes, strings, out.ctypes)
    return results


def durations(n_rows=600, seed=0):
    """Weibull durations with proportional hazards, rounded so that some tie, and a third of them censored."""
    (X, _), random = numbers(n_rows, seed=seed), np.random.default_rng(seed + 99)
    risks = X[:, 0] + (X[:, 1] > 0)
    ends, watched = 10 * np.sqrt(random.exponential(size=n_rows) / np.exp(risks)), random.uniform(0, 25, n_rows)
    return X, np.minimum(ends, watched).round(1), ends <= watched, risks


def assert_exports_agree(model, table, folder):
    expected = model.predict_raw(table)
    np.testing.assert_array_equal(run_c(model, table, folder)[0, :, 0], expected)
    for opset in (5, 3):
        np.testing.assert_allclose(run_onnx(model, table, ml_opset=opset)[-1], expected, atol=1e-5)
