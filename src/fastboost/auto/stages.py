"""The two stages of training, the race and the refit, with the time and the progress reports that each gets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from fastboost._core.warn import warn
from fastboost.auto import presets
from fastboost.auto.blend import Blend, Member, Standing, Weighing, choose_blend
from fastboost.auto.calibration import anchored, calibrated
from fastboost.auto.checks.metric import warn_if_metric_is_upside_down
from fastboost.auto.race import Candidate, FitContext, Refit, bin_folds, race, start_trainers
from fastboost.boosting.evaluation import HeldOutPredictions, HeldOutRows
from fastboost.boosting.features import TrainingFeatures
from fastboost.boosting.stopping import Deadline
from fastboost.boosting.trainer import Trainer
from fastboost.boosting.validation.plan import ValidationPlan
from fastboost.data.bins.binned import Binned, Ranked
from fastboost.model.model import Model

RACE_PROGRESS = 0.65  # of the bar
TYPICAL_ROUNDS = 300  # of a racer
REPLAY_COST = 0.4  # of a grown round's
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
        self, candidates: Sequence[Candidate], trainers: Sequence[Trainer], weighing: Weighing, budget: float = 1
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

        def snapshot() -> Callable[[], Model]:
            # On a cluster one worker runs the callbacks, and it cannot weigh a blend without the others.
            now = standings(trainers if clock.comm.size == 1 else [leader()])
            return lambda: self._model(choose_blend(now, weighing, self.plan.method))

        def done() -> float:
            n_rounds = sum(trainer.n_rounds for trainer in trainers)
            return RACE_PROGRESS * n_rounds / (n_rounds + TYPICAL_ROUNDS * len(trainers))

        advance = partial(self._advance, snapshot=snapshot, done=done)
        race(trainers, Deadline(clock, budget * (presets.RACE_BUDGET if self.plan.is_refitted else 1)), advance)
        if clock.budget is not None:
            self.seconds_a_round = {
                each: trainer.seconds_a_round for each, trainer in zip(candidates, trainers, strict=True)
            }
            if not self.plan.is_forecast:  # more rounds for a leader that still improves are worth more than a refit
                race([leader()], Deadline(clock, budget), advance)
        warn_if_metric_is_upside_down(leader(), self.features.data.loss)
        blend, evaluation = choose_blend(standings(trainers), weighing, self.plan.method), trainers[0].evaluation
        blend = calibrated(blend, self.features.data.loss, evaluation) if self.effort else blend
        if blend.scores is not None and isinstance(evaluation.validation_rows, HeldOutRows):
            self.held_out = HeldOutPredictions.of(evaluation.validation_rows, blend.scores)
        return blend

    def refit(self, blend: Blend, recipe_refit: Callable[[Member], Refit], raced_bins: Binned | Ranked) -> Blend:
        """Train each member again on all rows. One for which there is no time is the mean of its folds."""
        refits = list(map(recipe_refit, blend.members))
        bags: list[list[Member]] = [[] for _ in refits]
        for number in range(max(each.max_bag for each in refits)):
            due = {
                place: refit._replace(params=refit.params.reseeded(number)) if number else refit
                for place, refit in enumerate(refits)
                if len(bags[place]) == number < refit.max_bag
            }
            for place, member in self._refit_once(blend, due, raced_bins).items():
                bags[place].append(member)
        if self.plan.is_forecast and not all(bags) and not self.context.clock.is_stopped:
            warn("time_budget ran out before the model was trained on the latest rows: raise it")
        # A forecast's other folds end too early, a plain fit is one sequence, and a callback has seen the first fold.
        n_folds = 1 if self.plan.is_forecast or not self.effort or self.context.clock.is_stopped else None
        members = [
            replace(raced, candidate=bag[0].candidate, bag=[each.bag[0] for each in bag])
            if bag
            else replace(raced, bag=raced.folds[:n_folds])
            for raced, bag in zip(blend.members, bags, strict=True)
        ]
        return anchored(replace(blend, members=members), self.features.data, self.plan, raced_bins.matrix)

    def _refit_once(self, blend: Blend, due: dict[int, Refit], raced_bins: Binned | Ranked) -> dict[int, Member]:
        # By their places in the blend, the members that were refitted in time.
        whole, members = ValidationPlan.whole(self.features.data.target), blend.members
        seconds, trainers = self.context.clock.remaining() * self.context.workers.n_threads, {}
        for place, planned in due.items():
            if not (refit := self._affordable(member := members[place], planned, seconds)):
                continue
            seconds -= self._cost(member, refit)
            candidate = replace(member.candidate, params=refit.params, reseeds_folds=False)
            binned = [raced_bins] if refit.replays else bin_folds(self.features, whole, candidate)
            (trainer,) = start_trainers(self.features, whole, binned, [candidate], self.context, 1 / len(members))
            trainer.boosters[0].replayed = member.bag[0].kept_trees if refit.replays else ()
            trainers[trainer] = place, candidate

        def done() -> float:
            share = sum(each.n_rounds for each in trainers) / sum(each.params.n_estimators for each in trainers)
            return RACE_PROGRESS + (1 - RACE_PROGRESS) * share

        self._advance({each: each.params.n_estimators for each in trainers}, lambda: partial(self._model, blend), done)
        return {
            place: Member.of(candidate, trainer, trainer.n_rounds)
            for trainer, (place, candidate) in trainers.items()
            if trainer.n_rounds * presets.REFIT_ROUNDS >= trainer.params.n_estimators
        }

    def _advance(
        self, counts: dict[Trainer, int], snapshot: Callable[[], Callable[[], Model]], done: Callable[[], float]
    ) -> None:
        # Runs each trainer for its count of rounds, side by side.
        monitor, workers = self.context.monitor, self.context.workers

        def may_go_on(trainer: Trainer) -> bool:
            workers.take_share()
            monitor.show(trainer, done)
            return not workers.is_cancelled

        if not monitor.callbacks:
            longest_first = sorted(counts, key=lambda each: -each.expected_seconds(counts[each]))
            ordered = longest_first if workers.n_threads > 1 else counts
            workers.run([partial(each.advance, counts[each], may_go_on) for each in ordered])
            return
        # Callbacks hear of every round, in the order of the trainers.
        for number in range(max(counts.values(), default=0)):
            due = {each: each.n_rounds for each in counts if number < counts[each] and not each.should_stop}
            if not due:
                break
            workers.run([partial(each.advance, 1, may_go_on) for each in due])
            for trainer, n_before in due.items():
                if trainer.n_rounds > n_before and not self.context.clock.is_stopped:
                    monitor.call_back(trainer, snapshot())

    def _cost(self, member: Member, refit: Refit) -> float:
        n_rounds = refit.params.n_estimators - (1 - REPLAY_COST) * member.n_rounds * refit.replays
        return REFIT_MARGIN * self.seconds_a_round.get(member.candidate, 0) * n_rounds

    def _affordable(self, member: Member, planned: Refit, seconds: float) -> Refit | None:
        # The planned refit; or for want of time the raced steps, without the extra rounds; or none.
        seconds = min(seconds, self.context.clock.remaining())
        shorter = replace(member.candidate.params, n_estimators=member.n_rounds, early_stopping_rounds=None)
        refits = planned, planned._replace(params=replace(shorter, random_state=planned.params.random_state))
        return next((refit for refit in refits if self._cost(member, refit) < seconds), None)

    def _model(self, blend: Blend) -> Model:
        return Model(blend.model(self.features, self.effort))
