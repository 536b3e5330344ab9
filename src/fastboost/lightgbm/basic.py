"""LightGBM's `Dataset` and `Booster`."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from fastboost._core.files import replacing
from fastboost._core.vocabularies import LIGHTGBM
from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Schema, find_columns
from fastboost.interop.rivals.foreign import make_schema
from fastboost.interop.rivals.lightgbm import ZERO, leaf_numbers, read_text
from fastboost.interop.rivals.lightgbm_export import lightgbm_forest, lightgbm_names, to_lightgbm
from fastboost.lightgbm import dump, rules
from fastboost.links import by_row
from fastboost.model.model import Model, model_data, scorer_of
from fastboost.model.model_data import ModelData
from fastboost.switching.booster import BaseBooster
from fastboost.switching.objectives import Given, Objective
from fastboost.switching.rows import Rows, declared_categories, encode, numbers, table_of
from fastboost.switching.translation import Settings

LightGBMError = ValueError  # Every refusal here is one, so a script that catches LightGBM's error catches ours.
Result = tuple[str, str, float, bool]  # It has the data's name, the metric's name, its value, and if higher is better.
_FIELDS = {"label": "label", "weight": "weight", "init_score": "margin", "group": "group"}


def _field(name: str) -> property:
    return property(
        lambda self: self._fields.get(name) if name == "group" else self.get_field(name),
        lambda self, data: self.set_field(name, data),
    )


def _importances(data: ModelData, kind: str) -> np.ndarray:
    if kind not in ("split", "gain"):
        raise ValueError(f'importance_type must be "split" or "gain"; got {kind!r}')
    return data.importances("gain") if kind == "gain" else data.importances("count").astype(np.int32)


class Dataset(Rows):
    """A table to train or to evaluate on, with LightGBM's arguments. It is binned on first use, and keeps its bins."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        reference: "Dataset | None" = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        params: Mapping[str, Any] | None = None,
        free_raw_data: bool = True,
        position: Any = None,
    ) -> None:
        if isinstance(data, str | os.PathLike) or position is not None:
            what = "position" if position is not None else "a Dataset from a file: pass the table itself"
            raise ValueError(f"fastboost does not support {what}")
        super().__init__(data, label=label, weight=weight, group=group, margin=init_score)
        self.reference, self.params, self.free_raw_data = reference, dict(params or {}), free_raw_data
        self.feature_name, self.categorical_feature = feature_name, categorical_feature

    def _infer_schema(self, settings: Settings) -> Schema:
        if self.reference:
            return self.reference._schema(settings)
        names, chosen = self._names(), self.categorical_feature
        if isinstance(chosen, str) or chosen is None:
            chosen = settings["categorical_feature"]
        if isinstance(chosen, str):
            chosen = chosen[5:].split(",") if chosen.startswith("name:") else list(map(int, rules.as_list(chosen)))
        listed = None if chosen is None else find_columns(chosen, self._shape[1], names, "categorical_feature")
        special = {index: ColumnSpec("code") for index in listed or ()} | declared_categories(self.data, listed)
        missing_range = (-ZERO, ZERO) if settings["zero_as_missing"] and settings["use_missing"] else ()
        return make_schema(self._shape[1], names, special, missing_range=missing_range)

    def _names(self) -> list[str]:
        is_given = not isinstance(self.feature_name, str) and self.feature_name is not None
        names = list(map(str, self.feature_name)) if is_given else list(table_of(self.data).names or ())
        if len(set(names)) not in (0, self._shape[1]):
            raise ValueError(f"feature_name must have a different name for each of {self._shape[1]} columns")
        return names

    def _margin(self) -> np.ndarray | None:
        flat, n_rows = self._fields.get("margin"), self._shape[0]
        if flat is not None and flat.ndim == 1 and not flat.size % n_rows:  # The classes come in turn.
            return numbers(flat.reshape(-1, n_rows).T, "init_score", n_rows)
        return super()._margin()

    def get_field(self, field_name: str) -> np.ndarray | None:
        """Return "label", "weight", "init_score", or for "group" the queries' boundaries; None if it is not set."""
        values = self._field(_FIELDS[field_name])
        if values is None or field_name == "init_score":
            return values
        return np.append(0, values.cumsum()) if field_name == "group" else values.ravel()

    def set_field(self, field_name: str, data: Any) -> Self:
        """Set "label", "weight", "init_score" or "group", which has the queries' sizes."""
        self._set(_FIELDS[field_name], data)
        return self

    label, weight, init_score, group = map(_field, _FIELDS)
    get_label, get_weight, get_init_score, get_group = (each.fget for each in (label, weight, init_score, group))
    set_label, set_weight, set_init_score, set_group = (each.fset for each in (label, weight, init_score, group))

    def construct(self) -> Self:
        """Check the table, and keep it as it is now."""
        self._keep_data(copy.deepcopy)
        self._matrix(self._schema(LIGHTGBM.read(self.params)))
        return self

    def _keep_data(self, copier: Callable[[Any], Any]) -> None:
        """Replace the table with a copy before its first use, since a script may then change its own."""
        if not self._encoded:
            self.data = copier(self.data)

    def create_valid(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        params: Any = None,
    ) -> "Dataset":
        """Return another table, to evaluate on."""
        return Dataset(data, label, self, weight, group, init_score, params=params)

    def subset(self, used_indices: Sequence[int], params: Any = None) -> Self:
        """Return some of the rows, in their order here."""
        return self._take(sorted(used_indices), LIGHTGBM.read(self.params | dict(params or {}), warns=False))

    def set_reference(self, reference: "Dataset") -> Self:
        """Read the columns as `reference` does."""
        self.reference = None if reference is self else reference
        return self

    def set_feature_name(self, feature_name: Any) -> Self:
        """Name the columns."""
        self.feature_name = feature_name
        return self

    def set_categorical_feature(self, categorical_feature: Any) -> Self:
        """Say which columns are categorical."""
        self.categorical_feature = categorical_feature
        return self

    def get_feature_name(self) -> list[str]:
        """Return the columns' names."""
        return lightgbm_names(self._schema(LIGHTGBM.read(self.params, warns=False)))

    def get_data(self) -> Any:
        """Return the table."""
        return self.data

    def num_data(self) -> int:
        """Return the number of rows."""
        return self._shape[0]

    def num_feature(self) -> int:
        """Return the number of columns."""
        return self._shape[1]


