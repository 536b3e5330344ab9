"""Trees that start from a trend, as a `Learner`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.options import LearnerKind
from fastboost.auto.blend import Standing
from fastboost.auto.trend.bands import Band, Position, centre_error, fit_band
from fastboost.auto.trend.lines import TrendStyle, fit_lines
from fastboost.auto.trend.series import Series
from fastboost.boosting.evaluation import EvalSetScores, EvaluationSets
from fastboost.data.matrix import AnyMatrix, chunks
from fastboost.data.target import Target
from fastboost.fit.clock import Clock
from fastboost.fit.learner import RefitPlan
from fastboost.fit.trees import BinnedFolds, TreeConfig, TreeLearner, TreePiece, TreeRefit, same_rounds
from fastboost.links import EXP
from fastboost.losses import Gamma, Poisson, Quantile
from fastboost.model.model_data import ModelData
from fastboost.model.predictor import run_on_blocks
from fastboost.model.record import MemberRecord
from fastboost.model.terms import MAX_EXPONENT, Lines, LogTrend

# A refit's slope is at most this many times the steepest that validation saw in the same direction. The latest rows are
# tested by no fold, and a launch or a step among them would otherwise pass for a trend.
MAX_STEEPENING = 2.0
MIN_SIZE = 1e-3  # A smaller series, as a share of the mean, is weighted like one of this size.


@dataclass(frozen=True, eq=False)
class TrendConfig:
    """One trend. With a `log_shift`, it is fitted to log(y + log_shift), and there must be no offset."""

    series: Series
    style: TrendStyle
    log_shift: float | None = None
    widens: bool = True  # The held-out rows calibrate its quantiles.
    band: Band | None = None  # A refit is given the result of that calibration.
    slope_bounds: np.ndarray | None = None  # A refit is given these, for `fit_lines`.

    def on_its_scale(self, target: Target) -> Target:
        """Return `target` as the lines see it."""
        if self.log_shift is None:
            return target
        return replace(target, y=EXP.inverse(np.maximum(target.y + self.log_shift, 1e-300)))

    def as_raw(self, scores: np.ndarray) -> np.ndarray:
        """Return the model's raw scores for the sums of the lines and the trees."""
        return scores if self.log_shift is None else EXP.transform(np.minimum(scores, MAX_EXPONENT)) - self.log_shift


@dataclass(frozen=True, eq=False)
class TrendPiece:
    """The `Piece` of a `TrendLearner`."""

    learner: ClassVar[LearnerKind] = "trend"
    config: TrendConfig
    lines: Lines
    trees: TreePiece
    gain_scale: float  # It brings the gains of trees on the log scale to the target's own.

    @property
    def n_rounds(self) -> int:
        """Number of boosting rounds that it contains."""
        return self.trees.n_rounds

    def entry(self) -> MemberRecord:
        """Return its learner, and its scale in words."""
        scale = "" if self.config.log_shift is None else " on the log scale"
        method = f"trees from {self.config.style.name} lines{scale}, {len(self.lines.keys):,} series"
        return MemberRecord(self.learner, method)

    def add_to(self, model: ModelData, weight: float) -> ModelData:
        """Return `model` with the trend among its terms. Trees that are not on the log scale join its forest."""
        lines, trees, shift = self.lines, self.trees, self.config.log_shift
        if band := self.config.band:
            lines = replace(lines, levels=lines.levels + band.shift, widening=band.widening)
        if shift is None:
            return replace(trees.add_to(model, weight), terms=(*model.terms, lines.scaled(weight)))
        forest = trees.forest
        nodes = forest.nodes.copy()
        nodes["gain"] *= weight * self.gain_scale
        shifted = replace(model.forest, baseline=model.forest.baseline - weight * shift)
        trend = LogTrend(lines, replace(forest, nodes=nodes), weight)
        return replace(model, forest=shifted, terms=(*model.terms, trend))


