"""The constructor and the documentation that the boosting estimators share."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from sklearn.base import BaseEstimator

from fastboost._core.hints import attribute_hint, option_hint, refuse_option, with_keyword_hints
from fastboost._core.options import DECLARED, Options

_Estimator = TypeVar("_Estimator", bound=type)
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
settings_ : list of dict
    The options of each member that is trees: one, unless the automatic mode blended several.
validation_score_ : float or None
    The first metric on the validation rows, which early stopping watched.
validation_predictions_ : ndarray
    For each training row, what `predict` or `predict_proba` gives from trees that did not see it; NaN if it was
    never held out.
threshold_ : float
    For a classifier of two classes, the probability of the second above which `predict` gives it.
feature_importances_ : ndarray
    Each column's share of the total gain.
"""


class FastBoostParameters(BaseEstimator):
    """Stores the constructor's options unchanged, as scikit-learn requires. `fit` validates them."""

    def __init__(
        self,
        *,
        n_estimators: int | str = "auto",
        effort: str = "auto",
        learners: Any = "auto",
        loss: Any = "auto",
        learning_rate: float | str = "auto",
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
        """Gradient-boosted trees. With no options, the automatic mode chooses them all from the data.

        Parameters
        ----------
        n_estimators : default='auto'
            The number of boosting rounds. "auto" selects the automatic mode, which chooses every option left at
            "auto" from the data, for the best accuracy. An integer gives a plain fit: one sequence of trees with
            fixed defaults. It takes an integer from 1 to 10,000,000, or 'auto'.
        effort : default='auto'
            How much training time the automatic mode spends on accuracy; "auto" is "balanced", or "fast" for an
            update. It takes 'fast', 'balanced', 'best', or 'auto'.
        learners : default='auto'
            The kinds of member that the model may have beside trees: "smooth" is ridge regression or a small network,
            and "trend" follows the time. "auto" is all that apply in the automatic mode, and trees alone in a plain
            fit. It takes a list of "trees", "smooth" and "trend" that includes "trees", or 'auto'.
        loss : default='auto'
            The loss function to minimise. It takes a name, or a fastboost.Loss object, or 'auto'.
        learning_rate : default='auto'
            The shrinkage factor that multiplies each tree's leaf values. In a plain fit, 'auto' is 0.1. It takes a
            number above 0, or 'auto'.
        update : default='auto'
            Fit trees to gradients and Hessians (Newton boosting), or to gradients alone (classic gradient boosting).
            In a plain fit, 'auto' is 'newton'. It takes 'newton', 'gradient', or 'auto'.
        tree_method : default='auto'
            Search for splits among the edges of histogram bins, or among all thresholds. In a plain fit, 'auto' is
            'hist'. It takes 'hist', 'exact', or 'auto'.
        max_bins : default='auto'
            The maximum number of bins for a numeric column. In a plain fit, 'auto' is 255. It takes an integer from 2
            to 65,535, or 'auto'.
        grow_policy : default='auto'
            How a tree grows: level by level, best leaf first, or with one split for a whole level (oblivious trees).
            In a plain fit, 'auto' is 'depthwise'. It takes 'depthwise', 'leafwise', 'symmetric', or 'auto'.
        max_depth : default='auto'
            The maximum depth of a tree; None is no limit. With grow_policy="leafwise", "auto" is None. In a plain
            fit, 'auto' is 6. It takes an integer from 1 to 1,048,576, or None, or 'auto'.
        max_leaves : default='auto'
            The maximum number of leaves in a tree; None is no limit. With grow_policy="leafwise", "auto" is 31. In a
            plain fit, 'auto' is None. It takes an integer from 2 to 1,048,576, or None, or 'auto'.
        vector_leaves : default='auto'
            With several outputs, grow one tree per round whose leaves hold a value for every output, instead of one
            tree per output. In a plain fit, 'auto' is False. It takes True or False, or 'auto'.
        random_cuts : default='auto'
            Each node tries one random threshold of each feature, as in extremely randomised trees, for a smoother
            model. In a plain fit, 'auto' is False. It takes True or False, or 'auto'.
        reg_lambda : default='auto'
            The L2 penalty on leaf values. In a plain fit, 'auto' is 1.0. It takes a number from 0 up, or 'auto'.
        reg_alpha : default='auto'
            The L1 penalty on leaf values. In a plain fit, 'auto' is 0.0. It takes a number from 0 up, or 'auto'.
        gamma : default='auto'
            The minimum gain that a split must exceed, on the same scale as XGBoost's gamma. In a plain fit, 'auto' is
            0.0. It takes a number from 0 up, or 'auto'.
        min_child_weight : default='auto'
            The minimum sum of Hessians in a leaf. In a plain fit, 'auto' is 0.001. It takes a number from 0 up, or
            'auto'.
        min_samples_leaf : default='auto'
            The minimum number of rows in a leaf. In a plain fit, 'auto' is 1. It takes an integer from 1 to
            4,611,686,018,427,387,904, or 'auto'.
        subsample : default='auto'
            The fraction of rows sampled for each tree. In a plain fit, 'auto' is 1.0. It takes a number above 0 and
            at most 1, or 'auto'.
        subsample_freq : default='auto'
            The number of rounds that reuse one row sample. A larger value is faster. In a plain fit, 'auto' is 1. It
            takes an integer from 1 to 10,000,000, or 'auto'.
        sampling : default='auto'
            How rows are sampled when subsample is below 1: uniformly, or favouring large gradients by gradient-based
            one-side sampling (GOSS) or minimal variance sampling (MVS). In a plain fit, 'auto' is 'uniform'. It takes
            'uniform', 'goss', 'mvs', or 'auto'.
        colsample_bytree : default='auto'
            The fraction of columns sampled for each tree. In a plain fit, 'auto' is 1.0. It takes a number above 0
            and at most 1, or 'auto'.
        colsample_bynode : default='auto'
            The fraction of a tree's columns sampled for each node. In a plain fit, 'auto' is 1.0. It takes a number
            above 0 and at most 1, or 'auto'.
        categorical_features : default=None
            Names, positions or a mask of columns to treat as categorical, in addition to those detected by type. It
            takes a list, or None.
        text_features : default=None
            Names, positions or a mask of columns to treat as free text, in addition to those detected automatically.
            It takes a list, or None.
        ignored_features : default=None
            Names, positions or a mask of columns that the model must not use. Rows to predict must still have them.
            It takes a list, or None.
        derive_features : default='auto'
            Whether to add derived features, such as calendar parts, target statistics of categories and text scores.
            "all" also gives a plain fit directions and arithmetic of numeric columns, as the automatic mode has by
            default. In a plain fit, 'auto' is False. It takes True or False, or 'all', or 'auto'.
        monotone_constraints : default=None
            Makes the prediction increasing (1), decreasing (-1) or unconstrained (0) in each column, given in column
            order or by name. It takes a list, or a dict, or None.
        interaction_constraints : default=None
            Groups of columns that may interact, by appearing on the same path of a tree. A column in no group
            interacts with no other. It takes a list, or None.
        early_stopping_rounds : default='auto'
            Stop after this many rounds without improvement in the validation metric, and keep the best round. In a
            plain fit, 'auto' is None. It takes an integer from 1 to 10,000,000, or None, or 'auto'.
        validation_fraction : default='auto'
            The fraction of rows held out for validation when there is no eval_set. In a plain fit, 'auto' is 0.1. It
            takes a number between 0 and 1, or 'auto'.
        cv : default='auto'
            The cross-validation folds. A number of folds respects the groups and time given to fit; a splitter or
            pairs of row positions are used as they are. It takes an integer from 2 to 100, or a scikit-learn
            splitter, or pairs of row positions, or 'auto'.
        eval_metric : default=None
            The metrics to record in history_. The first decides early stopping. The default is the loss's own metric.
            It takes a name, or a callable, or a list of those, or None.
        quantile : default='auto'
            The quantile level or levels to predict with loss="quantile". In a plain fit, 'auto' is 0.5. It takes a
            number between 0 and 1, or a list of those, or 'auto'.
        class_weight : default=None
            A weight for each class. It takes a dict, or 'balanced', or None.
        threshold : default='auto'
            For two classes, the probability of the second above which predict gives it; or a metric's name or a
            scorer to tune that for on the held-out rows. "auto" is 0.5, but the automatic mode tunes it for an
            eval_metric of predicted labels, such as "f1". It takes a number between 0 and 1, or a name, or a
            callable, or 'auto'.
        warm_start : default=False
            Keep the trees of the previous fit, and add rounds until there are n_estimators in all. It takes True or
            False.
        callbacks : default=None
            Functions that are called with a Progress after each round. Returning True stops the fit. It takes a
            callable, or a list of those, or None.
        time_budget : default=None
            A time limit in seconds, after which the fit ends and keeps the trees grown so far. It takes a number
            above 0, or None.
        random_state : default=0
            The random seed. None is the same as 0. It takes an integer from 0 to 18,446,744,073,709,551,615, or a
            NumPy generator, or None.
        n_jobs : default=None
            The number of threads. None and -1 use every core available to the process, and -2 all but one. It takes
            an integer other than 0, or None.
        verbose : default='auto'
            Whether to show a progress bar. "auto" shows one on a terminal or in a notebook, once a fit runs long. It
            takes True or False, or an integer from 0 to 100, or 'auto'.
        """
        given = locals()
        self.__dict__.update({name: given[name] for name in DECLARED})

    def set_params(self, **params: Any) -> Self:
        """Set options, and return the estimator."""
        if unknown := [name for name in params if name.partition("__")[0] not in self.get_params(deep=False)]:
            raise ValueError(f"Invalid parameter {unknown[0]!r} for {type(self).__name__}. {option_hint(unknown[0])}")
        return super().set_params(**params)

    if not TYPE_CHECKING:  # a type checker would take `__getattr__` to mean that every name exists

        def __getattr__(self, name: str) -> Any:
            if hint := attribute_hint(name):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}. {hint}")
            return object.__getattribute__(self, name)  # fails again, and so raises the original error

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from an earlier release lacks the options that came after it.
        super().__setstate__({name: getattr(Options, name) for name in DECLARED} | state)


