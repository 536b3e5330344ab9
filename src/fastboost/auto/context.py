"""What the trainers of one fit share: the clock, the threads, and the reports of progress."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fastboost._core.threads import Workers
from fastboost.boosting.monitor import Monitor
from fastboost.boosting.replay import ReplayLog
from fastboost.boosting.stopping import Clock
from fastboost.boosting.trainer import Trainer
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import StreamedMatrix
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData


@dataclass(frozen=True)
class FitContext:
    """What all the trainers of one fit share."""

    clock: Clock
    monitor: Monitor
    workers: Workers
    log: ReplayLog | None  # on a cluster
    earlier: ModelData | None = None  # to go on from

    def advance(
        self, counts: dict[Trainer, int], snapshot: Callable[[], Callable[[], Model]], done: Callable[[], float]
    ) -> None:
        """Run each trainer for its count of rounds, side by side.

        `snapshot` notes the fit's state for a callback, which may then ask for its model. `done` is the bar's share.
        """
        monitor, workers = self.monitor, self.workers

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
                if trainer.n_rounds > n_before and not self.clock.is_stopped:
                    monitor.call_back(trainer, snapshot())


def count_workers(data: TrainingData, log: ReplayLog | None) -> int:
    """Return how many trainers may run at once: one on a cluster, on pages from disk, or with Python in each round."""
    is_serial = log is not None or isinstance(data.matrix, StreamedMatrix) or not data.loss.formulas(data.target)
    return 1 if is_serial or any(metric.is_function for metric in data.metrics) else data.target.rows.n_threads
