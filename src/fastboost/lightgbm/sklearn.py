"""LightGBM's estimators for scikit-learn."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from fastboost._core.vocabularies import LIGHTGBM
from fastboost.lightgbm.basic import Booster, Dataset
from fastboost.lightgbm.callback import record_evaluation
from fastboost.lightgbm.engine import train
from fastboost.lightgbm.rules import as_list, main_name
from fastboost.model.model import Model
from fastboost.switching.estimator import KeywordEstimator, item_of


def _on_dataset(function: Callable[..., Any]) -> Callable[[np.ndarray, Dataset], Any]:
    """Adapt a function of the labels and the predictions, and perhaps the weights and the queries' sizes."""
    if (count := len(inspect.signature(function).parameters)) not in (2, 3, 4):
        raise TypeError(f"a function of your own must take 2, 3 or 4 arguments, and this takes {count}")
    return lambda predicted, rows: function(*(rows.label, predicted, rows.weight, rows.group)[:count])


def _of_booster(read: Callable[[Booster], Any], meaning: str) -> Any:
    return property(lambda self: read(self._fitted()), doc=meaning)


class LGBMModel(KeywordEstimator):
    """The base of LightGBM's estimators, with their parameters and defaults. Any other of LightGBM's may be added."""

    _defaults: ClassVar = {
        "boosting_type": "gbdt", "num_leaves": 31, "max_depth": -1, "learning_rate": 0.1, "n_estimators": 100,
        "subsample_for_bin": 200_000, "objective": None, "class_weight": None, "min_split_gain": 0.0,
        "min_child_weight": 1e-3, "min_child_samples": 20, "subsample": 1.0, "subsample_freq": 0,
        "colsample_bytree": 1.0, "reg_alpha": 0.0, "reg_lambda": 0.0, "random_state": None, "n_jobs": None,
        "importance_type": "split",
    }  # fmt: skip
    class_weight: Any
    importance_type: str

    booster_: Booster = _of_booster(lambda booster: booster, "The fitted `Booster`.")
    model_: Model = _of_booster(lambda booster: booster.model_, "The booster's trees as a fastboost `Model`.")
    best_iteration_ = _of_booster(lambda booster: booster.best_iteration, "The rounds that early stopping chose, or 0.")
    best_score_ = _of_booster(lambda booster: booster.best_score, "The metrics at the best or the last round.")
    n_estimators_ = n_iter_ = _of_booster(Booster.current_iteration, "The number of rounds.")
    n_features_in_ = n_features_ = _of_booster(Booster.num_feature, "The number of columns.")
    feature_name_ = _of_booster(Booster.feature_name, "The columns' names.")

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, if they had any."""
        if not self._fitted()._data.schema.named:
            raise AttributeError("the training data had no names of columns")
        return np.array(self.feature_name_)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's importance of the kind `importance_type`."""
        return self.booster_.feature_importance(self.importance_type)

    def _labels(self, y: Any, *, is_training: bool) -> np.ndarray:
        return column_or_1d(y, dtype=np.float64, warn=True)

    def _task_params(self, objective: Any) -> dict[str, Any]:
        """Return the parameters that the task decides, given the user's `objective` or None."""
        return {"objective": objective or "regression"}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        *,
        group: Any = None,
        eval_set: Any = None,
        eval_names: Any = None,
        eval_sample_weight: Any = None,
        eval_class_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
        eval_metric: Any = None,
        eval_at: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Any = None,
        init_model: Any = None,
        eval_X: Any = None,
        eval_y: Any = None,
    ) -> Self:
        """Fit the model, with the arguments of LightGBM's `fit`."""
        table, labels = self._training_table(X, y), self._labels(y, is_training=True)
        weights = _weights(self.class_weight, y, sample_weight)
        rows = Dataset(table, labels, None, weights, group, init_score, feature_name, categorical_feature)
        if (eval_X is None) != (eval_y is None) or (eval_X is not None and eval_set is not None):
            raise ValueError("give both eval_X and eval_y, or else eval_set")
        if eval_X is not None:
            eval_set = list(zip(eval_X, eval_y, strict=True)) if isinstance(eval_X, tuple) else [(eval_X, eval_y)]
        others = []
        for index, (own_X, own_y) in enumerate([eval_set] if isinstance(eval_set, tuple) else eval_set or ()):
            lists = eval_sample_weight, eval_class_weight, eval_group, eval_init_score
            weight, by_class, sizes, margin = (item_of(each, index) for each in lists)
            fields = self._labels(own_y, is_training=False), _weights(by_class, own_y, weight), sizes, margin
            others.append(rows if own_X is X and own_y is y else rows.create_valid(own_X, *fields))

        params = LIGHTGBM.by_main_name(self._booster_params("class_weight", "importance_type"))
        params = ({} if eval_at is None else {"eval_at": eval_at}) | params | self._task_params(params.get("objective"))
        self.objective_ = objective = params["objective"]
        wanted, usual = as_list(eval_metric), self._task_params(None)["objective"] if callable(objective) else objective
        own_metric = as_list(params.get("metric")) or [usual]
        params["metric"] = [*(self._metric_named(each) for each in wanted if isinstance(each, str)), *own_metric]
        params["objective"] = _on_dataset(objective) if callable(objective) else objective
        self.evals_result_: dict[str, dict[str, list[float]]] = {}
        self._Booster = train(
            params,
            rows,
            valid_sets=others,
            valid_names=eval_names,
            feval=[_on_dataset(each) for each in wanted if callable(each)],
            init_model=getattr(init_model, "booster_", init_model),
            callbacks=[*(callbacks or ()), *([record_evaluation(self.evals_result_)] if others else [])],
        )
        self.fitted_ = True
        return self

    def _metric_named(self, name: str) -> str:
        return name

    def predict(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        **options: Any,
    ) -> Any:
        """Predict as `Booster.predict` does."""
        return self.booster_.predict(self._checked(X), start_iteration, num_iteration, raw_score, **options)


