"""The constructor and the documentation that the boosting estimators share."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from sklearn.base import BaseEstimator

from fastboost._core.hints import answering, attribute_hint, option_hint, refuse_option
from fastboost._core.options import DECLARED, Options

_Estimator = TypeVar("_Estimator", bound=type)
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
validation_predictions_ : ndarray
    For each training row, what `predict` or `predict_proba` gives from trees that did not see it; NaN if it was
    never held out.
feature_importances_ : ndarray
    Each column's share of the total gain.
"""


class FastBoostParameters(BaseEstimator):
    """Holds the options as they were given. `fit` checks them."""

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
        vector_leaves: bool | str = "auto",
        reg_lambda: float | str = "auto",
        reg_alpha: float | str = "auto",
        gamma: float | str = "auto",
        min_child_weight: float | str = "auto",
        min_samples_leaf: int | str = "auto",
        subsample: float | str = "auto",
        subsample_freq: int | str = "auto",
        sampling: str = "auto",
        colsample_bytree: float | str = "auto",
        colsample_bynode: float | str = "auto",
        categorical_features: Any = None,
        text_features: Any = None,
        derive_features: bool | str = "auto",
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        early_stopping_rounds: int | str | None = "auto",
        validation_fraction: float | str = "auto",
        cv: Any = "auto",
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
        """Gradient-boosted trees. With no options, the automatic mode chooses them all from the data.

        Parameters
        ----------
        n_estimators : default='auto'
            Boosting rounds. With "auto", every option left at "auto" is chosen from the data, for the best accuracy.
            It takes an integer from 1 to 10,000,000, or 'auto'.
        effort : default='auto'
            How hard the automatic mode tries; "auto" is "balanced". It takes 'fast', 'balanced', 'best', or 'auto'.
        loss : default='auto'
            What to minimise. It takes a name, or a fastboost.Loss object, or 'auto'.
        learning_rate : default='auto'
            The share of each tree's step that is taken. In a plain fit, 'auto' is 0.1. It takes a number above 0, or
            'auto'.
        update : default='auto'
            Second-order steps, or classic first-order ones. In a plain fit, 'auto' is 'newton'. It takes 'newton',
            'gradient', or 'auto'.
        tree_method : default='auto'
            Try the edges of bins, or every threshold. In a plain fit, 'auto' is 'hist'. It takes 'hist', 'exact', or
            'auto'.
        max_bins : default='auto'
            The most bins for a numeric column. In a plain fit, 'auto' is 255. It takes an integer from 2 to 65,535,
            or 'auto'.
        grow_policy : default='auto'
            Split level by level, the best leaf first, or a whole level by one cut. In a plain fit, 'auto' is
            'depthwise'. It takes 'depthwise', 'leafwise', 'symmetric', or 'auto'.
        max_depth : default='auto'
            The most levels of splits; None if leafwise. In a plain fit, 'auto' is 6. It takes an integer from 1 to
            1,048,576, or None, or 'auto'.
        max_leaves : default='auto'
            The most leaves; 31 if leafwise. In a plain fit, 'auto' is None. It takes an integer from 2 to 1,048,576,
            or None, or 'auto'.
        vector_leaves : default='auto'
            For several outputs: one tree a round, with a value for every output in each leaf. In a plain fit, 'auto'
            is False. It takes True or False, or 'auto'.
        reg_lambda : default='auto'
            The L2 penalty on leaf values. In a plain fit, 'auto' is 1.0. It takes a number from 0 up, or 'auto'.
        reg_alpha : default='auto'
            The L1 penalty on leaf values. In a plain fit, 'auto' is 0.0. It takes a number from 0 up, or 'auto'.
        gamma : default='auto'
            The gain that a split must exceed, on XGBoost's scale. In a plain fit, 'auto' is 0.0. It takes a number
            from 0 up, or 'auto'.
        min_child_weight : default='auto'
            The least Hessian sum in a leaf. In a plain fit, 'auto' is 0.001. It takes a number from 0 up, or 'auto'.
        min_samples_leaf : default='auto'
            The least rows in a leaf. In a plain fit, 'auto' is 1. It takes an integer from 1 to
            4,611,686,018,427,387,904, or 'auto'.
        subsample : default='auto'
            The share of rows that each tree sees. In a plain fit, 'auto' is 1.0. It takes a number above 0 and at
            most 1, or 'auto'.
        subsample_freq : default='auto'
            Draw the row sample once in so many rounds, which is faster. In a plain fit, 'auto' is 1. It takes an
            integer from 1 to 10,000,000, or 'auto'.
        sampling : default='auto'
            Sample rows evenly, or by the size of their gradients. In a plain fit, 'auto' is 'uniform'. It takes
            'uniform', 'goss', 'mvs', or 'auto'.
        colsample_bytree : default='auto'
            The share of columns that each tree sees. In a plain fit, 'auto' is 1.0. It takes a number above 0 and at
            most 1, or 'auto'.
        colsample_bynode : default='auto'
            The share of a tree's columns that each node sees. In a plain fit, 'auto' is 1.0. It takes a number above
            0 and at most 1, or 'auto'.
        categorical_features : default=None
            Names, positions or a mask of categorical columns, beyond those known by type. It takes a list, or None.
        text_features : default=None
            Names, positions or a mask of columns of free text, beyond those that are found. It takes a list, or None.
        derive_features : default='auto'
            Add calendar parts, category statistics and text scores. The automatic mode does. In a plain fit, 'auto'
            is False. It takes True or False, or 'auto'.
        monotone_constraints : default=None
            1, -1 or 0 for each column, in order or by name. It takes a list, or a dict, or None.
        interaction_constraints : default=None
            Groups of columns that may share a path. A column in no group stands alone. It takes a list, or None.
        early_stopping_rounds : default='auto'
            Stop after so many rounds without gain, and keep the best. In a plain fit, 'auto' is None. It takes an
            integer from 1 to 10,000,000, or None, or 'auto'.
        validation_fraction : default='auto'
            The share of rows held out where there is no eval_set. In a plain fit, 'auto' is 0.1. It takes a number
            between 0 and 1, or 'auto'.
        cv : default='auto'
            The folds to validate on. A number of folds obeys the groups and time given to fit; the others decide
            alone. It takes an integer from 2 to 100, or a scikit-learn splitter, or pairs of row positions, or
            'auto'.
        eval_metric : default=None
            What to record in history_. The first decides early stopping. The default is the loss's own. It takes a
            name, or a callable, or a list of those, or None.
        quantile : default='auto'
            The level or levels for loss="quantile". In a plain fit, 'auto' is 0.5. It takes a number between 0 and 1,
            or a list of those, or 'auto'.
        class_weight : default=None
            A weight for each class. It takes a dict, or 'balanced', or None.
        warm_start : default=False
            Keep the fitted trees, and go on up to n_estimators rounds. It takes True or False.
        callbacks : default=None
            Called with a Progress after each round; True stops the fit. It takes a callable, or a list of those, or
            None.
        time_budget : default=None
            Seconds after which the fit ends with what it has. It takes a number above 0, or None.
        random_state : default=0
            The seed. None is 0 too. It takes an integer from 0 to 18,446,744,073,709,551,615, or a NumPy generator,
            or None.
        n_jobs : default=None
            Threads. None is every core that may be used. It takes an integer from -2,147,483,648 to 2,147,483,648, or
            None.
        verbose : default='auto'
            Show a progress bar. "auto" does on a terminal or notebook, once a fit runs long. It takes True or False,
            or an integer from 0 to 100, or 'auto'.
        """
        given = locals()
        self.__dict__.update({name: given[name] for name in DECLARED})

    def set_params(self, **params: Any) -> Self:
        """Set options, and return the estimator."""
        if unknown := [name for name in params if name.partition("__")[0] not in self.get_params(deep=False)]:
            raise ValueError(f"Invalid parameter {unknown[0]!r} for {type(self).__name__}. {option_hint(unknown[0])}")
        return super().set_params(**params)

    if not TYPE_CHECKING:  # to whom it would promise every name

        def __getattr__(self, name: str) -> Any:
            if hint := attribute_hint(name):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}. {hint}")
            return object.__getattribute__(self, name)  # which fails again, with the first error

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from an earlier release lacks the options that came after it.
        super().__setstate__({name: getattr(Options, name) for name in DECLARED} | state)


