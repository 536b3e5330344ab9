"""Every estimator option, declared once with its default, its allowed values and its description.

A plain fit is one with an integer `n_estimators`. There an option left at "auto" takes a fixed "plain" value, whereas
the automatic mode chooses a value from the data.
"""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar, get_args

import numpy as np

from fastboost._core import limits
from fastboost._core.random import Purpose, key_for
from fastboost._core.rules import (
    AUTO,
    BOOLEAN,
    FRACTION,
    FUNCTION,
    GENERATOR,
    LOSS,
    MAPPING,
    NAME,
    NONE,
    NOT_NEGATIVE,
    PAIRS,
    POSITIVE,
    SEQUENCE,
    SHARE,
    SPLITTER,
    Auto,
    Rule,
    as_builtin,
    integer,
    is_auto,
    number,
    one_of,
    several,
)
from fastboost._kernels.runtime.constants import MAX_SET_SIZE, MIN_LEVEL_ROWS

T = TypeVar("T")
Columns = Sequence[str | int | bool]  # Columns are given by name, by position or as a mask.
Task = Literal["regression", "classification", "ranking", "survival"]
LearnerKind = Literal["trees", "smooth", "trend"]
Update = Literal["newton", "gradient"]
TreeMethod = Literal["hist", "grid", "exact"]
GrowPolicy = Literal["depthwise", "leafwise", "symmetric"]
Sampling = Literal["uniform", "goss", "mvs"]
Setting = str | int | float | bool | None

MAX_RAMP = 4  # `ramp_rounds` multiplies the learning rate by at most this.
MAX_RAMPED_RATE = 0.5


class Declaration(NamedTuple):
    """All that is known of one option. `plain` is the value that "auto" stands for in a plain fit, if it is fixed."""

    name: str
    default: Any
    rule: Rule
    meaning: str
    plain: Any

    def describe(self) -> str:
        """Return its entry in the estimators' docstrings."""
        plain = "" if is_auto(self.plain) else f" In a plain fit, 'auto' is {self.plain!r}."
        text = textwrap.fill(f"{self.meaning}{plain} It takes {self.rule.words}.", 106)
        return f"{self.name} : default={self.default!r}\n{textwrap.indent(text, '    ')}"


def _option(rule: Rule, meaning: str, *, plain: Any = AUTO, default: Any = AUTO) -> Any:
    """Declare a field of `Options`. The arguments are those of its `Declaration`."""
    rule = rule | one_of(AUTO) if is_auto(default) else rule
    return field(default=default, metadata={"rule": rule, "meaning": meaning, "plain": plain})


