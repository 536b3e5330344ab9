"""The automatic mode's constants, and the parameters that follow from them and from a table's size and types."""

import math
from dataclasses import dataclass, replace

from fastboost._core import limits
from fastboost._core.options import Options, value_or
from fastboost._core.params import BoosterParams
from fastboost._core.rules import AUTO


@dataclass(frozen=True)
class Preset:
    """One way to grow trees, which the automatic mode may race."""

    leaves: int
    by_tree: float  # the share of columns that a tree sees
    by_node: float  # and of those, a node
    penalty: float  # reg_lambda, for rows that weigh 1
    min_rows: float = 0  # in a leaf, as a Hessian sum
    subsample: float = 1
    learning_rate_scale: float = 1  # times the learning rate
    policy: str = "leafwise"  # the grow_policy, where the options allow it
    random_cuts: bool = False
    combinations: bool = True  # it sees the statistics of combined categories
    oblique: bool = False  # it sees the directions and the arithmetic of numeric columns
    native: bool = False  # it splits on the categories of every column itself, and sees no statistics
    narrows: bool = False  # on a wide table a tree sees a smaller share, so that many weak columns each get a turn
    shares_trees: bool = True  # classes or quantile levels get one tree a round between them
    reserve_for: "Preset | None" = None  # it races afterwards, and only if that one has won


@dataclass(frozen=True)
class Effort:
    """What one value of the option `effort` tries."""

    presets: tuple[Preset, ...]
    learning_rate_scale: float  # times the learning rate
    max_rounds: int
    validation_size: int  # folds are added until they hold so many rows, times outputs
    max_combinations: int
    picks: int  # times that the blend takes in the racer that helps it most
    refit_rounds: int  # a member with fewer is refitted in smaller steps, by up to SLOWEST_REFIT times
    replayed_rounds: int  # a member with so many keeps its splits when it is refitted
    fills_budget: bool = False  # time to spare goes into more folds, and into a bag of refits


# fmt: off
#                   leaves  by_tree  by_node  penalty  min_rows  subsample  rate
LEAFY =      Preset(    96,     1.0,     0.5,     3.0,        3,       0.8,  1.0, combinations=False, narrows=True)
RANDOM =     Preset(    48,     0.9,     0.6,     1.0,        0,       0.8,  1.2, random_cuts=True, oblique=True)
SYMMETRIC =  Preset(    64,     0.8,     0.8,     3.0,        0,       0.8,  1.4, "symmetric")
OBLIQUE =    Preset(    32,     0.8,     0.4,     2.0,        3,       0.8,  1.0, oblique=True, narrows=True)
GREEDY =     Preset(    24,     0.8,     0.6,     0.5,        2,       1.0,  1.0, combinations=False)
TILTED =     Preset(    64,     0.8,     0.6,     3.0,        0,       0.8,  1.4, "symmetric", oblique=True)
SMOOTH =     Preset(    12,     0.7,     0.5,     2.0,        0,       0.7,  1.4, random_cuts=True, oblique=True)
SMALL =      Preset(     8,     1.0,     0.5,     1.0,        5,       0.8,  1.3)
FINE =       Preset(   160,     1.0,     0.5,     0.5,        0,       0.8,  1.0, random_cuts=True, oblique=True)
BY_CLASS =   replace(SMOOTH, by_node=0.4, penalty=1.0, learning_rate_scale=1.0, shares_trees=False)
NATIVE =     Preset(    48,     1.0,     1.0,     1.0,        1,       1.0,  1.0, native=True)
SUBTLE =     replace(NATIVE, random_cuts=True, reserve_for=NATIVE)  # chance gains of numbers do not drown a category's
ALONE =      Preset(    31,     0.9,     0.5,     1.0,        4,       0.8,  1.0)
EXTRA =      Preset(    48,     0.9,     0.9,     1.0,        0,       0.8,  1.2, random_cuts=True)
HURRIED =    Preset(    64,     1.0,     1.0,     1.0,        4,       1.0,  1.0, "depthwise")

RACERS = (LEAFY, RANDOM, SYMMETRIC, OBLIQUE, GREEDY, TILTED, SMOOTH, SMALL, FINE, BY_CLASS)
EFFORTS = {  #            presets  rate  rounds   size  combinations  picks  refit  replay
    "fast":     Effort(  (ALONE,),  1.1,   2500,  1200,           24,     1,   200,    100),
    "balanced": Effort(RACERS[:4],  1.1,   2500,  1200,           32,     5,   200,    100),
    "best":     Effort(    RACERS, 0.85,   5000,  3000,           64,    10,   700,   9999, fills_budget=True),
}
# fmt: on

