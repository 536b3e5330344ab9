"""What reading any other library's model takes."""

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


class Unsupported(ModelFileError):
    """A sound model has something that a `Model` cannot represent."""


@dataclass(frozen=True)
class ForeignTree:
    """Arrays by node, in any order with the root first. A row goes left if it is at most the threshold, or listed."""

    left: np.ndarray  # negative in a leaf
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    cover: np.ndarray
    gain: np.ndarray
    listed: Mapping[int, Sequence[int]]  # for each split by category, the codes

    def convert(self, values: np.ndarray, output: int, schema: Schema) -> Tree:
        """Return it as a `Tree`, given the value of each node."""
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
        for index in np.flatnonzero(
            np.isin(nodes["feature"], list(schema.special)) | np.isin(order, list(self.listed)) & is_split
        ):
            codes = self._codes(order[index], schema[int(nodes["feature"][index])])
            nodes["set_size"][index], nodes["threshold"][index] = len(codes), 0
            categories += codes
        return Tree(nodes, np.array(categories, np.int32), output)

    def convert_vectors(self, values: np.ndarray, schema: Schema) -> Tree:
        """Return it as a `Tree` that adds to every output, given (nodes, outputs) of values."""
        if values.shape[1] == 1:
            return self.convert(values[:, 0], 0, schema)
        order, tree = self._level_order(), self.convert(np.zeros(len(values)), ALL_OUTPUTS, schema)
        return tree._replace(vectors=values[order[self.left[order] < 0]])

    def _level_order(self) -> np.ndarray:
        order, left, right = [0], self.left.tolist(), self.right.tolist()
        for node in order:
            order += [left[node], right[node]] if left[node] >= 0 else []
            if len(order) > len(left) or order[-1] < 0:
                break
        if len(set(order)) < len(order) or min(order) < 0 or len(order) > len(left):
            raise ValueError("a tree's nodes do not form a tree")
        return np.array(order)

    def _codes(self, node: int, column: ColumnSpec) -> list[int]:
        if node in self.listed:
            return sorted(
                {code for code in self.listed[node] if column.kind == "code" or code < len(column.categories)}
            )
        if column.kind == "code":
            raise Unsupported("a column that is split both as a number and as a category cannot be imported")
        return np.flatnonzero(np.arange(len(column.categories)) <= self.threshold[node]).tolist()  # an ordered one


def last_below(limits: np.ndarray) -> np.ndarray:
    """Return the greatest float64 that is under each limit once it is cast to float32, as some rivals compare."""
    below = np.nextafter(limits, np.float32(-np.inf))
    middle = below.astype(float).clip(min=-(2.0**128)) / 2 + limits.astype(float).clip(max=2.0**128) / 2
    return np.where(middle.astype(np.float32) < limits, middle, np.nextafter(middle, -np.inf))


def make_schema(n_columns: int, names: Sequence[str], special: dict[int, ColumnSpec], **rules: Any) -> Schema:
    """Return an imported model's schema. With no names, columns are taken by position."""
    if not 0 < n_columns <= limits.MAX_COLUMNS or len(names) not in (0, n_columns):
        raise ValueError("its number of columns is wrong")
    is_named = bool(names) and list(names) != list(map(str, range(len(names))))
    return Schema(n_columns, tuple(names) or None, special, is_named, **rules)


def named_categories(labels: Sequence[Any]) -> ColumnSpec:
    """Return a column whose codes are places among those labels."""
    return ColumnSpec(
        "category", tuple(str(label) if (plain := as_label(label)) is None else plain for label in labels)
    )


def count_outputs(*counts: Any) -> int:
    """Return the greatest of a file's counts of classes or targets."""
    if (count := max(1, *map(int, counts))) > limits.MAX_CLASSES:
        raise ValueError(f"it has {count:,} outputs, and the limit is {limits.MAX_CLASSES:,}")
    return count


def link_for(source: Any, link: str, n_outputs: int) -> str:
    """With a logistic objective, the kind of estimator decides whether `predict` gives a class or a probability."""
    if link in ("logistic", "sigmoid") and n_outputs == 1 and hasattr(source, "get_params"):
        return "logistic" if hasattr(source, "classes_") else "sigmoid"
    return link


def classes_of(source: Any, count: int) -> np.ndarray:
    """Return an estimator's own labels, or else the numbers from 0."""
    return np.array(getattr(source, "classes_", np.arange(count)))


def read_file(path: Any, library: str) -> bytes:
    """Return the file's bytes, if `path` is one."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected a fitted {library} model or the path of one, but got a {type(path).__name__}")
    return Path(path).read_bytes()


def checked(library: str, read: Callable[[], ModelData]) -> Model:
    """Return the model that `read` finds, held to all that one of our own files is."""
    try:
        with np.errstate(all="ignore"):
            header, body = contents.take_apart(read())
        return Model(contents.put_together(json.loads(json.dumps(header)), memoryview(body)))
    except Unsupported:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, struct.error) as error:
        raise ModelFileError(f"this is not a sound {library} model: {type(error).__name__}: {error!s:.200}") from None
