"""What people do, crossed with how they hold their data. `benchmarks.corners` times the same cases beside rivals."""

import ctypes
import itertools
import pickle
import random
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

import fastboost as fb

ON_ROWS = ("fit", "predict", "apply", "staged", "shap", "report", "drift")
ON_OWN_INPUT = ("C", "ONNX", "command")  # These take rows, but in a form of their own.
ON_MODEL = ("save", "load", "pickle", "import", "export")
VALUES = {
    "job": ON_ROWS + ON_OWN_INPUT + ON_MODEL,
    "container": ("NumPy", "pandas", "Polars", "Arrow", "sparse", "lists", "dicts"),
    "kind": ("numbers", "categories", "ids", "ignored", "dates", "text", "vectors"),
    "rows": (1, 10, 100, 1000, 100_000),
    "columns": (10, 1000),
    "model": ("plain", "default"),
}
TRAINING_ROWS, VECTOR_WIDTH = 3000, 64
PLAIN = {"n_estimators": 100, "max_leaves": 31, "max_depth": None, "grow_policy": "leafwise", "min_samples_leaf": 20}
FOLDER = tempfile.TemporaryDirectory()
DRIVER = """
void predict_all(const double *values, const char **strings, long n_rows, long n_columns, double *out) {
    for (long row = 0; row < n_rows; row++) my_predict(values + row * n_columns, strings + row * n_columns, out + row);
}"""


class Case(NamedTuple):
    job: str
    container: str | None
    kind: str
    rows: int | None
    columns: int
    model: str

    def __repr__(self):
        rows = f"{self.rows:,} × " if self.rows else ""
        return f"{self.job}, {self.container or '-'}, {self.kind}, {rows}{self.columns:,}, {self.model}"

    @property
    def is_possible(self):
        """Whether the case means anything, is not refused, and fits in a small machine's memory."""
        job, container, kind, rows, columns, model = self
        if (container is None) == (job in ON_ROWS) or (rows is None) != (job in ON_MODEL):
            return False
        if (rows, columns) == (100_000, 1000):
            return (job, kind, model) == ("predict", "numbers", "plain") and container not in ("lists", "dicts")
        return not (
            (container == "sparse" and kind not in ("numbers", "ignored"))
            or (job in ("C", "ONNX", "export") and kind in ("text", "vectors"))
            or (job == "import" and (kind not in ("numbers", "categories")))
            or (job == "command" and kind == "vectors")
            or (job in ("fit", "report", "drift") and rows < 10)
        )


def draw_cases(seed):
    """Return a few cases among which every possible pair of values occurs, chosen greedily."""
    choices = [(*values, None) if name in ("container", "rows") else values for name, values in VALUES.items()]
    cases = [case for case in itertools.starmap(Case, itertools.product(*choices)) if case.is_possible]
    random.Random(seed).shuffle(cases)
    pairs = {case: set(itertools.combinations(enumerate(case), 2)) for case in cases}
    left, chosen = set().union(*pairs.values()), []
    while left:
        chosen.append(max(cases, key=lambda case: len(pairs[case] & left)))
        left -= pairs[chosen[-1]]
    return sorted(chosen, key=lambda case: (case.kind, case.columns, case.model))


