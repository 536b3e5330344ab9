"""`BaseFastBoost`, the base class of the boosting estimators: their fit, their predictions and their attributes."""

import copy
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastboost._core.extras import need
from fastboost._core.lazy import is_lazy
from fastboost._core.options import DECLARED, Options, Task
from fastboost.auto.borrowing import train_borrowing
from fastboost.auto.mode import train_automatic
from fastboost.data.read.tables import Batch
from fastboost.data.schema.schema import find_columns
from fastboost.estimators.parameters import FastBoostParameters
from fastboost.fit.inputs import FitRequest, list_eval_sets, list_splits
from fastboost.fit.plain import train_plain
from fastboost.fit.steps import FitResult, Mode, fit_model
from fastboost.model.model import Model, load, model_data, require_offset, scorer_of
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord

# The options that say what is learned, and not how. A plain fit like a member takes the user's values.
_TASK_OPTIONS = (
    "loss",
    "quantile",
    "class_weight",
    "categorical_features",
    "text_features",
    "monotone_constraints",
    "interaction_constraints",
    "random_state",
)


class BaseFastBoost(FastBoostParameters):
    """The fitting, prediction and fitted attributes that the estimators of all tasks share."""

    _task: ClassVar[Task]
    # Under scikit-learn's metadata routing these are requested by default, so that code that passes them for another
    # consumer, such as `groups` for a splitter, keeps working, and weights reach the fit as in scikit-learn's own.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "offset": True, "groups": True, "time": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.input_tags.sparse = not (isinstance(self.tree_method, str) and self.tree_method == "exact")
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total gain."""
        return model_data(self._model()).gain_shares()

    @property
    def validation_scores_(self) -> dict[str, float]:
        """The first metric on each kind of row that the fit validated."""
        return {each.kind: each.score for each in model_data(self._model()).record.validations}

    @property
    def validation_predictions_(self) -> np.ndarray:
        """For each training row, the prediction of trees that did not see it; NaN if it was never held out."""
        data, held_out = model_data(self._model()), getattr(self, "_held_out", None)
        numbers, scores = held_out or (np.empty(0, np.intp), np.empty((len(data.forest.baseline), 0)))
        predicted = data.link.predict(scores) if data.classes is None else data.link.probabilities(scores)
        sums, counts = np.zeros((2, data.record.n_rows or 0, *predicted.shape[1:]))
        np.add.at(sums, numbers, predicted)
        np.add.at(counts, numbers, 1)
        return sums / np.where(counts, counts, np.nan)

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict each row's class, labels, ranking score or risk.

        Parameters
        ----------
        {new_X}
        {offset}

        Returns
        -------
        ndarray
            (rows,), or (rows, outputs) for several.
        """
        return self._model().predict(X, offset=offset, n_jobs=self.n_jobs)

    def predict_raw(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the raw scores: the sum of all members, before the link function and before quantiles are sorted.

        Parameters
        ----------
        {new_X}
        {offset}

        Returns
        -------
        ndarray
            (rows,), or (rows, outputs) for several.
        """
        return self._model().predict_raw(X, offset=offset, n_jobs=self.n_jobs)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the predictions for `X` after each boosting round."""
        data = model_data(self._model())
        return (data.link.decide(raw, data.classes) for raw in self._staged_scores(X, offset))

    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        {new_X}

        Returns
        -------
        ndarray
            (rows, trees): the leaf's number in its tree, as in `tree_table`.
        """
        return self._model().apply(X, n_jobs=self.n_jobs)

    def with_offset(self, value: Any) -> Self:
        """Return a fitted copy that adds a constant to its raw scores, and asks for no offset.

        It serves the exports, and tools that call `predict(X)` alone. Fitting the copy afresh drops the constant.

        Parameters
        ----------
        value : float, or one for each output
            The offset of every row, such as 0 for the rate of one unit of exposure.

        Returns
        -------
        estimator
            One whose `predict(X)` is this one's `predict(X, offset=value)`.
        """
        shifted = copy.copy(self)
        shifted.model_ = self._model().with_offset(value)
        return shifted

    def describe(self) -> str:
        """Return a summary of the model's size, settings, validation score and columns."""
        return self._model().describe()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `model_` to a file, atomically. `fastboost.load` reads it."""
        self._model().save(path)

    def _model(self) -> Model:
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        return self.model_

    def _fit(self, table: Batch, eval_set: Any, init_model: Any) -> Self:
        """Fit to `table`, which also has the per-row arguments of `fit`: here, or on Dask if it is a collection."""
        options = Options.checked({name: getattr(self, name) for name in DECLARED})
        if isinstance(init_model, str | os.PathLike):
            init_model = load(init_model)
        elif init_model is None and options.warm_start:
            init_model = getattr(self, "model_", None)
        earlier = None if init_model is None else model_data(init_model)
        tables = [table, *list_eval_sets(eval_set, self._task, options)]
        if options.is_set("cv") and not isinstance(options.cv, int):
            options = replace(options, cv=list_splits(options.cv, table))
        train, request = _choose_mode(options), FitRequest(self._task, options, earlier)
        if is_lazy(table.X):
            need("distributed", "dask")
            from fastboost.distributed.cluster import fit_on_dask

            result = fit_on_dask(train, request, tables)
        else:
            result = fit_model(train, request.in_this_process(tables))
        self._adopt(result, options)
        return self

    def _staged_scores(self, X: Any, offset: Any) -> Iterator[np.ndarray]:
        require_offset(model_data(self._model()), offset)
        return scorer_of(self).staged_scores(X, offset, self.n_jobs)

    def _adopt(self, result: FitResult, options: Options) -> None:
        """Set the fitted attributes from `result`, all at once, so that a failed or interrupted fit changes nothing."""
        data, record, schema = result.model, result.model.record, result.model.schema
        fitted = {
            "model_": Model(data),
            "n_estimators_": record.rounds,
            "history_": copy.deepcopy(record.history),
            "members_": _list_members(data, options),
            "settings_": copy.deepcopy(record.sequences),
            "validation_score_": record.validations[0].score if record.validation else None,
            "_held_out": result.held_out,  # Pickles hold this, so it must stay a plain tuple.
            "n_features_in_": schema.n_columns,
        }
        if schema.named:
            fitted["feature_names_in_"] = np.array(schema.names, object)
        if data.classes is not None:
            fitted["classes_"] = data.classes.copy()
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted)


def _choose_mode(options: Options) -> Mode:
    """Return the function that trains a model with these options."""
    if not options.is_set("n_estimators"):
        return train_automatic
    return train_borrowing if options.plain().derive_features or options.asks_for("trend") else train_plain


def _list_members(model: ModelData, options: Options) -> list[dict[str, Any]]:
    """Return the attribute `members_` for a `model` that was fitted with `options`."""
    record, schema = model.record, model.schema
    sequences, members = iter(record.sequences), []
    for entry in record.members:
        member: dict[str, Any] = {name: getattr(entry, name) for name in ("learner", "weight", "method")}
        if entry.learner == "trees":
            member["options"] = _plain_options(next(sequences), entry.derive_features, record, options)
            ignored = find_columns(options.ignored_features, schema.n_columns, schema.names, "ignored_features")
            noise = set(record.noise if entry.hides_noise else ())
            ignored += [index for index in range(schema.n_columns if noise else 0) if schema.name(index) in noise]
            if ignored:
                member["options"]["ignored_features"] = list(map(schema.name, ignored)) if schema.named else ignored
        members.append(member)
    return members


def _plain_options(
    settings: dict[str, Any], derive_features: Any, record: TrainingRecord, given: Options
) -> dict[str, Any]:
    """Return the options of a plain fit like the member that has these `settings`."""
    options = {"n_estimators": settings.get("rounds", record.rounds), "random_cuts": given.random_cuts is True}
    options |= {name: value for name, value in settings.items() if name in DECLARED}
    if callable(given.learning_rate):
        options["learning_rate"] = given.learning_rate
    if options["tree_method"] == "exact":
        del options["max_bins"]
    names_text = given.text_features is not None and len(given.text_features) > 0
    options["derive_features"] = derive_features or (names_text and (bool(record.effort) or "auto"))
    if given.asks_for("trend") and not record.effort:
        options["learners"] = given.learners
    values = {name: getattr(given, name) for name in _TASK_OPTIONS}
    return options | {name: value for name, value in values.items() if value is not None and given.is_set(name)}