def public_estimator(estimator: _Estimator) -> _Estimator:
    """Finish an estimator's class: its docstring gets the options and attributes, and its errors get its own name."""
    for name, method in inspect.getmembers(estimator, inspect.isfunction):
        is_ours = method.__module__.startswith("fastboost")
        if is_ours and (name == "__init__" or not name.startswith("_")) and not name.endswith("_request"):
            setattr(estimator, name, _as_own(method, estimator.__name__))
    summary, heading, examples = inspect.cleandoc(estimator.__doc__ or "").partition("Examples\n")
    _, title, options = inspect.cleandoc(FastBoostParameters.__init__.__doc__ or "").partition("Parameters\n")
    estimator.__doc__ = f"{summary}{title}{options}\n{_FITTED}\n{heading}{examples}"
    return estimator


def _as_own(method: Callable[..., Any], owner: str) -> Callable[..., Any]:
    # Python would name the private base class in an error about the arguments. A wrapper can also answer unknown
    # options, for which scikit-learn allows no **options in the signature.
    answered = answering(method, f"{owner}.{method.__name__}")
    if method.__name__ != "__init__":
        return answered

    @functools.wraps(answered)
    def construct(*positional: Any, **named: Any) -> Any:
        if unknown := [name for name in named if name not in DECLARED]:
            refuse_option(unknown[0])
        return answered(*positional, **named)

    return construct
