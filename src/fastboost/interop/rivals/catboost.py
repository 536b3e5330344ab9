"""Reading CatBoost's models."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.interop.rivals import foreign
from fastboost.interop.rivals.foreign import ForeignTree, Json, Unsupported
from fastboost.links import LINKS
from fastboost.model.forest import Forest, Tree
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord

_LINK_NAMES = {  # Any other loss predicts its raw scores.
    "Logloss": "logistic",
    "CrossEntropy": "logistic",
    "Focal": "logistic",
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "sigmoid",
    "MultiLogloss": "labels",
    "MultiCrossEntropy": "labels",
    "Poisson": "exp",
    "Tweedie": "exp",
    "RMSEWithUncertainty": "gaussian",
}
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
    trees = [reader.read_oblivious(tree) for tree in document.get("oblivious_trees", [])]
    trees += [reader.read_nested(tree) for tree in document.get("trees", [])]
    n_outputs = foreign.count_outputs(np.size(bias), *(tree.vectors.shape[1] for tree in trees))
    loss, stored_classes = _read_loss(info), _stored_classes(info, source)
    link, forest = _LINK_NAMES.get(loss, "identity"), Forest.of(np.zeros(n_outputs) + bias, trees)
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
    """Return the `count` class labels from `stored`, the model's "class_params"; by default the numbers from 0.

    `link` is the link's name. For "labels", a multilabel model, the stored class names are ignored.
    """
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

    def read_oblivious(self, tree: Json) -> Tree:
        """Convert a symmetric tree. Its last split sets the highest bit of the leaf index, and so becomes the root."""
        levels, covers = (tree["splits"] or [])[::-1], np.array(tree["leaf_weights"], float)
        if len(covers) != 2 ** len(levels):
            raise ValueError("a tree's counts of leaves differ")
        splits = [split for depth, split in enumerate(levels) for _ in range(2**depth)] + [None] * len(covers)
        return self._convert(splits, np.array(tree["leaf_values"], float).reshape(len(covers), -1), covers)

    def read_nested(self, root: Json) -> Tree:
        """Convert a non-symmetric tree, which the JSON stores as nested objects."""
        nodes = [root]
        for node in nodes:
            nodes += [node["left"], node["right"]] if "split" in node else []
        leaves = [node for node in nodes if "split" not in node]
        values = np.array([leaf["value"] for leaf in leaves], float).reshape(len(leaves), -1)
        covers = np.array([leaf["weight"] for leaf in leaves], float)
        return self._convert([node.get("split") for node in nodes], values, covers)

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

    def _convert(self, splits: list[Json], leaf_values: np.ndarray, leaf_covers: np.ndarray) -> Tree:
        """Build a `Tree` from `splits`, which lists the nodes level by level, with None for a leaf.

        `leaf_values`, (leaves, outputs), and `leaf_covers` are in the same order.
        """
        is_split = np.array([split is not None for split in splits])
        left = np.where(is_split, 2 * np.cumsum(is_split) - 1, -1)
        right, (feature, borders, missing_left, cover, gain) = left + is_split, np.zeros((5, len(splits)))
        values, listed = np.zeros((len(splits), leaf_values.shape[1])), {}
        values[~is_split], cover[~is_split] = self.scale * leaf_values, leaf_covers
        for node in np.flatnonzero(is_split)[::-1].tolist():
            split, low, high = splits[node], left[node], right[node]
            cover[node], step = cover[low] + cover[high], values[high] - values[low]
            share = cover[high] / (cover[node] or 1)
            # CatBoost stores no gains, so use the weighted variance between the children's values, times the cover.
            values[node], gain[node] = values[low] + share * step, cover[low] * share * (step * step).sum()
            if split["split_type"] == "FloatFeature":
                column = self.numeric[split["float_feature_index"]]
                borders[node], missing_left[node] = split["border"], column.get("nan_value_treatment") != "AsTrue"
            elif split["split_type"] == "OneHotFeature":
                column, left[node], right[node] = self.categorical[split["cat_feature_index"]], high, low
                listed[node] = [self.schema[column["flat_feature_index"]].codes[split["value"]]]
            else:
                raise Unsupported(f"CatBoost's splits of type {split['split_type']!r} cannot be imported")
            feature[node] = column["flat_feature_index"]
        thresholds = foreign.last_below(np.nextafter(borders.astype(np.float32), np.float32(np.inf)))
        tree = ForeignTree(left, right, feature.astype(np.int64), thresholds, missing_left, cover, gain, listed)
        return tree.convert_vectors(values, self.schema)