@dataclass(frozen=True)
class Options:
    """An estimator's options as the user gave them, checked. `resolved()` puts a value in place of each "auto"."""

    n_estimators: int | Auto = _option(
        integer(1, limits.MAX_ROUNDS),
        'The number of boosting rounds. "auto" selects the automatic mode, which chooses every option left at "auto" '
        "from the data, for the best accuracy. An integer gives a plain fit: one sequence of trees with fixed "
        "defaults.",
    )
    effort: str = _option(
        one_of("fast", "balanced", "best"),
        'How much training time the automatic mode spends on accuracy; "auto" is "balanced", or "fast" for an update.',
    )
    learners: Sequence[str] | Auto = _option(
        Rule(
            'a list of "trees", "smooth" and "trend" that includes "trees"',
            lambda value: several(one_of(*get_args(LearnerKind))).allows(value) and "trees" in list(value),
        ),
        'The kinds of member that the model may have beside trees: "smooth" is ridge regression or a small network, '
        'and "trend" follows the time. "auto" is all that apply in the automatic mode, and trees alone in a plain fit.',
    )
    loss: object = _option(NAME | LOSS, "The loss function to minimise.")
    learning_rate: float | Auto = _option(
        POSITIVE | FUNCTION,
        "The shrinkage factor that multiplies each tree's leaf values. A plain fit also takes a function that gives it "
        "for each round, numbered from 0.",
        plain=0.1,
    )
    dropout: float | Auto = _option(
        number("from 0 to 1", lambda value: 0 <= value <= 1),
        "For DART in a plain fit: the chance that an earlier round is left out while a new one is grown.",
        plain=0.0,
    )
    max_step: float | Auto | None = _option(
        POSITIVE | NONE, "The largest size of a leaf's value, before the learning rate.", plain=None
    )
    update: Update | Auto = _option(
        one_of(*get_args(Update)),
        "Fit trees to gradients and Hessians (Newton boosting), or to gradients alone (classic gradient boosting).",
        plain="newton",
    )
    tree_method: TreeMethod | Auto = _option(
        one_of(*get_args(TreeMethod)),
        "Search for splits among the edges of all histogram bins, of a few that shift from tree to tree, or among all "
        "thresholds.",
        plain="hist",
    )
    max_bins: int | Auto = _option(
        integer(2, limits.MAX_BINS), "The maximum number of bins for a numeric column.", plain=255
    )
    grow_policy: GrowPolicy | Auto = _option(
        one_of(*get_args(GrowPolicy)),
        "How a tree grows: level by level, best leaf first, or with one split for a whole level (oblivious trees).",
        plain="depthwise",
    )
    max_depth: int | Auto | None = _option(
        integer(1, limits.MAX_DEPTH) | NONE,
        'The maximum depth of a tree; None is no limit. With grow_policy="leafwise", "auto" is None.',
        plain=6,
    )
    max_leaves: int | Auto | None = _option(
        integer(2, limits.MAX_LEAVES) | NONE,
        'The maximum number of leaves in a tree; None is no limit. With grow_policy="leafwise", "auto" is 31.',
        plain=None,
    )
    vector_leaves: bool | Auto = _option(
        BOOLEAN,
        "With several outputs, grow one tree per round whose leaves hold a value for every output, instead of one "
        "tree per output.",
        plain=False,
    )
    random_cuts: bool | Auto = _option(
        BOOLEAN,
        "Each node tries one random threshold of each feature, as in extremely randomised trees, for a smoother model.",
        plain=False,
    )
    reg_lambda: float | Auto = _option(NOT_NEGATIVE, "The L2 penalty on leaf values.", plain=1.0)
    reg_alpha: float | Auto = _option(NOT_NEGATIVE, "The L1 penalty on leaf values.", plain=0.0)
    gamma: float | Auto = _option(
        NOT_NEGATIVE, "The minimum gain that a split must exceed, on the same scale as XGBoost's gamma.", plain=0.0
    )
    min_child_weight: float | Auto = _option(NOT_NEGATIVE, "The minimum sum of Hessians in a leaf.", plain=1e-3)
    min_samples_leaf: int | Auto = _option(integer(1, 2**62), "The minimum number of rows in a leaf.", plain=1)
    subsample: float | Auto = _option(SHARE, "The fraction of rows sampled for each tree.", plain=1.0)
    subsample_freq: int | Auto = _option(
        integer(1, limits.MAX_ROUNDS),
        "The number of rounds that reuse one row sample. A larger value is faster.",
        plain=1,
    )
    sampling: Sampling | Auto = _option(
        one_of(*get_args(Sampling)),
        "How rows are sampled when subsample is below 1: uniformly, or favouring large gradients by gradient-based "
        "one-side sampling (GOSS) or minimal variance sampling (MVS).",
        plain="uniform",
    )
    colsample_bytree: float | Auto = _option(SHARE, "The fraction of columns sampled for each tree.", plain=1.0)
    colsample_bylevel: float | Auto = _option(
        SHARE, "The fraction of a tree's columns sampled for each of its levels.", plain=1.0
    )
    colsample_bynode: float | Auto = _option(
        SHARE, "The fraction of a level's columns sampled for each node.", plain=1.0
    )
    categorical_features: Columns | None = _option(
        SEQUENCE | NONE,
        "Names, positions or a mask of columns to treat as categorical, in addition to those detected by type.",
        default=None,
    )
    text_features: Columns | None = _option(
        SEQUENCE | NONE,
        "Names, positions or a mask of columns to treat as free text, in addition to those detected automatically.",
        default=None,
    )
    ignored_features: Columns | None = _option(
        SEQUENCE | NONE,
        "Names, positions or a mask of columns that the model must not use. Rows to predict must still have them.",
        default=None,
    )
    derive_features: bool | str = _option(
        BOOLEAN | one_of("all"),
        "Whether to add derived features, such as calendar parts, target statistics of categories and text scores. "
        '"all" also gives a plain fit directions and arithmetic of numeric columns, as the automatic mode has by '
        "default.",
        plain=False,
    )
    monotone_constraints: Sequence[int] | Mapping[str | int, int] | None = _option(
        SEQUENCE | MAPPING | NONE,
        "Makes the prediction increasing (1), decreasing (-1) or unconstrained (0) in each column, given in column "
        "order or by name.",
        default=None,
    )
    interaction_constraints: Sequence[Columns] | None = _option(
        SEQUENCE | NONE,
        "Groups of columns that may interact, by appearing on the same path of a tree. A column in no group interacts "
        "with no other.",
        default=None,
    )
    early_stopping_rounds: int | Auto | None = _option(
        integer(1, limits.MAX_ROUNDS) | NONE,
        "Stop after this many rounds without improvement in the validation metric, and keep the best round.",
        plain=None,
    )
    validation_fraction: float | Auto = _option(
        FRACTION, "The fraction of rows held out for validation when there is no eval_set.", plain=0.1
    )
    cv: object = _option(
        integer(2, limits.MAX_FOLDS) | SPLITTER | PAIRS,
        "The cross-validation folds. A number of folds respects the groups and time given to fit; a splitter or pairs "
        "of row positions are used as they are.",
    )
    eval_metric: object = _option(
        NAME | FUNCTION | several(NAME | FUNCTION) | NONE,
        "The metrics to record in history_. The first decides early stopping. The default is the loss's own metric.",
        default=None,
    )
    quantile: float | Sequence[float] | Auto = _option(
        FRACTION | several(FRACTION), 'The quantile level or levels to predict with loss="quantile".', plain=0.5
    )
    class_weight: Mapping[object, float] | str | None = _option(
        MAPPING | one_of("balanced") | NONE, "A weight for each class.", default=None
    )
    threshold: object = _option(
        FRACTION | NAME | FUNCTION,
        "For two classes, the probability of the second above which predict gives it; or a metric's name or a scorer "
        'to tune that for on the held-out rows. "auto" is 0.5, but the automatic mode tunes it for an eval_metric of '
        'predicted labels, such as "f1".',
    )
    warm_start: bool = _option(
        BOOLEAN,
        "Keep the trees of the previous fit, and add rounds until there are n_estimators in all.",
        default=False,
    )
    callbacks: Callable[..., object] | Sequence[Callable[..., object]] | None = _option(
        FUNCTION | several(FUNCTION) | NONE,
        "Functions that are called with a Progress after each round. Returning True stops the fit.",
        default=None,
    )
    time_budget: float | None = _option(
        POSITIVE | NONE,
        "A time limit in seconds, after which the fit ends and keeps the trees grown so far.",
        default=None,
    )
    random_state: int = _option(
        integer(0, 2**64 - 1) | GENERATOR | NONE, "The random seed. None is the same as 0.", default=0
    )
    n_jobs: int | None = _option(
        Rule("an integer other than 0", lambda value: integer(-(2**31), 2**31).allows(value) and value != 0) | NONE,
        "The number of threads. None and -1 use every core available to the process, and -2 all but one.",
        default=None,
    )
    verbose: bool | Auto = _option(
        BOOLEAN | integer(0, 100),
        'Whether to show a progress bar. "auto" shows one on a terminal or in a notebook, once a fit runs long.',
    )

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> "Options":
        """Validate the options in `given` and return them. Raise `ValueError` for a bad value or a conflict."""
        for name, value in given.items():
            DECLARED[name].rule.check(name, value)
        options = cls(**{name: as_builtin(value) for name, value in given.items()})
        for conflicts, message in _CONFLICTS:
            if conflicts(options):
                raise ValueError(message)
        return replace(options, random_state=_seed(options.random_state))

    def is_set(self, name: str) -> bool:
        """Return whether the option `name` has a value other than "auto"."""
        return not is_auto(getattr(self, name))

    def asks_for(self, learner: str) -> bool:
        """Return whether the option `learners` is a list that has `learner`."""
        return self.is_set("learners") and learner in list(self.learners)

    def filled(self, **choices: Any) -> "Options":
        """Return a copy in which each option named in `choices` takes that value if it is still "auto"."""
        return replace(self, **{name: value for name, value in choices.items() if not self.is_set(name)})

    def plain(self) -> "Options":
        """Return a copy in which each "auto" option takes its fixed default, if it has one.

        These are the values for a plain fit, which is one with an integer `n_estimators`.
        """
        shaped = self.filled(max_depth=None, max_leaves=31) if self.grow_policy == "leafwise" else self
        return shaped.filled(**_PLAIN)

    def resolved(self) -> "BoosterParams":
        """Return these options as `BoosterParams`, with fixed defaults for "auto". `n_estimators` must be set."""
        plain = self.plain()
        return BoosterParams(
            **{each.name: getattr(plain, each.name) for each in fields(BoosterParams) if each.name in DECLARED}
        )


