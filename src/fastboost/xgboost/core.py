"""XGBoost's `DMatrix` and `Booster`."""

import copy
import json
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from fastboost._core.files import replacing
from fastboost._core.vocabularies import XGBOOST
from fastboost.data.matrix import Matrix, is_sparse
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Queries
from fastboost.interop.rivals import foreign, ubjson, xgboost
from fastboost.interop.rivals.xgboost_export import xgboost_document
from fastboost.links import by_row
from fastboost.model.forest import Forest
from fastboost.model.model import Model, model_data, scorer_of
from fastboost.switching.booster import BaseBooster
from fastboost.switching.objectives import Given, Objective
from fastboost.switching.rows import Rows, declared_categories, encode, table_of
from fastboost.switching.translation import Settings
from fastboost.xgboost import dump, rules

XGBoostError = ValueError  # Every refusal here is one, so a script that catches XGBoost's error catches ours.
FileName = str | os.PathLike[str]
_FIELDS = {"label": "label", "weight": "weight", "base_margin": "margin", "group": "group"}


def set_config(**settings: Any) -> None:
    """Accept XGBoost's global settings, which are about its logs and GPUs, and so change nothing here."""


def config_context(**settings: Any) -> nullcontext[None]:
    """Do as `set_config`, for a `with` block."""
    return nullcontext()


class DMatrix(Rows):
    """A table to train, to evaluate or to predict on, with XGBoost's arguments. It is binned on first use."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        missing: float | None = None,
        enable_categorical: bool = False,
        silent: bool = False,
        nthread: int | None = None,
        **info: Any,
    ) -> None:
        if isinstance(data, str | os.PathLike):
            data, stored = _read_file(os.fspath(data))
            info = stored | info
        super().__init__(_snapshot(data))
        table, self.missing = table_of(self.data), missing
        self._categories = declared_categories(self.data, range(table.n_columns))
        if self._categories and not enable_categorical:
            raise ValueError(f"{table.title(min(self._categories))} is categorical: pass enable_categorical=True")
        labels = (" ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in table.labels or ())
        self.feature_names: Sequence[str] | None = list(labels) or None
        self.feature_types: Sequence[str] | None = None
        self.set_info(**info | ({} if label is None else {"label": label}))

    def set_info(self, *, qid: Any = None, **info: Any) -> None:
        """Set `label`, `weight`, `base_margin`, `group` or `qid`, `feature_names` or `feature_types`."""
        if qid is not None:
            if np.any(np.asarray(qid)[1:] < np.asarray(qid)[:-1]):
                raise ValueError("qid must be sorted in non-decreasing order along with the data")
            info["group"] = np.unique(qid, return_counts=True)[1]
        for name, values in info.items():
            if name in _FIELDS and values is not None:
                self._set(_FIELDS[name], values)
            elif name in ("feature_names", "feature_types") and values is not None:
                if not isinstance(values, str) and len(values) != self.num_col():
                    raise ValueError(f"{name} must have the same length as the number of data columns")
                setattr(self, name, [values] * self.num_col() if isinstance(values, str) else list(values))
            elif values is not None:
                raise ValueError(f"XGBoost's {name} is not supported by fastboost")

    def get_float_info(self, field: str) -> np.ndarray:
        """Return "label", "weight" or "base_margin"; empty if it is not set. Only several labels are not flat."""
        if (values := self._field(_FIELDS[field])) is None:
            return np.empty(0)
        return values if field == "label" and values.size > len(values) else values.ravel()

    def set_float_info(self, field: str, data: Any) -> None:
        """Set "label", "weight" or "base_margin"."""
        self._set(_FIELDS[field], data)

    get_label, get_weight, get_base_margin, get_group = (
        lambda self, name=name: self.get_float_info(name) for name in _FIELDS
    )
    set_label, set_weight, set_base_margin, set_group = (
        lambda self, data, name=name: self.set_float_info(name, data) for name in _FIELDS
    )

    def get_uint_info(self, field: str) -> np.ndarray:
        """Return the queries' boundaries, for "group_ptr"."""
        return np.append(0, self.get_float_info({"group_ptr": "group"}[field]).cumsum()).astype(np.uint32)

    def num_row(self) -> int:
        """Return the number of rows."""
        return self._shape[0]

    def num_col(self) -> int:
        """Return the number of columns."""
        return self._shape[1]

    def slice(self, rindex: Sequence[int], allow_groups: bool = False) -> "DMatrix":
        """Return the rows at these indices."""
        return self._take(rindex, {})

    def save_binary(self, fname: FileName, silent: bool = True) -> None:
        """Write the table as NumPy's arrays. This class reads such a file, and XGBoost does not."""
        if self._categories:
            raise ValueError("save_binary cannot keep the names of categories: save the frame itself")
        matrix = self._matrix(self._schema({}))
        arrays = ("data", "indices", "indptr", "shape")
        parts = {name: getattr(matrix, name) for name in arrays} if is_sparse(matrix) else {"data": matrix}
        fields: dict[str, Any] = {name: self._fields[own] for name, own in _FIELDS.items() if own in self._fields}
        texts = {name: getattr(self, name) for name in ("feature_names", "feature_types") if getattr(self, name)}
        with replacing(fname) as file:
            np.savez(file, **{**parts, **fields, **texts})

    def _infer_schema(self, settings: Settings) -> Schema:
        coded = {index: ColumnSpec("code") for index, kind in enumerate(self.feature_types or ()) if kind == "c"}
        names = list(map(str, self.feature_names or ()))
        return foreign.make_schema(self.num_col(), names, coded | self._categories, absent_is_missing=True)

    def _encode(self, schema: Schema, n_threads: int) -> Matrix:
        """Return the table in float32, as XGBoost compares it. A sparse one may lack the last columns."""
        data = self.data
        if sparse.issparse(data) and data.shape[1] < schema.n_columns:
            (data := data.tocsr(copy=True)).resize(data.shape[0], schema.n_columns)
        has_marker = self.missing is not None and not np.isnan(self.missing)
        with np.errstate(over="ignore"):
            matrix: Any = encode(data, schema, n_threads)
            matrix = matrix.astype(np.float32, copy=has_marker)
        if has_marker:
            values = matrix.data if is_sparse(matrix) else matrix
            values[values == np.float32(self.missing)] = np.nan
        return matrix

    def _row_weights(self) -> np.ndarray | None:
        weights, sizes = self._fields.get("weight"), self._fields.get("group")
        is_by_query = weights is not None and sizes is not None and weights.shape == sizes.shape
        return np.repeat(weights, sizes) if is_by_query else weights  # type: ignore[arg-type]