LEARNING_RATES = {0: 0.04, 10_000: 0.06, 100_000: 0.1}  # from so many rows on
MANY_CLASSES_RATE_SCALE = 2.5  # for three classes or more, which get a tree each
MAX_RACED_CLASSES = 50  # with more, a round costs too much for a race
MAX_SEPARATE_LABELS = 10  # with more, the labels share their trees
MANY_CLASSES_PENALTY = 0.1  # a class's Hessians are small
PATIENCE = 2.0  # over the learning rate: the rounds without gain after which a racer stops
MIN_GAIN = 5e-5  # as a share of the validation loss: later rounds that gain less between them are left out
SMALL_TABLE_ROWS = 3000  # with fewer telling rows, trees are smaller, and all racers near the leader join the blend
CLOSE_GAP = 0.05  # behind the leader, as a share of its metric
WIDE_COLUMNS = 100
MIN_NARROWING = 0.3
HELD_SHARE = 0.2  # by each fold
ROWS_A_RARE_ROW = 10  # that a row of the rarer of two classes is worth, in choosing the number of folds
LATEST_SHARE = 0.15  # by each fold in time
TIME_FOLDS = 3
MIN_FORECAST_STEPS = 5.0  # rounds times the learning rate, however early drift made the validation stop
REFIT_ROUNDS = 1.2  # times the best round: more rows bear more trees
MAX_RECURRING_SHARE = 0.25  # of the rows, that repeat another
RECURRENCE_ROUNDS = 15  # times that share: the further rounds of a refit, as a multiple of the best round
MIN_REPLAY_ROWS = 5000  # with fewer, the held-out rows change the best splits too much to keep them
SLOWEST_REFIT = 3  # times smaller steps

MAX_RACE_ROWS = 500_000  # above this, presets race on a sample, and the winners run once more
SAMPLE_ROWS = 250_000
LARGE_HELD_ROWS = 100_000
MAX_UNSAMPLED_ROWS = 500_000
LARGE_SUBSAMPLE = 0.3  # by MVS
LARGE_SUBSAMPLE_FREQ = 8
LARGE_PICKS = 2

MIN_STINT = 40  # rounds in one turn of the race
STINTS_OF_HOPE = 4
HOPELESS_GAP = 0.015  # behind the leader, as a share of its metric
RACE_BUDGET = 0.55  # of the time budget, where more follows

SCREEN_BUDGET = 0.15  # for finding combinations, and for looking for undeclared groups
OBLIQUE_SECONDS = 1.0  # of a budget, for each 250,000 values, below which no directions or arithmetic are sought
PROBE_ROUNDS = 4  # that are timed, to plan a budget
PRESET_ROUNDS = 900  # that a preset takes to race and refit, roughly
MAX_SPARE_FOLDS = 5
MAX_BAG = 4  # refits of one member
HURRIED_STEPS = 6.0  # rounds times the learning rate, where a budget leaves few rounds
MAX_HURRIED_RATE = 0.3
HURRIED_ROUNDS = 400  # with fewer, the one racer sees every column, and on a tall table a reused sample
HURRIED_SAMPLE_ROWS = 50_000
HURRIED_HELD_ROWS = 10_000

MAX_PLAIN_LEVELS = 16  # a categorical column with more gets statistics
MAX_NATIVE_LEVELS = 32  # one with more is seen through its statistics alone, but by NATIVE
MAX_COMBINED_COLUMNS = 12
MAX_COMBINED_WIDTH = 256  # columns; a wider table gets no directions or arithmetic
MIN_COMBINED_LEVELS = 1000  # trees find smaller interactions by themselves
MIN_EVIDENCE = 16.0  # for a combination: a squared z-score

FALLBACK_ROUNDS = 100  # where there are too few rows to hold any out


@dataclass(frozen=True)
class TableFacts:
    """All that the presets may know of a table."""

    n_rows: int
    n_columns: int
    n_classes: int
    has_like_outputs: bool  # classes or quantile levels, which can share their trees
    affordable_rounds: float  # within the time budget
    penalty_unit: float  # the weight of an average row; less for a target in small units
    row_hessian: float  # that an average row keeps, weight included, once the fit is well under way


def effort_of(options: Options) -> Effort:
    """Return the effort that the options ask for."""
    return EFFORTS[options.effort if options.is_set("effort") else "balanced"]