class CategoryRules(NamedTuple):
    """How a split's set of categories is chosen. The last three are for a column with more than `max_listed`."""

    max_one_hot: int = 0  # Of a column with at most so many categories, a split lists only one.
    max_listed: int = MAX_SET_SIZE
    min_rows: float = MIN_LEVEL_ROWS  # A category with fewer rows in the node is not listed.
    prior_rows: float = 10  # A category's mean is shrunk toward the node's, as if by so many more rows.
    chance_gains: float = 2.5  # Each listed category costs this multiple of what a cut gains from pure noise.


class DartRule(NamedTuple):
    """The details of `dropout`, which LightGBM and XGBoost let their users set.

    Of k dropped rounds, each keeps k / (k + rate) of its weight if the `sharing` is "tree", k / (k + 1) if it is
    "equal", and 1 / (1 + rate) if it is "forest". The new round gets 1 / (k + rate), 1 / (k + 1) or 1 / (1 + rate).
    """

    max_drop: float = 50  # In the mean, at most so many rounds are dropped.
    skip_chance: float = 0  # This is the chance that a round drops none.
    is_by_weight: bool = False  # A round's chance is in proportion to its weight.
    at_least_one: bool = False
    sharing: str = "tree"


@dataclass(frozen=True)
class BoosterParams:
    """The hyperparameters of one sequence of trees, with none left at "auto". `Options` describes them."""

    n_estimators: int
    early_stopping_rounds: int | None
    random_state: int
    learning_rate: Any  # It is a number, unless a plain fit has a function of the round.
    dropout: float
    max_step: float | None
    update: Update
    tree_method: TreeMethod
    max_bins: int
    grow_policy: GrowPolicy
    max_depth: int | None
    max_leaves: int | None
    vector_leaves: bool
    random_cuts: bool
    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    min_samples_leaf: int
    subsample: float
    subsample_freq: int
    sampling: Sampling
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float
    dart: DartRule = DartRule()
    as_lightgbm: bool = False  # Grow by LightGBM's own rules, which `_kernels/grow/structs.pxd` lists.
    categories: CategoryRules = CategoryRules()
    # Only the automatic mode sets the rest.
    n_shortlisted: int = 0  # Unless it is 0, most trees see only so many features: those that have lately gained most.
    ramp_rounds: int = 0  # Unless it is 0, the learning rate grows in proportion to the rounds after this many.
    grows_sample: bool = False  # A reused sample of the rows grows as the signal weakens.
    tolerance: float = 0  # Early stopping waits for the loss to fall by over this share.

    def settings(self) -> dict[str, Setting]:
        """Return the hyperparameters by name for the estimator's `settings_`.

        The number of rounds, early stopping, the seed, `random_cuts` and what is not an option are left out, and so
        are the rarer options unless they are in use.
        """
        hidden: tuple[str, ...] = ("n_estimators", "early_stopping_rounds", "random_state", "categories")
        hidden += ("random_cuts", "n_shortlisted", "ramp_rounds", "grows_sample", "tolerance", "dart", "as_lightgbm")
        hidden += tuple(name for name in _RARE if getattr(self, name) == _PLAIN[name])
        shown = {name: value for name, value in vars(self).items() if name not in hidden}
        return shown | ({"learning_rate": "schedule"} if callable(self.learning_rate) else {})

    def learning_rates(self, rounds: range) -> np.ndarray:
        """Return the learning rate of each of `rounds`, which are numbered from 0."""
        if callable(self.learning_rate):
            rates = list(map(self.learning_rate, rounds))
            for rate in rates:
                NOT_NEGATIVE.check("the value of learning_rate", rate)
            return np.array(rates, float)
        if not self.ramp_rounds:
            return np.full(len(rounds), float(self.learning_rate))
        most = max(min(MAX_RAMP, MAX_RAMPED_RATE / self.learning_rate), 1)
        return self.learning_rate * np.clip(np.arange(rounds.start, rounds.stop) / self.ramp_rounds, 1, most)

    def with_subsample(self, share: float) -> "BoosterParams":
        """Return a copy whose trees see this `share` of the rows, which may be all of them."""
        params = replace(self, subsample=share)
        return replace(params, sampling="uniform", subsample_freq=1) if share == 1 else params

    def reseeded(self, step: int) -> "BoosterParams":
        """Return a copy whose `random_state` is a new seed, derived from the current seed and `step`."""
        return replace(self, random_state=key_for(self.random_state, Purpose.RESEEDING, step))