class QuantileDMatrix(DMatrix):
    """A `DMatrix`, which is always binned here."""

    def __init__(self, data: Any, label: Any = None, *, ref: Any = None, max_bin: Any = None, **others: Any) -> None:
        super().__init__(data, label, **others)


def _snapshot(data: Any) -> Any:
    """Return a copy of a table, since a script may overwrite its own once it has a `DMatrix`."""
    if type(data) is not np.ndarray:
        return copy.deepcopy(data)
    with np.errstate(over="ignore"):
        copied = data.astype(np.float32 if data.dtype.kind in "biuf" else data.dtype)
    return copied[:, None] if data.ndim == 1 else copied


def _read_file(address: str) -> tuple[Any, dict[str, Any]]:
    """Return the table and the fields in a file of `save_binary`, or in one of LIBSVM's text."""
    path, _, options = address.partition("?")
    if options == "format=libsvm":
        data, label, qid = load_svmlight_file(path, zero_based=True, query_id=True)
        return data, {"label": label, "qid": qid if len(qid) else None}
    if options or not zipfile.is_zipfile(path):
        raise ValueError('a DMatrix reads only a file of save_binary, or one with "?format=libsvm": pass a table')
    stored = dict(np.load(path))
    if "indptr" not in stored:
        return stored.pop("data"), stored
    return sparse.csr_matrix(tuple(map(stored.pop, ("data", "indices", "indptr"))), stored.pop("shape")), stored


def _stored(name: str, kind: type) -> Any:
    """Return a property for what the model's file keeps among its attributes."""

    def get(self: "Booster") -> Any:
        if (text := self.attr(name)) is None:
            raise AttributeError(f"`{name}` is only defined when early stopping is used.")
        return kind(text)

    return property(get, lambda self, value: self.set_attr(**{name: value}), doc="What early stopping found.")


