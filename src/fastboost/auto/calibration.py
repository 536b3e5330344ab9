"""Calibration of a blend: the shifts of quantiles, spreads and totals, and a survival model's hazard curve."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastboost.auto.blend import Blend
from fastboost.auto.lineup import Lineup
from fastboost.auto.screening.drift import MIN_DRIFT
from fastboost.boosting.evaluation import EvaluationSets, HeldOutRows, z_score_of_gain
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.links import EXP, AmountLink, Link
from fastboost.losses import Gamma, Gaussian, Ordinal, Quantile, Tweedie
from fastboost.losses.base import CompiledLoss, Loss
from fastboost.losses.survival import SurvivalLoss

CLEAR_GAIN = 15.0  # A blend that lowers the constant's loss by this share, over the rows' `_worth`, is kept whole.
MIN_COUNTED_ROWS = 100  # Fewer rows count as so many, since they could never show such a gain.
CHANCE_Z_SCORE, CLEAR_Z_SCORE = 1.0, 4.0  # A finding counts from not at all to fully between these.
MIN_KEPT_SHARE = 0.1  # Some is always kept, so that the model still puts rows in order.
OFTEN_ZERO = 0.01  # An amount that is 0 in over this share of the rows, and never less, stops there.
MIN_CALIBRATING_ROWS = 20  # Fewer validation rows cannot show a tail of 5%.
QUANTILE_PASSES = 3  # A shift changes which levels cross, and so what each predicts once they are sorted.


def shrink_if_unproven(blend: Blend, data: TrainingData, sets: EvaluationSets) -> Blend:
    """Return the blend drawn toward the best constant, if chance could explain its lead over that.

    The best round of the best of several racers gains a little on any validation rows, even if the target is noise.
    """
    # A user's loss may have no value. Cutpoints and spreads are calibrated, and would undo the shrinking.
    if not isinstance(loss := data.loss, CompiledLoss) or isinstance(loss, Ordinal | Gaussian):
        return blend
    # One target of noise must not shrink the others. Under drift, a few held-out periods prove little either way.
    if len(data.target.y) > 1 or data.drift > MIN_DRIFT:
        return blend
    target, baseline = sets.validation_target, loss.baseline(data.target)
    constant = target.start_scores(baseline)

    def gain(rows: np.ndarray) -> float:
        part = target.take(rows)
        return loss.mean(part, constant.take(rows, axis=1)) - loss.mean(part, blend.scores.take(rows, axis=1))

    before, after = (loss.mean(target, each) for each in (constant, blend.scores))
    if not (by_size := _worth(data) * (before - after) / (CLEAR_GAIN * abs(before) or 1)) < 1:
        return blend
    if not (share := max(by_size, _clearness(z_score_of_gain(target, gain)), MIN_KEPT_SHARE)) < 1:
        return blend
    members = [replace(member, weight=share * member.weight) for member in blend.members]
    offset = target.start_scores(np.zeros(len(baseline)))
    scaled = replace(blend, members=members, scores=offset + share * (blend.scores - offset))
    return _shifted(scaled, (1 - share) * baseline, sets)


def _clearness(z_score: float) -> float:
    """Return 0 for a `z_score` that chance would give, 1 for a clear one, and a share for one between."""
    return min(max((z_score - CHANCE_Z_SCORE) / (CLEAR_Z_SCORE - CHANCE_Z_SCORE), 0), 1)


def _worth(data: TrainingData) -> float:
    """Return how much the training rows can prove: their number, and for classes that times their entropy."""
    plain = replace(data.target, rows=data.target.rows.weighted(1.0 * data.is_original), offset=None)
    entropy = data.loss.mean(plain, plain.start_scores(data.loss.baseline(plain))) if plain.n_classes else 1.0
    return max(plain.rows.total_weight, MIN_COUNTED_ROWS) * entropy


def with_floors(data: TrainingData) -> Link:
    """Return the link of `data`, changed so that no count is predicted below 0, and no amount that is often 0."""
    link, target, loss = data.link, data.target, data.loss
    if not isinstance(link, AmountLink) or loss.task != "regression" or data.has_offset:
        return link
    nonnegative = []
    for output in range(1 if link.has_spread else loss.n_outputs(target)):
        y, rows = target.y[column := min(output, len(target.y) - 1)], target.rows_of(column)
        if data.earlier:  # A few new rows cannot tell what kind the target is.
            is_count = isinstance(data.earlier.link, AmountLink) and output in data.earlier.link.nonnegative
        else:
            is_whole = not rows.count_where(rows.has_weight & (np.floor(y) != y))
            is_count = is_whole or rows.mean(1.0 * (y == 0)) > OFTEN_ZERO
        nonnegative += [output] * (is_count and not rows.count_where(rows.has_weight & (y < 0)))
    return replace(link, nonnegative=tuple(nonnegative))


def check_calibrating_rows(data: TrainingData, sets: EvaluationSets) -> None:
    """Raise ValueError if an `eval_set` that is to calibrate an interval has too few rows."""
    is_interval = isinstance(data.loss, Gaussian) or (isinstance(data.loss, Quantile) and len(data.loss.quantile) > 1)
    n_rows = sets.validation_target.rows.unweighted().total_weight
    if is_interval and not sets.held_out and n_rows < MIN_CALIBRATING_ROWS:
        raise ValueError(
            f"eval_set needs {MIN_CALIBRATING_ROWS} rows to calibrate an interval: add rows, or leave it out"
        )


def calibrate(blend: Blend, loss: Loss, sets: EvaluationSets) -> Blend:
    """Return the blend shifted so that any quantiles, or a Gaussian spread, hold on the validation rows."""
    if not isinstance(loss, Gaussian | Quantile):
        return blend
    target = sets.validation_target
    if isinstance(loss, Gaussian):
        return _shifted(blend, np.array([0, loss.best_spread_shift(target, blend.scores)]), sets)
    # A trend's quantiles are calibrated already, on its own scale and by how far ahead a row lies. So is the constant
    # that an unproven blend was drawn toward, and on more rows, unless the validation rows are clearly unlike those.
    share = math.fsum(member.weight for member in blend.members if member.learner != "trend")
    if (constant := 1 - math.fsum(member.weight for member in blend.members)) > 1e-9:
        share += constant * _clearness(_z_score_of_misses(loss, target, blend.scores))
    return _shifted(blend, share * _quantile_shifts(loss, target, blend.scores), sets)


def calibrate_refitted(blend: Blend, lineup: Lineup, score: Callable[[Blend], np.ndarray], trust: float) -> Blend:
    """Return the final blend with the shift that needs its raw scores of the training rows, which `score` gives.

    An update moves a total only by the share `trust`.
    """
    if blend.is_empty:
        return blend
    loss, target, sets = lineup.data.loss, lineup.data.target, lineup.sets
    if isinstance(loss, Gaussian) and sets.held_out and lineup.plan.is_refitted:
        # The spread is learned from the training errors, which a refit changes. The held-out rows are to keep the mean
        # log spread that calibration gave them.
        assert blend.shift is not None
        return replace(blend, shift=blend.shift - [0, _drift(blend, sets.held_out, score(blend))[1]])
    if isinstance(loss, Tweedie | Gamma):
        # These balance relative errors, and with heavy tails that leaves the total too low. A few large amounts make up
        # the total, so the held-out rows alone are too few to set it.
        ratios = target.means(target.y) / target.means(EXP.transform(score(blend)))
        return _shifted(blend, EXP.inverse(trust * ratios + (1 - trust)), sets)
    return blend


def held_out_hazard_curve(blend: Blend, lineup: Lineup, score: Callable[[Blend], np.ndarray]) -> np.ndarray | None:
    """Return a survival model's hazard curve from the held-out rows' out-of-fold scores; None if they cannot serve.

    The final model fits the training rows too well, and its scores of them would give curves that fall too soon. They
    only set the mean to which the out-of-fold scores are shifted.
    """
    # The latest rows do not stand for all. With late entry the first risk sets are small, and in a fifth too small.
    loss, held_out, has_late_entry = lineup.data.loss, lineup.sets.held_out, lineup.data.target.entries is not None
    if not isinstance(loss, SurvivalLoss) or not held_out or lineup.plan.is_forecast or has_late_entry:
        return None
    return loss.hazard_curve(held_out.target, blend.scores + _drift(blend, held_out, score(blend))[:, None])


def _shifted(blend: Blend, shift: np.ndarray, sets: EvaluationSets) -> Blend:
    scores, total = blend.scores + shift[:, None], shift if blend.shift is None else blend.shift + shift
    return replace(blend, validation=replace(blend.validation, score=sets.score(scores)), scores=scores, shift=total)


def _quantile_shifts(loss: Quantile, target: Target, raw: np.ndarray) -> np.ndarray:
    """Return the shifts that put each level's share of the rows below it: conformal quantile regression."""
    rows, shifts = target.rows, np.zeros(len(raw))
    levels = [loss.parameter(output) for output in range(len(raw))]
    # A new row may fall beyond all the held-out rows, so the levels move outward by about one rank.
    levels = [min(max(level + (2 * level - 1) / rows.n_global_rows, 1e-12), 1) for level in levels]
    for _ in range(QUANTILE_PASSES if len(loss.quantile) > 1 else 1):
        errors = target.y - loss.link(target).transform(raw + shifts[:, None])
        shifts += [target.rows_of(k).quantile(errors[k], level) for k, level in enumerate(levels)]
    return shifts


def _z_score_of_misses(loss: Quantile, target: Target, raw: np.ndarray) -> float:
    """Return the most standard errors by which the share of the rows below a quantile misses its level."""
    levels, rows = np.array(loss.quantile), target.rows
    shares = rows.means(1.0 * (target.y < loss.link(target).transform(raw)))
    return float(np.max(np.abs(shares - levels) / np.sqrt(levels * (1 - levels) / rows.unweighted().total_weight)))


def _drift(blend: Blend, held_out: HeldOutRows, training_scores: np.ndarray) -> np.ndarray:
    """Return, for each output, the mean change of the held-out rows' scores from the race to the final model."""
    changes = training_scores.take(held_out.positions, axis=1) - blend.scores
    return np.array([held_out.target.rows.mean(change) for change in changes])
