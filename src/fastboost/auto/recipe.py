"""The recipe's constants, and the options that follow from them. They depend on a table's size and types alone."""

import math
from dataclasses import dataclass, replace

from fastboost import _limits
from fastboost._params import AUTO, Options


@dataclass(frozen=True)
class Shape:
    """One way to grow trees."""

    leaves: int
    by_tree: float  # the share of columns that a tree sees
    by_node: float  # and of those, a node
    penalty: float  # reg_lambda, for rows that weigh 1
    least_rows: float = 0  # in a leaf, as a Hessian sum
    subsample: float = 1
    pace: float = 1  # times the learning rate
    symmetric: bool = False
    random_cuts: bool = False
    combinations: bool = True  # it sees the statistics of combined categories


@dataclass(frozen=True)
class Effort:
    """How much to try."""

    shapes: tuple[Shape, ...]
    pace: float  # times the learning rate
    most_rounds: int
    validation_cells: int  # folds are added until they hold so many rows, times outputs
    most_combinations: int
    picks: int  # the blend's weights are multiples of 1 / picks
    least_refit_rounds: int  # a shape that stops sooner is refitted in more and smaller steps


# fmt: off
#                leaves  by_tree  by_node  penalty  least_rows  subsample
GREEDY =   Shape(    24,     0.8,     0.6,     0.5,          2,       1.0, combinations=False)
RANDOM =   Shape(    48,     0.9,     0.9,     1.0,          0,       0.8, random_cuts=True, pace=1.2)
LEVEL =    Shape(    64,     0.8,     0.8,     3.0,          0,       0.8, symmetric=True, pace=1.4)
LARGE =    Shape(    96,     1.0,     0.5,     3.0,          3,       0.8, combinations=False)
SMALL =    Shape(     8,     1.0,     0.5,     1.0,          5,       0.8, pace=1.3)
CAUTIOUS = Shape(    32,     1.0,     0.25,    3.0,         10,       0.8)
ALONE =    Shape(    31,     0.9,     0.5,     1.0,          4,       0.8)

RACERS = (GREEDY, RANDOM, LEVEL, LARGE, SMALL, CAUTIOUS)
EFFORTS = {  #             shapes  pace  rounds  cells  combinations  picks  refit
    "fast":     Effort(  (ALONE,),  1.1,   2500,  1200,           24,     1,   300),
    "balanced": Effort(RACERS[:4],  1.1,   2500,  1200,           32,     5,   300),
    "best":     Effort(    RACERS, 0.75,   5000,  3500,           64,     8,   700),
}
# fmt: on

LEARNING_RATES = {0: 0.04, 10_000: 0.06, 100_000: 0.1}  # from so many rows on
MANY_OUTPUTS_PACE = 2.5  # for three classes or more, which get a tree each
MANY_CLASSES_PENALTY = 0.1  # a class's Hessians are small
PATIENCE = 3.0  # rounds without gain, times the learning rate
HELD_SHARE = 0.2  # by each fold
REFIT_ROUNDS = 1.2  # times the best round: more rows bear more trees
SLOWEST_REFIT = 3  # times smaller steps

MAX_RACE_ROWS = 500_000  # above this, shapes race on a sample, and the winners run once more on all rows
SAMPLE_ROWS = 250_000
LARGE_HELD_ROWS = 100_000
LARGE_SUBSAMPLE = 0.3  # by MVS
LARGE_PICKS = 2

MIN_STINT = 40  # rounds in one turn of the race
STINTS_OF_HOPE = 4
HOPELESS_GAP = 0.03  # behind the leader, as a share of its metric
RACE_BUDGET = 0.55  # of the time budget, where more follows

MAX_PLAIN_LEVELS = 16  # a categorical column with more gets statistics
MAX_NATIVE_LEVELS = 32  # one with more is seen through its statistics alone
MAX_STATISTICS = 6  # for the outputs or classes of one category
MAX_COMBINED_COLUMNS = 12
MIN_COMBINED_LEVELS = 1000  # trees find smaller interactions by themselves
MIN_EVIDENCE = 16.0  # for a combination: a squared z-score