DECLARED = {each.name: Declaration(each.name, each.default, **each.metadata) for each in fields(Options)}
_PLAIN = {name: declared.plain for name, declared in DECLARED.items() if not is_auto(declared.plain)}
_RARE = ("dropout", "max_step", "colsample_bylevel")

_CONFLICTS: list[tuple[Callable[[Options], bool], str]] = [
    (
        lambda o: callable(o.learning_rate) and not o.is_set("n_estimators"),
        "learning_rate can be a function only in a plain fit: set n_estimators to an integer",
    ),
    (
        lambda o: value_or(o.dropout, 0) > 0 and not o.is_set("n_estimators"),
        "dropout applies to a plain fit alone: set n_estimators to an integer",
    ),
    (
        lambda o: o.is_set("effort") and o.is_set("n_estimators"),
        'effort applies to the automatic mode alone: remove it, or leave n_estimators="auto"',
    ),
    (
        lambda o: o.is_set("n_estimators") and o.asks_for("smooth"),
        'learners has "smooth", which only the automatic mode can blend: take it off, or leave n_estimators="auto"',
    ),
    (
        lambda o: o.warm_start and o.asks_for("trend"),
        'warm_start cannot go on from a trend, which is fitted anew each time: take "trend" off learners',
    ),
    (
        lambda o: o.random_cuts is True and o.grow_policy == "symmetric",
        'random_cuts has no effect with grow_policy="symmetric": remove one of them',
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
        'grow_policy="symmetric" sums gains over bins, so it needs tree_method="hist" or "grid"',
    ),
    (
        lambda o: o.grow_policy == "symmetric" and o.max_leaves not in (AUTO, None),
        'max_leaves has no effect with grow_policy="symmetric": set max_depth instead',
    ),
    (
        lambda o: (
            o.grow_policy == "symmetric"
            and o.is_set("max_depth")
            and (value_or(o.max_depth, 0) or math.inf) > limits.MAX_SYMMETRIC_DEPTH
        ),
        f'grow_policy="symmetric" needs a max_depth from 1 to {limits.MAX_SYMMETRIC_DEPTH}',
    ),
    (
        lambda o: (
            o.is_set("n_estimators")
            and not o.is_set("max_depth")
            and (o.resolved().max_leaves or 0) > 2 ** (o.resolved().max_depth or 62)
        ),
        'max_leaves has no effect above the 64 of the default max_depth=6: set max_depth, or grow_policy="leafwise"',
    ),
    (
        lambda o: o.sampling in ("goss", "mvs") and (o.plain() if o.is_set("n_estimators") else o).subsample == 1,
        "sampling has no effect while subsample is 1: set subsample, for example to 0.2",
    ),
    (
        lambda o: o.subsample_freq not in (AUTO, 1) and (o.plain() if o.is_set("n_estimators") else o).subsample == 1,
        "subsample_freq has no effect while subsample is 1: set subsample, for example to 0.2",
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
        lambda o: o.text_features is not None and len(o.text_features) > 0 and o.derive_features is False,
        "text_features has no effect with derive_features=False: remove one of them",
    ),
    (
        lambda o: o.warm_start and o.derive_features in (True, "all"),
        "warm_start cannot go on from derived features, which are learned anew in each fit: remove derive_features",
    ),
    (
        lambda o: o.is_set("cv") and o.is_set("validation_fraction"),
        "validation_fraction has no effect beside cv, which chooses the held-out rows: remove one of them",
    ),
    (
        lambda o: o.early_stopping_rounds is None and not o.is_set("n_estimators"),
        'n_estimators="auto" needs early stopping: remove early_stopping_rounds=None, or set n_estimators',
    ),
]


def value_or(option: T | Auto, default: T) -> T:
    """Return an option's value, or the default if it was left at "auto"."""
    return default if is_auto(option) else option


def _seed(random_state: Any) -> int:
    """Convert `random_state` to an integer seed: None is 0, and a NumPy generator is drawn from."""
    if GENERATOR.allows(random_state):
        return int.from_bytes(random_state.bytes(8), "little")
    return random_state or 0
