"""`Progress`, the argument of a callback, and `Checkpoint`, a callback that saves the model."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from fastboost._core.rules import PATH, integer
from fastboost.model.model import Model


@dataclass(frozen=True)
class Progress:
    """The state of a fit, which is passed to each callback after every round.

    A callback returns True to stop the fit, which then keeps the rounds so far.

    Examples
    --------
    >>> import fastboost as fb
    >>> def stop_at_three(progress):
    ...     return progress.round == 3
    >>> fb.FastBoostRegressor(n_estimators=50, callbacks=stop_at_three).fit([[1], [2]], [1, 2]).n_estimators_
    3
    """

    round: int
    """The number of finished rounds, over all sequences of trees in the fit: raced, refitted or continued."""
    elapsed: float
    """Seconds since the fit began."""
    metrics: dict[str, dict[str, float]]
    """The latest metric values, by evaluation set and then by metric. Empty while no rows are evaluated."""
    model: Callable[[], Model]
    """A function that returns the best model so far.

    In the automatic mode, that is the leading candidate at its best round, or the blend once it has been chosen.
    """


class Checkpoint:
    """A callback that periodically saves the model so far. Resume a plain fit with `fit(..., init_model=path)`.

    Parameters
    ----------
    path : str or path
        The file, which is replaced each time.
    every : int, default=100
        Rounds between two saves.

    Examples
    --------
    >>> import fastboost as fb
    >>> saver = fb.Checkpoint("model.fb", every=10)
    >>> _ = fb.FastBoostRegressor(n_estimators=25, callbacks=saver).fit([[1], [2]], [1, 2])
    >>> fb.load("model.fb")
    <fastboost.Model: 20 trees on 1 columns>
    """

    def __init__(self, path: str | os.PathLike[str], every: int = 100) -> None:
        PATH.check("path", path)
        integer(1, 2**31).check("every", every)
        self.path, self.every = path, every

    def __repr__(self) -> str:
        return f"Checkpoint({self.path!r}, every={self.every})"

    def __call__(self, progress: Progress) -> None:
        """Save the model if the number of finished rounds is a multiple of `every`."""
        if progress.round % self.every == 0:
            progress.model().save(self.path)
