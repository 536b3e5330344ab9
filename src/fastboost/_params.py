"""Every option, declared once: its default, its value in a plain fit, what it allows and what it means."""

import difflib
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastboost import _limits

AUTO = "auto"


class Rule(NamedTuple):
    """What an option allows, in words and as a test."""

    words: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.words}, or {other.words}", lambda value: self.allows(value) or other.allows(value))

    def check(self, name: str, value: Any) -> None:
        """Refuse a value that the rule does not allow."""
        if not self.allows(value):
            raise ValueError(f"{name} must be {self.words}; got {value!r}")


def one_of(*choices: str) -> Rule:
    """Any of these strings."""
    return Rule(", ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices)


def integer(low: int, high: int) -> Rule:
    """An integer in a closed range."""
    return Rule(
        f"an integer from {low:,} to {high:,}",
        lambda value: isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high,
    )


def number(words: str, test: Callable[[float], bool]) -> Rule:
    """A finite number that passes the test."""
    return Rule(
        f"a number {words}",
        lambda value: _is_real(value) and abs(value) < 1e300 and test(float(value)),
    )


def _is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def several(rule: Rule) -> Rule:
    """A list whose items all follow the rule."""
    return Rule("a list of those", lambda value: is_sequence(value) and all(map(rule.allows, value)))


def is_sequence(value: Any) -> bool:
    """Whether it is a list, an array or the like, and not a string or a mapping."""
    sized = hasattr(value, "__len__") and hasattr(value, "__iter__") and getattr(value, "ndim", 1) > 0
    return sized and not isinstance(value, str | bytes | Mapping)


def is_auto(value: Any) -> bool:
    """Whether an option was left to the library."""
    return isinstance(value, str) and value == AUTO


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
POSITIVE = number("above 0", lambda value: value > 0)
NOT_NEGATIVE = number("from 0 up", lambda value: value >= 0)
SHARE = number("above 0 and at most 1", lambda value: 0 < value <= 1)
FRACTION = number("between 0 and 1", lambda value: 0 < value < 1)
SEQUENCE = Rule("a list", is_sequence)
MAPPING = Rule("a dict", lambda value: isinstance(value, Mapping))
FUNCTION = Rule("a callable", callable)
NAME = Rule("a name", lambda value: isinstance(value, str))
LOSS = Rule("a fastboost.Loss object", lambda value: hasattr(value, "fill") and not isinstance(value, type))
GENERATOR = Rule("a NumPy generator", lambda value: isinstance(value, np.random.RandomState | np.random.Generator))
PATH = Rule("a path", lambda value: isinstance(value, str | os.PathLike))


def _option(rule: Rule, meaning: str, *, plain: Any = AUTO, default: Any = AUTO) -> Any:
    rule = rule | one_of(AUTO) if is_auto(default) else rule
    return field(default=default, metadata={"rule": rule, "meaning": meaning, "plain": plain})


@dataclass(frozen=True)
class Options:
    """An estimator's options. `plain()` puts a value in place of each "auto"."""

    n_estimators: Any = _option(
        integer(1, _limits.MAX_ROUNDS),
        'Boosting rounds. With "auto", every option left at "auto" is chosen from the data, for the best accuracy.',
    )
    effort: Any = _option(
        one_of("fast", "balanced", "best"), 'How hard the automatic mode tries; "auto" is "balanced".'
    )
    loss: Any = _option(NAME | LOSS, "What to minimise.")
    learning_rate: Any = _option(POSITIVE, "The share of each tree's step that is taken.", plain=0.1)
    update: Any = _option(
        one_of("newton", "gradient"), "Second-order steps, or classic first-order ones.", plain="newton"
    )
    tree_method: Any = _option(one_of("hist", "exact"), "Try the edges of bins, or every threshold.", plain="hist")
    max_bins: Any = _option(integer(2, _limits.MAX_BINS), "The most bins for a numeric column.", plain=255)
    grow_policy: Any = _option(
        one_of("depthwise", "leafwise", "symmetric"),
        "Split level by level, the best leaf first, or a whole level by one cut.",
        plain="depthwise",
    )
    max_depth: Any = _option(
        integer(1, _limits.MAX_DEPTH) | NONE, "The most levels of splits; None if leafwise.", plain=6
    )
    max_leaves: Any = _option(integer(2, _limits.MAX_LEAVES) | NONE, "The most leaves; 31 if leafwise.", plain=None)
    reg_lambda: Any = _option(NOT_NEGATIVE, "The L2 penalty on leaf values.", plain=1.0)
    reg_alpha: Any = _option(NOT_NEGATIVE, "The L1 penalty on leaf values.", plain=0.0)
    gamma: Any = _option(NOT_NEGATIVE, "The gain that a split must exceed, on XGBoost's scale.", plain=0.0)
    min_child_weight: Any = _option(NOT_NEGATIVE, "The least Hessian sum in a leaf.", plain=1e-3)
    min_samples_leaf: Any = _option(integer(1, 2**62), "The least rows in a leaf.", plain=1)
    subsample: Any = _option(SHARE, "The share of rows that each tree sees.", plain=1.0)
    sampling: Any = _option(
        one_of("uniform", "goss", "mvs"), "Sample rows evenly, or by the size of their gradients.", plain="uniform"
    )
    colsample_bytree: Any = _option(SHARE, "The share of columns that each tree sees.", plain=1.0)
    colsample_bynode: Any = _option(SHARE, "The share of a tree's columns that each node sees.", plain=1.0)
    categorical_features: Any = _option(
        SEQUENCE | NONE, "Names, positions or a mask of categorical columns, beyond those known by type.", default=None
    )
    monotone_constraints: Any = _option(
        SEQUENCE | MAPPING | NONE, "1, -1 or 0 for each column, in order or by name.", default=None
    )
    interaction_constraints: Any = _option(
        SEQUENCE | NONE, "Groups of columns that may share a path. A column in no group stands alone.", default=None
    )
    early_stopping_rounds: Any = _option(
        integer(1, _limits.MAX_ROUNDS) | NONE, "Stop after so many rounds without gain, and keep the best.", plain=None
    )
    validation_fraction: Any = _option(FRACTION, "The share of rows held out where there is no eval_set.", plain=0.1)
    eval_metric: Any = _option(
        NAME | FUNCTION | several(NAME | FUNCTION) | NONE,
        "What to record in history_. The first decides early stopping. The default is the loss's own.",
        default=None,
    )
    quantile: Any = _option(FRACTION | several(FRACTION), 'The level or levels for loss="quantile".', plain=0.5)
    class_weight: Any = _option(MAPPING | one_of("balanced") | NONE, "A weight for each class.", default=None)
    warm_start: Any = _option(BOOLEAN, "Keep the fitted trees, and go on up to n_estimators rounds.", default=False)
    callbacks: Any = _option(
        FUNCTION | several(FUNCTION) | NONE,
        "Called with a Progress after each round; True stops the fit.",
        default=None,
    )
    time_budget: Any = _option(POSITIVE | NONE, "Seconds after which the fit ends with what it has.", default=None)
    random_state: Any = _option(integer(0, 2**64 - 1) | GENERATOR | NONE, "The seed. None is 0 too.", default=0)
    n_jobs: Any = _option(
        integer(-(2**31), 2**31) | NONE, "Threads. None is every core that may be used.", default=None
    )
    verbose: Any = _option(
        BOOLEAN | integer(0, 100), 'Show a progress bar. "auto" does on a terminal or notebook, once a fit runs long.'
    )
    random_cuts: bool = False  # the automatic mode's alone: try one random threshold for each feature in each node

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "Options":
        """The options that a user gave, or an error that says what is allowed."""
        for name, value in given.items():
            DECLARED[name]["rule"].check(name, value)
        options = cls(
            **{name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
        )
        for conflicts, message in _CONFLICTS:
            if conflicts(options):
                raise ValueError(message)
        return replace(options, random_state=_seed(options.random_state))

    def is_set(self, name: str) -> bool:
        """Whether the option has been given a value."""
        return not is_auto(getattr(self, name))

    def filled(self, **choices: Any) -> "Options":
        """These options, with the choices in place of those that are not set."""
        return replace(self, **{name: value for name, value in choices.items() if not self.is_set(name)})

    def plain(self) -> "Options":
        """These options, with the plain value of each that is not set."""
        shaped = self.filled(max_depth=None, max_leaves=31) if self.grow_policy == "leafwise" else self
        return shaped.filled(**_PLAIN)

    def settings(self) -> dict[str, Any]:
        """The options that shape a sequence of trees, for the record."""
        return {name: getattr(self, name) for name in _PLAIN if name not in _NOT_OF_TREES}


DECLARED = {option.name: option.metadata for option in fields(Options) if option.metadata}
_PLAIN = {name: declared["plain"] for name, declared in DECLARED.items() if not is_auto(declared["plain"])}
_NOT_OF_TREES = ("early_stopping_rounds", "validation_fraction", "quantile")

_CONFLICTS: list[tuple[Callable[[Options], bool], str]] = [
    (
        lambda o: o.is_set("effort") and o.is_set("n_estimators"),
        'effort applies to the automatic mode alone: remove it, or leave n_estimators="auto"',
    ),
    (
        lambda o: o.warm_start and not o.is_set("n_estimators"),
        "warm_start continues one plain sequence of trees: set n_estimators to an integer",
    ),
    (
        lambda o: o.tree_method == "exact" and o.is_set("max_bins"),
        'max_bins has no effect with tree_method="exact": remove one of them',
    ),
    (
        lambda o: o.tree_method == "exact" and o.grow_policy == "symmetric",
        'grow_policy="symmetric" sums gains over bins, so it needs tree_method="hist"',
    ),
    (
        lambda o: o.grow_policy == "symmetric" and o.max_leaves not in (AUTO, None),
        'max_leaves has no effect with grow_policy="symmetric": set max_depth instead',
    ),
    (
        lambda o: (
            o.grow_policy == "symmetric"
            and o.is_set("max_depth")
            and (o.max_depth or math.inf) > _limits.MAX_SYMMETRIC_DEPTH
        ),
        f'grow_policy="symmetric" needs a max_depth from 1 to {_limits.MAX_SYMMETRIC_DEPTH}',
    ),
    (
        lambda o: (
            o.is_set("n_estimators")
            and not o.is_set("max_depth")
            and (o.plain().max_leaves or 0) > 2 ** (o.plain().max_depth or 62)
        ),
        'max_leaves has no effect above the 64 of the default max_depth=6: set max_depth, or grow_policy="leafwise"',
    ),
    (
        lambda o: o.sampling in ("goss", "mvs") and (o.plain() if o.is_set("n_estimators") else o).subsample == 1,
        "sampling has no effect while subsample is 1: set subsample, for example to 0.2",
    ),
    (
        lambda o: o.is_set("quantile") and not (isinstance(o.loss, str) and o.loss == "quantile"),
        'quantile has no effect unless loss="quantile"',
    ),
    (
        lambda o: (
            o.is_set("validation_fraction") and o.is_set("n_estimators") and o.early_stopping_rounds in (AUTO, None)
        ),
        "validation_fraction has no effect without early_stopping_rounds: set that too",
    ),
    (
        lambda o: o.early_stopping_rounds is None and not o.is_set("n_estimators"),
        'n_estimators="auto" needs early stopping: remove early_stopping_rounds=None, or set n_estimators',
    ),
]


_RIVALS_NAMES = {
    "n_estimators": "iterations num_iterations num_boost_round max_iter",
    "loss": "objective loss_function",
    "learning_rate": "eta",
    "max_depth": "depth",
    "max_leaves": "num_leaves max_leaf_nodes",
    "max_bins": "max_bin border_count",
    "reg_lambda": "l2_leaf_reg lambda_l2 l2_regularization",
    "gamma": "min_split_gain",
    "min_samples_leaf": "min_child_samples min_data_in_leaf",
    "subsample": "bagging_fraction",
    "colsample_bytree": "feature_fraction rsm",
    "categorical_features": "cat_features categorical_feature enable_categorical",
    "quantile": "quantile_alpha",
    "class_weight": "scale_pos_weight class_weights is_unbalance",
    "random_state": "seed random_seed",
    "n_jobs": "nthread num_threads thread_count",
}


def refuse_option(name: str) -> NoReturn:
    """Say what an unknown option is called here, or else which there are."""
    meant = [ours for ours, theirs in _RIVALS_NAMES.items() if name in theirs.split()]
    meant = meant or difflib.get_close_matches(name, DECLARED, n=1)
    hint = f" Did you mean {meant[0]!r}?" if meant else ""
    raise TypeError(f"fastboost has no option {name!r}.{hint} The options are {', '.join(DECLARED)}")


def _seed(random_state: Any) -> int:
    if GENERATOR.allows(random_state):
        return int.from_bytes(random_state.bytes(8), "little")
    return random_state or 0
