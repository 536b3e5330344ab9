"""The compact form of a model file's arrays, and of a forest as such arrays.

Lengths are checked before memory is allocated. `unpack` is the only validation that a loaded or imported forest gets,
so it rejects anything that is unsafe for a kernel.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastboost._core import limits
from fastboost._kernels.predict import packing
from fastboost._kernels.runtime.nodes import NODE
from fastboost.features.base import FeatureLayout, NextArray, expect
from fastboost.model.forest import ALL_OUTPUTS, Forest

_STORED = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")


def write_arrays(arrays: Sequence[np.ndarray]) -> tuple[list[tuple[str, int]], bytes]:
    """Serialise flat `arrays`. Return a (stored dtype, length) entry for each, and all their bytes concatenated.

    Each array is stored in the narrowest dtype that loses nothing, and byte-shuffled: the first bytes of all items come
    first, then all second bytes, and so on, because bytes of equal significance are alike and compress well.
    """
    stored = list(map(_narrowed, arrays))
    planes = (array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes() for array in stored)
    return [(array.dtype.str[1:], len(array)) for array in stored], b"".join(planes)


class ArrayReader:
    """Reads arrays one after another from the `entries` and the bytes, `body`, that `write_arrays` returned."""

    def __init__(self, body: memoryview, entries: Sequence[tuple[str, int]]) -> None:
        self.body, self.entries = body, list(reversed(entries))

    @property
    def is_at_end(self) -> bool:
        """Whether everything has been read."""
        return not self.body and not self.entries

    def next(self, dtype: str) -> np.ndarray:
        """Read the next array, and return it widened to `dtype`. Raise `ValueError` if its entry is invalid."""
        name, length = self.entries.pop()
        expect(name in _STORED and _widens(name, dtype), "an array is of the wrong type")
        stored = np.dtype(f"<{name}")
        expect(0 <= (size := length * stored.itemsize) <= len(self.body), "an array runs past the end")
        planes, self.body = np.frombuffer(self.body, np.uint8, size).reshape(stored.itemsize, length), self.body[size:]
        items = np.empty((length, stored.itemsize), np.uint8)
        for place, plane in enumerate(planes):  # This is several times faster than a transposed copy.
            items[:, place] = plane
        with np.errstate(invalid="ignore"):
            return items.view(stored)[:, 0].astype(dtype, copy=False)


def _widens(stored: str, dtype: str | np.dtype) -> bool:
    """Return whether the dtype `stored` casts safely to `dtype`, and both are floats or both are integers."""
    return np.can_cast(stored, dtype) and (stored[0] == "f") == (np.dtype(dtype).kind == "f")


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Return `array` in the narrowest dtype that holds all of its values exactly."""
    with np.errstate(over="ignore", invalid="ignore"):
        candidates = (array.astype(f"<{name}") for name in _STORED if _widens(name, array.dtype))
        return next((each for each in candidates if np.array_equal(each, array)), array)


class PackedForest(NamedTuple):
    """A forest as flat arrays, in the order of the file. `docs/model-format.md` explains each.

    Thresholds are indices into a table, and the fields that can be derived are dropped.
    """

    baseline: np.ndarray
    sizes: np.ndarray
    outputs: np.ndarray
    used: np.ndarray
    n_edges: np.ndarray
    edges: np.ndarray
    features: np.ndarray
    tests: np.ndarray
    missing_left: np.ndarray
    categories: np.ndarray
    gains: np.ndarray
    leaf_values: np.ndarray
    leaf_covers: np.ndarray
    vectors: np.ndarray
    split_values: np.ndarray = np.empty(0)
    split_covers: np.ndarray = np.empty(0)


# The dtype in memory of each field of `PackedForest`.
DTYPES = ("f8", "i4", "i4", "i4", "i4", "f8", "i4", "i4", "u1", "i4", "f8", "f8", "f8", "f8", "f8", "f8")


def pack(forest: Forest) -> PackedForest:
    """Return the compact, lossless form of `forest`. Raise `ValueError` if its nodes do not form valid trees."""
    nodes, is_split = forest.nodes, forest.nodes["feature"] >= 0

    def of_splits(name: str) -> np.ndarray:
        return nodes[name][is_split]

    used, places = np.unique(of_splits("feature"), return_inverse=True)
    features, tests = np.zeros(len(nodes), np.int32), of_splits("set_size")
    features[is_split], by_number = places + 1, tests < 0
    # Thresholds are told apart by their bits, so that -0 stays -0.
    bits, numbers = np.unique(of_splits("threshold")[by_number].view(np.int64), return_inverse=True)
    pairs, pair_of_split = np.unique(places[by_number] * len(bits) + numbers, return_inverse=True)
    owners, edges = np.divmod(pairs, max(len(bits), 1))
    tests[by_number] = pair_of_split - owners.searchsorted(places[by_number])
    packed = PackedForest(
        baseline=forest.baseline,
        sizes=forest.sizes,
        outputs=forest.outputs,
        used=used,
        n_edges=np.bincount(owners, minlength=len(used)).astype(np.int32),
        edges=bits[edges].view(np.float64),
        features=features,
        tests=tests,
        missing_left=of_splits("missing_left").astype(np.uint8),
        categories=forest.categories,
        gains=of_splits("gain"),
        leaf_values=nodes["value"][~is_split],
        leaf_covers=nodes["cover"][~is_split],
        vectors=forest.vectors.ravel(),
    )
    derived = _assemble(packed)
    for name in ("feature", "left", "set_size"):
        _need(np.array_equal(derived[name], nodes[name]), "nodes")
    differing = [name for name in ("value", "cover") if derived[name].tobytes() != nodes[name].tobytes()]
    return packed._replace(**{f"split_{name}s": of_splits(name) for name in differing})