class TrendLearner(TreeLearner):
    """Fits lines to each fold's training rows, and grows trees with those as their offset."""

    def __init__(
        self, trend: TrendConfig, config: TreeConfig, folds: BinnedFolds, sets: EvaluationSets, clock: Clock
    ) -> None:
        data, self.trend, self.lines, from_trend = folds.features.data, trend, [], []
        # Squared error of the logarithm would give the geometric mean. The trees' loss is one of relative errors that
        # gives the mean: gamma or, since that cannot learn a zero, Poisson with weights that undo the series' sizes.
        is_relative = trend.log_shift is not None and not data.loss.has_line_search
        has_zeros = is_relative and data.target.rows.count_where((data.target.y == 0) & data.target.rows.has_weight) > 0
        config = replace(config, loss=Poisson() if has_zeros else Gamma()) if is_relative else config
        for fold in folds.plan.folds:
            target, loss = (fold.training, Poisson()) if has_zeros else (trend.on_its_scale(fold.training), data.loss)
            self.lines.append(lines := fit_lines(trend.series, target, loss, trend.style, trend.slope_bounds))
            target = _with_lines(fold.training if is_relative else target, lines, data.matrix)
            if has_zeros and target.offset is not None:
                typical = target.means(target.y)
                sizes = (EXP.transform(target.offset) * typical[:, None]).max(axis=0)
                target = replace(target, rows=target.rows.scaled(1 / sizes.clip(MIN_SIZE * typical.max())))
            from_trend.append(replace(fold, training=target))
        levels = data.loss.quantile if isinstance(data.loss, Quantile) else (0.5,)
        if trend.widens and sets.targets and levels[0] < 0.5 < levels[-1]:
            sets = replace(sets, criterion=partial(centre_error, sets.validation_target))
        super().__init__(config, replace(folds, plan=replace(folds.plan, folds=from_trend)), sets, clock)
        self.eval_scores = [
            EvalSetScores(matrix, _with_lines(target, self.lines[0], matrix))
            for matrix, target in folds.features.eval_sets
        ]
        self._gain_scale = min(data.target.rows.mean(data.target.y[0]), 1e100) ** 2 if is_relative else 1.0

    def pieces(self) -> list[TrendPiece]:  # type: ignore[override]
        """Return each fold's lines, and its trees up to the best round."""
        pairs = zip(self.lines, super().pieces(), strict=True)
        return [TrendPiece(self.trend, lines, trees, self._gain_scale) for lines, trees in pairs]

    def widened(self, standing: Standing) -> Standing:
        """Return its final `standing` with the quantiles widened, if it predicts any. Its refit gets the same band."""
        if self._band is None:
            return standing
        scores = self.trend.as_raw(self._own_scores + self._band.at(self._position))
        pieces = [replace(piece, config=replace(self.trend, band=self._band)) for piece in self.pieces()]
        return standing._replace(pieces=pieces, scores=scores, value=self.evaluation.sets.score(scores))

    def refit_plans(self) -> list[RefitPlan]:
        """Return the refit that the config's rule asks for, and then one with only the validated rounds."""
        refits = [same_rounds(self.params, self.best_round)]
        if not self._band:  # More rounds would draw the trees' quantiles closer together than the band allows for.
            refits.insert(0, self.config.refit_rule(self.params, self.best_round))
        seen = MAX_STEEPENING * np.array([lines.slopes * lines.scale for lines in self.lines])
        bounds = np.stack([seen.min(axis=0, initial=0), seen.max(axis=0, initial=0)], axis=1)
        trend = replace(self.trend, band=self._band, slope_bounds=bounds)
        # The lines are fitted anew, so no fold's splits can be kept.
        return [self._plan_refit(TreeRefit(each.params), partial(TrendLearner, trend)) for each in refits]

    def _as_raw(self, stack: np.ndarray) -> np.ndarray:
        return self.trend.as_raw(stack)

    @property
    def _own_scores(self) -> np.ndarray:
        """The validation rows' scores at the best round, on the trend's scale."""
        best = replace(self.evaluation.sets.validation_target, y=self.evaluation.best_scores)
        return self.trend.on_its_scale(best).y

    @cached_property
    def _position(self) -> Position:
        """Each validation row's series, and how far it is ahead of its fold's training, as a fit of all rows counts."""
        held_out, times = self.evaluation.sets.held_out, self.trend.series.times
        if held_out is None:
            return Position.of(*self.lines[0].locate(self.folds.features.eval_sets[-1][0]))
        start, end = self.clock.comm.range(times)
        span, pairs = end - start, zip(self.folds.plan.folds, self.lines, strict=True)
        by_fold = [(times[fold.held_out] - lines.end)[None, None] for fold, lines in pairs]
        return Position.of(self.trend.series.of_row[held_out.positions], held_out.pool(by_fold)[0, 0] / (span or 1))

    @cached_property
    def _band(self) -> Band | None:
        loss, sets = self.folds.features.data.loss, self.evaluation.sets
        if not isinstance(loss, Quantile) or not self.trend.widens:
            return None
        target, n_places = self.trend.on_its_scale(sets.validation_target), self.lines[0].levels.shape[1]
        is_log = self.trend.log_shift is not None
        return fit_band(loss, target, self._own_scores, self._position, n_places, is_log=is_log)


def _with_lines(target: Target, lines: Lines, matrix: AnyMatrix) -> Target:
    """Return `target` with the values of `lines` for the rows of `matrix` added to its offset."""
    offset = target.start_scores(np.zeros(len(lines.levels)))
    run_on_blocks(lines.add_scores, chunks(matrix), offset)
    return replace(target, offset=offset)
