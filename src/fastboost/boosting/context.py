"""What all learners of one fit share, and the running of several learners side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from fastboost._core.threads import run_jobs
from fastboost._kernels.runtime.threads import check_interrupts
from fastboost.boosting.clock import Deadline
from fastboost.boosting.learner import Learner
from fastboost.boosting.monitor import Monitor, PhaseStatus
from fastboost.boosting.planner import TimePlanner
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import StreamedMatrix


@dataclass(frozen=True)
class FitContext:
    """One fit's time planner, callbacks and progress bar, threads and, on several workers, its replay log."""

    planner: TimePlanner
    monitor: Monitor
    n_workers: int  # how many learners may train at once
    log: ReplayLog | None
    check_cancelled: Callable[[], None] | None = None  # on a cluster: raises once the client has given the fit up

    def advance(self, n_rounds: Mapping[Learner, int], deadline: Deadline, status: PhaseStatus) -> None:
        """Train each learner for up to its number of further rounds, side by side, and report their progress.

        A learner ends sooner if it finishes, `deadline` passes or a callback stops the fit.
        """
        if self.monitor.callbacks:
            self._advance_round_by_round(n_rounds, deadline, status)
            return
        order = list(n_rounds)
        if self.n_workers > 1:  # the longest first, so that no thread is left with a long job at the end
            order.sort(key=lambda learner: -learner.expected_seconds(n_rounds[learner]))
        run_jobs([partial(self._advance_one, each, n_rounds[each], deadline, status) for each in order], self.n_workers)

    def train_first_round(self, learner: Learner, status: PhaseStatus) -> None:
        """Give `learner` one round whatever the time, so that a fit whose budget ran out at once still has a model."""
        self.advance({learner: 1}, Deadline(self.planner.clock), status)

    def _advance_round_by_round(self, n_rounds: Mapping[Learner, int], deadline: Deadline, status: PhaseStatus) -> None:
        """Run the learners in step, so that callbacks hear of every round in an order that no thread's timing moves."""
        for number in range(max(n_rounds.values(), default=0)):
            due = {
                each: each.n_rounds for each in n_rounds if number < n_rounds[each] and not each.should_stop(deadline)
            }
            if not due:
                break
            run_jobs([partial(self._advance_one, each, 1, deadline, status) for each in due], self.n_workers)
            for learner, n_before in due.items():
                if learner.n_rounds > n_before and not self.planner.clock.is_stopped:
                    self.monitor.call_back(learner, status)

    def _advance_one(self, learner: Learner, n_rounds: int, deadline: Deadline, status: PhaseStatus) -> None:
        def on_progress() -> None:
            if self.check_cancelled:
                self.check_cancelled()
            self.monitor.show(learner, status)
            check_interrupts()

        learner.advance(n_rounds, deadline, on_progress)


def count_workers(data: TrainingData, log: ReplayLog | None) -> int:
    """Return how many learners may run at once: the number of threads, or 1 if they must run in turn.

    They run in turn on several workers, which keep a `log`; on pages from disk; where the loss has no compiled formula;
    and where a metric is a user's function. The ranking losses rely on that: learners share their validation `Target`,
    whose `Ranking` sorts in place.
    """
    is_serial = log is not None or isinstance(data.matrix, StreamedMatrix) or not data.loss.formulas(data.target)
    return 1 if is_serial or any(metric.is_function for metric in data.metrics) else data.target.rows.n_threads
