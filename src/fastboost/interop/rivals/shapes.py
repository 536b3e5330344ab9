"""What the exports to LightGBM and XGBoost share: the models that they cover, and reshaping a forest's splits."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastboost._kernels.runtime.nodes import NODE
from fastboost.data.schema.schema import Schema
from fastboost.interop.rivals.foreign import ForeignTrees
from fastboost.interop.shared import check_exportable
from fastboost.links import AmountLink
from fastboost.model.forest import Forest, Tree
from fastboost.model.model_data import ModelData

MAX_OWN_CODE = 2**16


def plain_trees(data: ModelData, export: str) -> ModelData:
    """Return the model with one value in a leaf. Raise ValueError if it is more than trees on its columns."""
    check_exportable(data, export)
    schema, cure = data.schema, "set n_estimators, for a plain fit; or use to_onnx or to_c"
    if data.terms:
        raise ValueError(f"{export} covers trees alone, and this model also has a {data.terms[0].kind} term: {cure}")
    if data.derived:
        name = data.feature_names[schema.n_columns]
        raise ValueError(f"{export} covers trees on input columns, and this model derives {name!r}: {cure}")
    if isinstance(data.link, AmountLink) and data.link.nonnegative:
        raise ValueError(f"{export} cannot keep the predictions of a count from falling below 0: {cure}")
    for index, column in schema.special.items():
        what = "integers beyond 2**53" if column.origin else "dates as numbers" if column.serial else "hashed labels"
        if column.origin or column.serial or column.reading == "hashed":
            raise ValueError(f"{export} cannot read column {schema.name(index)!r}, which has {what}: use to_c")
    data = replace(data, forest=data.forest.with_scalar_leaves())
    for index in () if data.record.source else schema.n_categories():
        labels = schema[index].categories
        if labels and all(type(label) is int and 0 <= label < MAX_OWN_CODE for label in labels):
            data = _with_labels_as_codes(data, index)
        elif not schema.names and any(not isinstance(label, str) for label in labels):
            raise ValueError(
                f"{export} needs the categories in column {index} to be whole numbers from 0 to {MAX_OWN_CODE - 1:,}, "
                "which an array gives as codes: number them so, or fit on a frame"
            )
    return data


def _with_labels_as_codes(data: ModelData, index: int) -> ModelData:
    """Make each category of a column of whole numbers its own code, since the rivals take an array so."""
    forest, column = data.forest, data.schema[index]
    (owners, codes), labels = _listed(forest), np.array(column.categories)
    is_changed = forest.nodes["feature"][owners] == index
    codes[is_changed] = np.append(labels, labels.max() + 1)[codes[is_changed]]  # The last is the code of the unseen.
    special = {**data.schema.special, index: replace(column, categories=tuple(range(labels.max() + 1)))}
    forest = replace(forest, categories=codes[np.lexsort((codes, owners))].astype(np.int32))
    return replace(data, schema=replace(data.schema, special=special), forest=forest)


def in_rounds(forest: Forest) -> Forest:
    """Return an equivalent forest whose trees take the outputs in turn, at least once. Bare leaves fill any gaps."""
    n_outputs = len(forest.baseline)
    if len(forest) and not len(forest) % n_outputs and np.all(forest.outputs == np.arange(len(forest)) % n_outputs):
        return forest
    leaf = np.zeros(1, NODE)
    leaf["feature"], leaf["set_size"], leaf["cover"] = -1, -1, 1
    own = [[tree for tree in forest if tree.output == output] for output in range(n_outputs)]
    trees = [
        each[number] if number < len(each) else Tree(leaf, np.empty(0, np.int32), output)
        for number in range(max(1, *map(len, own)))
        for output, each in enumerate(own)
    ]
    return Forest.of(forest.baseline, trees)


def with_baseline_in_trees(forest: Forest) -> Forest:
    """Return an equivalent forest, whose first round holds the baseline. It must be `in_rounds`."""
    nodes, n_outputs = forest.nodes.copy(), len(forest.baseline)
    nodes["value"][: forest.starts[n_outputs]] += forest.baseline.repeat(forest.sizes[:n_outputs])
    return replace(forest, baseline=np.zeros(n_outputs), nodes=nodes)


def mirrored(forest: Forest, is_swapped: np.ndarray, schema: Schema, listed: np.ndarray | None = None) -> Forest:
    """Return `forest` with the children, and the side for missing values, swapped at the nodes in a mask.

    The splits keep their categories, unless `listed` gives others, as `ForeignTrees` has them. A threshold on
    ordered categories, if it is swapped, becomes a set.
    """
    nodes, sizes = forest.nodes, forest.nodes["set_size"]
    trees = ForeignTrees(
        forest.sizes,
        np.where(nodes["feature"] < 0, -1, nodes["left"] + is_swapped),
        nodes["left"] + ~is_swapped,
        nodes["feature"],
        nodes["threshold"],
        nodes["missing_left"] ^ is_swapped,
        nodes["cover"],
        nodes["gain"],
        sizes >= 0,
        _listed(forest) if listed is None else listed,
    )
    as_sets = {*schema.n_categories(), *nodes["feature"][is_swapped].tolist()}
    own = replace(schema, special={index: schema[index] for index in as_sets})
    return trees.convert(nodes["value"], forest.outputs, forest.baseline, own).summed_up()


def with_missing_unlisted(forest: Forest, known: Mapping[int, np.ndarray], schema: Schema) -> Forest:
    """Return a forest in which a missing category goes with those that a split does not list, as in LightGBM.

    It is equivalent for the codes that are `known` of each feature. A split on any other feature is left as it is.
    """
    nodes = forest.nodes
    is_swapped = (nodes["set_size"] >= 0) & (nodes["missing_left"] == 1) & np.isin(nodes["feature"], list(known))
    if not is_swapped.any():
        return forest
    listed, starts = _listed(forest), forest.category_starts
    parts = [listed[:, ~is_swapped[listed[0]]]]
    for node in np.flatnonzero(is_swapped).tolist():
        own = forest.categories[starts[node] : starts[node + 1]]
        others = np.setdiff1d(known[int(nodes["feature"][node])], own, assume_unique=True)
        parts.append(np.array([np.full(len(others), node), others], np.int64))
    return mirrored(forest, is_swapped, schema, np.hstack(parts))


def _listed(forest: Forest) -> np.ndarray:
    return np.array([np.arange(len(forest.nodes)).repeat(forest.nodes["set_size"].clip(0)), forest.categories])
