"""What watches a fit from outside: its callbacks and its progress bar."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost._core.options import Options
from fastboost._core.rules import is_auto
from fastboost.boosting.callbacks import Progress
from fastboost.boosting.clock import Clock
from fastboost.boosting.learner import Learner
from fastboost.model.model import Model
from fastboost.model.model_data import ModelData

SILENT_SECONDS = 2.0  # before a bar that the user did not ask for appears
RACE_SHARE_OF_BAR = 0.65  # the refit has the rest
TYPICAL_ROUNDS = 300  # of one learner, for guessing how far a race has come

LazyModel = Callable[[], ModelData]


@dataclass(frozen=True)
class PhaseStatus:
    """How the running phase of a fit describes its state to the callbacks and the progress bar."""

    snapshot: Callable[[], LazyModel]  # notes the state cheaply; its model is built only if a callback asks for it
    share_done: Callable[[], float]  # of the whole fit, roughly
    training_score: Callable[[], str] | None = None  # the bar's text where no rows are evaluated
    rounds_before: int = 0  # of a model that this fit continues


def share_raced(n_rounds: int, n_learners: int) -> float:
    """Guess the share of a fit that is done once `n_learners` have raced for `n_rounds` in all. It never reaches 1."""
    return RACE_SHARE_OF_BAR * n_rounds / (n_rounds + TYPICAL_ROUNDS * n_learners)


def share_refitted(n_rounds: int, max_rounds: int) -> float:
    """Return the share of a fit that is done once its refit has run `n_rounds` of `max_rounds`."""
    return RACE_SHARE_OF_BAR + (1 - RACE_SHARE_OF_BAR) * n_rounds / max_rounds


class Monitor:
    """Tells one fit's callbacks and progress bar of its rounds. Use it as a context manager, which closes the bar."""

    def __init__(self, options: Options, clock: Clock) -> None:
        given = options.callbacks
        self.callbacks = [given] if callable(given) else [] if given is None else list(given)
        self.clock = clock
        self._bar = _open_bar(options) if clock.comm.rank == 0 else None
        self._counts_rounds = options.is_set("n_estimators")  # else the bar shows a share
        self._n_reported = 0  # rounds that the callbacks have heard of
        self._status, self._lock = "", threading.Lock()

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            if not exception[0] and not self._counts_rounds:
                self._bar.update(self._bar.total - self._bar.n)
            self._bar.set_postfix_str(self._status, refresh=False)
            self._bar.close()

    def call_back(self, learner: Learner, status: PhaseStatus) -> None:
        """Tell the callbacks of a learner's newest round, and stop the fit on every worker if one returns True.

        Every worker must call this, but only the first runs the callbacks. Other truthy results do not stop the fit.
        """
        self._n_reported += 1
        comm, model, number = self.clock.comm, status.snapshot(), status.rounds_before + self._n_reported
        progress = Progress(number, self.clock.elapsed, learner.evaluation.latest(), lambda: Model(model()))
        answers = [callback(progress) for callback in self.callbacks] if comm.rank == 0 else []
        if comm.max(any(answer is True or answer is np.True_ for answer in answers)):
            self.clock.stop()

    def show(self, learner: Learner, status: PhaseStatus) -> None:
        """Move the progress bar after some rounds of `learner`. Any thread may call this."""
        if self._bar is None:
            return
        with self._lock:
            position = learner.n_rounds if self._counts_rounds else status.share_done()
            is_drawn = self._bar.update(max(position - self._bar.n, 0))
            if is_drawn or learner.is_finished:
                fallback = status.training_score or (lambda: self._status)
                self._status = _validation_score(learner) or fallback()
                self._bar.set_postfix_str(self._status, refresh=bool(is_drawn))


def _validation_score(learner: Learner) -> str:
    """Return the latest value of the first metric on the last set, as text; "" if no rows are evaluated."""
    if not learner.n_rounds or not (latest := learner.evaluation.latest()):
        return ""
    name, metric = list(latest)[-1], learner.evaluation.sets.metrics[0].name
    return f"{name} {metric}={latest[name][metric]:.5g}"


def _open_bar(options: Options) -> Any:
    """Return a tqdm bar if `verbose` asks for one, or is "auto" in a terminal or notebook; else None."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (is_watched if is_auto(options.verbose) else options.verbose):
        return None
    from tqdm import tqdm

    by_round = options.is_set("n_estimators")
    return tqdm(
        desc="fastboost",
        unit="round",
        total=options.n_estimators if by_round else 1,
        delay=SILENT_SECONDS if is_auto(options.verbose) else 0,
        bar_format=None if by_round else "{l_bar}{bar}| [{elapsed}{postfix}]",
        miniters=0,
    )
