"""A plain fit that borrows from the automatic mode: its derived features, or a trend for the trees to start from."""

from fastboost.auto.challengers import Kinds
from fastboost.auto.features import FeatureView, choose_features, text_columns
from fastboost.auto.presets import EFFORTS
from fastboost.auto.screening.codes import find_codes
from fastboost.auto.trend.learner import TrendConfig, TrendLearner, TrendPiece
from fastboost.auto.trend.policy import MIDDLING
from fastboost.auto.trend.series import find_series
from fastboost.boosting.evaluation import EvaluationSets
from fastboost.features.base import Deriver
from fastboost.fit.features import TrainingFeatures
from fastboost.fit.inputs import FitRequest, read_training_data
from fastboost.fit.learner import Piece
from fastboost.fit.plain import PlainFit
from fastboost.fit.steps import Trained
from fastboost.fit.trees import BinnedFolds, TreeConfig, TreeLearner
from fastboost.model.record import MemberRecord


def train_borrowing(request: FitRequest) -> Trained:
    """Read the data, and train on it."""
    return BorrowingFit(request, read_training_data(request)).train()


class BorrowingFit(PlainFit):
    """A `PlainFit` that also honours the options `derive_features` and `learners`."""

    def choose_derivers(self) -> list[Deriver]:
        """Return the automatic mode's derivers if `derive_features` is on. Only "all" has the oblique ones."""
        if not (wanted := self.options.plain().derive_features):
            return super().choose_derivers()
        data, training, seed = self.data, self.plan.folds[0].training, self.options.random_state
        n_combinations = EFFORTS["balanced"].max_combinations
        codes = find_codes(data, training, seed)
        choice = choose_features(data, training, codes, seed, self.clock, n_combinations, lambda: wanted == "all")
        return choice.derivers(data, self.text_effort(text_columns(data)))

    def hidden_features(self, features: TrainingFeatures) -> set[int]:
        """Return the ignored features, and the columns whose target statistics take their place."""
        return FeatureView(oblique=True, coordinates=True).hidden(features)

    def start_learner(self, config: TreeConfig, folds: BinnedFolds, sets: EvaluationSets) -> TreeLearner:
        """Return the learner that grows the trees. If `learners` asks for a trend, they start from one."""
        if not self.options.asks_for("trend"):
            return super().start_learner(config, folds, sets)
        self.time_column = Kinds.of(self.data, self.options).time
        assert self.time_column is not None
        if self.data.earlier:
            raise ValueError('init_model cannot go on with a trend, which is fitted anew: take "trend" off learners')
        trend = TrendConfig(find_series(self.data, self.time_column, {}), MIDDLING, widens=False)
        return TrendLearner(trend, config, folds, sets, self.clock)

    def members(self, piece: Piece) -> list[MemberRecord]:
        """Return the record's members, which list a trend's trees too."""
        return (super().members(piece.trees) if isinstance(piece, TrendPiece) else []) + super().members(piece)
