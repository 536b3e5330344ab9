"""What watches a fit from outside: its callbacks and its progress bar."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboost._core.options import Options
from fastboost._core.rules import is_auto
from fastboost.boosting.callbacks import Progress
from fastboost.boosting.stopping import Clock
from fastboost.boosting.trainer import Trainer
from fastboost.model.model import Model

SILENT_SECONDS = 2.0


class Monitor:
    """Tells the callbacks and the progress bar of every round of one fit. Use it as a context."""

    def __init__(self, options: Options, clock: Clock) -> None:
        given = options.callbacks
        self.callbacks = [given] if callable(given) else [] if given is None else list(given)
        self.clock, self.counts_rounds = clock, options.is_set("n_estimators")
        self.bar = _open_bar(options) if clock.comm.rank == 0 else None
        self.n_rounds = 0  # that the callbacks have heard of
        self.status, self.lock = "", threading.Lock()

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            if not exception[0] and not self.counts_rounds:
                self.bar.update(self.bar.total - self.bar.n)
            self.bar.set_postfix_str(self.status, refresh=False)
            self.bar.close()

    def call_back(self, trainer: Trainer, model: Callable[[], Model]) -> None:
        """Tell the callbacks of a trainer's newest round."""
        self.n_rounds += 1
        comm, progress = (
            self.clock.comm,
            Progress(self.n_rounds, self.clock.elapsed, trainer.evaluation.latest(), model),
        )
        answers = [callback(progress) for callback in self.callbacks] if comm.rank == 0 else []
        self.clock.is_stopped |= bool(comm.max(any(answer is True or answer is np.True_ for answer in answers)))

    def show(self, trainer: Trainer, done: Callable[[], float]) -> None:
        """Move the progress bar, from any thread. `done` is the share of an automatic fit that is done, roughly."""
        if self.bar is not None:
            with self.lock:
                is_drawn = self.bar.update(max((trainer.n_rounds if self.counts_rounds else done()) - self.bar.n, 0))
                if is_drawn or trainer.is_finished:
                    self.status = self._status(trainer) or self.status
                    self.bar.set_postfix_str(self.status, refresh=bool(is_drawn))

    def _status(self, trainer: Trainer) -> str:
        evaluation, booster = trainer.evaluation, trainer.boosters[0]
        metric = evaluation.metrics[0]
        if evaluation.sets:
            return f"{list(evaluation.sets)[-1]} {metric.name}={evaluation.latest_value:.5g}"
        if self.status.startswith("validation") or self.clock.comm.size > 1:  # one worker cannot sum over all alone
            return ""
        try:
            return f"train {metric.name}={metric.score(booster.target, booster.scores()):.5g}"
        except NotImplementedError:  # a user's loss with gradients alone
            return ""


def _open_bar(options: Options) -> Any:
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
