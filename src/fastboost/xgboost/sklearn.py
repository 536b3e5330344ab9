"""XGBoost's estimators for scikit-learn."""

import inspect
import json
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from fastboost.model.model import Model
from fastboost.switching.estimator import KeywordEstimator, item_of
from fastboost.xgboost.core import Booster, DMatrix, FileName
from fastboost.xgboost.training import train

# These parameters are the estimator's, and not the booster's.
_OWN = "n_estimators missing enable_categorical feature_types importance_type early_stopping_rounds callbacks"
_UNSET = """base_score booster colsample_bylevel colsample_bynode colsample_bytree device eval_metric feature_weights
gamma grow_policy interaction_constraints learning_rate max_bin max_cat_threshold max_cat_to_onehot max_delta_step
max_depth max_leaves min_child_weight monotone_constraints multi_strategy n_jobs num_parallel_tree random_state
reg_alpha reg_lambda sampling_method scale_pos_weight subsample tree_method validate_parameters verbosity"""


def _on_matrix(function: Callable[..., Any], *, is_objective: bool) -> Callable[[np.ndarray, DMatrix], Any]:
    """Adapt a function of the labels and the predictions, which gets `sample_weight` too if the rows have weights."""

    def call(predicted: np.ndarray, rows: DMatrix) -> Any:
        labels, weights = rows._fields["label"], rows._row_weights()
        if is_objective and weights is not None and "sample_weight" not in inspect.signature(function).parameters:
            raise ValueError("Custom objective doesn't have the `sample_weight` parameter while sample_weight is used.")
        if not is_objective and (queries := rows._target().queries):  # A ranker's metric rates one query at a time.
            parts = (np.split(each, queries.starts[1:-1]) for each in (labels, predicted))
            return function.__name__, np.average(list(map(function, *parts)), weights=rows._fields.get("weight"))
        found = function(labels, predicted, **{} if weights is None else {"sample_weight": weights})
        return found if is_objective else (function.__name__, found)

    return call


def _of_booster(name: str) -> Any:
    return property(lambda self: getattr(self.get_booster(), name), doc=f"The booster's `{name}`.")


