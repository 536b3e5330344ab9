"""What the importers of XGBoost, LightGBM and CatBoost models share: converting trees, and checking the result."""

import json
import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._kernels.runtime.nodes import NODE
from fastboost.data.read.columns import as_label
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.model.forest import Forest
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData
from fastboost.model.storage import contents
from fastboost.model.storage.file import ModelFileError

ANY_CODE = 2**31  # A column of codes takes any below this.
Json = Any  # Another library's parsed file may hold anything. `checked` turns what goes wrong into one error.


class Unsupported(ModelFileError):
    """Another library's model is valid, but uses a feature that a `Model` cannot represent."""


@dataclass(frozen=True)
class ForeignTrees:
    """The trees of an imported model, as arrays with an entry per node. Each tree has its root first.

    `sizes` has each tree's number of nodes. `left` and `right` are the children's indices within the tree, and `left`
    is negative for a leaf. A row goes left if its value is at most the node's threshold, or if the node `is_listing`
    and `listed`, (2, pairs), pairs the node's index with the row's category code. `missing_left` says whether a missing
    value goes left, and `cover` is the weight of the training rows in the node.
    """

    sizes: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    cover: np.ndarray
    gain: np.ndarray
    is_listing: np.ndarray
    listed: np.ndarray

    def convert(self, values: np.ndarray, outputs: np.ndarray, baseline: np.ndarray, schema: Schema) -> Forest:
        """Validate the arrays, and return the forest whose trees add their leaves' `values` to their `outputs`.

        `values` is (nodes,), or (nodes, outputs) for vector leaves.
        """
        by_node = (array for name, array in vars(self).items() if name not in ("sizes", "listed"))
        if {len(values), *map(len, by_node)} != {self.sizes.sum()} or self.sizes.min(initial=1) < 1:
            raise ValueError("a tree's arrays differ in length")
        order, sizes = self.level_order()
        is_split = self.left[order] >= 0
        features = np.where(is_split, self.feature[order], -1)
        if np.any(is_split & ((features < 0) | (features >= schema.n_columns))):
            raise ValueError("a tree splits on a column that is not there")
        nodes, n_before = np.zeros(len(order), NODE), ((sizes - 1).cumsum() - sizes + 1).repeat(sizes)
        nodes["feature"], nodes["left"] = features, np.where(is_split, 2 * is_split.cumsum() - n_before - 1, 0)
        nodes["value"] = np.where(is_split, 0, values[order] if values.ndim == 1 else 0)
        nodes["cover"] = self.cover[order]
        nodes["set_size"], categories = self._category_sets(order, features, schema)
        nodes["threshold"] = np.where(is_split & (nodes["set_size"] < 0), self.threshold[order], 0)
        for name in ("gain", "missing_left"):
            nodes[name] = np.where(is_split, getattr(self, name)[order], 0)
        vectors = values[order[~is_split]] if values.ndim == 2 else np.empty((0, len(baseline)))
        sizes, outputs, categories = (each.astype(np.int32) for each in (sizes, outputs, categories))
        return Forest(np.array(baseline, float), nodes, sizes, outputs, categories, vectors)

    def level_order(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes that can be reached, tree by tree and breadth first, and each tree's number of them."""
        starts, owners = self.sizes.cumsum() - self.sizes, np.arange(len(self.sizes)).repeat(self.sizes)
        levels, n_found = [starts], len(starts)
        while len(splits := levels[-1][self.left[levels[-1]] >= 0]) and n_found <= len(owners):
            children, trees = np.column_stack([self.left[splits], self.right[splits]]), owners[splits, None]
            if np.any((children < 0) | (children >= self.sizes[trees])):
                raise ValueError("a tree's nodes do not form a tree")
            levels.append((children + starts[trees]).ravel())
            n_found += children.size
        order = np.concatenate(levels)
        if np.bincount(order).max(initial=0) > 1:
            raise ValueError("a tree's nodes do not form a tree")
        return order[owners[order].argsort(kind="stable")], np.bincount(owners[order], minlength=len(starts))

    def _category_sets(self, order: np.ndarray, features: np.ndarray, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of codes that go left at each node in `order`, or -1, and those codes in turn, sorted."""
        counts = np.full(schema.n_columns + 1, -1)  # A leaf's feature, -1, finds the last.
        for index, column in schema.special.items():
            counts[index] = ANY_CODE if column.kind == "code" else len(column.categories)
        n_codes, is_listing = counts[features], self.is_listing[order] & (features >= 0)
        # The other library split an ordered categorical column by a threshold on its codes.
        ordered = np.flatnonzero((n_codes >= 0) & ~is_listing)
        if np.any(n_codes[ordered] == ANY_CODE):
            raise Unsupported("a column that is split both as a number and as a category cannot be imported")
        n_below = np.nan_to_num(np.floor(self.threshold[order[ordered]]) + 1).clip(0, n_codes[ordered]).astype(np.int64)
        places = np.full(len(self.left), -1)
        places[order] = np.arange(len(order))
        owners = np.append(places[self.listed[0]], ordered.repeat(n_below))
        codes = np.append(self.listed[1], counts_up_to(n_below))
        if np.any((codes < 0) | (codes >= ANY_CODE)):
            raise ValueError("a category's code is out of range")
        keys = np.sort((owners * ANY_CODE + codes)[(owners >= 0) & (codes < n_codes[owners])])
        owners, codes = np.divmod(keys[np.diff(keys, prepend=-1) > 0], ANY_CODE)
        return np.where(is_listing | (n_codes >= 0), np.bincount(owners, minlength=len(order)), -1), codes


def counts_up_to(counts: np.ndarray) -> np.ndarray:
    """Return the numbers from 0 to below each of `counts`, end to end."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def last_below(limits: np.ndarray) -> np.ndarray:
    """Return, for each of the float32 `limits`, the greatest float64 x for which float32(x) < limit.

    XGBoost and CatBoost compare features as float32. With this threshold, `x <= threshold` in float64 decides alike.
    """
    below = np.nextafter(limits, np.float32(-np.inf))
    middle = below.astype(float).clip(min=-(2.0**128)) / 2 + limits.astype(float).clip(max=2.0**128) / 2
    return np.where(middle.astype(np.float32) < limits, middle, np.nextafter(middle, -np.inf))


def make_schema(n_columns: int, names: Sequence[str], special: dict[int, ColumnSpec], **rules: Any) -> Schema:
    """Return an imported model's schema. Without `names`, or with "0", "1" and so on, columns go by position."""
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


def by_objective(**objectives: str) -> dict[str, str]:
    """Return the name of each objective's link, given each link's `objectives` with spaces between them."""
    return {objective: link for link, names in objectives.items() for objective in names.split()}


def link_for(source: object, link: str, n_outputs: int) -> str:
    """Return the name `link`, unless an estimator `source` tells whether one logistic output is a class or a share."""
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
    """Return the model of `library` that `read` parses, validated as our own file is, or raise `ModelFileError`."""
    try:
        with np.errstate(all="ignore"):
            header, body = contents.take_apart(read())
        return Model(contents.put_together(json.loads(json.dumps(header)), memoryview(body)))
    except Unsupported:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, struct.error) as error:
        raise ModelFileError(f"this is not a sound {library} model: {type(error).__name__}: {error!s:.200}") from None