def presets_for(options: Options, n_classes: int, is_small: bool) -> tuple[Preset, ...]:
    """Return the presets that this effort races.

    A lone preset for many classes has random cuts, which overfit less where each tree has few rows to tell apart.
    """
    presets = effort_of(options).presets
    if n_classes > (2 if len(presets) == 1 else MAX_RACED_CLASSES):
        return (EXTRA,)
    if is_small and SMOOTH not in presets:
        return tuple(SMOOTH if preset is RANDOM else preset for preset in presets)
    return tuple(preset for preset in presets if preset.shares_trees or n_classes > 2)


def params_for(preset: Preset, given: Options, facts: TableFacts, place: int) -> BoosterParams:
    """Return the parameters of the racer at that place: the preset's, wherever the user has set no option."""
    effort, has_many_classes = effort_of(given), facts.n_classes > 2
    rate = next(rate for least, rate in reversed(LEARNING_RATES.items()) if facts.n_rows >= least)
    rate = min(
        rate
        * effort.learning_rate_scale
        * preset.learning_rate_scale
        * (MANY_CLASSES_RATE_SCALE if has_many_classes else 1),
        0.25,
    )
    rate = max(rate, min(HURRIED_STEPS / facts.affordable_rounds, MAX_HURRIED_RATE))
    options = _with_growth(preset, given).filled(learning_rate=rate)
    used_rate = value_or(given.learning_rate, rate)
    slowness = min(max(rate / used_rate, 1), 10)
    is_large = facts.n_rows > (HURRIED_SAMPLE_ROWS if preset is HURRIED else MAX_UNSAMPLED_ROWS)
    is_sampled = is_large or given.sampling in ("goss", "mvs")
    narrowing = min(max(math.sqrt(WIDE_COLUMNS / facts.n_columns), MIN_NARROWING), 1)
    options = options.filled(
        n_estimators=round(effort.max_rounds * slowness / min(max(facts.n_classes / 10, 1), 5)),
        early_stopping_rounds=math.ceil(PATIENCE / min(max(used_rate, 0.003), 0.2)),
        colsample_bytree=preset.by_tree * (narrowing if preset.narrows else 1),
        colsample_bynode=preset.by_node,
        reg_lambda=preset.penalty * facts.penalty_unit * (MANY_CLASSES_PENALTY if has_many_classes else 1),
        min_child_weight=0
        if given.is_set("min_samples_leaf")
        else min(preset.min_rows, facts.n_rows / 25) * facts.row_hessian,
        subsample=LARGE_SUBSAMPLE if is_sampled else preset.subsample,
    )
    options = options.filled(sampling="mvs" if is_sampled and options.subsample != 1 else "uniform")
    options = options.filled(
        subsample_freq=LARGE_SUBSAMPLE_FREQ if is_large and options.subsample != 1 else 1,
        vector_leaves=facts.has_like_outputs and preset.shares_trees and given.monotone_constraints is None,
    )
    random_cuts = preset.random_cuts and options.grow_policy != "symmetric"
    return replace(options.resolved(), random_cuts=random_cuts).reseeded(place)


def refit_params(raced: BoosterParams, best_round: int, given: Options, min_steps: float) -> BoosterParams:
    """Return the parameters on all rows of a sequence that was best at that round on most of them."""
    best_round = max(best_round, min(math.ceil(min_steps / raced.learning_rate), raced.n_estimators))
    slowness = min(max(effort_of(given).refit_rounds / best_round, 1), SLOWEST_REFIT)
    slowness = 1 if given.is_set("learning_rate") else slowness
    n_rounds = math.ceil(best_round * REFIT_ROUNDS * slowness)
    return replace(
        raced, learning_rate=raced.learning_rate / slowness, n_estimators=n_rounds, early_stopping_rounds=None
    )


def _with_growth(preset: Preset, given: Options) -> Options:
    leaves = value_or(given.max_leaves, None) or preset.leaves
    depth = value_or(given.max_depth, math.ceil(math.log2(leaves)))
    may_be_by_level = given.tree_method != "exact" and given.max_leaves in (AUTO, None)
    may_be_by_level &= (depth or math.inf) <= limits.MAX_SYMMETRIC_DEPTH // 2
    options = given.filled(grow_policy=preset.policy if may_be_by_level else "leafwise")
    if options.grow_policy == "leafwise" and options.max_leaves is not None:
        return options.filled(max_depth=None, max_leaves=preset.leaves)
    return options.filled(max_depth=depth, max_leaves=None)
