"""What the importers of XGBoost, LightGBM and CatBoost models share: converting a tree, and checking the result."""

import json
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._kernels.runtime.nodes import NODE
from fastboost.data.read.columns import as_label
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.model.forest import ALL_OUTPUTS, Tree
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData
from fastboost.model.storage import contents
from fastboost.model.storage.file import ModelFileError

Json = Any  # Another library's parsed file may hold anything. `checked` turns what goes wrong into one error.


class Unsupported(ModelFileError):
    """Another library's model is valid, but uses a feature that a `Model` cannot represent."""


@dataclass(frozen=True)
class ForeignTree:
    """The splits of an imported tree, as arrays with an entry per node, in any order that has the root first.

    A row goes left if its value is at most the node's threshold, or its category code is in the node's `listed`.

    `left` and `right` are the children's indices, and `left` is negative for a leaf. `missing_left` says whether a
    missing value goes left, and `cover` is the weight of the training rows in the node.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    cover: np.ndarray
    gain: np.ndarray
    listed: Mapping[int, Sequence[int]]

    def convert(self, values: np.ndarray, output: int, schema: Schema) -> Tree:
        """Validate the arrays, and return a `Tree` that adds to `output`. `values`, (nodes,), has the leaf values."""
        if {len(array) for array in vars(self).values() if isinstance(array, np.ndarray)} != {len(values)}:
            raise ValueError("a tree's arrays differ in length")
        order = self._level_order()
        is_split = self.left[order] >= 0
        if np.any(is_split & ((self.feature[order] < 0) | (self.feature[order] >= schema.n_columns))):
            raise ValueError("a tree splits on a column that is not there")
        nodes = np.zeros(len(order), NODE)
        nodes["value"], nodes["cover"], nodes["set_size"] = np.where(is_split, 0, values[order]), self.cover[order], -1
        nodes["feature"] = np.where(is_split, self.feature[order], -1)
        nodes["left"] = np.where(is_split, 2 * np.cumsum(is_split) - 1, 0)
        for name in ("threshold", "gain", "missing_left"):
            nodes[name] = np.where(is_split, getattr(self, name)[order], 0)
        categories: list[int] = []
        is_categorical = np.isin(nodes["feature"], list(schema.special)) | np.isin(order, list(self.listed)) & is_split
        for index in np.flatnonzero(is_categorical):
            codes = self._codes(order[index], schema[int(nodes["feature"][index])])
            nodes["set_size"][index], nodes["threshold"][index] = len(codes), 0
            categories += codes
        return Tree(nodes, np.array(categories, np.int32), output)

    def convert_vectors(self, values: np.ndarray, schema: Schema) -> Tree:
        """Return a `Tree` with the leaf values in `values`, (nodes, outputs). Several outputs give vector leaves."""
        if values.shape[1] == 1:
            return self.convert(values[:, 0], 0, schema)
        order, tree = self._level_order(), self.convert(np.zeros(len(values)), ALL_OUTPUTS, schema)
        return tree._replace(vectors=values[order[self.left[order] < 0]])

    def _level_order(self) -> np.ndarray:
        """Return the node indices in breadth-first order, or raise `ValueError` if they do not form a tree."""
        order, left, right = [0], self.left.tolist(), self.right.tolist()
        for node in order:
            order += [left[node], right[node]] if left[node] >= 0 else []
            if len(order) > len(left) or order[-1] < 0:
                break
        if len(set(order)) < len(order) or min(order) < 0 or len(order) > len(left):
            raise ValueError("a tree's nodes do not form a tree")
        return np.array(order)

    def _codes(self, node: int, column: ColumnSpec) -> list[int]:
        """Return the sorted category codes that go left at `node`, which splits on the categorical `column`."""
        if node in self.listed:
            codes = set(self.listed[node])
            return sorted(code for code in codes if column.kind == "code" or code < len(column.categories))
        if column.kind == "code":
            raise Unsupported("a column that is split both as a number and as a category cannot be imported")
        # The other library split an ordered categorical column by a threshold on its codes.
        return np.flatnonzero(np.arange(len(column.categories)) <= self.threshold[node]).tolist()


def last_below(limits: np.ndarray) -> np.ndarray:
    """Return, for each of the float32 `limits`, the greatest float64 x for which float32(x) < limit.

    XGBoost and CatBoost compare features as float32. With this threshold, `x <= threshold` in float64 decides alike.
    """
    below = np.nextafter(limits, np.float32(-np.inf))
    middle = below.astype(float).clip(min=-(2.0**128)) / 2 + limits.astype(float).clip(max=2.0**128) / 2
    return np.where(middle.astype(np.float32) < limits, middle, np.nextafter(middle, -np.inf))


def make_schema(n_columns: int, names: Sequence[str], special: dict[int, ColumnSpec], **rules: Any) -> Schema:
    """Return an imported model's schema. `special` has the non-numeric columns, and `rules` further `Schema` fields.

    If `names` is empty, or just "0", "1" and so on, columns are matched by position.
    """
    if not 0 < n_columns <= limits.MAX_COLUMNS or len(names) not in (0, n_columns):
        raise ValueError("its number of columns is wrong")
    is_named = bool(names) and list(names) != list(map(str, range(len(names))))
    return Schema(n_columns, tuple(names) or None, special, is_named, **rules)


def named_categories(labels: Sequence[object]) -> ColumnSpec:
    """Return the spec of a categorical column in which each category's code is its index in `labels`."""
    categories = (str(label) if (plain := as_label(label)) is None else plain for label in labels)
    return ColumnSpec("category", tuple(categories))


def count_outputs(*counts: int | str) -> int:
    """Return the number of outputs: the largest of a file's `counts` of classes or targets, and at least 1."""
    if (count := max(1, *map(int, counts))) > limits.MAX_CLASSES:
        raise ValueError(f"it has {count:,} outputs, and the limit is {limits.MAX_CLASSES:,}")
    return count


def link_for(source: object, link: str, n_outputs: int) -> str:
    """Return the name of the link to import, given `link`, the name that the model's objective implies.

    The two differ only for a single logistic output where `source` is a scikit-learn estimator: a classifier gets
    "logistic", which predicts classes, and a regressor gets "sigmoid", which predicts probabilities.
    """
    if link in ("logistic", "sigmoid") and n_outputs == 1 and hasattr(source, "get_params"):
        return "logistic" if hasattr(source, "classes_") else "sigmoid"
    return link


def classes_of(source: object, count: int) -> np.ndarray:
    """Return `source.classes_` if `source` has it, and else the labels 0 to `count` - 1."""
    return np.array(getattr(source, "classes_", np.arange(count)))


def read_file(path: object, library: str) -> bytes:
    """Return the bytes of the file at `path`. If `path` is not a path, raise a `TypeError` that names `library`."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected a fitted {library} model or the path of one, but got a {type(path).__name__}")
    return Path(path).read_bytes()


def checked(library: str, read: Callable[[], ModelData]) -> Model:
    """Call `read` to parse a model from `library`, validate the result as a fastboost file is, and return a `Model`.

    Errors from malformed input are raised as `ModelFileError`.
    """
    try:
        with np.errstate(all="ignore"):
            header, body = contents.take_apart(read())
        return Model(contents.put_together(json.loads(json.dumps(header)), memoryview(body)))
    except Unsupported:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, struct.error) as error:
        raise ModelFileError(f"this is not a sound {library} model: {type(error).__name__}: {error!s:.200}") from None
