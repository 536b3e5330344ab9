"""From a preset to a booster's parameters: scaling it to the table, under whatever options the user has set."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastboost._core import limits
from fastboost._core.options import BoosterParams, Options, value_or
from fastboost._core.rules import AUTO
from fastboost.auto.presets import Preset, effort_of
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.losses import Poisson, Tweedie
from fastboost.losses.base import CompiledLoss, Loss

# The rate depends on the number of rows. Small steps gain most, and cost least, if rows are few. The smallest samples,
# of the tallest tables, add noise to each step.
LEARNING_RATES = {0: 0.04, 10_000: 0.06, 100_000: 0.085, 500_000: 0.07}
PATIENCE = 1.5  # A learner stops after this number, divided by its learning rate, of rounds without improvement.
MAX_SLOWDOWN = 10  # The round limit grows by up to this factor if the user sets a low learning rate.
FADED_SHARE = 0.02  # This is the assumed ratio of a well-predicted row's late Hessian to its initial one.

# With three classes or more, each class's Hessians are small, so the usual penalty would swamp them. The larger rate
# costs a little loss, and saves time.
MULTICLASS_RATE_SCALE = 1.8
MULTICLASS_PENALTY_SCALE = 0.1
# More classes need more rounds, each of which is slower too. Beyond this many, the round limit falls in proportion.
MANY_CLASSES, MIN_ROUNDS_SHARE = 60, 0.25
MAX_SEPARATE_LABELS = 10  # With more, the labels share their trees, or a round would be too slow.

WIDE_COLUMNS = 100  # Beyond this, a preset that `narrows` gives each tree a falling share of the columns.
MIN_NARROWING = 0.3
# On a wide table, most trees are limited to this share of the features, and to this multiple of their number's root.
SHORTLIST_SHARE, SHORTLIST_ROOTS = 0.25, 5
MIN_SHORTLIST = 50  # A table with under twice as many features needs no shortlist.

# On a tall table, each tree is grown on a sample that favours large gradients (MVS) and is reused for some rounds.
# The sample grows as the signal weakens, so that it saves time while the trees are easy to find, and costs no loss.
MAX_UNSAMPLED_ROWS = 300_000
TALL_SAMPLE_ROWS = 150_000
MIN_TALL_SUBSAMPLE, MAX_TALL_SUBSAMPLE = 0.12, 0.3
TALL_SUBSAMPLE_FREQ = 8
TALL_RAMP_SPEED = 4  # So many rows leave little noise in a step, and the learning rate may rise this much sooner.

MAX_UNGRIDDED_FEATURES = 16  # With so few, the grid saves little time, and misses narrow spikes.


@dataclass(frozen=True)
class TableFacts:
    """All that the presets may know of a table."""

    n_rows: int  # The copies of a row count once.
    is_tall: bool  # Its trees are grown on reused samples.
    has_plain_loss: bool  # It is 0 for a perfect model, and no robust loss keeps the wild targets' errors in it.
    n_columns: int
    n_classes: int  # It is 0 unless each class has an output.
    can_share_trees: bool  # The outputs are classes, quantiles or many labels, or some targets are missing.
    penalty_unit: float  # It multiplies `reg_lambda`, and is a typical row's weight, or less for small units.
    row_hessian: float  # This is a typical row's weighted Hessian late in the fit.

    @classmethod
    def of(cls, data: TrainingData, options: Options) -> "TableFacts":
        """Measure the training data."""
        target, loss, rows = data.target, data.loss, data.target.rows
        weight = hessian = unit = 1.0
        if rows.weights is not None:  # The penalties are scaled by the weight of a typical row.
            counted = rows.unweighted()
            weight = counted.mean(rows.weights)
            if not target.n_classes:  # A few huge weights must not swamp the other rows, though a heavy class may.
                weight = min(weight, 2 * counted.quantile(rows.weights, 0.5))
        if options.update != "gradient" and not loss.constant_hessian:
            hessians = loss.gradients_at_baseline(target)[1]
            hessian, unit = _typical_hessian(loss, target, hessians), loss.penalty_unit(target, hessians)
        link = loss.link(target)
        has_many_labels = link.is_multilabel and len(target.y) > MAX_SEPARATE_LABELS
        return cls(
            n_rows=data.n_independent_rows,
            is_tall=data.n_independent_rows > MAX_UNSAMPLED_ROWS,
            has_plain_loss=isinstance(loss, CompiledLoss) and not loss.has_line_search,
            n_columns=len(data.usable),
            n_classes=target.n_classes if loss.n_outputs(target) > 2 else 0,
            can_share_trees=link.has_related_outputs or has_many_labels or target.known is not None,
            penalty_unit=unit * weight,
            row_hessian=hessian * weight,
        )


def params_for(
    preset: Preset, given: Options, facts: TableFacts, n_features: int, min_learning_rate: float
) -> BoosterParams:
    """Return the parameters of a racer that sees `n_features`: the `given` options where set, and else the preset's."""
    options = _with_tree_shape(given, preset)
    options = _with_rounds(options, facts, min_learning_rate)
    penalty = preset.reg_lambda * facts.penalty_unit * (MULTICLASS_PENALTY_SCALE if facts.n_classes > 2 else 1)
    min_rows = 0 if given.is_set("min_samples_leaf") else preset.min_rows
    options = options.filled(reg_lambda=penalty, min_child_weight=min_rows * facts.row_hessian)
    options = _with_sampling(options, preset, facts, n_features)
    shares_trees = facts.can_share_trees and given.monotone_constraints is None
    random_cuts = preset.random_cuts and options.grow_policy != "symmetric"
    method = preset.tree_method if n_features > MAX_UNGRIDDED_FEATURES else "hist"
    params = options.filled(tree_method=method, vector_leaves=shares_trees, random_cuts=random_cuts).resolved()
    effort = effort_of(given)
    # `is_tall` would take in a heat, whose steps are large already. Larger ones would favour the quickest starter.
    ramp_rounds = effort.ramp_rounds // (TALL_RAMP_SPEED if facts.n_rows > MAX_UNSAMPLED_ROWS else 1)
    size = max(MIN_SHORTLIST, round(min(SHORTLIST_SHARE * n_features, SHORTLIST_ROOTS * math.sqrt(n_features))))
    has_shortlist = n_features > 2 * MIN_SHORTLIST and not given.is_set("colsample_bytree")
    has_own_stop = given.is_set("early_stopping_rounds") or given.eval_metric is not None
    return replace(
        params,
        n_shortlisted=size if has_shortlist else 0,
        ramp_rounds=0 if given.is_set("learning_rate") else ramp_rounds,
        tolerance=effort.tall_tolerance if facts.is_tall and facts.has_plain_loss and not has_own_stop else 0,
        grows_sample=facts.is_tall and params.sampling != "uniform" and not given.is_set("subsample"),
    )


