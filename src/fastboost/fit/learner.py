"""`Learner`, anything that is trained in rounds to go into a model, and the one loop over those rounds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from fastboost._core.options import LearnerKind
from fastboost.boosting.evaluation import Evaluation
from fastboost.fit.clock import Clock, Deadline
from fastboost.model.model_data import ModelData
from fastboost.model.record import MemberRecord


class Piece(Protocol):
    """What a learner has learned from one fold's training rows, fixed at one round and ready to go into a model."""

    @property
    def learner(self) -> LearnerKind:
        """Its kind, as the option `learners` names it."""

    @property
    def n_rounds(self) -> int:
        """Number of boosting rounds that it contains."""

    def entry(self) -> MemberRecord:
        """Return what a model's record says of a member like it, at a weight of 1."""

    def add_to(self, model: ModelData, weight: float) -> ModelData:
        """Return a model whose raw scores are those of `model` plus `weight` times this piece's."""


class RefitPlan(NamedTuple):
    """One way to train a validated learner again on all rows. It does not refer to that learner, which can be freed.

    `start` makes the new learner. Its arguments are the repeat's number in a bag, from 0, which picks the random seed,
    and the learner's share of the fit's working memory.
    """

    seconds: float  # This is the expected time on one thread.
    start: Callable[[int, float], "Learner"]
    n_repeats: int = 1  # So many repeats are cheap enough to be bagged even without time to spare.
    is_random: bool = True  # Otherwise a repeat would give the same piece again.


class Learner(ABC):
    """One way to fit the target, trained for up to `max_rounds` rounds on all of `n_folds` folds in step.

    Its results must not depend on how its rounds are divided among calls of `advance`, or on the number of threads.
    """

    _guessed_seconds = 1.0  # A round is taken to last so long, until one has run.

    def __init__(self, evaluation: Evaluation, max_rounds: int, n_folds: int, clock: Clock) -> None:
        self.evaluation, self.max_rounds, self.n_folds, self.clock = evaluation, max_rounds, n_folds, clock
        self.n_rounds = 0
        self._n_timed, self._seconds = 0, 0.0  # These leave out the rounds of a model that the fit continues.

    def advance(self, n_rounds: int, deadline: Deadline, on_progress: Callable[[], None]) -> None:
        """Train and evaluate up to `n_rounds` more rounds. Call `on_progress`, which may raise, every so often."""

        def goes_on() -> bool:
            on_progress()
            return not deadline.has_passed()

        goal = self.n_rounds + n_rounds
        while self.n_rounds < goal and not self.should_stop(deadline):
            before, started = self.n_rounds, self.clock.now()
            self._train(goal - before, goes_on)
            self._n_timed += self.n_rounds - before
            self._seconds += self.clock.now() - started
            on_progress()

    @abstractmethod
    def _train(self, limit: int, goes_on: Callable[[], bool]) -> None:
        """Train at least one more round and at most `limit`, evaluate them, and count them in `n_rounds`.

        A long round calls `goes_on` now and then, and is given up if that returns False.
        """

    @abstractmethod
    def pieces(self) -> Sequence[Piece]:
        """Return what it has learned up to its best round so far, one piece for each fold."""

    @abstractmethod
    def refit_plans(self) -> Sequence[RefitPlan]:
        """Return ways to train it again on all rows: the best first, then cheaper ones for a short time budget."""

    @property
    def is_finished(self) -> bool:
        """Whether it has run `max_rounds`, or has stopped early."""
        return self.n_rounds >= self.max_rounds

    def should_stop(self, deadline: Deadline) -> bool:
        """Return whether `advance` with this deadline would do nothing."""
        return self.is_finished or deadline.has_passed()

    def expected_seconds(self, n_rounds: int) -> float:
        """Estimate this worker's time for `n_rounds` more rounds, so that the longest job can be started first."""
        return n_rounds * (self._seconds / self._n_timed if self._n_timed else self._guessed_seconds)

    def seconds_per_round(self) -> float:
        """Return the mean time that one round has taken on one fold, on the slowest worker."""
        return self.clock.comm.max(self._seconds) / max(self._n_timed, 1) / self.n_folds

    def training_score(self) -> float | None:
        """Return the first metric on the training rows, for the progress bar; None if it is not at hand."""
        return None
