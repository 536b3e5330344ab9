"""What the three boosting estimators share."""

import copy
import functools
import os
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, ParamSpec, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastboost._params import DECLARED, Options, is_auto, refuse_option
from fastboost.estimators.inputs import Arguments
from fastboost.estimators.training import train
from fastboost.explain.tables import importances
from fastboost.model.model import Model, load, parts_of
from fastboost.model.parts import Parts

_Given = ParamSpec("_Given")
_FITTED = """
Attributes
----------
model_ : Model
    The fitted model, which needs no scikit-learn.
n_estimators_ : int
    The rounds that it keeps.
history_ : dict
    The metrics of each round, by evaluation set and then by metric.
settings_ : list of dict
    The options of each sequence of trees in the model: one, unless the automatic mode blended several.
validation_score_ : float or None
    The first metric on the rows that decided when to stop.
feature_importances_ : ndarray
    Each column's share of the total gain.
"""


def document_options(estimator: Any) -> Any:
    """Add the options and the fitted attributes to an estimator's docstring."""
    lines = ["", "", "Parameters", "----------"]
    for name, declared in DECLARED.items():
        plain = "" if is_auto(declared["plain"]) else f" In a plain fit, 'auto' is {declared['plain']!r}."
        lines.append(f"{name} : {declared['rule'].words}, default={getattr(Options, name)!r}")
        lines.append(textwrap.indent(textwrap.fill(declared["meaning"] + plain, 100), "    "))
    estimator.__doc__ = (estimator.__doc__ or "") + "\n".join(lines) + "\n" + _FITTED
    return estimator


def _refusing_unknown_options(init: Callable[_Given, None]) -> Callable[_Given, None]:
    # Outside the signature, in which scikit-learn allows no **options.
    @functools.wraps(init)
    def checked(*positional: _Given.args, **options: _Given.kwargs) -> None:
        for name in options:
            if name not in DECLARED:
                refuse_option(name)
        init(*positional, **options)

    return checked


class BaseFastBoost(BaseEstimator):
    """The options, the fit, and the predictions that every task has."""

    _task: ClassVar[str]

    @_refusing_unknown_options
    def __init__(
        self,
        *,
        n_estimators: int | str = "auto",
        effort: str = "auto",
        loss: Any = "auto",
        learning_rate: float | str = "auto",
        update: str = "auto",
        tree_method: str = "auto",
        max_bins: int | str = "auto",
        grow_policy: str = "auto",
        max_depth: int | str | None = "auto",
        max_leaves: int | str | None = "auto",
        reg_lambda: float | str = "auto",
        reg_alpha: float | str = "auto",
        gamma: float | str = "auto",
        min_child_weight: float | str = "auto",
        min_samples_leaf: int | str = "auto",
        subsample: float | str = "auto",
        sampling: str = "auto",
        colsample_bytree: float | str = "auto",
        colsample_bynode: float | str = "auto",
        categorical_features: Any = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        early_stopping_rounds: int | str | None = "auto",
        validation_fraction: float | str = "auto",
        eval_metric: Any = None,
        quantile: Any = "auto",
        class_weight: Any = None,
        warm_start: bool = False,
        callbacks: Any = None,
        time_budget: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        given = locals()
        self.__dict__.update({name: given[name] for name in DECLARED})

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
        gains = importances(self._model(), "gain")
        return gains / (gains.sum() or 1)

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's class, value or ranking score: (rows,), or (rows, outputs) for several."""
        return self._model().predict(X, offset=offset, n_jobs=self.n_jobs)

    def predict_raw(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The scores before the link, and before quantiles are put in order."""
        return self._model().predict_raw(X, offset=offset, n_jobs=self.n_jobs)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """What `predict` gives after each round."""
        model = self._model()
        return map(model._decide, model._staged_scores(X, offset, self.n_jobs))

    def apply(self, X: Any) -> np.ndarray:
        """(rows, trees): the number of the node in which each row ends."""
        return self._model().apply(X, n_jobs=self.n_jobs)

    def describe(self) -> str:
        """A summary of the model's size, settings, validation score and columns."""
        return self._model().describe()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `model_` to a file, atomically. `fastboost.load` reads it."""
        self._model().save(path)

    def _model(self) -> Model:
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        return self.model_

    def _fit(self, given: Arguments, init_model: Any) -> Self:
        options = Options.checked({name: getattr(self, name) for name in DECLARED})
        self._adopt(train(self._task, given, options, self._earlier_model(init_model, options)))
        return self

    def _earlier_model(self, init_model: Any, options: Options) -> Parts | None:
        if init_model is None:
            return parts_of(self) if options.warm_start and hasattr(self, "model_") else None
        if not options.is_set("n_estimators"):
            raise ValueError("init_model continues one plain sequence of trees: set n_estimators to the total wanted")
        return parts_of(load(init_model) if isinstance(init_model, str | os.PathLike) else init_model)

    def _adopt(self, parts: Parts) -> None:
        # All at once and last, so that a fit that fails or is interrupted leaves the estimator as it was.
        record, schema = parts.record, parts.schema
        fitted = {
            "model_": Model(parts),
            "n_estimators_": record["rounds"],
            "history_": copy.deepcopy(record["history"]),
            "settings_": copy.deepcopy(record["sequences"]),
            "validation_score_": record.get("validation", {}).get("score"),
            "n_features_in_": schema.n_columns,
        }
        if schema.named:
            fitted["feature_names_in_"] = np.array(schema.names, object)
        if parts.classes is not None:
            fitted["classes_"] = parts.classes.copy()
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted)
