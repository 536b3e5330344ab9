"""Every estimator option, declared once with its default, its allowed values and its description.

A plain fit is one with an integer `n_estimators`. There an option left at "auto" takes a fixed "plain" value, whereas
the automatic mode chooses a value from the data.
"""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    Auto,
    Rule,
    as_builtin,
    integer,
    is_auto,
    is_sequence,
    number,
    one_of,
    several,
)
from fastboost._kernels.runtime.constants import MAX_SET_SIZE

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

SHARE = number("above 0 and at most 1", lambda value: 0 < value <= 1)
SEQUENCE = Rule("a list", is_sequence)
MAPPING = Rule("a dict", lambda value: isinstance(value, Mapping))
NAME = Rule("a name", lambda value: isinstance(value, str))
LOSS = Rule("a fastboost.Loss object", lambda value: hasattr(value, "fill") and not isinstance(value, type))
GENERATOR = Rule("a NumPy generator", lambda value: isinstance(value, np.random.RandomState | np.random.Generator))
SPLITTER = Rule(
    "a scikit-learn splitter", lambda value: hasattr(value, "split") and not isinstance(value, str | bytes | type)
)
PAIRS = Rule("pairs of row positions", lambda value: is_sequence(value) or isinstance(value, Iterator))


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


def _optional(rule: Rule, meaning: str) -> Any:
    """Declare a field of `Options` that is None unless it is given."""
    return _option(rule | NONE, meaning, default=None)


