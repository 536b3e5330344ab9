"""The seam between the race and what it trains. The race, the blend and the refit know a member only through this.

`TreeLearner` is the implementation for boosted trees. The others are in `trend/` and `smooth/`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from fastboost._core.options import Setting
from fastboost.boosting.clock import Deadline
from fastboost.boosting.evaluation import Evaluation
from fastboost.model.model_data import ModelData


class Part(Protocol):
    """What a learner has learned from one fold's training rows, fixed at one round and ready to go into a model."""

    @property
    def learner(self) -> str:
        """Its kind, as the option `learners` names it."""

    @property
    def n_rounds(self) -> int:
        """Number of boosting rounds that it contains."""

    def entry(self) -> dict[str, Setting]:
        """Return what a model's record says of a member like it, but for the weight: see `TrainingRecord.members`."""

    def settings(self, bag_size: int = 1) -> dict[str, Setting]:
        """Return the hyperparameters of a member that is the mean of `bag_size` such parts, for `settings_`."""

    def add_to(self, model: ModelData, weight: float) -> ModelData:
        """Return a model whose raw scores are those of `model` plus `weight` times this part's."""


class RefitPlan(NamedTuple):
    """One way to train a raced learner again on all rows. It holds no reference to that learner, which can be freed."""

    seconds: float  # the expected time, on one thread
    # Makes the new learner. Its arguments are the repeat's number in a bag, from 0, which picks the random seed, and
    # the learner's share of the fit's working memory.
    start: Callable[[int, float], "Learner"]
    n_repeats: int = 1  # that are cheap enough to be bagged even without time to spare
    is_random: bool = True  # if not, a repeat would give the same part again


class Learner(Protocol):
    """One way to fit the target, trained in rounds on all folds in step. Learners are compared by identity.

    Its results must not depend on how its rounds are divided among calls of `advance`, or on the number of threads.
    """

    @property
    def evaluation(self) -> Evaluation:
        """The record of its scores on the held-out rows or the `eval_set`, which `advance` keeps up to date.

        A learner that races makes it with `stops_early=True`, so that it keeps the scores of its best round.
        """

    @property
    def n_rounds(self) -> int:
        """Number of rounds finished so far."""

    @property
    def max_rounds(self) -> int:
        """Number of rounds that it will run unless it is stopped early."""

    @property
    def is_finished(self) -> bool:
        """Whether it has run `max_rounds`, or has stopped early."""

    def should_stop(self, deadline: Deadline) -> bool:
        """Return whether `advance` with this deadline would do nothing."""

    def advance(self, n_rounds: int, deadline: Deadline, on_progress: Callable[[], None]) -> None:
        """Train up to `n_rounds` more rounds. Call `on_progress`, which may raise, several times a second."""

    def expected_seconds(self, n_rounds: int) -> float:
        """Estimate this worker's time for `n_rounds` more rounds, so that the longest job can be started first."""

    def seconds_per_round(self) -> float:
        """Return the mean time that one round has taken on one fold. Every worker of a cluster gets the same value."""

    def parts(self) -> Sequence[Part]:
        """Return what it has learned up to its best round so far, one part for each fold."""

    def refit_plans(self) -> Sequence[RefitPlan]:
        """Return ways to train it again on all rows: the best first, then cheaper ones for a short time budget."""
