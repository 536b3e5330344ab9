"""The two stages of training, the race and the refit, as the callbacks and the progress bar see them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from fastboost._core.params import BoosterParams
from fastboost.auto import presets
from fastboost.auto.blend import Blend, Member, choose_blend
from fastboost.auto.race import Candidate, FitContext, race, start_refit
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.stopping import Deadline
from fastboost.boosting.trainer import Trainer
from fastboost.model.model import Model

RACE_PROGRESS = 0.65  # of the bar
TYPICAL_ROUNDS = 300  # of a racer


@dataclass(frozen=True)
class Stages:
    """Runs the trainers of one table's features."""

    features: TrainingFeatures
    effort: str | None
    context: FitContext

    def race(self, candidates: Sequence[Candidate], trainers: Sequence[Trainer], n_picks: int) -> Blend:
        """Race the candidates' trainers, and blend the best."""
        monitor = self.context.monitor

        def after_round(trainer: Trainer) -> None:
            done = RACE_PROGRESS * monitor.n_rounds / (monitor.n_rounds + TYPICAL_ROUNDS * len(trainers))
            monitor.after_round(trainer, done, self._snapshot(candidates[trainers.index(trainer)], trainer))

        race(trainers, after_round)
        return choose_blend(candidates, trainers, n_picks)

    def refit(self, blend: Blend, refit_params: Callable[[Member], BoosterParams]) -> Blend:
        """Train each member again on all rows. One for which there is no time stays as it was."""
        monitor, members = self.context.monitor, list(blend.members)
        candidates = [replace(member.candidate, params=refit_params(member)) for member in members]
        first, total = monitor.n_rounds, sum(candidate.params.n_estimators for candidate in candidates)

        def after_round(candidate: Candidate, trainer: Trainer) -> None:
            done = RACE_PROGRESS + (1 - RACE_PROGRESS) * (monitor.n_rounds - first) / total
            monitor.after_round(trainer, done, self._snapshot(candidate, trainer))

        for place, candidate in enumerate(candidates):
            if Deadline(self.context.clock).out_of_time():
                break
            trainer, wanted = start_refit(self.features, candidate, self.context), candidate.params.n_estimators
            trainer.advance(wanted, partial(after_round, candidate))
            if trainer.n_rounds * presets.REFIT_ROUNDS >= wanted:
                members[place] = Member.of(candidate, trainer, trainer.n_rounds, members[place].weight)
        return replace(blend, members=members)

    def _snapshot(self, candidate: Candidate, trainer: Trainer) -> Callable[[], Model]:
        blend = Blend([Member.of(candidate, trainer, trainer.n_rounds)], trainer.evaluation.history, None)
        return lambda: Model(blend.model(self.features, self.effort))