def _typical_hessian(loss: Loss, target: Target, hessians: np.ndarray) -> float:
    """Estimate one row's Hessian late in a fit, to turn a row count into a cover.

    That is the first output's mean of `hessians`, taken at the baseline. It is scaled by `FADED_SHARE` if the loss
    `has_fading_hessians`, and for Poisson and Tweedie down to a row with a small positive value of any target.
    """
    rows = target.rows
    if not isinstance(loss, Poisson | Tweedie):
        return rows.mean(hessians[0]) * (FADED_SHARE if loss.has_fading_hessians else 1)
    # A row's Hessian grows with its predicted mean, and the rows with small means must be able to form leaves too.
    pairs = zip(target.y, hessians, strict=True)
    return min(rows.mean(own) * min(1, rows.scaled(y > 0).quantile(y, 0.1) / rows.mean(y)) for y, own in pairs)


def _with_tree_shape(given: Options, preset: Preset) -> Options:
    """Fill in `grow_policy`, `max_depth` and `max_leaves`. Where the user's limits rule out levels, grow leaf-wise."""
    leaves = value_or(given.max_leaves, None) or preset.max_leaves
    depth = value_or(given.max_depth, math.ceil(math.log2(leaves)))
    may_be_by_level = given.tree_method != "exact" and given.max_leaves in (AUTO, None)
    may_be_by_level &= given.random_cuts is not True
    may_be_by_level &= (depth or math.inf) <= limits.MAX_SYMMETRIC_DEPTH // 2
    options = given.filled(grow_policy=preset.grow_policy if may_be_by_level else "leafwise")
    if options.grow_policy == "leafwise" and options.max_leaves is not None:
        return options.filled(max_depth=None, max_leaves=preset.max_leaves)
    return options.filled(max_depth=depth, max_leaves=None)


def _with_rounds(options: Options, facts: TableFacts, min_learning_rate: float) -> Options:
    """Fill in the learning rate, and the round limit and patience that go with it."""
    effort = effort_of(options)
    rate = next(rate for min_rows, rate in reversed(LEARNING_RATES.items()) if facts.n_rows >= min_rows)
    rate *= effort.rate_scale
    if facts.n_classes > 2:
        rate *= MULTICLASS_RATE_SCALE
    rate = max(rate, min_learning_rate)
    used_rate = value_or(options.learning_rate, rate)
    slowdown = min(max(rate / used_rate, 1), MAX_SLOWDOWN)
    patience = math.ceil(PATIENCE / min(max(used_rate, 0.003), 0.2))
    if facts.is_tall:  # One unlucky sample must not end the training.
        patience = max(patience, 3 * TALL_SUBSAMPLE_FREQ)
    n_rounds = effort.max_rounds * slowdown
    if facts.n_classes > MANY_CLASSES and not options.is_set("learners"):  # Smooth members make up for the rest.
        n_rounds *= max(MANY_CLASSES / facts.n_classes, MIN_ROUNDS_SHARE)
    return options.filled(learning_rate=rate, n_estimators=round(n_rounds), early_stopping_rounds=patience)


def _with_sampling(options: Options, preset: Preset, facts: TableFacts, n_features: int) -> Options:
    """Fill in the sampling of rows and of columns."""
    by_tree, least_share = preset.colsample_bytree, min(preset.min_features / max(n_features, 1), 1.0)
    if preset.narrows:
        by_tree *= min(max(math.sqrt(WIDE_COLUMNS / facts.n_columns), MIN_NARROWING), 1)
    by_gradient = facts.is_tall or options.sampling in ("goss", "mvs")
    tall_share = min(max(TALL_SAMPLE_ROWS / facts.n_rows, MIN_TALL_SUBSAMPLE), MAX_TALL_SUBSAMPLE)
    options = options.filled(
        colsample_bytree=max(by_tree, least_share),
        colsample_bynode=max(preset.colsample_bynode, least_share),
        subsample=tall_share if by_gradient else preset.subsample,
    )
    is_sampled = options.subsample != 1
    return options.filled(
        sampling="mvs" if by_gradient and is_sampled else "uniform",
        subsample_freq=TALL_SUBSAMPLE_FREQ if facts.is_tall and is_sampled else 1,
    )