def _weights(class_weight: Any, y: Any, sample_weight: Any) -> Any:
    if class_weight is None:
        return sample_weight
    if isinstance(class_weight, dict):
        classes, codes = np.unique(np.ravel(y), return_inverse=True)
        if unknown := set(class_weight).difference(classes.tolist()) and set(classes.tolist()).difference(class_weight):
            raise ValueError(f"The classes, {sorted(unknown)}, are not in class_weight")
        by_row = np.array([class_weight.get(label, 1) for label in classes.tolist()])[codes]
    else:
        by_row = compute_sample_weight(class_weight, y)
    return by_row * (1 if sample_weight is None else np.asarray(sample_weight))


class LGBMRegressor(RegressorMixin, LGBMModel):
    """LightGBM's regressor.

    Examples
    --------
    >>> import fastboost.lightgbm as lgb
    >>> lgb.LGBMRegressor(min_child_samples=1).fit([[1], [2]], [3, 7]).predict([[2]]).round()
    array([7.])
    """


class LGBMClassifier(ClassifierMixin, LGBMModel):
    """LightGBM's classifier."""

    def _labels(self, y: Any, *, is_training: bool) -> np.ndarray:
        y = column_or_1d(y, warn=True)
        if is_training:
            assert_all_finite(y)
            check_classification_targets(y)
            self._le = LabelEncoder().fit(y)
            self.classes_, self.n_classes_ = self._le.classes_, len(self._le.classes_)
        return self._le.transform(y)

    def _task_params(self, objective: Any) -> dict[str, Any]:
        is_named_multiclass = main_name(objective).startswith("multiclass")
        if self.n_classes_ <= 2 and not is_named_multiclass:
            return {"objective": objective or "binary"}
        objective = objective if is_named_multiclass or callable(objective) else "multiclass"
        return {"objective": objective, "num_class": self.n_classes_}

    def _metric_named(self, name: str) -> str:
        """Return the form of a metric that suits the number of classes."""
        kind, short = "multi" if self.n_classes_ > 2 else "binary", name.removeprefix("binary_").removeprefix("multi_")
        return f"{kind}_{short}" if short in ("logloss", "error") else name

    def predict_proba(self, X: Any, raw_score: bool = False, *arguments: Any, **options: Any) -> Any:
        """Predict each class's probability; or raw scores, if asked to or if the objective is a function."""
        found = super().predict(X, raw_score, *arguments, **options)
        is_one_column = self._gives_classes(raw_score, options) and found.ndim == 1
        return np.column_stack([1 - found, found]) if is_one_column else found

    def predict(self, X: Any, raw_score: bool = False, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        """Predict each row's class; or raw scores, if asked to or if the objective is a function."""
        found = self.predict_proba(X, raw_score, *arguments, **options)
        return self.classes_[found.argmax(axis=1)] if self._gives_classes(raw_score, options) else found

    def _gives_classes(self, raw_score: bool, options: dict[str, Any]) -> bool:
        return not (raw_score or options.get("pred_leaf") or options.get("pred_contrib") or callable(self.objective_))

    def decision_function(self, X: Any, **options: Any) -> Any:
        """Return the raw scores."""
        return super().predict(X, True, **options)


class LGBMRanker(LGBMModel):
    """LightGBM's ranker. Its `fit` needs `group`, the sizes of the queries."""

    def _task_params(self, objective: Any) -> dict[str, Any]:
        return {"objective": objective or "lambdarank"}