def special_columns(kind, n_columns):
    """The names of the columns that are of `kind`. The others are numbers."""
    count = {"numbers": 0, "text": 1, "vectors": 1, "categories": n_columns // 5}.get(kind, 2)
    return [f"x{index}" for index in range(n_columns - count, n_columns)]


def make_table(kind, n_rows, n_columns, seed):
    """Return a pandas frame and a target, which depends on some numbers and on the first of the special columns."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, n_columns), np.float32)
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) + X[:, 4] + random.normal(size=n_rows) / 2
    frame, special = pd.DataFrame(X, columns=[f"x{index}" for index in range(n_columns)], copy=False), {}
    for name in special_columns(kind, n_columns):
        codes = random.integers(40, size=n_rows)
        y += 0 if special or kind == "ignored" else codes % 3
        special[name] = _special_column(kind, codes, random)
    return frame.assign(**special), y


def _special_column(kind, codes, random):
    if kind == "categories":
        return [f"level {code}" for code in codes]
    if kind == "dates":
        seconds = random.integers(10**7, size=len(codes)) // 86400 * 86400 + codes * 1800 + random.integers(1800)
        return (np.datetime64("2024-01-01", "s") + seconds + random.integers(900, size=len(codes))).astype(str).tolist()
    if kind == "text":
        words = random.zipf(1.3, (len(codes), 12)) % 5000
        return [f"topic{code} " + " ".join(f"w{word}" for word in own) for code, own in zip(codes, words, strict=True)]
    if kind == "vectors":
        return list((random.normal(size=(len(codes), VECTOR_WIDTH)) + codes[:, None] % 3).astype(np.float32))
    return [f"U{number:012x}" for number in random.integers(2**47, size=len(codes))]


def held_in(container, frame):
    if container == "sparse":
        numbers = frame.apply(pd.to_numeric, errors="coerce").to_numpy(np.float32)
        return sparse.csr_matrix(np.where(np.abs(numbers) > 2, numbers, 0))
    convert = {
        "NumPy": lambda: np.ascontiguousarray(frame.to_numpy()),
        "pandas": frame.copy,
        "Polars": lambda: pl.from_arrow(pa.table(frame)),
        "Arrow": lambda: pa.table(frame),
        "lists": lambda: frame.to_numpy(object).tolist(),
        "dicts": lambda: frame.to_dict("records"),
    }
    return convert[container]()


def estimator(kind, n_columns, model):
    ignored = [int(name[1:]) for name in special_columns(kind, n_columns)] if kind == "ignored" else None
    return fb.FastBoostRegressor(n_jobs=1, verbose=False, ignored_features=ignored, **PLAIN if model == "plain" else {})


@cache
def fitted(kind, n_columns, model):
    return estimator(kind, n_columns, model).fit(*make_table(kind, TRAINING_ROWS, n_columns, 0))


def scratch(name):
    return Path(FOLDER.name, name)


def our_call(case, frame, y):
    """Return a function that does the case's job, on the rows of `frame` where it needs any."""
    X = held_in(case.container, frame) if case.container else None
    if case.job == "fit":
        return partial(estimator(case.kind, case.columns, case.model).fit, X, y)
    owner = fitted(case.kind, case.columns, case.model)
    model = owner.model_
    model.save(path := scratch("model.fb"))
    if case.job in ON_OWN_INPUT:
        return {"C": c_call, "ONNX": onnx_call, "command": _command_call}[case.job](model, frame)
    return {  # `with_offset` gives a new model, which has not kept the bytes of its file.
        "predict": lambda: model.predict(X, n_jobs=1),
        "apply": lambda: model.apply(X, n_jobs=1),
        "staged": lambda: sum(1 for _ in owner.staged_predict(X)),
        "shap": lambda: fb.shap_values(model, X, n_jobs=1),
        "report": lambda: fb.report(owner, X, y),
        "drift": lambda: fb.drift(owner, X),
        "save": lambda: model.with_offset(0).save(path),
        "load": lambda: fb.load(path),
        "pickle": lambda: pickle.loads(pickle.dumps(model.with_offset(0))),
        "export": lambda: fb.to_onnx(model),
    }[case.job]


def _as_exports_take(frame):
    """Return `frame` with its dates as seconds."""
    frame = frame.copy()
    for name in frame.select_dtypes(exclude="number"):
        if frame[name].iloc[0][:4].isdigit():
            frame[name] = frame[name].to_numpy().astype("M8[s]").astype(float)
    return frame


def c_call(model, frame):
    source, library = scratch("model.c"), scratch(f"model{len(list(Path(FOLDER.name).iterdir()))}.so")
    source.write_text(fb.to_c(model, prefix="my") + DRIVER)
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    frame = _as_exports_take(frame)
    values = np.ascontiguousarray(frame.apply(pd.to_numeric, errors="coerce").to_numpy(float))
    texts = [item.encode() if isinstance(item, str) else None for item in frame.to_numpy(object).flat]
    strings, out = (ctypes.c_char_p * len(texts))(*texts), np.empty(len(frame))
    sizes = list(map(ctypes.c_long, frame.shape))
    return partial(ctypes.CDLL(str(library)).predict_all, values.ctypes, strings, *sizes, out.ctypes)


def onnx_call(model, frame):
    options, frame = onnxruntime.SessionOptions(), _as_exports_take(frame)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(fb.to_onnx(model).SerializeToString(), options)
    types, feeds = {"tensor(string)": object, "tensor(float)": np.float32}, {}
    for each in session.get_inputs():
        values = frame[[each.name]] if each.name in frame else frame
        values = values if each.type == "tensor(string)" else values.apply(pd.to_numeric, errors="coerce")
        feeds[each.name] = values.to_numpy(types.get(each.type, float)).reshape(-1, *each.shape[1:])
    return partial(session.run, None, feeds)


def _command_call(model, frame):
    frame.to_csv(scratch("rows.csv"), index=False)
    command = ["predict", scratch("model.fb"), scratch("rows.csv"), "--output", scratch("out.csv")]
    return partial(subprocess.run, [sys.executable, "-m", "fastboost", *command], check=True, capture_output=True)


class Crossed:
    params, param_names = [[case for case in draw_cases(0) if case.job != "import"]], ["case"]
    timeout, repeat, rounds, warmup_time = 300, (1, 5, 5.0), 1, 0

    def setup(self, case):
        warnings.simplefilter("ignore")
        self.call = our_call(case, *make_table(case.kind, case.rows or 1, case.columns, 1))

    def time_job(self, case):
        self.call()
