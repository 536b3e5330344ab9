"""The constructor and the documentation that the boosting estimators share."""

import inspect
from typing import TYPE_CHECKING, Any, Self, TypeVar

from sklearn.base import BaseEstimator

from fastboost._core.hints import attribute_hint, option_hint, with_keyword_hints
from fastboost._core.options import DECLARED, Options

_Estimator = TypeVar("_Estimator", bound=type)
_OPTIONS = "\n".join(["Parameters", "----------", *(each.describe() for each in DECLARED.values())])
_FITTED = """
Attributes
----------
model_ : Model
    The fitted model, which needs no scikit-learn.
n_estimators_ : int
    The number of boosting rounds in the model.
history_ : dict
    The metrics of each round, by evaluation set and then by metric.
members_ : list of dict
    Each member of the model, the heaviest first: its "learner", "weight" and "method". One that is trees also has
    the "options" of a plain fit like it. After an update, the learner "earlier" is the model that was updated.
    The members that serve only new groups or later times are listed by `describe()`.
settings_ : list of dict
    The options of each member that is trees: one, unless the automatic mode blended several.
validation_score_ : float or None
    The first metric on the validation rows, which early stopping watched. It is the worst of `validation_scores_`.
validation_scores_ : dict
    That metric for each kind of row that was validated: "similar rows", "new groups" or "later times".
validation_predictions_ : ndarray
    For each training row, what `predict` or `predict_proba` gives from trees that did not see it; NaN if it was
    never held out.
threshold_ : float
    For a classifier of two classes, the probability of the second above which `predict` gives it.
feature_importances_ : ndarray
    Each column's share of the total gain.
"""

# A method's docstring has `{name}` where one of these entries belongs.
_ARGUMENTS = {
    "X": """X : table or Dataset
    A frame, an array, a sparse matrix, a dict of columns, a Dask collection, or a `Dataset`, which has its `y`.""",
    "new_X": """X : table
    A frame, an array, a sparse matrix, a dict or a list of dicts, with the columns of training.""",
    "sample_weight": """sample_weight : array, optional
    A non-negative weight for each row.""",
    "groups": """groups : array, optional
    Each row's group, such as a patient. Validation holds out whole groups.""",
    "time": """time : array, optional
    Each row's time, as numbers or datetimes. Validation holds out the latest rows.""",
    "offset": """offset : array or float, optional
    A fixed amount that is added to each row's raw score, such as a log exposure. A model that was fitted with one
    needs one to predict, which may be 0.""",
    "eval_set": """eval_set : list, optional
    Tuples of (X, y), dicts of these arguments, or Datasets. Early stopping watches the last.""",
    "init_model": """init_model : Model or path, optional
    A model to update with these rows. The automatic mode starts from its scores, and adds what helps. A plain fit goes
    on from a plain model, and its `n_estimators` is then the total, including that model's rounds.""",
}


class FastBoostParameters(BaseEstimator):
    """Stores the constructor's options unchanged, as scikit-learn requires. `fit` validates them."""

    def __init__(
        self,
        *,
        n_estimators: int | str = "auto",
        effort: str = "auto",
        learners: Any = "auto",
        loss: Any = "auto",
        learning_rate: Any = "auto",
        dropout: float | str = "auto",
        max_step: float | str | None = "auto",
        update: str = "auto",
        tree_method: str = "auto",
        max_bins: int | str = "auto",
        grow_policy: str = "auto",
        max_depth: int | str | None = "auto",
        max_leaves: int | str | None = "auto",
        vector_leaves: bool | str = "auto",
        random_cuts: bool | str = "auto",
        reg_lambda: float | str = "auto",
        reg_alpha: float | str = "auto",
        gamma: float | str = "auto",
        min_child_weight: float | str = "auto",
        min_samples_leaf: int | str = "auto",
        subsample: float | str = "auto",
        subsample_freq: int | str = "auto",
        sampling: str = "auto",
        colsample_bytree: float | str = "auto",
        colsample_bylevel: float | str = "auto",
        colsample_bynode: float | str = "auto",
        categorical_features: Any = None,
        text_features: Any = None,
        ignored_features: Any = None,
        derive_features: bool | str = "auto",
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        early_stopping_rounds: int | str | None = "auto",
        validation_fraction: float | str = "auto",
        cv: Any = "auto",
        eval_metric: Any = None,
        quantile: Any = "auto",
        class_weight: Any = None,
        threshold: Any = "auto",
        warm_start: bool = False,
        callbacks: Any = None,
        time_budget: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        given = locals()
        self.__dict__.update({name: given[name] for name in DECLARED})

    def set_params(self, **params: Any) -> Self:
        """Set options, and return the estimator."""
        if unknown := [name for name in params if name.partition("__")[0] not in self.get_params(deep=False)]:
            raise ValueError(f"Invalid parameter {unknown[0]!r} for {type(self).__name__}. {option_hint(unknown[0])}")
        return super().set_params(**params)

    if not TYPE_CHECKING:  # A type checker would take `__getattr__` to mean that every name exists.

        def __getattr__(self, name: str) -> Any:
            if hint := attribute_hint(name):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}. {hint}")
            return object.__getattribute__(self, name)  # This fails again, and so raises the original error.

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from an earlier release lacks the options that came after it.
        super().__setstate__({name: getattr(Options, name) for name in DECLARED} | state)


def public_estimator(estimator: _Estimator) -> _Estimator:
    """Complete the docstrings of a public estimator, and make errors about its arguments name it and give hints."""
    for name, method in inspect.getmembers(estimator, inspect.isfunction):
        is_ours = method.__module__.startswith("fastboost")
        if is_ours and (name == "__init__" or not name.startswith("_")) and not name.endswith("_request"):
            method.__doc__ = _OPTIONS if name == "__init__" else (inspect.getdoc(method) or "").format_map(_ARGUMENTS)
            title = f"{estimator.__name__}.{name}"
            setattr(estimator, name, with_keyword_hints(method, title, takes_options=name == "__init__"))
    summary, heading, examples = inspect.cleandoc(estimator.__doc__ or "").partition("Examples\n")
    estimator.__doc__ = f"{summary}{_OPTIONS}\n{_FITTED}\n{heading}{examples}"
    return estimator