def public_estimator(estimator: _Estimator) -> _Estimator:
    """Class decorator for a public estimator.

    It adds the options and the fitted attributes to the class's docstring, and wraps the constructor and the public
    methods so that errors about their arguments name this class.
    """
    for name, method in inspect.getmembers(estimator, inspect.isfunction):
        is_ours = method.__module__.startswith("fastboost")
        if is_ours and (name == "__init__" or not name.startswith("_")) and not name.endswith("_request"):
            setattr(estimator, name, _as_own(method, estimator.__name__))
    summary, heading, examples = inspect.cleandoc(estimator.__doc__ or "").partition("Examples\n")
    _, title, options = inspect.cleandoc(FastBoostParameters.__init__.__doc__ or "").partition("Parameters\n")
    estimator.__doc__ = f"{summary}{title}{options}\n{_FITTED}\n{heading}{examples}"
    return estimator


def _as_own(method: Callable[..., Any], owner: str) -> Callable[..., Any]:
    """Wrap `method` so that errors about its arguments name the class `owner` instead of a private base class.

    The constructor's wrapper also gives hints for unknown options. The constructor cannot do that itself, because
    scikit-learn forbids `**kwargs` in its signature.
    """
    hinted = with_keyword_hints(method, f"{owner}.{method.__name__}")
    if method.__name__ != "__init__":
        return hinted

    @functools.wraps(hinted)
    def construct(*positional: Any, **named: Any) -> Any:
        if unknown := [name for name in named if name not in DECLARED]:
            refuse_option(unknown[0])
        return hinted(*positional, **named)

    return construct
