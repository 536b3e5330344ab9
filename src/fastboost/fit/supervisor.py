"""`Supervisor`, which runs a fit's learners, and tells its callbacks and its progress bar of their rounds."""

import itertools
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from fastboost._core.options import Options
from fastboost._core.rules import is_auto
from fastboost._core.threads import run_jobs
from fastboost._kernels.runtime.threads import check_interrupts
from fastboost.boosting.callbacks import Progress
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import StreamedMatrix
from fastboost.fit.clock import Clock, Deadline
from fastboost.fit.learner import Learner
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData

SILENT_SECONDS = 2.0  # A bar that the user did not ask for appears only after this time.
VALIDATED_SHARE = 0.65  # A bar that does not count rounds gives this share to the folds, and the rest to the refit.

LazyModel = Callable[[], ModelData]


class Supervisor(AbstractContextManager["Supervisor"]):
    """Trains learners side by side on up to `n_threads` threads. Use it as a context manager, which closes the bar."""

    def __init__(self, options: Options, clock: Clock, n_threads: int) -> None:
        given = options.callbacks
        self.callbacks = [given] if callable(given) else [] if given is None else list(given)
        self.clock, self.n_threads = clock, n_threads
        self.n_rounds = 0  # The callbacks have heard of so many rounds, of this fit and of any that it continues.
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        wants_bar = is_watched if is_auto(options.verbose) else options.verbose
        self._bar = _Bar(options, clock) if wants_bar and clock.comm.rank == 0 else None

    def __exit__(self, error: type | None, *details: object) -> None:
        if self._bar:
            self._bar.close(is_complete=not error)

    def advance(
        self,
        n_rounds: Mapping[Learner, int],
        deadline: Deadline,
        snapshot: Callable[[], LazyModel],
        share_done: Callable[[], float] = lambda: VALIDATED_SHARE,
    ) -> None:
        """Train each learner for up to its number of further rounds, unless `deadline` passes or a callback stops all.

        `snapshot` cheaply notes the best model so far, which is built only if a callback asks for it. `share_done`
        guesses how much of the whole fit is done.
        """

        def note_progress(learner: Learner) -> None:
            if self.clock.check_cancelled:
                self.clock.check_cancelled()
            if self._bar:
                self._bar.show(learner, share_done)
            check_interrupts()

        def train(learner: Learner, count: int) -> None:
            learner.advance(count, deadline, partial(note_progress, learner))

        if not self.callbacks:
            order = list(n_rounds)
            if self.n_threads > 1:  # The longest go first, so that no thread is left with a long job at the end.
                order.sort(key=lambda learner: -learner.expected_seconds(n_rounds[learner]))
            run_jobs([partial(train, each, n_rounds[each]) for each in order], self.n_threads)
            return
        # The learners keep in step, so that callbacks hear of the rounds in an order that no thread's timing changes.
        for number in itertools.count():
            due = [each for each in n_rounds if number < n_rounds[each] and not each.should_stop(deadline)]
            if not due:
                return
            before = [each.n_rounds for each in due]
            run_jobs([partial(train, each, 1) for each in due], self.n_threads)
            for learner, n_before in zip(due, before, strict=True):
                if learner.n_rounds > n_before and not self.clock.is_stopped:
                    self._call_back(learner, snapshot())

    def _call_back(self, learner: Learner, model: LazyModel) -> None:
        """Tell the callbacks of a learner's newest round, and stop the fit on every worker if one returns True.

        Every worker must call this, but only the first runs the callbacks. Other truthy results do not stop the fit.
        """
        self.n_rounds += 1
        progress = Progress(self.n_rounds, self.clock.elapsed, learner.evaluation.latest(), lambda: Model(model()))
        answers = [callback(progress) for callback in self.callbacks] if self.clock.comm.rank == 0 else []
        if self.clock.comm.max(any(answer is True or answer is np.True_ for answer in answers)):
            self.clock.is_stopped = True


def count_learner_threads(data: TrainingData, clock: Clock) -> int:
    """Return how many learners may run at once: the number of threads, or 1 if they must run in turn.

    The ranking losses rely on running in turn, as all without a compiled formula do: learners share their validation
    `Target`, whose `Ranking` sorts in place.
    """
    is_serial = clock.log is not None or isinstance(data.matrix, StreamedMatrix) or not data.loss.formulas(data.target)
    return 1 if is_serial or any(metric.is_function for metric in data.metrics) else data.target.rows.n_threads


class _Bar:
    """A progress bar with the latest score. It counts the rounds if their number is known, and else shows a share."""

    def __init__(self, options: Options, clock: Clock) -> None:
        from tqdm import tqdm

        self.counts_rounds = options.is_set("n_estimators")
        # Only one worker draws the bar, and it cannot score the rows of the others.
        self.shows_training = self.counts_rounds and clock.comm.size == 1
        self.score, self.lock = "", threading.Lock()
        self.tqdm = tqdm(
            desc="fastboost",
            unit="round",
            total=options.n_estimators if self.counts_rounds else 1,
            delay=SILENT_SECONDS if is_auto(options.verbose) else 0,
            bar_format=None if self.counts_rounds else "{l_bar}{bar}| [{elapsed}{postfix}]",
            miniters=0,
        )

    def show(self, learner: Learner, share_done: Callable[[], float]) -> None:
        """Move on after some rounds of `learner`. Any thread may call this."""
        with self.lock:
            position = learner.n_rounds if self.counts_rounds else share_done()
            is_drawn = bool(self.tqdm.update(max(position - self.tqdm.n, 0)))
            if learner.n_rounds and (is_drawn or learner.is_finished):
                self._note_score(learner)
                self.tqdm.set_postfix_str(self.score, refresh=is_drawn)

    def close(self, *, is_complete: bool) -> None:
        """Draw the last state, and leave it on the screen."""
        if is_complete and not self.counts_rounds:
            self.tqdm.update(self.tqdm.total - self.tqdm.n)
        self.tqdm.set_postfix_str(self.score, refresh=False)
        self.tqdm.close()

    def _note_score(self, learner: Learner) -> None:
        """Keep the validation score, which stays during a refit; or the training score, if nothing is evaluated."""
        metric = learner.evaluation.sets.metrics[0].name
        if latest := learner.evaluation.latest():
            name = list(latest)[-1]
            self.score, self.shows_training = f"{name} {metric}={latest[name][metric]:.5g}", False
        elif self.shows_training and (value := learner.training_score()) is not None:
            self.score = f"train {metric}={value:.5g}"
