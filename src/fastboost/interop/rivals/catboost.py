"""Reading CatBoost's models."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.interop.rivals import foreign
from fastboost.interop.rivals.foreign import ForeignTrees, Json, Unsupported
from fastboost.links import LINKS
from fastboost.model.forest import ALL_OUTPUTS, Forest
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord

_LINK_NAMES = foreign.by_objective(  # Any other loss predicts its raw scores.
    logistic="Logloss CrossEntropy Focal",
    softmax="MultiClass",
    sigmoid="MultiClassOneVsAll",
    labels="MultiLogloss MultiCrossEntropy",
    exp="Poisson Tweedie",
    gaussian="RMSEWithUncertainty",
)
_LINKS_WITH_CLASSES = ("logistic", "softmax", "sigmoid", "labels")
_REFUSED = {  # These keys of "features_info" cannot be imported. The values are for the error message.
    "ctrs": "category statistics (CTRs): train it with one_hot_max_size at least the number of categories",
    "text_features": "text features",
    "embedding_features": "embedding features",
}


def from_catboost(model_or_json_path: Any) -> Model:
    """Import a model of numeric and one-hot features from CatBoost. Reading a file does not need CatBoost installed.

    CatBoost can only write its JSON to a file, so a model object is first saved to a temporary file.

    Parameters
    ----------
    model_or_json_path : CatBoost model or path
        A fitted model, or the file that its `save_model(path, format="json")` wrote.

    Returns
    -------
    Model
        A model that predicts what CatBoost does.

    Examples
    --------
    >>> import fastboost as fb
    >>> import numpy, catboost
    >>> X = numpy.arange(100.0).reshape(-1, 1)
    >>> source = catboost.CatBoostRegressor(iterations=3, verbose=False, allow_writing_files=False).fit(X, X[:, 0])
    >>> fb.from_catboost(source)
    <fastboost.Model: 3 trees on 1 columns>
    """
    source = model_or_json_path
    if not hasattr(source, "get_cat_feature_indices"):
        content = foreign.read_file(source, "CatBoost")
        return foreign.checked("CatBoost", lambda: _read(content, None))
    if not source.is_fitted():
        raise ValueError("this CatBoost model is not fitted: fit it first")
    if source.get_text_feature_indices() or source.get_embedding_feature_indices():
        raise Unsupported("a CatBoost model with text features or embedding features cannot be imported")
    with tempfile.TemporaryDirectory() as folder:
        source.save_model(str(path := Path(folder) / "model.json"), format="json")
        return foreign.checked("CatBoost", lambda: _read(path.read_bytes(), source))


def _read(content: bytes, source: Any) -> ModelData:
    """Read the JSON `content`, which the model object `source` wrote, if that is at hand."""
    if content.startswith(b"CBM1"):
        raise Unsupported('this is CatBoost\'s binary format: pass the loaded model, or save it with format="json"')
    document = json.loads(content)
    features, info = document["features_info"], document.get("model_info", {})
    if refused := [words for name, words in _REFUSED.items() if features.get(name)]:
        raise Unsupported(f"a CatBoost model cannot be imported if it has {refused[0]}")
    if float(info.get("binclass_probability_threshold", 0.5)) != 0.5:
        raise Unsupported("CatBoost's probability threshold cannot be imported: set_probability_threshold(0.5) first")
    scale, bias = document.get("scale_and_bias", (1, 0))
    reader = _TreeReader(features, float(scale))
    for tree in document.get("oblivious_trees", []):
        reader.add_oblivious(tree)
    for tree in document.get("trees", []):
        reader.add_nested(tree)
    loss, stored_classes = _read_loss(info), _stored_classes(info, source)
    link, forest = _LINK_NAMES.get(loss, "identity"), reader.forest(bias)
    n_outputs = len(forest.baseline)
    if link == "identity" and (stored_classes.get("class_names") or hasattr(source, "predict_proba")):
        link = "logistic" if n_outputs == 1 else "softmax"  # CatBoost applies these after a custom loss.
    classes = _read_classes(stored_classes, link, max(n_outputs, 2)) if link in _LINKS_WITH_CLASSES else None
    return ModelData(reader.schema, forest, LINKS[link], classes, TrainingRecord(loss, source="CatBoost"))


def _read_loss(info: Json) -> str:
    """Return the name of the loss in `info`, the file's "model_info", or "" if its predictions apply none."""
    if "loss_function" in info.get("params", {}):
        return str(info["params"]["loss_function"].get("type", ""))
    # A sum of models has no "params". CatBoost still gives its probabilities, but no longer exponentiates its counts.
    summed = json.loads(info.get("loss_function", "{}")).get("type", "")
    return summed if _LINK_NAMES.get(summed) in _LINKS_WITH_CLASSES else ""


def _stored_classes(info: Json, source: Any) -> Json:
    """Return the model's "class_params". With a loss of the user's own, the classes are only among its options."""
    if "class_params" in info:
        return info["class_params"]
    if source is not None:
        return {"class_names": np.asarray(source.classes_).tolist()}
    return {"class_names": info.get("params", {}).get("data_processing_options", {}).get("class_names")}


def _read_classes(stored: Json, link: str, count: int) -> np.ndarray:
    """Return the `count` labels in the model's "class_params"; by default, or if multilabel, the numbers from 0."""
    names = stored.get("class_names") if link != "labels" else None
    if not names:
        labels = stored.get("class_to_label", ())
        return np.array(labels, int) if len(labels) == count else np.arange(count)
    classes = np.array(names)[[int(label) for label in stored.get("class_to_label") or range(count)]]
    return classes.astype(object) if classes.dtype.kind == "U" else classes


