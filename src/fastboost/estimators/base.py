"""`BaseFastBoost`, the base class of the boosting estimators."""

import copy
import os
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastboost._core.lazy import is_lazy
from fastboost._core.options import DECLARED, Options
from fastboost._core.warn import warn
from fastboost.boosting.assembly import FitResult
from fastboost.data.arguments import warn_if_index_differs
from fastboost.data.read.batches import Batch
from fastboost.estimators.dispatch import train
from fastboost.estimators.members import list_members
from fastboost.estimators.parameters import FastBoostParameters
from fastboost.model.model import Model, load, model_data, scorer_of
from fastboost.model.model_data import ModelData
from fastboost.warnings import OffsetWarning


class BaseFastBoost(FastBoostParameters):
    """The fitting, prediction and fitted attributes that the estimators of all tasks share."""

    _task: ClassVar[str]  # "regression", "classification", "ranking" or "survival"
    # Under scikit-learn's metadata routing these are requested by default, so that code that passes them for another
    # consumer, such as `groups` for a splitter, keeps working.
    __metadata_request__fit: ClassVar = {"groups": True, "time": True}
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
        X : table
            A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.
        offset : array or float, optional
            Added to each raw score.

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
        X : table
            A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.
        offset : array or float, optional
            Added to each raw score.

        Returns
        -------
        ndarray
            (rows,), or (rows, outputs) for several.
        """
        return self._model().predict_raw(X, offset=offset, n_jobs=self.n_jobs)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the predictions for `X` after each boosting round."""
        data = model_data(self._model())
        return (data.link.decide(raw, data.classes) for raw in scorer_of(self).staged_scores(X, offset, self.n_jobs))

    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table
            A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.

        Returns
        -------
        ndarray
            (rows, trees): the leaf's number in its tree, as in `tree_table`.
        """
        return self._model().apply(X, n_jobs=self.n_jobs)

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

    def _fit(self, given: Batch, eval_set: Any, init_model: Any) -> Self:
        options = Options.checked({name: getattr(self, name) for name in DECLARED})
        self._adopt(train(self._task, given, eval_set, options, self._earlier_model(init_model, options)), options)
        return self

    def _earlier_model(self, init_model: Any, options: Options) -> ModelData | None:
        """Return the model to continue from: `init_model`, or the last fit's under `warm_start`, or else None."""
        if init_model is None:
            return model_data(self) if options.warm_start and hasattr(self, "model_") else None
        return model_data(load(init_model) if isinstance(init_model, str | os.PathLike) else init_model)

    def _offset_to_score(self, X: Any, y: Any, offset: Any) -> Any:
        """Warn of what would make `score` misleading, and return the offset to predict with."""
        if not is_lazy(X):
            warn_if_index_differs(X, y=y)
        if offset is not None or not model_data(self._model()).record.offset:
            return offset
        warn(
            OffsetWarning(
                "the model was fitted with an offset, and score got none: pass offset=. In cross-validation, that "
                "takes sklearn.set_config(enable_metadata_routing=True)"
            )
        )
        return 0.0  # so that predict does not warn again

    def _adopt(self, result: FitResult, options: Options) -> None:
        """Set the fitted attributes from `result`, all at once, so that a failed or interrupted fit changes nothing."""
        data, record, schema = result.model, result.model.record, result.model.schema
        fitted = {
            "model_": Model(data),
            "n_estimators_": record.rounds,
            "history_": copy.deepcopy(record.history),
            "members_": list_members(data, options),
            "settings_": copy.deepcopy(record.sequences),
            "validation_score_": record.validation and record.validation.score,
            # A plain tuple, so that pickles do not depend on the name of an internal class.
            "_held_out": result.held_out and (result.held_out.numbers, result.held_out.scores),
            "n_features_in_": schema.n_columns,
        }
        if schema.named:
            fitted["feature_names_in_"] = np.array(schema.names, object)
        if data.classes is not None:
            fitted["classes_"] = data.classes.copy()
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted)
