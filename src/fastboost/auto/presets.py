"""The tree configurations that the automatic mode races, and which of them each `effort` tries."""

from dataclasses import dataclass, replace

from fastboost._core.options import GrowPolicy, Options, TreeMethod, value_or
from fastboost.auto.features import FeatureView

MAX_RACED_CLASSES = 50  # With more, a round is too slow to race several presets.


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One configuration of trees. `params_for` scales it to a table, and lets the user's options override it."""

    max_leaves: int
    colsample_bytree: float = 1.0
    colsample_bynode: float = 1.0
    reg_lambda: float = 1.0  # It is meant for rows of weight 1.
    min_rows: float = 0  # A leaf has the Hessian of so many rows, so that it memorises none, such as a forecast's last.
    subsample: float = 0.8
    min_features: int = 0  # Column sampling leaves a node so many features, if the table has them.
    grow_policy: GrowPolicy = "leafwise"
    tree_method: TreeMethod = "grid"
    random_cuts: bool = False
    narrows: bool = False  # On a wide table `colsample_bytree` shrinks, so that many weak columns each get used.
    view: FeatureView = FeatureView()
    reserve_for: "Preset | None" = None  # If it is given, this preset races only after that one has won.


_OBLIQUE = FeatureView(oblique=True)
_WHOLE = FeatureView(oblique=True, coordinates=True)

# Deep leaf-wise trees: the all-rounder, and the first to race if time is short. They search all bins, since a
# deep node may lie within one cell of the grid.
LEAFY = Preset(max_leaves=96, colsample_bynode=0.5, reg_lambda=3.0, min_rows=3, tree_method="hist", narrows=True)
# Random thresholds, whose many small steps add up to a smooth function.
RANDOM = Preset(max_leaves=48, colsample_bytree=0.9, colsample_bynode=0.6, random_cuts=True, view=_OBLIQUE)
# Symmetric trees, which overfit least on noisy tables and on target statistics.
SYMMETRIC = Preset(max_leaves=64, colsample_bytree=0.8, colsample_bynode=0.8, reg_lambda=3.0, grow_policy="symmetric")
# Best thresholds on directions and arithmetic, for targets that depend on sums or ratios of columns.
OBLIQUE = Preset(
    max_leaves=32, colsample_bytree=0.8, colsample_bynode=0.4, reg_lambda=2.0, min_rows=3, narrows=True, view=_WHOLE
)
# Symmetric trees on directions and arithmetic.
TILTED = replace(SYMMETRIC, colsample_bynode=0.6, view=_OBLIQUE)
# Small trees with random thresholds, for small tables.
SMALL_TREES = replace(RANDOM, max_leaves=12, colsample_bytree=0.7, colsample_bynode=0.5, reg_lambda=2.0, subsample=0.7)
# Very large trees with random thresholds, for fine detail in a target with little noise.
FINE = replace(RANDOM, max_leaves=160, colsample_bytree=1.0, colsample_bynode=0.5, reg_lambda=0.5)
# Splits on sets of categories, for a category that changes another column's effect, which no statistic shows.
NATIVE = Preset(max_leaves=48, min_rows=1, subsample=1.0, tree_method="hist", view=FeatureView(native=True))
# The same with random thresholds, so that chance splits on numbers do not crowd out a category's small gains.
SUBTLE = replace(NATIVE, random_cuts=True, reserve_for=NATIVE)
# The one racer that sees the columns which seem to be noise, in case they are not.
UNSCREENED = replace(LEAFY, tree_method="grid", view=FeatureView(noise=True))
# For what a trend leaves over. Target statistics would tell it nothing, since they are of the target itself.
DETRENDED = replace(NATIVE, max_leaves=32, colsample_bynode=0.8, min_rows=3, subsample=0.8)
# The one racer of `effort="fast"`, and of any effort on very many classes. With no blend to make up for it, a node
# that is denied the one useful feature of a narrow table would split on noise for good.
SOLO = Preset(max_leaves=31, colsample_bytree=0.9, colsample_bynode=0.5, min_rows=4, min_features=5)
# The one racer under a very short time budget: no sampling of rows or columns, so each round learns the most.
HURRIED = Preset(max_leaves=64, min_rows=4, subsample=1.0, grow_policy="depthwise")


@dataclass(frozen=True, kw_only=True)
class Effort:
    """What one value of the option `effort` tries."""

    presets: tuple[Preset, ...]  # A time budget admits them in this order.
    rate_scale: float  # It multiplies the learning rate.
    max_rounds: int = 1200
    ramp_rounds: int = 200  # A loss that still falls after so many has little noise, and allows larger steps.
    tall_tolerance: float  # On a tall table, a learner stops once its patience lowers the loss by less than this share.
    validation_size: int = 1200  # Folds are added until they hold out this many rows, times classes.
    bagged_size: int = 16_000  # With fewer rows, times classes, there are at least two folds, whose trees are bagged.
    max_combinations: int  # So many pairs of categorical columns may get target statistics.
    n_picks: int  # The blend's greedy selection takes so many steps.
    min_refit_rounds: int = 200  # A member with fewer rounds is refitted with more, at a lower learning rate.
    keeps_splits: bool = True  # A member's refit keeps the raced splits.
    network_width: int = 96  # With 0, neither a network nor random features are tried.
    network_length: int = 1  # It multiplies the network's steps.
    has_all_trends: bool = True  # Otherwise a forecast tries only one.
    spends_spare_time: bool = False  # Time that is left in a budget buys more folds, and a bag of refits.


EFFORTS = {
    "fast": Effort(
        presets=(SOLO,),
        rate_scale=1.3,
        tall_tolerance=1e-3,
        bagged_size=0,
        max_combinations=24,
        n_picks=1,
        network_width=0,
        has_all_trends=False,
    ),
    "balanced": Effort(
        presets=(LEAFY, RANDOM, SYMMETRIC, OBLIQUE), rate_scale=1.7, tall_tolerance=3e-4, max_combinations=32, n_picks=5
    ),
    "best": Effort(
        presets=(LEAFY, RANDOM, SYMMETRIC, OBLIQUE, TILTED, SMALL_TREES, FINE),
        rate_scale=1.0,
        max_rounds=5000,
        ramp_rounds=0,
        tall_tolerance=0,
        validation_size=3000,
        max_combinations=64,
        n_picks=10,
        min_refit_rounds=700,
        keeps_splits=False,
        network_width=160,
        network_length=2,
        spends_spare_time=True,
    ),
}


def effort_name(options: Options) -> str:
    """Return the option `effort`, with "auto" resolved."""
    return value_or(options.effort, "balanced")


def effort_of(options: Options) -> Effort:
    """Return the effort that the options ask for."""
    return EFFORTS[effort_name(options)]


def presets_for(effort: Effort, n_classes: int, *, is_small: bool) -> tuple[Preset, ...]:
    """Return the presets that `effort` races on a table with `n_classes` classes, which is 0 for regression."""
    if n_classes > MAX_RACED_CLASSES:
        return (SOLO,)
    if is_small and SMALL_TREES not in effort.presets:
        return tuple(SMALL_TREES if preset is RANDOM else preset for preset in effort.presets)
    return effort.presets
