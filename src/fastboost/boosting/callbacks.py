"""What watches a fit, and may stop it."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastboost._comm import Communicator
from fastboost._params import PATH, Options, integer, is_auto, is_sequence
from fastboost.model.model import Model

SILENT_SECONDS = 2.0


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each round. It returns True to stop the fit, which keeps the rounds so far."""

    round: int
    """How many rounds are finished; in the automatic mode, over all of its sequences."""
    elapsed: float
    """Seconds since the fit began."""
    metrics: dict[str, dict[str, float]]
    """The latest values, by evaluation set and then by metric."""
    model: Callable[[], Model]
    """Call it for the model of the rounds so far."""


class Checkpoint:
    """A callback that saves the model so far, every so many rounds. `fit(..., init_model=path)` goes on from it."""

    def __init__(self, path: str | os.PathLike[str], every: int = 100) -> None:
        PATH.check("path", path)
        integer(1, 2**31).check("every", every)
        self.path, self.every = path, every

    def __call__(self, progress: Progress) -> None:
        """Save, if it is time."""
        if progress.round % self.every == 0:
            progress.model().save(self.path)


class Monitor:
    """One fit's clock, callbacks and progress bar. Use it as a context."""

    def __init__(self, options: Options, comm: Communicator, started: float) -> None:
        given = options.callbacks
        self.callbacks = list(given) if is_sequence(given) else [] if given is None else [given]
        self.budget, self.comm, self.started = options.time_budget, comm, started
        self.was_stopped = False
        self.bar = _open_bar(options) if comm.rank == 0 else None

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

    @property
    def elapsed(self) -> float:
        """Seconds since the fit began."""
        return time.monotonic() - self.started

    def has_used(self, share: float) -> bool:
        """Whether that share of the time budget is gone, or a callback has stopped the fit."""
        return self.was_stopped or (self.budget is not None and self.comm.max(self.elapsed) > share * self.budget)

    def report(
        self, n_rounds: int, metrics: Callable[[], dict[str, dict[str, float]]], model: Callable[[], Model]
    ) -> None:
        """Tell the callbacks of a finished round."""
        if self.callbacks:
            progress = Progress(n_rounds, self.elapsed, metrics(), model)
            answers = [callback(progress) for callback in self.callbacks] if self.comm.rank == 0 else []
            self.was_stopped |= bool(self.comm.max(any(answers)))

    def show(self, done: float, total: float, status: Callable[[], str]) -> None:
        """Move the progress bar. The status is asked for only when it is drawn."""
        if self.bar is not None:
            self.bar.total = total
            if self.bar.update(max(done - self.bar.n, 0)) or done == total:
                self.bar.set_postfix_str(status(), refresh=self.bar.last_print_t >= self.bar.start_t + self.bar.delay)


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