class XGBModel(KeywordEstimator):
    """The base of XGBoost's estimators, with their parameters. Any other of XGBoost's may be added."""

    _defaults: ClassVar = dict.fromkeys(["objective", *_OWN.split(), *_UNSET.split()]) | {
        "missing": np.nan,
        "enable_categorical": False,
    }
    objective: Any
    missing: float
    enable_categorical: bool
    feature_types: Any
    importance_type: str | None
    n_estimators: int | None
    early_stopping_rounds: int | None
    callbacks: Any
    eval_metric: Any

    best_iteration, best_score = _of_booster("best_iteration"), _of_booster("best_score")
    model_: Model = _of_booster("model_")

    def get_booster(self) -> Booster:
        """Return the fitted `Booster`."""
        return self._fitted()

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the parameters that go to the booster."""
        return self._booster_params(*_OWN.split())

    def get_num_boosting_rounds(self) -> int:
        """Return the number of rounds to grow."""
        return 100 if self.n_estimators is None else self.n_estimators

    def _task_params(self, rows: DMatrix, objective: str | None) -> dict[str, Any]:
        """Return the parameters that the task decides. `objective` is None if the user's is a function."""
        return {"objective": objective or "reg:squarederror"}

    def _rows(self, X: Any, y: Any = None, **info: Any) -> DMatrix:
        info |= {"enable_categorical": self.enable_categorical or y is None, "feature_types": self.feature_types}
        return DMatrix(X, y, missing=self.missing, **info)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        eval_set: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
    ) -> Self:
        """Fit the model, with the arguments of XGBoost's `fit`."""
        given = {"weight": sample_weight, "base_margin": base_margin, "group": group, "qid": qid}
        rows, evals = self._rows(self._training_table(X, y), y, **given), []
        for index, (own_X, own_y) in enumerate(eval_set or ()):
            lists = sample_weight_eval_set, base_margin_eval_set, eval_group, eval_qid
            if any(each is not None and len(each) != len(eval_set) for each in lists):
                raise ValueError("each list of arguments for eval_set must be as long as that")
            own = {name: item_of(each, index) for name, each in zip(given, lists, strict=True)}
            is_training = own_X is X and own_y is y and all(own[name] is given[name] for name in own)
            evals.append((rows if is_training else self._rows(own_X, own_y, **own), f"validation_{index}"))
        params, objective = self.get_xgb_params(), self.objective if callable(self.objective) else None
        params |= self._task_params(rows, None if objective else self.objective)
        params["eval_metric"] = [each for each in self._metrics if isinstance(each, str)]
        history: dict[str, dict[str, list[float]]] = {}
        self._Booster = train(
            params,
            rows,
            self.get_num_boosting_rounds(),
            evals,
            objective and _on_matrix(objective, is_objective=True),
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=history,
            verbose_eval=verbose,
            xgb_model=xgb_model.get_booster() if hasattr(xgb_model, "get_booster") else xgb_model,
            callbacks=self.callbacks,
            custom_metric=self._own_metrics if any(map(callable, self._metrics)) else None,
        )
        self.evals_result_ = history
        return self

    @property
    def _metrics(self) -> list[Any]:
        return np.ravel(np.array(self.eval_metric or [], object)).tolist()

    def _own_metrics(self, predicted: np.ndarray, rows: DMatrix) -> list[tuple[str, float]]:
        return [_on_matrix(each, is_objective=False)(predicted, rows) for each in self._metrics if callable(each)]

    def _range(self, iteration_range: tuple[int, int] | None) -> tuple[int, int]:
        """Return the rounds to predict with: by default up to the best."""
        is_default = not (iteration_range and iteration_range[1])
        return (0, getattr(self, "best_iteration", -1) + 1) if is_default else iteration_range  # type: ignore[return-value]

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> np.ndarray:
        """Return the predictions, or the raw scores."""
        rounds, kind = self._range(iteration_range), "margin" if output_margin else "value"
        booster = self.get_booster()
        return booster.inplace_predict(self._checked(X), rounds, kind, self.missing, validate_features, base_margin)

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> np.ndarray:
        """Return the leaf that each row reaches in each tree."""
        return self.get_booster().predict(self._rows(X), pred_leaf=True, iteration_range=self._range(iteration_range))

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Return each round's metrics, by table and metric."""
        if not getattr(self, "evals_result_", None):
            raise ValueError("No evaluation result, `eval_set` is not used during training.")
        return self.evals_result_

    def save_model(self, fname: FileName) -> None:
        """Do as `Booster.save_model`."""
        booster = self.get_booster().copy()
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": self._kind}))
        booster.save_model(fname)

    def load_model(self, fname: FileName | bytearray) -> None:
        """Take over the model in XGBoost's file."""
        booster = Booster(model_file=fname)
        if (kind := json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type", self._kind)) != self._kind:
            raise TypeError(f"Loading an estimator with different type. Expecting: {self._kind}, got: {kind}")
        booster.set_attr(scikit_learn=None)
        self._Booster, self.objective = booster, booster._settings["objective"]
        if booster._data.schema.special:
            self.enable_categorical, self.feature_types = True, booster.feature_types

    @property
    def _kind(self) -> str:
        return self.__sklearn_tags__().estimator_type or "ranker"

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, if they had any."""
        if not (names := self.get_booster().feature_names):
            raise AttributeError("`feature_names_in_` is defined only when `X` has feature names that are all strings.")
        return np.array(names)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the importance of the kind `importance_type`, by default the mean gain."""
        booster = self.get_booster()
        found = booster.get_score(importance_type=self.importance_type or "gain")
        values = np.array([found.get(name, 0) for name in booster._names()], np.float32)
        return values / (values.sum() or 1)

    @property
    def intercept_(self) -> np.ndarray:
        """The base score of each output."""
        text = json.loads(self.get_booster().save_config())["learner"]["learner_model_param"]["base_score"]
        return np.array(json.loads(text), np.float32, ndmin=1)


class XGBRegressor(RegressorMixin, XGBModel):
    """XGBoost's regressor.

    Examples
    --------
    >>> import fastboost.xgboost as xgb
    >>> xgb.XGBRegressor().fit([[1], [2]], [3, 7]).predict([[2]]).round()
    array([7.], dtype=float32)
    """

    _defaults: ClassVar = XGBModel._defaults | {"objective": "reg:squarederror"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class XGBClassifier(ClassifierMixin, XGBModel):
    """XGBoost's classifier, whose classes are the numbers from 0."""

    _defaults: ClassVar = XGBModel._defaults | {"objective": "binary:logistic"}

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return max(self.get_booster()._settings["num_class"], 2)

    @property
    def classes_(self) -> np.ndarray:
        """The classes."""
        return np.arange(self.n_classes_)

    def _task_params(self, rows: DMatrix, objective: str | None) -> dict[str, Any]:
        classes = np.unique(rows.get_float_info("label"))
        if not np.array_equal(classes, expected := np.arange(len(classes))):
            found = f"Expected: {expected}, got {classes}"
            raise ValueError(f"Invalid classes inferred from unique values of `y`.  {found}")
        if len(classes) <= 2:
            return {"objective": objective or "binary:logistic"}
        return {"objective": objective if objective == "multi:softmax" else "multi:softprob", "num_class": len(classes)}

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> np.ndarray:
        """Return each class's probability, or each label's."""
        is_raw = self.get_booster()._settings["objective"] == "multi:softmax"
        found = super().predict(X, is_raw, validate_features, base_margin, iteration_range)
        if is_raw:
            return special.softmax(found, axis=1)
        return np.column_stack([1 - found, found]) if found.ndim == 1 else found

    def predict(self, X: Any, output_margin: bool = False, *arguments: Any, **options: Any) -> np.ndarray:  # type: ignore[override]
        """Return each row's class or labels, or its raw scores."""
        if output_margin:
            return super().predict(X, True, *arguments, **options)
        found, booster = self.predict_proba(X, *arguments, **options), self.get_booster()
        is_multilabel = booster._data.link.name == "sigmoid" and booster._trees_per_round > 1
        return (found > 0.5).astype(float) if is_multilabel else found.argmax(axis=1)


class XGBRanker(XGBModel):
    """XGBoost's ranker. Its `fit` needs `group` or `qid`, which may also be a column of a frame."""

    _defaults: ClassVar = XGBModel._defaults | {"objective": "rank:ndcg"}

    def _task_params(self, rows: DMatrix, objective: str | None) -> dict[str, Any]:
        if "group" not in rows._fields:
            raise ValueError("Either `group` or `qid` is required for the ranking task.")
        return {"objective": objective or "rank:ndcg"}

    def _rows(self, X: Any, y: Any = None, **info: Any) -> DMatrix:
        return super()._rows(_without_qid(X), y, **info | ({} if _without_qid(X) is X else {"qid": X["qid"]}))

    def predict(self, X: Any, *arguments: Any, **options: Any) -> np.ndarray:
        """Return each row's score."""
        return super().predict(_without_qid(X), *arguments, **options)

    def score(self, X: Any, y: Any) -> float:
        """Return the last metric, for a frame with a column "qid"."""
        rows, booster = self._rows(X, y), self.get_booster()
        return booster._results([(rows, "")], self._own_metrics, False)[-1][2]


def _without_qid(X: Any) -> Any:
    return X.drop(columns="qid") if hasattr(X, "iloc") and "qid" in X else X