@dataclass(frozen=True)
class Options:
    """An estimator's options as the user gave them, checked. `resolved()` puts a value in place of each "auto"."""

    n_estimators: int | Auto = _option(
        integer(1, limits.MAX_ROUNDS),
        'The number of boosting rounds. "auto" is the automatic mode, which chooses every "auto" option from the data, '
        "for the best accuracy. An integer gives a plain fit: one sequence of trees with fixed defaults.",
    )
    effort: str = _option(
        one_of("fast", "balanced", "best"),
        'How much time the automatic mode spends on accuracy; "auto" is "balanced", or "fast" for an update.',
    )
    learners: Sequence[str] | Auto = _option(
        Rule(
            'a list of "trees", "smooth" and "trend" that includes "trees"',
            lambda value: several(one_of(*get_args(LearnerKind))).allows(value) and "trees" in list(value),
        ),
        'The kinds of member allowed beside trees: "smooth" is ridge regression or a small network, and "trend" '
        'follows the time. "auto" is all that apply in the automatic mode, and trees alone in a plain fit.',
    )
    loss: object = _option(NAME | LOSS, "The loss function to minimise.")
    learning_rate: float | Auto = _option(
        POSITIVE | FUNCTION,
        "The shrinkage factor that multiplies each tree's leaf values. A plain fit also takes a function of the round, "
        "numbered from 0.",
        plain=0.1,
    )
    dropout: float | Auto = _option(
        number("from 0 to 1", lambda value: 0 <= value <= 1),
        "For DART in a plain fit: the chance that an earlier round is left out while a new one grows.",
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
        "Search for splits at the edges of all bins, at a few that shift from tree to tree, or at all thresholds.",
        plain="hist",
    )
    max_bins: int | Auto = _option(integer(2, limits.MAX_BINS), "The most bins for a numeric column.", plain=255)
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
        'The most leaves in a tree; None is no limit. With grow_policy="leafwise", "auto" is 31.',
        plain=None,
    )
    vector_leaves: bool | Auto = _option(
        BOOLEAN, "Grow one tree a round whose leaves hold every output, instead of one tree per output.", plain=False
    )
    random_cuts: bool | Auto = _option(
        BOOLEAN, "Each node tries one random threshold per feature (extra trees), for a smoother model.", plain=False
    )
    reg_lambda: float | Auto = _option(NOT_NEGATIVE, "The L2 penalty on leaf values.", plain=1.0)
    reg_alpha: float | Auto = _option(NOT_NEGATIVE, "The L1 penalty on leaf values.", plain=0.0)
    gamma: float | Auto = _option(NOT_NEGATIVE, "The gain a split must exceed, on XGBoost's scale.", plain=0.0)
    min_child_weight: float | Auto = _option(NOT_NEGATIVE, "The minimum sum of Hessians in a leaf.", plain=1e-3)
    min_samples_leaf: int | Auto = _option(integer(1, 2**62), "The minimum number of rows in a leaf.", plain=1)
    subsample: float | Auto = _option(SHARE, "The fraction of rows sampled for each tree.", plain=1.0)
    subsample_freq: int | Auto = _option(
        integer(1, limits.MAX_ROUNDS), "The number of rounds that reuse one row sample. More is faster.", plain=1
    )
    sampling: Sampling | Auto = _option(
        one_of(*get_args(Sampling)),
        "How subsample draws rows: uniformly, or favouring large gradients by gradient-based one-side sampling (GOSS) "
        "or minimal variance sampling (MVS).",
        plain="uniform",
    )
    colsample_bytree: float | Auto = _option(SHARE, "The fraction of columns sampled for each tree.", plain=1.0)
    colsample_bylevel: float | Auto = _option(SHARE, "The fraction of a tree's columns for each level.", plain=1.0)
    colsample_bynode: float | Auto = _option(SHARE, "The fraction of a level's columns for each node.", plain=1.0)
    categorical_features: Columns | None = _optional(
        SEQUENCE, "Names, positions or a mask of columns to treat as categorical, besides those detected by type."
    )
    text_features: Columns | None = _optional(
        SEQUENCE, "Names, positions or a mask of columns to treat as free text, besides those detected."
    )
    ignored_features: Columns | None = _optional(
        SEQUENCE, "Names, positions or a mask of columns not to use. Rows to predict must still have them."
    )
    derive_features: bool | str = _option(
        BOOLEAN | one_of("all"),
        "Whether to derive features, such as calendar parts, target statistics of categories and text scores. "
        '"all" also gives a plain fit the automatic mode\'s directions and arithmetic of numeric columns.',
        plain=False,
    )
    monotone_constraints: Sequence[int] | Mapping[str | int, int] | None = _optional(
        SEQUENCE | MAPPING,
        "Makes the prediction increasing (1), decreasing (-1) or free (0) in each column, in order or by name.",
    )
    interaction_constraints: Sequence[Columns] | None = _optional(
        SEQUENCE, "Groups of columns that may share a path of a tree. A column in no group interacts with no other."
    )
    early_stopping_rounds: int | Auto | None = _option(
        integer(1, limits.MAX_ROUNDS) | NONE,
        "Stop after this many rounds without a better validation metric, and keep the best round.",
        plain=None,
    )
    validation_fraction: float | Auto = _option(
        FRACTION, "The fraction of rows held out for validation when there is no eval_set.", plain=0.1
    )
    cv: object = _option(
        integer(2, limits.MAX_FOLDS) | SPLITTER | PAIRS,
        "The cross-validation folds. A number respects fit's groups and time; a splitter or pairs are used as given.",
    )
    eval_metric: object = _optional(
        NAME | FUNCTION | several(NAME | FUNCTION),
        "The metrics to record in history_, by default the loss's own. The first decides early stopping.",
    )
    quantile: float | Sequence[float] | Auto = _option(
        FRACTION | several(FRACTION), 'The quantile level or levels to predict with loss="quantile".', plain=0.5
    )
    class_weight: Mapping[object, float] | str | None = _optional(MAPPING | one_of("balanced"), "Each class's weight.")
    threshold: object = _option(
        FRACTION | NAME | FUNCTION,
        "For two classes, the probability of the second above which predict gives it; or a metric's name or a scorer "
        'to tune that for on the held-out rows. "auto" is 0.5, but the automatic mode tunes it for an eval_metric of '
        'predicted labels, such as "f1".',
    )
    warm_start: bool = _option(
        BOOLEAN, "Keep the previous fit's trees, and add rounds until there are n_estimators in all.", default=False
    )
    callbacks: Callable[..., object] | Sequence[Callable[..., object]] | None = _optional(
        FUNCTION | several(FUNCTION), "Functions called with a Progress after each round. Returning True stops the fit."
    )
    time_budget: float | None = _optional(POSITIVE, "The seconds after which the fit ends, keeping its trees so far.")
    random_state: int = _option(integer(0, 2**64 - 1) | GENERATOR | NONE, "The random seed. None is 0.", default=0)
    n_jobs: int | None = _optional(
        Rule("an integer other than 0", lambda value: integer(-(2**31), 2**31).allows(value) and value != 0),
        "The number of threads. None and -1 use every core available to the process, and -2 all but one.",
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
        if message := next(_conflicts(options), None):
            raise ValueError(message)
        seed: Any = options.random_state
        if GENERATOR.allows(seed):
            seed = int.from_bytes(seed.bytes(8), "little")
        return replace(options, random_state=seed or 0)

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
        """Return a copy in which each "auto" option takes its value in a plain fit, if that is fixed."""
        shaped = self.filled(max_depth=None, max_leaves=31) if self.grow_policy == "leafwise" else self
        return shaped.filled(**_PLAIN)

    def resolved(self) -> "BoosterParams":
        """Return these options as `BoosterParams`, with fixed defaults for "auto". `n_estimators` must be set."""
        plain = self.plain()
        return BoosterParams(**{name: getattr(plain, name) for name in _BOOSTER_OPTIONS})


class CategoryRules(NamedTuple):
    """How a split's set of categories is chosen. The last three are for a column with more than `max_listed`."""

    max_one_hot: int = 0  # Of a column with at most so many categories, a split lists only one.
    max_listed: int = MAX_SET_SIZE
    min_rows: float = 3  # A category with fewer rows in the node is not listed.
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
        """Return the options that shape the trees, for `settings_`. The rarer ones are left out unless in use."""
        hidden = ["n_estimators", "early_stopping_rounds", "random_state", "random_cuts"]
        hidden += [name for name in _RARE if getattr(self, name) == _PLAIN[name]]
        shown = {name: getattr(self, name) for name in _BOOSTER_OPTIONS if name not in hidden}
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
_BOOSTER_OPTIONS = [each.name for each in fields(BoosterParams) if each.name in DECLARED]
_RARE = ("dropout", "max_step", "colsample_bylevel")


def _conflicts(given: Options) -> Iterator[str]:
    """Yield a message for each way in which the options contradict or silence one another."""
    is_plain, is_symmetric = given.is_set("n_estimators"), given.grow_policy == "symmetric"
    used = given.plain() if is_plain else given
    if not is_plain and callable(given.learning_rate):
        yield "learning_rate can be a function only in a plain fit: set n_estimators to an integer"
    if not is_plain and value_or(given.dropout, 0) > 0:
        yield "dropout applies to a plain fit alone: set n_estimators to an integer"
    if is_plain and given.is_set("effort"):
        yield 'effort applies to the automatic mode alone: remove it, or leave n_estimators="auto"'
    if is_plain and given.asks_for("smooth"):
        yield (
            'learners has "smooth", which only the automatic mode can blend: take it off, or leave n_estimators="auto"'
        )
    if given.warm_start and given.asks_for("trend"):
        yield 'warm_start cannot go on from a trend, which is fitted anew each time: take "trend" off learners'
    if is_symmetric and given.random_cuts is True:
        yield 'random_cuts has no effect with grow_policy="symmetric": remove one of them'
    if given.warm_start and not is_plain:
        yield "warm_start continues one plain sequence of trees: set n_estimators to an integer"
    if given.tree_method == "exact" and given.is_set("max_bins"):
        yield 'max_bins has no effect with tree_method="exact": remove one of them'
    if is_symmetric and given.tree_method == "exact":
        yield 'grow_policy="symmetric" sums gains over bins, so it needs tree_method="hist" or "grid"'
    if is_symmetric and given.max_leaves not in (AUTO, None):
        yield 'max_leaves has no effect with grow_policy="symmetric": set max_depth instead'
    if is_symmetric and (value_or(given.max_depth, 1) or np.inf) > limits.MAX_SYMMETRIC_DEPTH:
        yield f'grow_policy="symmetric" needs a max_depth from 1 to {limits.MAX_SYMMETRIC_DEPTH}'
    if not given.is_set("max_depth") and used.max_depth == 6 and (value_or(given.max_leaves, 0) or 0) > 64:
        yield (
            'max_leaves has no effect above the 64 of the default max_depth=6: set max_depth, or grow_policy="leafwise"'
        )
    if used.subsample == 1 and given.sampling in ("goss", "mvs"):
        yield "sampling has no effect while subsample is 1: set subsample, for example to 0.2"
    if used.subsample == 1 and given.subsample_freq not in (AUTO, 1):
        yield "subsample_freq has no effect while subsample is 1: set subsample, for example to 0.2"
    if given.is_set("quantile") and not (isinstance(given.loss, str) and given.loss == "quantile"):
        yield 'quantile has no effect unless loss="quantile"'
    if given.is_set("validation_fraction") and is_plain and used.early_stopping_rounds is None:
        yield "validation_fraction has no effect without early_stopping_rounds: set that too"
    if given.text_features is not None and len(given.text_features) > 0 and given.derive_features is False:
        yield "text_features has no effect with derive_features=False: remove one of them"
    if given.warm_start and given.derive_features in (True, "all"):
        yield (
            "warm_start cannot go on from derived features, which are learned anew in each fit: remove derive_features"
        )
    if given.is_set("cv") and given.is_set("validation_fraction"):
        yield "validation_fraction has no effect beside cv, which chooses the held-out rows: remove one of them"
    if not is_plain and given.early_stopping_rounds is None:
        yield 'n_estimators="auto" needs early stopping: remove early_stopping_rounds=None, or set n_estimators'


def value_or(option: T | Auto, default: T) -> T:
    """Return an option's value, or the default if it was left at "auto"."""
    return default if is_auto(option) else option
