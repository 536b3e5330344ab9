"""The two stages of training, the race and the refit, with the time and the progress reports that each gets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from fastboost._core.params import BoosterParams
from fastboost._core.warn import warn
from fastboost.auto import presets
from fastboost.auto.blend import Blend, Member, Standing, choose_blend
from fastboost.auto.checks.metric import warn_if_metric_is_upside_down
from fastboost.auto.race import Candidate, FitContext, race, start_trainers
from fastboost.boosting.evaluation import HeldOutPredictions, HeldOutRows
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.stopping import Deadline
from fastboost.boosting.trainer import Trainer
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.model.model import Model

RACE_PROGRESS = 0.65  # of the bar
TYPICAL_ROUNDS = 300  # of a racer
REFIT_MARGIN = 1.3  # times a raced round's seconds: a refit has more rows


class Stages:
    """Runs the trainers of one table's features, on one validation plan."""

    def __init__(
        self, features: TrainingFeatures, plan: ValidationPlan, effort: str | None, context: FitContext
    ) -> None:
        self.features, self.plan, self.effort, self.context = features, plan, effort, context
        self.seconds_a_round: dict[Candidate, float] = {}
        self.held_out: HeldOutPredictions | None = None  # once the race has ended

    def race(
        self, candidates: Sequence[Candidate], trainers: Sequence[Trainer], n_picks: int, budget: float = 1
    ) -> Blend:
        """Race the candidates' trainers within that share of the time budget, and blend the best."""
        monitor, clock = self.context.monitor, self.context.clock
        monitor.n_rounds += trainers[0].n_rounds  # of a model to go on from

        def leader() -> Trainer:
            return min((each for each in trainers if each.n_rounds), key=lambda each: each.validation_loss)

        def standings(among: Sequence[Trainer]) -> list[Standing]:
            return [
                Standing.of(*pair)
                for pair in zip(candidates, trainers, strict=True)
                if pair[1].n_rounds and pair[1] in among
            ]

        def after_round(trainer: Trainer) -> None:
            done = RACE_PROGRESS * monitor.n_rounds / (monitor.n_rounds + TYPICAL_ROUNDS * len(trainers))
            # On a cluster one worker runs the callbacks, and it cannot weigh a blend without the others.
            now = standings(trainers if clock.comm.size == 1 else [leader()]) if monitor.callbacks else []
            monitor.after_round(trainer, done, lambda: self._model(choose_blend(now, n_picks, self.plan.method)))

        race(trainers, Deadline(clock, budget * (presets.RACE_BUDGET if self.plan.is_refitted else 1)), after_round)
        if clock.budget is not None:
            self.seconds_a_round = {
                each: trainer.seconds_a_round for each, trainer in zip(candidates, trainers, strict=True)
            }
            best = leader()
            refit_seconds = REFIT_MARGIN * best.seconds_a_round * best.best_round
            if not self.plan.is_forecast and refit_seconds > clock.remaining() / 2:  # better spent on more rounds
                race([best], Deadline(clock, budget), after_round)
        warn_if_metric_is_upside_down(leader(), self.features.data.loss)
        blend, evaluation = choose_blend(standings(trainers), n_picks, self.plan.method), trainers[0].evaluation
        if blend.scores is not None and isinstance(evaluation.validation_rows, HeldOutRows):
            self.held_out = HeldOutPredictions.of(evaluation.validation_rows, blend.scores)
        return blend

    def refit(self, blend: Blend, refit_params: Callable[[Member], BoosterParams]) -> Blend:
        """Train each member again on all rows. One for which there is no time stays as it was."""
        monitor, members = self.context.monitor, list(blend.members)
        planned = [refit_params(member) for member in members]
        first, total = monitor.n_rounds, sum(params.n_estimators for params in planned)
        whole = ValidationPlan.whole(self.features.data.target)

        def after_round(trainer: Trainer) -> None:
            done = RACE_PROGRESS + (1 - RACE_PROGRESS) * (monitor.n_rounds - first) / total
            monitor.after_round(trainer, done, partial(self._model, replace(blend, members=list(members))))

        for place, member in enumerate(blend.members):
            if params := self._affordable(member, planned[place]):
                candidate = replace(member.candidate, params=params, reseeds_folds=False)
                (trainer,) = start_trainers(self.features, whole, [candidate], self.context)
                trainer.advance(params.n_estimators, after_round)
                if trainer.n_rounds * presets.REFIT_ROUNDS >= params.n_estimators:
                    members[place] = Member.of(candidate, trainer, trainer.n_rounds, member.weight)
        return replace(blend, members=members)

    def _affordable(self, member: Member, params: BoosterParams) -> BoosterParams | None:
        # The planned refit; or for want of time the raced steps, without the extra rounds; or none.
        cost = REFIT_MARGIN * self.seconds_a_round.get(member.candidate, 0)
        remaining = self.context.clock.remaining()
        if cost * params.n_estimators < remaining:
            return params
        if cost * member.n_rounds < remaining * (presets.REFIT_ROUNDS if self.plan.is_forecast else 1):
            return replace(member.candidate.params, n_estimators=member.n_rounds, early_stopping_rounds=None)
        if self.plan.is_forecast and not self.context.clock.is_stopped:
            warn("time_budget ran out before the model was trained on the latest rows: raise it")
        return None

    def _model(self, blend: Blend) -> Model:
        return Model(blend.model(self.features, self.effort))
