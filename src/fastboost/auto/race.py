"""The race: learners train in turns on the same folds, and those that cannot catch up with the leader drop out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from fastboost.auto.blend import Standing
from fastboost.fit.clock import Deadline
from fastboost.fit.learner import Learner
from fastboost.fit.supervisor import VALIDATED_SHARE, LazyModel, Supervisor
from fastboost.model.model_data import ModelData

MIN_ROUNDS_PER_TURN = 25  # Later turns are a quarter of a learner's rounds so far.
PATIENCE_TURNS = 4  # A learner's last improvement is extrapolated over this many turns.
MAX_GAP = 0.01  # A learner drops out if it would still trail the leader by more than this share of the loss.
TYPICAL_ROUNDS = 300  # The progress bar expects a learner to take so many rounds.


@dataclass(frozen=True, eq=False)
class Race:
    """Trains `learners` until each has finished or dropped out."""

    learners: Sequence[Learner]
    reserves: Mapping[Learner, Learner]  # Each value waits, and races only if its key wins.
    as_model: Callable[[Sequence[Standing]], ModelData]  # It makes the model that a callback gets.
    supervisor: Supervisor

    def run(self, deadline: Deadline) -> None:
        """Race until `deadline`. If no learner has a round by then, the first is given one regardless."""
        self._take_turns([each for each in self.learners if each not in self.reserves.values()], deadline)
        if not any(each.n_rounds for each in self.learners):
            self._train({self.learners[0]: 1}, Deadline(deadline.clock))
        if (leader := self.leader()) in self.reserves:
            self._take_turns([leader, self.reserves[leader]], deadline)

    def extend_leader(self, deadline: Deadline) -> None:
        """Let the leader go on by itself until `deadline`, in case the race's deadline cut it short."""
        self._take_turns([self.leader()], deadline)

    def standings(self) -> list[Standing]:
        """Return the standings of the learners that have trained for at least one round."""
        return [Standing.of(number, each) for number, each in enumerate(self.learners) if each.n_rounds]

    def leader(self) -> Learner:
        """Return the learner with the lowest validation loss so far."""
        return min((each for each in self.learners if each.n_rounds), key=lambda each: each.evaluation.best_loss)

    def _take_turns(self, learners: Sequence[Learner], deadline: Deadline) -> None:
        """Train `learners` a turn of rounds at a time, until each has finished or dropped out, or time is up.

        Who drops out is decided between turns, at fixed numbers of rounds, so the threads' timing changes nothing.
        """
        running = list(learners)
        while running := [learner for learner in running if not learner.should_stop(deadline)]:
            before = {learner: learner.evaluation.best_loss for learner in running}
            turn = {learner: max(MIN_ROUNDS_PER_TURN, learner.n_rounds // 4) for learner in running}
            self._train(turn, deadline)
            losses = [learner.evaluation.best_loss for learner in learners if learner.n_rounds]
            running = [each for each in running if not _is_hopeless(before[each], each.evaluation.best_loss, losses)]

    def _train(self, n_rounds: Mapping[Learner, int], deadline: Deadline) -> None:
        def snapshot() -> LazyModel:
            if deadline.clock.comm.size == 1:
                return partial(self.as_model, self.standings())
            # On a cluster one worker runs the callbacks, and it cannot weigh a blend without the others.
            leader = self.leader()
            return partial(self.as_model, [Standing.of(self.learners.index(leader), leader)])

        def share_done() -> float:
            mean_rounds = sum(each.n_rounds for each in self.learners) / len(self.learners)
            return VALIDATED_SHARE * mean_rounds / (mean_rounds + TYPICAL_ROUNDS)

        self.supervisor.advance(n_rounds, deadline, snapshot, share_done)


def _is_hopeless(before: float, after: float, losses: Sequence[float]) -> bool:
    """Return whether a loss that went from `before` to `after` in a turn would stay well above the least of `losses`.

    That is, by over the share `MAX_GAP`, after `PATIENCE_TURNS` more such turns. Before a learner's first turn its loss
    is NaN, so nobody drops out after one turn.
    """
    leading = min(losses, default=after)
    return after - PATIENCE_TURNS * (before - after) > leading + MAX_GAP * abs(leading)