FALLBACK_ROUNDS = 100  # where there are too few rows to hold any out


@dataclass(frozen=True)
class Scale:
    """What the recipe knows of a problem."""

    n_rows: int
    n_classes: int
    penalty_unit: float  # the weight of an average row; less for a target in small units
    row_hessian: float  # that an average row keeps, weight included, once the fit is well under way


def effort_of(options: Options) -> Effort:
    """The row of the table that the options ask for."""
    return EFFORTS[options.effort if options.is_set("effort") else "balanced"]


def shapes_for(options: Options, n_classes: int) -> tuple[Shape, ...]:
    """Those to race. Alone among many classes, where each tree has few rows to tell apart, random cuts overfit less."""
    shapes = effort_of(options).shapes
    return (RANDOM,) if len(shapes) == 1 and n_classes > 2 else shapes


def options_for(shape: Shape, given: Options, scale: Scale) -> Options:
    """Plain options for one sequence: the shape's, wherever the user has set none."""
    effort, has_many_classes = effort_of(given), scale.n_classes > 2
    rate = next(rate for least, rate in reversed(LEARNING_RATES.items()) if scale.n_rows >= least)
    rate = min(rate * effort.pace * shape.pace * (MANY_OUTPUTS_PACE if has_many_classes else 1), 0.25)
    options = _with_growth(shape, given).filled(learning_rate=rate)
    slowness = min(max(rate / options.learning_rate, 1), 10)
    is_sampled = scale.n_rows > MAX_RACE_ROWS or given.sampling in ("goss", "mvs")
    options = options.filled(
        n_estimators=round(effort.most_rounds * slowness / (2 * MANY_OUTPUTS_PACE if has_many_classes else 1)),
        early_stopping_rounds=math.ceil(PATIENCE / min(max(options.learning_rate, 0.003), 0.2)),
        colsample_bytree=shape.by_tree,
        colsample_bynode=shape.by_node,
        reg_lambda=shape.penalty * scale.penalty_unit * (MANY_CLASSES_PENALTY if has_many_classes else 1),
        min_child_weight=0
        if given.is_set("min_samples_leaf")
        else min(shape.least_rows, scale.n_rows / 25) * scale.row_hessian,
        subsample=LARGE_SUBSAMPLE if is_sampled else shape.subsample,
    )
    options = options.filled(sampling="mvs" if is_sampled and options.subsample < 1 else "uniform")
    return replace(options, effort=AUTO, random_cuts=shape.random_cuts and options.grow_policy != "symmetric").plain()


def refit_options(raced: Options, best_round: int, given: Options) -> Options:
    """The options for all rows, of a sequence that was best at that round on most of them."""
    slowness = min(max(effort_of(given).least_refit_rounds / best_round, 1), SLOWEST_REFIT)
    slowness = 1 if given.is_set("learning_rate") else slowness
    n_rounds = math.ceil(best_round * REFIT_ROUNDS * slowness)
    return replace(raced, learning_rate=raced.learning_rate / slowness, n_estimators=n_rounds)


def _with_growth(shape: Shape, given: Options) -> Options:
    leaves = shape.leaves if given.max_leaves in (AUTO, None) else given.max_leaves
    depth = given.max_depth if given.is_set("max_depth") else math.ceil(math.log2(leaves))
    may_be_symmetric = given.tree_method != "exact" and given.max_leaves in (AUTO, None)
    may_be_symmetric &= (depth or math.inf) <= _limits.MAX_SYMMETRIC_DEPTH // 2
    options = given.filled(grow_policy="symmetric" if shape.symmetric and may_be_symmetric else "leafwise")
    if options.grow_policy == "leafwise" and options.max_leaves is not None:
        return options.filled(max_depth=None, max_leaves=shape.leaves)
    return options.filled(max_depth=depth, max_leaves=None)
