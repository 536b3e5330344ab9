"""The tables that benchmarks run on: synthetic ones, and real ones from a folder of Parquet files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Split:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    qid: np.ndarray | None = None
    qid_test: np.ndarray | None = None


def dense(n_rows, n_columns, seed=0):
    """Normal columns, and a binary label that depends on sixteen of them, in part through products and steps."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, n_columns), np.float32)
    x = [X[:, index % n_columns] for index in range(16)]
    score = x[0] * x[1] + np.sin(2 * x[2]) + np.abs(x[3]) - 0.8 + (x[4] > 0.5) * x[5] + 0.5 * x[6] * x[7] * (x[8] > 0)
    score += sum(x[index] / (index - 7) for index in range(9, 16))
    return X, (score + random.logistic(size=n_rows) / 2 > 0).astype(np.int32)


def mostly_noise(n_rows, n_columns, seed=0):
    """Normal columns, of which every tenth bears on the binary label: half by its value, and half by its size."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, n_columns), np.float32)
    effects = np.hstack([X[:, ::20], np.abs(X[:, 10::20]) - 0.8])
    score = effects @ np.random.default_rng(n_columns).normal(size=effects.shape[1]) * 2 / effects.shape[1] ** 0.5
    return X, (score + X[:, 0] * X[:, 10] + random.logistic(size=n_rows) / 2 > 0).astype(np.int32)


def many_classes(n_rows, n_classes, seed=0):
    """Each class is two blobs in 20 columns."""
    random = np.random.default_rng(seed + 1)
    centres, y = np.random.default_rng(0).normal(size=(n_classes, 2, 20)), random.integers(n_classes, size=n_rows)
    return (centres[y, random.integers(2, size=n_rows)] + 0.9 * random.normal(size=(n_rows, 20))).astype(np.float32), y


def scattered(n_rows, n_columns, density, seed=0):
    """Compressed rows of uniform values, and a binary label that depends on a twentieth of the columns."""
    effects = np.random.default_rng(n_columns).normal(size=n_columns) * (np.arange(n_columns) % 20 == 0) * 6
    random = np.random.default_rng(seed)
    X = sparse.csr_matrix(sparse.random_array((n_rows, n_columns), density=density, dtype=np.float32, rng=random))
    return X, (X @ effects + random.logistic(size=n_rows) / 2 > 0).astype(np.int32)


def one_hot(n_rows, n_groups, n_levels, seed=0):
    """Categorical columns that someone has already spread out."""
    effects = np.random.default_rng(n_levels).normal(size=n_groups * n_levels)
    random = np.random.default_rng(seed)
    columns = random.integers(n_levels, size=(n_rows, n_groups)) + n_levels * np.arange(n_groups)
    X = sparse.csr_matrix((np.ones(columns.size, np.float32), columns.ravel(), np.arange(n_rows + 1) * n_groups))
    return X, (X @ effects + random.logistic(size=n_rows) > 0).astype(np.int32)


def synthetic(make, n_rows, *shape):
    return Split(*make(n_rows, *shape), *make(min(max(n_rows, 20_000), 200_000), *shape, seed=1))


def real(folder, name, seed=0):
    """Three quarters of the rows, or of the queries, to train on. The label is the column `target`."""
    import pandas as pd

    X = pd.read_parquet(Path(folder) / f"{name}.parquet")
    y = X.pop("target").to_numpy()
    if "query" not in X:
        train, test = np.split(np.random.RandomState(seed).permutation(len(X)), [len(X) * 3 // 4])
        return Split(X.iloc[train], y[train], X.iloc[test], y[test])
    qid = X.pop("query").to_numpy()
    queries = np.random.RandomState(seed).permutation(np.unique(qid))
    train = np.isin(qid, queries[: len(queries) * 3 // 4])
    return Split(X[train], y[train], X[~train], y[~train], qid[train], qid[~train])