class _TreeReader:
    """Converts the trees of CatBoost's JSON, multiplying their leaf values by `scale`.

    In CatBoost a row goes right if its value is above the split's border, or its category equals the split's value.
    """

    def __init__(self, features: Json, scale: float) -> None:
        self.numeric = {each["feature_index"]: each for each in features.get("float_features", [])}
        self.categorical = {each["feature_index"]: each for each in features.get("categorical_features", [])}
        self.scale, self.schema = scale, self._read_schema()
        self.tests: list[tuple[int, float, bool, int]] = []  # Each has a column, a border, a side for NaN and a code.
        # For each tree, level by level: each node's index in `tests` or -1, and the leaves' values and covers.
        self.trees: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add_oblivious(self, tree: Json) -> None:
        """Read a symmetric tree. Its last split sets the highest bit of the leaf index, and so becomes the root."""
        levels, covers = (tree["splits"] or [])[::-1], np.array(tree["leaf_weights"], float)
        if len(covers) != 2 ** len(levels):
            raise ValueError("a tree's counts of leaves differ")
        tests = np.array([*map(self._add_test, levels), -1]).repeat(2 ** np.arange(len(levels) + 1))
        self.trees.append((tests, np.array(tree["leaf_values"], float).reshape(len(covers), -1), covers))

    def add_nested(self, root: Json) -> None:
        """Read a non-symmetric tree, which the JSON stores as nested objects."""
        nodes = [root]
        for node in nodes:
            nodes += [node["left"], node["right"]] if "split" in node else []
        leaves = [node for node in nodes if "split" not in node]
        tests = np.array([self._add_test(node["split"]) if "split" in node else -1 for node in nodes])
        values = np.array([leaf["value"] for leaf in leaves], float).reshape(len(leaves), -1)
        self.trees.append((tests, values, np.array([leaf["weight"] for leaf in leaves], float)))

    def _read_schema(self) -> Schema:
        described = [*self.numeric.values(), *self.categorical.values()]
        described.sort(key=lambda each: each["flat_feature_index"])
        if [each["flat_feature_index"] for each in described] != list(range(len(described))):
            raise ValueError("its columns are not numbered in order")
        special = {
            each["flat_feature_index"]: ColumnSpec("category", tuple(sorted(each.get("values", ()))), reading="hashed")
            for each in self.categorical.values()
        }
        names = [each.get("feature_id", "") for each in described]
        return foreign.make_schema(len(described), names if all(names) else [], special)

    def _add_test(self, split: Json) -> int:
        if split["split_type"] == "FloatFeature":
            column = self.numeric[split["float_feature_index"]]
            test = split["border"], column.get("nan_value_treatment") != "AsTrue", -1
        elif split["split_type"] == "OneHotFeature":
            column = self.categorical[split["cat_feature_index"]]
            test = 0, False, self.schema[column["flat_feature_index"]].codes[split["value"]]
        else:
            raise Unsupported(f"CatBoost's splits of type {split['split_type']!r} cannot be imported")
        self.tests.append((column["flat_feature_index"], *test))
        return len(self.tests) - 1

    def forest(self, bias: Json) -> Forest:
        """Return the trees that have been read, starting from `bias`."""
        baseline = np.zeros(foreign.count_outputs(np.size(bias), *(own.shape[1] for _, own, _ in self.trees))) + bias
        if not self.trees:
            return Forest.of(baseline, [])
        sizes = np.array([len(tests) for tests, _, _ in self.trees])
        tests, leaf_values, leaf_covers = map(np.concatenate, zip(*self.trees, strict=True))
        feature, borders, missing_left, code = np.array([*self.tests, (0, 0, 0, -1)], float)[tests].T
        is_split, is_listing, roots = tests >= 0, code >= 0, sizes.cumsum() - sizes
        low = 2 * is_split.cumsum() - 1 + np.arange(len(sizes)).repeat(sizes)  # This counts from the first tree's root.
        values, (cover, gain) = np.zeros((len(tests), leaf_values.shape[1])), np.zeros((2, len(tests)))
        values[~is_split], cover[~is_split] = self.scale * leaf_values, leaf_covers
        levels = [roots[is_split[roots]]]
        while len(children := (low[levels[-1], None] + [0, 1]).ravel()):
            levels.append(children[is_split[children]])
        for nodes in reversed(levels):
            first = low[nodes]
            cover[nodes], step = cover[first] + cover[first + 1], values[first + 1] - values[first]
            share = cover[first + 1] / np.where(cover[nodes] == 0, 1, cover[nodes])
            # CatBoost stores no gains, so use the weighted variance between the children's values, times the cover.
            values[nodes], gain[nodes] = values[first] + share[:, None] * step, cover[first] * share * (step**2).sum(1)
        low -= roots.repeat(sizes)
        left, right = np.where(is_split, low + is_listing, -1), low + ~is_listing
        thresholds = foreign.last_below(np.nextafter(borders.astype(np.float32), np.float32(np.inf)))
        listed = np.array([np.flatnonzero(is_listing), code[is_listing]], np.int64)
        trees = ForeignTrees(
            sizes, left, right, feature.astype(np.int64), thresholds, missing_left, cover, gain, is_listing, listed
        )
        if values.shape[1] == 1:
            return trees.convert(values[:, 0], np.zeros(len(sizes)), baseline, self.schema)
        return trees.convert(values, np.full(len(sizes), ALL_OUTPUTS), baseline, self.schema)