class Booster(BaseBooster):
    """A model with XGBoost's methods: a new one, or one from XGBoost's JSON or UBJSON."""

    _vocabulary, _rules, _margin_replaces_intercept, _bins_by_weight = XGBOOST, rules, True, True
    _given_types: Sequence[str] | None = None
    best_iteration, best_score = _stored("best_iteration", int), _stored("best_score", float)

    def __init__(self, params: Any = None, cache: Sequence[DMatrix] | None = None, model_file: Any = None) -> None:
        super().__init__({})
        self._attributes: dict[str, str] = {}
        if isinstance(model_file, Booster):
            self.__setstate__(model_file.__getstate__() | {"_attributes": model_file.attributes()})
        elif model_file is not None:
            self.load_model(model_file.save_raw() if hasattr(model_file, "save_raw") else model_file)
        self.set_param(params or {})

    def _objective(self, rows: Rows) -> Objective:
        target = rows._target(self._n_threads)
        if self._settings["objective"].startswith("rank:") and not target.queries:
            target = replace(target, queries=Queries.of(np.zeros(target.rows.count)))
        return rules.objective_of(self._settings, target)

    def _custom_objective(self, rows: Rows) -> Objective:
        """The objective in the parameters still says how raw scores become predictions."""
        name, target = rules.objective_name(self._settings), rows._target(self._n_threads)
        count = max(self._settings["num_class"], self._settings["num_target"], len(target.y))
        return Objective(name, Given(count), xgboost.link_name(name, count), target.weighted(None))

    def _intercept(self, objective: Objective, rows: Rows) -> np.ndarray:
        """Return the raw score of `base_score`, which is rounded as its file will have it."""
        given, link = self._settings["base_score"], objective.link_name
        if given is not None or isinstance(objective.loss, Given):
            scores = np.zeros(objective.n_outputs) + (0.5 if given is None else rules.literal(given))
        elif objective.name == "binary:logitraw":  # XGBoost takes the mean label for a raw score.
            scores = objective.target.means(objective.target.y)
        else:
            scores = objective.loss.baseline(objective.target)
            if link == "softmax":
                scores -= scores.mean()
            elif link != "step":
                scores = objective.link.transform(scores[:, None])[:, 0]
        with np.errstate(all="ignore"):
            if not np.isfinite(baseline := xgboost.raw_score_of(scores.astype(np.float32).astype(float), link)).all():
                raise ValueError(f"base_score={given} is no prediction that {objective.name} can make")
        return baseline

    def set_param(self, params: Any, value: Any = None) -> None:
        """Set parameters for the next rounds: a dict, a name and its value, or pairs, where names may repeat."""
        params = {params: value} if isinstance(params, str) else params
        pairs = list(params.items() if isinstance(params, Mapping) else params)
        metrics = [name for key, names in pairs if key == "eval_metric" and names for name in np.ravel(names).tolist()]
        changes = dict(pairs) | ({"eval_metric": metrics} if metrics else {})
        XGBOOST.read(changes)  # This warns of unknown names.
        self._change(changes)

    def update(self, dtrain: DMatrix, iteration: int = 0, fobj: Callable[..., Any] | None = None) -> None:
        """Grow one round, from the derivatives that `fobj(scores, dtrain)` gives, if there is that."""

        def derivatives(scores: np.ndarray) -> list[np.ndarray]:
            pair = fobj(by_row(scores), dtrain)  # type: ignore[misc]
            return [np.asarray(each, np.float64).reshape(scores.shape[1], -1).T for each in pair]

        self._check_names(dtrain)
        self._grow(dtrain, 1, derivatives if fobj else None)

    def boost(self, dtrain: DMatrix, iteration: int, grad: Any, hess: Any) -> None:
        """Grow one round from these derivatives."""
        self.update(dtrain, iteration, lambda *_: (grad, hess))

    def _results(self, evals: Iterable[tuple[DMatrix, str]], feval: Any, is_raw: bool) -> list[tuple[str, str, float]]:
        """Return each metric on each table, and then those of `feval(predictions, table)`."""
        results = []
        for rows, name in evals:
            self._check_names(rows)
            found = [(metric.name, value) for metric, value in self._evaluate(rows)]
            own = feval(self._finished(self._scores(rows).copy(), is_raw), rows) if feval else []
            found += own if isinstance(own, list) else [own]
            results += [(name, metric, float(value)) for metric, value in found]
        return results

    def eval_set(
        self, evals: Iterable[tuple[DMatrix, str]], iteration: int = 0, feval: Any = None, output_margin: bool = True
    ) -> str:
        """Return a line with each metric on each of the named tables."""
        results = self._results(evals, feval, output_margin)
        return "\t".join([f"[{iteration}]", *(f"{data}-{metric}:{value}" for data, metric, value in results)])

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """Do as `eval_set` for one table."""
        return self.eval_set([(data, name)], iteration)

    def _check_names(self, rows: DMatrix, *, needs_names: bool = True) -> None:
        if not isinstance(rows, DMatrix):
            raise TypeError(f"expected a DMatrix, but got a {type(rows).__name__}")
        self._given_types = self._given_types if self._earlier else rows.feature_types
        names = rows.feature_names and list(map(str, rows.feature_names))
        if self._earlier and self.feature_names not in (None, names) and (names or needs_names):
            raise ValueError(f"feature_names mismatch: the model has {self.feature_names}, and the data {names}")

    def _finished(self, raw: np.ndarray, is_raw: bool) -> np.ndarray:
        if is_raw:
            return by_row(raw)
        is_class = self._data.record.loss == "multi:softmax"
        return raw.argmax(axis=0).astype(np.float64) if is_class else self._data.link.predict(raw)

    def predict(
        self,
        data: DMatrix,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
    ) -> np.ndarray:
        """Return predictions, raw scores, leaves or SHAP values, in float32, from all rounds or from some."""
        if validate_features or not isinstance(data, DMatrix):
            self._check_names(data)
        first, end = int(iteration_range[0]), int(iteration_range[1]) or self._n_rounds
        if not 0 <= first <= end <= self._n_rounds:
            raise ValueError(f"iteration_range={iteration_range} is not within the {self._n_rounds} rounds")
        model, matrix, margin = self._rounds(first, end), data._matrix(self._data.schema), data._margin()
        if pred_leaf:
            found = scorer_of(model).predictor.leaves(matrix, self._n_threads).T
            found = found[:, 0] if found.shape[1] == 1 else found
            found = found.reshape(len(found), end - first, -1, 1) if strict_shape else found
        elif pred_contribs or pred_interactions:
            found = self._contributions(model, matrix, by_pairs=pred_interactions)
            if margin is not None:
                (found[..., -1] if pred_interactions else found)[..., -1] += margin.T - self._data.forest.baseline
            found = found[:, 0] if found.shape[1] == 1 and not strict_shape else found
        else:
            found = self._finished(self._raw(model, matrix, margin, in_float32=True), output_margin)
            found = found.reshape(len(found), -1) if strict_shape else found
        return found.astype(np.float32)

    def inplace_predict(
        self,
        data: Any,
        iteration_range: tuple[int, int] = (0, 0),
        predict_type: str = "value",
        missing: float = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> np.ndarray:
        """Do as `predict` for the table itself, with raw scores if `predict_type` is "margin"."""
        rows = DMatrix(data, missing=missing, base_margin=base_margin, enable_categorical=True)
        if validate_features:
            self._check_names(rows, needs_names=False)
        options: dict[str, Any] = {"iteration_range": iteration_range, "strict_shape": strict_shape}
        return self.predict(rows, predict_type == "margin", validate_features=False, **options)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """Return the content of XGBoost's model file, as "json" or as "ubj"."""
        document = xgboost_document(model_data(self.model_))
        document["learner"]["attributes"] = self._attributes
        if section := document["learner"]["objective"].get("reg_loss_param"):
            section["scale_pos_weight"] = str(self._settings["scale_pos_weight"])
        writers = {"json": lambda value: json.dumps(value, ensure_ascii=False).encode(), "ubj": ubjson.dumps}
        return bytearray(writers[raw_format](document))

    def save_model(self, fname: FileName) -> None:
        """Write a file that XGBoost itself can load: JSON if its name ends in ".json", and else UBJSON."""
        with replacing(fname) as file:
            file.write(self.save_raw("json" if os.fspath(fname).endswith(".json") else "ubj"))

    def load_model(self, fname: FileName | bytearray) -> None:
        """Take over the model in XGBoost's file, or in the bytes of one."""
        content, parsed = bytes(fname) if isinstance(fname, bytes | bytearray) else Path(fname).read_bytes(), {}

        def read() -> Any:
            parsed.update(xgboost.parse(content))
            return xgboost.read_document(parsed, self, False)

        model, learner = foreign.checked("XGBoost", read), parsed["learner"]
        sizes = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]["gbtree_model_param"]
        self._adopt(model, len(model_data(model).forest.baseline) * int(sizes.get("num_parallel_tree", 1)))
        self._attributes, objective = dict(learner.get("attributes", {})), dict(learner["objective"])
        stored = {name: value for each in objective.values() if isinstance(each, dict) for name, value in each.items()}
        kept = ("num_class", "scale_pos_weight", "tweedie_variance_power", "huber_slope", "quantile_alpha")
        self._change({"objective": objective["name"]} | {name: stored.get(name) for name in kept})

    def save_config(self) -> str:
        """Return the objective and the parameters as JSON. Of XGBoost's layout it has only the best-known keys."""
        settings = {name: str(value) for name, value in self._settings.items()}
        learner = xgboost_document(model_data(self._rounds(0, 0)))["learner"]
        sizes = learner["learner_model_param"]
        sizes["base_score"] = f"[{sizes['base_score'].strip('[]')}]"
        booster = {"name": settings["booster"], "tree_train_param": settings | {"eta": settings["learning_rate"]}}
        shown = {name: learner[name] for name in ("learner_model_param", "objective")}
        return json.dumps({"learner": shown | {"gradient_booster": booster, "learner_train_param": settings}})

    def get_dump(self, fmap: FileName = "", with_stats: bool = False, dump_format: str = "text") -> list[str]:
        """Return each tree as "text" or as "json". `fmap` is a file with a line of number, name and type per column."""
        return dump.as_texts(model_data(self.model_), self._names(fmap), with_stats, dump_format)

    def dump_model(
        self, fout: FileName, fmap: FileName = "", with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        """Write `get_dump` to a file."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        listed = "".join(f"booster[{number}]:\n{tree}" for number, tree in enumerate(trees))
        with replacing(fout) as file:
            file.write((f"[{','.join(trees)}]" if dump_format == "json" else listed).encode())

    def trees_to_dataframe(self, fmap: FileName = "") -> Any:
        """Return a pandas frame with a row for each node."""
        return dump.as_frame(model_data(self.model_), self._names(fmap))

    def _names(self, fmap: FileName = "") -> list[str]:
        names = self.feature_names or [f"f{index}" for index in range(self.num_features())]
        lines = (line.split("\t") for line in Path(fmap).read_text("utf-8").splitlines()) if fmap else ()
        given = {int(number): name for number, name, _ in lines}
        return [given.get(index, name) for index, name in enumerate(names)]

    def get_score(self, fmap: FileName = "", importance_type: str = "weight") -> dict[str, float]:
        """Return the importance of each column that has a split: "weight", "gain", "cover", or "total_" and those."""
        nodes, kind = model_data(self.model_).forest.nodes, importance_type.removeprefix("total_")
        if kind not in ("weight", "gain", "cover"):
            raise ValueError(f"importance_type must be weight, gain, cover, total_gain or total_cover; got {kind!r}")
        splits, names = nodes[nodes["feature"] >= 0], self._names(fmap)
        counts = np.bincount(splits["feature"])
        values = counts if kind == "weight" else np.bincount(splits["feature"], splits[kind])
        values = values / counts.clip(1) if importance_type in ("gain", "cover") else values
        return {names[index]: float(values[index]) for index in np.flatnonzero(counts)}

    def get_fscore(self, fmap: FileName = "") -> dict[str, float]:
        """Return the number of splits of each column that has any."""
        return self.get_score(fmap)

    @property
    def feature_names(self) -> list[str] | None:
        """The columns' names, if they had any."""
        return list(self._data.schema.names) if self._earlier and self._data.schema.names else None

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        data = model_data(self.model_)
        special = dict(data.schema.special)
        schema = foreign.make_schema(self.num_features(), list(names or ()), special, absent_is_missing=True)
        self._adopt(Model(replace(data, schema=schema)), self._trees_per_round)

    @property
    def feature_types(self) -> list[str] | None:
        """The columns' types as they were given, or else "c" or "float" for each; None for an array of numbers."""
        types = self._given_types or xgboost_document(model_data(self._rounds(0, 0)))["learner"]["feature_types"]
        return list(types) or None

    def num_features(self) -> int:
        """Return the number of columns."""
        return self._data.schema.n_columns

    def num_boosted_rounds(self) -> int:
        """Return the number of rounds."""
        return self._n_rounds

    def attr(self, key: str) -> str | None:
        """Return one of `attributes`, or None."""
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        """Return the texts that are saved with the model."""
        return dict(self._attributes)

    def set_attr(self, **kwargs: Any) -> None:
        """Set some `attributes`. None removes one."""
        self._attributes = {key: str(value) for key, value in (self._attributes | kwargs).items() if value is not None}

    def copy(self) -> "Booster":
        """Return a booster that can be trained on without changing this one."""
        return copy.copy(self)

    def __getitem__(self, rounds: int | slice) -> "Booster":
        chosen, size, data = range(self._n_rounds)[rounds], self._trees_per_round, model_data(self.model_)
        trees, part = list(data.forest), self.copy()
        kept = [tree for each in np.ravel(chosen).tolist() for tree in trees[each * size : (each + 1) * size]]
        part._adopt(Model(replace(data, forest=Forest.of(data.forest.baseline, kept))), size)
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator["Booster"]:
        return map(self.__getitem__, range(self._n_rounds))
