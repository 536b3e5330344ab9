"""The compact form of a forest in a model file: thresholds are indices into a table, and derivable fields are dropped.

`unpack` is the only validation that a loaded or imported forest gets, so it rejects anything that is unsafe for a
kernel.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fastboost._core import limits
from fastboost._kernels.predict import packing
from fastboost._kernels.runtime.nodes import NODE
from fastboost.model.forest import ALL_OUTPUTS, Forest


class PackedForest(NamedTuple):
    """A forest as flat arrays, in the order of the file. `docs/model-format.md` explains each."""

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


def unpack(packed: PackedForest, n_features: int, n_categories: Mapping[int, int]) -> Forest:
    """Validate `packed` and rebuild the forest, or raise `ValueError`.

    The model has `n_features` features, and `n_categories` maps each categorical feature to its number of categories.
    """
    baseline, outputs, nodes = packed.baseline, packed.outputs, _assemble(packed)
    _need(0 < len(baseline) <= limits.MAX_CLASSES, "baseline")
    _need(len(outputs) == len(packed.sizes) and np.all((outputs >= ALL_OUTPUTS) & (outputs < len(baseline))), "outputs")
    _need(np.all((packed.used >= 0) & (packed.used < min(n_features, limits.MAX_FEATURES))), "features")
    _need(not np.isnan(packed.edges).any() and packed.missing_left.max(initial=0) <= 1, "splits")
    for name in ("baseline", "gains", "leaf_values", "split_values", "vectors"):
        _need(np.isfinite(getattr(packed, name)).all(), name.replace("_", " "))
    for covers in (packed.leaf_covers, packed.split_covers):
        _need(covers.min(initial=0) >= 0 and covers.max(initial=0) < 1e300, "covers")
    for name, stored in (("value", packed.split_values), ("cover", packed.split_covers)):
        _need(len(stored) in (0, len(packed.tests)), f"split {name}s")
        if len(stored):
            nodes[name][packed.features > 0] = stored
    _check_categories(packed, n_categories)
    forest = Forest(
        baseline, nodes, packed.sizes, outputs, packed.categories, packed.vectors.reshape(-1, len(baseline))
    )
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
    if not holds:
        raise ValueError(f"its forest has invalid {what}")