class Booster(BaseBooster):
    """A model with LightGBM's methods: one to train on `train_set`, or one from LightGBM's file or text."""

    _vocabulary, _rules = LIGHTGBM, rules
    _margin_replaces_intercept, _bins_by_weight, _grows_as_lightgbm = False, False, True

    def __init__(
        self,
        params: Mapping[str, Any] | None = None,
        train_set: Dataset | None = None,
        model_file: str | os.PathLike[str] | None = None,
        model_str: str | None = None,
    ) -> None:
        self.params = (train_set.params if train_set else {}) | dict(params or {})
        super().__init__(self.params)
        self.best_iteration, self.best_score = -1, dict[str, dict[str, float]]()
        self.train_set, self._train_data_name = train_set, "training"
        self.valid_sets, self.name_valid_sets = list[Dataset](), list[str]()
        self._leaves_in_file: list[np.ndarray] = []  # A loaded tree's leaves keep the numbers that its file gave them.
        if model_file is not None or model_str is not None:
            self.model_from_string(Path(model_file).read_text("utf-8") if model_file else model_str or "")
        elif not isinstance(train_set, Dataset):
            raise TypeError("a Booster needs a Dataset to train on, a model_file or a model_str")
        elif hasattr(train_set.data, "iloc"):  # The training rows live on as bins, so their values need no copy.
            train_set._keep_data(lambda frame: frame.copy(deep=False))

    def _continue(self, earlier: "Booster", rows: Dataset) -> None:
        """Start from the trees of `earlier`, whose scores take the place of any `init_score`."""
        self._adopt(earlier._chosen(None))
        self._reads_margin, self._leaves_in_file = False, earlier._leaves_in_file[: self.num_trees()]
        old, new = self._data.schema, rows._schema(self._settings)
        if added := set(new.special) - set(old.special):
            raise ValueError(f"{new.name(min(added))!r} cannot become categorical: init_model has it as numbers")
        if new.missing_range and not old.missing_range:
            raise ValueError("fastboost cannot turn zero_as_missing on: init_model does not have it")

    def _objective(self, rows: Rows) -> Objective:
        return rules.objective_of(self._settings, rows._target(self._n_threads))

    def _custom_objective(self, rows: Rows) -> Objective:
        target = rows._target(self._n_threads).weighted(None)
        return Objective("custom", Given(self._settings["num_class"]), "identity", target)

    def _intercept(self, objective: Objective, rows: Rows) -> np.ndarray:
        if objective.name == "custom" or rows._margin() is not None or not self._settings["boost_from_average"]:
            return np.zeros(objective.n_outputs)
        is_binary = objective.name == "binary"  # The weights of the classes do not move its intercept.
        rows_of_mean = rows._target().rows if is_binary else objective.target.rows
        return objective.loss.baseline(replace(objective.target, rows=rows_of_mean))

    def update(self, train_set: Dataset | None = None, fobj: Callable[..., Any] | None = None) -> bool:
        """Grow one round, from the derivatives that `fobj(scores, train_set)` gives, if there is that."""
        rows = self.train_set = train_set or self.train_set
        if rows is None:
            raise ValueError("the booster has no train_set: pass one, or train with keep_training_booster=True")

        def derivatives(scores: np.ndarray) -> tuple[np.ndarray, ...]:
            pair = (np.asarray(each, np.float64) for each in fobj(by_row(scores), rows))  # type: ignore[misc]
            return tuple(each.T if each.ndim == 2 else each.reshape(len(scores), -1) for each in pair)

        self._grow(rows, 1, derivatives if fobj else None)
        return False

    def reset_parameter(self, params: Mapping[str, Any]) -> Self:
        """Set some parameters for the next rounds."""
        self._change(params)
        self.params |= params
        return self

    def rollback_one_iter(self) -> Self:
        """Take back the last round."""
        self._adopt(self._rounds(0, max(self._n_rounds - 1, 0)))
        self._leaves_in_file = self._leaves_in_file[: self.num_trees()]
        return self

    def add_valid(self, data: Dataset, name: str) -> Self:
        """Add a table for `eval_valid`."""
        if not isinstance(data, Dataset):
            raise TypeError(f"a validation set must be a Dataset, and not a {type(data).__name__}")
        data._keep_data(copy.deepcopy)
        self.valid_sets.append(data)
        self.name_valid_sets.append(name)
        return self

    def eval(self, data: Dataset, name: str, feval: Any = None) -> list[Result]:
        """Return each metric on `data`, and then those of the function or functions `feval(predictions, data)`."""
        if not self._earlier and self.train_set:
            self._prepare(self.train_set, rules.main_name(self._settings["objective"]) == "custom")
        results = [(name, metric.name, value, metric.is_higher_better) for metric, value in self._evaluate(data)]
        for function in filter(None, feval if isinstance(feval, list | tuple) else [feval]):
            found = function(self._data.link.predict(self._scores(data).copy()), data)
            found = found if isinstance(found, list) else [found]
            results += [(name, metric, value, is_higher_better) for metric, value, is_higher_better in found]
        return results

    def eval_train(self, feval: Any = None) -> list[Result]:
        """Do as `eval` on the training rows."""
        return self.eval(self.train_set, self._train_data_name, feval) if self.train_set else []

    def eval_valid(self, feval: Any = None) -> list[Result]:
        """Do as `eval` on each validation set."""
        pairs = zip(self.valid_sets, self.name_valid_sets, strict=True)
        return [result for data, name in pairs for result in self.eval(data, name, feval)]

    def set_train_data_name(self, name: str) -> Self:
        """Name the training rows in the results."""
        self._train_data_name = name
        return self

    def free_dataset(self) -> Self:
        """Let go of the tables."""
        self._end_run()
        self.train_set, self.valid_sets, self.name_valid_sets = None, [], []
        return self

    def _chosen(self, num_iteration: int | None, start_iteration: int = 0) -> Model:
        """Return the model of some rounds: by default up to the best. Its first round holds the intercept."""
        first = min(max(start_iteration, 0), self._n_rounds)
        count = (self.best_iteration if not first else 0) if num_iteration is None else num_iteration
        end = min(first + count, self._n_rounds) if count > 0 else self._n_rounds
        return self._rounds(first, end, has_intercept=not first)

    def predict(
        self,
        data: Any,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        data_has_header: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Return predictions, raw scores, leaves or SHAP values. Columns are matched by their position."""
        if isinstance(data, Dataset):
            raise TypeError("Cannot use Dataset instance for prediction, please use raw data instead")
        names = table_of(data).names if validate_features else None
        if names and [name.replace(" ", "_") for name in names] != self.feature_name():
            raise ValueError(f"expected the columns {self.feature_name()}, but got {list(names)}")
        model, matrix = self._chosen(num_iteration, start_iteration), encode(data, self._data.schema)
        if pred_leaf:
            forest, leaves = model_data(model).forest, scorer_of(model).predictor.leaves(matrix, self._n_threads).T
            before = np.append(0, np.cumsum(forest.nodes["feature"] < 0)).astype(np.int32)
            numbers = before[leaves + forest.starts[:-1]] - before[forest.starts[:-1]]
            first = max(start_iteration, 0) * self._trees_per_round
            for column, in_file in zip(numbers.T, self._leaves_in_file[first:], strict=False):
                column[:] = in_file[column]
            return numbers
        if pred_contrib:
            values = self._contributions(model, matrix)
            if not sparse.issparse(data):
                return values.reshape(len(values), -1)
            each_class = [type(data)(each) for each in np.moveaxis(values, 1, 0)]
            return each_class if len(each_class) > 1 else each_class[0]
        raw = self._raw(model, matrix, None)
        return by_row(raw) if raw_score else self._data.link.predict(raw)

    def model_to_string(
        self, num_iteration: int | None = None, start_iteration: int = 0, importance_type: str = "split"
    ) -> str:
        """Return the text of LightGBM's model file."""
        return to_lightgbm(self._chosen(num_iteration, start_iteration))

    def model_from_string(self, model_str: str) -> Self:
        """Take over the model in LightGBM's text."""
        self._adopt(read_text(model_str.encode()))
        self._leaves_in_file = leaf_numbers(model_str)
        self.params = {"objective": self._data.record.loss} | self.params
        return self

    def save_model(self, filename: str | os.PathLike[str], *arguments: Any, **options: Any) -> Self:
        """Write `model_to_string` to a file, which LightGBM itself can load."""
        with replacing(filename) as file:
            file.write(self.model_to_string(*arguments, **options).encode())
        return self

    def dump_model(
        self, num_iteration: int | None = None, start_iteration: int = 0, importance_type: str = "split"
    ) -> dict[str, Any]:
        """Return the model as nested dicts."""
        data = model_data(self._chosen(num_iteration, start_iteration))
        pairs = zip(self.feature_name(), _importances(data, importance_type).tolist(), strict=True)
        importances = {name: value for name, value in pairs if value}
        return dump.as_dicts(data, lightgbm_forest(data)) | {"feature_importances": importances}

    def trees_to_dataframe(self) -> Any:
        """Return a pandas frame with a row for each node."""
        return dump.as_frame(self.dump_model())

    def feature_importance(self, importance_type: str = "split", iteration: int | None = None) -> np.ndarray:
        """Return each column's number of splits, or with "gain" their total gain."""
        return _importances(model_data(self._chosen(iteration)), importance_type)

    def feature_name(self) -> list[str]:
        """Return the columns' names."""
        return lightgbm_names(self._data.schema)

    def num_feature(self) -> int:
        """Return the number of columns."""
        return self._data.schema.n_columns

    def current_iteration(self) -> int:
        """Return the number of rounds."""
        return self._n_rounds

    def num_model_per_iteration(self) -> int:
        """Return the number of trees in a round."""
        return self._trees_per_round

    def num_trees(self) -> int:
        """Return the number of trees."""
        return self._n_rounds * self._trees_per_round

    @property
    def pandas_categorical(self) -> list[list[Any]] | None:
        """The categories of each column that was a categorical."""
        special = sorted(self._data.schema.special.items())
        return [list(column.categories) for _, column in special if column.has_categories] or None

    def __getstate__(self) -> dict[str, Any]:
        params = {name: "custom" if callable(value) else value for name, value in self.params.items()}
        return super().__getstate__() | {"train_set": None, "valid_sets": [], "name_valid_sets": [], "params": params}