def read_packed(next_array: NextArray) -> PackedForest:
    """Read a forest's arrays from a model file."""
    return PackedForest(*map(next_array, DTYPES))


def unpack(packed: PackedForest, layout: FeatureLayout) -> Forest:
    """Validate and rebuild a forest that splits on the features of `layout`, or raise `ValueError`."""
    baseline, outputs, nodes = packed.baseline, packed.outputs, _assemble(packed)
    _need(0 < len(baseline) <= limits.MAX_CLASSES, "baseline")
    _need(len(outputs) == len(packed.sizes) and np.all((outputs >= ALL_OUTPUTS) & (outputs < len(baseline))), "outputs")
    _need(np.all((packed.used >= 0) & (packed.used < min(layout.n_features, limits.MAX_FEATURES))), "features")
    _need(not np.isnan(packed.edges).any() and packed.missing_left.max(initial=0) <= 1, "splits")
    for name in ("baseline", "gains", "leaf_values", "split_values", "vectors"):
        _need(np.isfinite(getattr(packed, name)).all(), name.replace("_", " "))
    for covers in (packed.leaf_covers, packed.split_covers):
        _need(covers.min(initial=0) >= 0 and covers.max(initial=0) < 1e300, "covers")
    for name, stored in (("value", packed.split_values), ("cover", packed.split_covers)):
        _need(len(stored) in (0, len(packed.tests)), f"split {name}s")
        if len(stored):
            nodes[name][packed.features > 0] = stored
    # A split may list the code of unseen values if the column had few categories when it was made.
    counts = layout.schema.n_categories()
    _check_categories(packed, {index: max(count, layout.schema[index].n_codes) for index, count in counts.items()})
    vectors = packed.vectors.reshape(-1, len(baseline))
    forest = Forest(baseline, nodes, packed.sizes, outputs, packed.categories, vectors)
    _need(len(forest.vectors) == forest.vector_starts[-1], "leaf vectors")
    return forest


def _assemble(packed: PackedForest) -> np.ndarray:
    """Check the lengths of the packed arrays, and build the array of nodes from them."""
    sizes, n_nodes, n_splits = packed.sizes, len(packed.features), np.count_nonzero(packed.features > 0)
    _need(np.all((sizes > 0) & (sizes < 2 * limits.MAX_LEAVES)), "tree sizes")
    _need(sizes.sum(dtype=np.int64) == n_nodes <= limits.MAX_NODES and packed.features.min(initial=0) >= 0, "nodes")
    _need(len(packed.tests) == len(packed.missing_left) == len(packed.gains) == n_splits, "splits")
    _need(len(packed.leaf_values) == len(packed.leaf_covers) == n_nodes - n_splits, "leaves")
    _need(len(packed.n_edges) == len(packed.used) and packed.n_edges.min(initial=0) >= 0, "thresholds")
    _need(packed.n_edges.sum(dtype=np.int64) == len(packed.edges), "thresholds")
    nodes = np.empty(n_nodes, NODE)
    _need(packing.assemble(packed, nodes), "tree shapes")
    return nodes


def _check_categories(packed: PackedForest, n_categories: Mapping[int, int]) -> None:
    """Check that exactly the categorical features are split by category, with codes that are sorted and in range."""
    counts = np.array([n_categories.get(feature, -1) for feature in packed.used.tolist()], np.int64)
    _need(np.array_equal(counts >= 0, packed.n_edges == 0), "kinds of split")
    places = packed.features.compress(packed.features > 0) - 1
    by_category = np.flatnonzero((counts >= 0).take(places))
    sizes, codes = packed.tests[by_category], packed.categories
    _need(sizes.sum(dtype=np.int64) == len(codes), "category counts")
    _need(np.all((codes >= 0) & (codes < counts[places[by_category]].repeat(sizes))), "category codes")
    _need(np.all((np.diff(codes) > 0) | (np.diff(by_category.repeat(sizes)) > 0)), "category order")


def _need(holds: object, what: str) -> None:
    """Raise `ValueError`, naming `what` as the invalid part of the forest, unless `holds` is true."""
    expect(holds, f"its forest has invalid {what}")
