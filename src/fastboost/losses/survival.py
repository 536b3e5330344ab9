"""Survival losses, for right-censored durations.

`y[0]` is each row's duration, and `y[1]` is 1 if the duration ended in the event and 0 if it was censored. With
late entry, `y[2]` is the time after which a row was at risk. The raw score is a risk: the higher, the sooner the event.
"""

import math
from functools import partial
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from fastboost import links
from fastboost._core.rows import WeightedRows
from fastboost._core.rules import NONE, POSITIVE
from fastboost._kernels import gradients as kernels
from fastboost._kernels.round import survival
from fastboost.data.target import Target
from fastboost.losses.base import Loss

MAX_CURVE_STEPS = 10_000  # A model's hazard curve is thinned to this many steps.
LOGISTIC_SPREAD = math.pi / math.sqrt(3)  # This is the standard deviation of a logistic distribution of scale 1.


class Timeline:
    """The rows of all workers sorted by duration, for sums over risk sets.

    Every worker holds all of it, because a risk set spans the workers. `durations`, `events` and `weights` are in
    sorted order, and `starts` has the start of each run of equal durations, then the end of the last. `firsts` is the
    first run in which each row is at risk: the one after its time in `entries`, or its own if that is sooner.
    """

    _known: ClassVar["WeakKeyDictionary[Target, Timeline]"] = WeakKeyDictionary()

    def __init__(self, target: Target, durations: np.ndarray, entries: np.ndarray | None) -> None:
        rows, self.layout = target.rows, target.rows.layout
        durations = self.layout.join(durations)
        self.order = np.argsort(durations, kind="stable")
        self.own = np.argsort(self.order)[self.layout.numbers]  # Each local row has this sorted position.
        self.durations, self.events = durations[self.order], self.arrange(target.y[1])
        self.weights = np.ones(len(durations)) if rows.weights is None else self.arrange(rows.weights)
        # Each row stands for so many tied rows.
        self.counts = self.weights if rows.repeats else (self.weights > 0) * 1.0
        self.starts = np.flatnonzero(np.diff(self.durations, prepend=-np.inf, append=np.inf))
        self.runs = np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))
        self.firsts = np.zeros(len(durations), np.int64)
        if entries is not None:
            after = self.durations[self.starts[:-1]].searchsorted(self.arrange(entries), "right")
            self.firsts = np.where(self.arrange(target.y[2]) > 0, np.minimum(after, self.runs), 0)

    @classmethod
    def of(cls, target: Target) -> "Timeline":
        """Return the cached `Timeline` of `target`, creating it on first use."""
        if target not in cls._known:
            cls._known[target] = cls(target, target.y[0], target.entries)
        return cls._known[target]

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """All-gather `values`, which has an entry per local row, and return all rows' entries sorted by duration."""
        return self.layout.join(values).take(self.order)

    def partial_likelihood(self, risks: np.ndarray, *, wants_loss: bool) -> tuple[np.ndarray, float]:
        """Return each local row's expected number of events, and Cox's negative log partial likelihood of all rows.

        `risks` is the local rows' raw scores. The second result is valid only if `wants_loss`.
        """
        scores, starts = self._centred(risks)[0], self.starts
        expected, loss = survival.cox(scores, self.events, self.weights, self.counts, starts, self.firsts, wants_loss)
        return expected.take(self.own), loss

    def concordance(self, risks: np.ndarray) -> float:
        """Return Harrell's C-index: the weighted share of comparable pairs whose earlier event has the higher risk.

        `risks` are the raw scores of this worker's rows. Raise `ValueError` if no pair is comparable.
        """
        ranks = np.unique(self.arrange(risks), return_inverse=True)[1].astype(np.int64)
        entrants = self.firsts.argsort(kind="stable")[np.count_nonzero(self.firsts == 0) :]
        right, pairs = survival.concordant_pairs(ranks, self.events, self.weights, self.starts, self.firsts, entrants)
        if not pairs > 0:
            raise ValueError("concordance needs an event that another row outlasts, and these rows have none")
        return right / pairs

    def hazard_curve(self, risks: np.ndarray) -> np.ndarray:
        """Return Breslow's estimate of the baseline hazard, given the local rows' raw scores `risks`.

        The result is (2, steps): the distinct event times, and the log cumulative hazard at each for a risk of 0.
        """
        scores, highest = self._centred(risks)
        at_risk, ended = self.at_risk(self.weights * kernels.exps(scores)), self.ended()
        steps = np.flatnonzero(ended)
        log_hazards = kernels.logs(np.cumsum(ended[steps] / at_risk[steps])) - highest
        curve = np.array([self.durations[self.starts[steps]], log_hazards])
        return curve[:, np.linspace(0, len(steps) - 1, min(len(steps), MAX_CURVE_STEPS)).round().astype(int)]

    def at_risk(self, amounts: np.ndarray) -> np.ndarray:
        """Return, for each run, the sum of the sorted rows' `amounts` over the rows that are at risk in it."""
        lasting = np.cumsum(amounts[::-1])[::-1][self.starts[:-1]]
        if not self.firsts.any():
            return lasting
        not_entered = np.cumsum(np.bincount(self.firsts, amounts, len(self.starts))[::-1])[::-1][1:]
        # Rounding must not take a risk set below the run's own rows.
        return np.maximum(lasting - not_entered, np.bincount(self.runs, amounts))

    def ended(self) -> np.ndarray:
        """Return the weight of the events in each run."""
        return np.bincount(self.runs, self.weights * self.events)

    def _centred(self, risks: np.ndarray) -> tuple[np.ndarray, float]:
        """Return all rows' risks by duration, less their maximum so that `exp` cannot overflow; and that maximum."""
        scores = self.arrange(risks)
        return np.maximum(scores - (highest := scores.max()), -300), highest


class SurvivalLoss(Loss):
    """Base of the losses on censored durations, whose one raw score is a risk."""

    task = "survival"
    max_step = 2.0

    def bind(self, target: Target) -> Loss:
        if n_negative := target.rows.count_where(target.y[0] < 0):
            raise ValueError(f"y has {n_negative:,} negative durations: count each from its row's start")
        if not target.rows.total(target.y[1]):
            raise ValueError("event is false in every row, so there is nothing to learn from: true means it happened")
        return self

    def n_outputs(self, target: Target) -> int:
        return 1

    def link(self, target: Target) -> links.Link:
        return links.LINKS[self.name]

    def hazard_curve(self, target: Target, raw: np.ndarray) -> np.ndarray:
        """Estimate the baseline hazard curve, (2, steps), for the model's `SurvivalLink`, from the final scores."""
        raise NotImplementedError


class Cox(SurvivalLoss):
    """Cox's partial likelihood, with Efron's rule for tied durations. A score is the log of a hazard ratio.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostSurvival(n_estimators=5, loss=fb.losses.Cox())
    >>> model.fit([[1], [2]], [1, 2], event=[True, False]).predict([[1]]).shape
    (1,)
    """

    name = metric = "cox"

    def baseline(self, target: Target) -> np.ndarray:
        """Return zero, since only differences between scores count."""
        return np.zeros(1)

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the gradients, and as each row's Hessian its expected number of events, which is an upper bound."""
        expected, _ = Timeline.of(target).partial_likelihood(raw[0], wants_loss=False)
        np.subtract(expected, target.y[1], out=gradients[0])
        if hessians is not None:
            hessians[0] = expected

    def mean(self, target: Target, raw: np.ndarray) -> float:
        """Return the negative log partial likelihood, divided by the total weight of the rows."""
        return Timeline.of(target).partial_likelihood(raw[0], wants_loss=True)[1] / target.rows.total_weight

    def hazard_curve(self, target: Target, raw: np.ndarray) -> np.ndarray:
        """Return Breslow's log cumulative baseline hazard as a function of duration, (2, steps)."""
        return Timeline.of(target).hazard_curve(raw[0])


class AcceleratedFailureTime(SurvivalLoss):
    """The log-logistic accelerated failure time (AFT) loss.

    The log of a duration has a logistic distribution centred on minus the score, so `exp(-score)` is the median
    duration.

    Parameters
    ----------
    scale : float, optional
        The scale of the logistic distribution. The default matches the standard deviation of the events' log durations.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostSurvival(n_estimators=5, loss=fb.losses.AcceleratedFailureTime(scale=0.5))
    >>> model.fit([[1], [2]], [1, 2], event=[True, False]).predict([[1]]).shape
    (1,)
    """

    name = metric = "aft"
    _shortest = 1e-300  # It replaces a duration of 0, which has no logarithm.

    def __init__(self, scale: float | None = None) -> None:
        (POSITIVE | NONE).check("scale", scale)
        self.scale = scale

    def bind(self, target: Target) -> Loss:
        """Check `target`, and return a copy of this loss whose `scale`, unless it was set, is estimated from the data.

        The copy treats a duration of 0 as half the shortest positive duration.
        """
        super().bind(target)
        durations, rows, bound = target.y[0], target.rows, AcceleratedFailureTime(self.scale)
        weights = rows.dense_weights
        shortest = rows.comm.min(durations[(durations > 0) & (weights > 0)].min(initial=np.inf))
        bound._shortest = shortest / 2 if shortest < np.inf else 1.0
        events, logs = rows.weighted(weights * target.y[1]), bound._logs(target)
        if target.entries is not None:  # Early events are mostly unobserved, so weigh the times by the hazard curve.
            times, log_hazards = np.ascontiguousarray(Timeline.of(target).hazard_curve(np.zeros(rows.count)))
            events = WeightedRows.of(len(times), -np.diff(kernels.exps(-kernels.exps(log_hazards)), prepend=1))
            logs = kernels.logs(np.maximum(times, bound._shortest))
        bound.scale = self.scale or max(math.sqrt(events.mean((logs - events.mean(logs)) ** 2)) / LOGISTIC_SPREAD, 0.05)
        return bound

    def arguments(self) -> dict[str, float]:
        return {"scale": float(self.scale)} if self.scale else {}

    def first_guess(self, target: Target) -> np.ndarray:
        """Return minus the mean log duration, ignoring censoring."""
        return np.array([-target.rows.mean(self._logs(target))])

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]] | None:
        if target.entries is not None:
            return None  # Late entry needs two calls of the kernel.
        return [(kernels.Formula.LOG_LOGISTIC, self.scale or 1.0, self._signed(target), 1)]

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        """Write the gradients. A late entrant's loss is less that of surviving until its entry, which is given.

        Its Hessian is left as it is, an upper bound, since the true one may be negative.
        """
        formula, scale, n_threads = kernels.Formula.LOG_LOGISTIC, self.scale or 1.0, target.rows.n_threads
        kernels.fill_gradients(formula, scale, self._signed(target), raw, gradients, hessians, n_threads)
        if target.entries is not None:
            given = np.empty_like(gradients)
            kernels.fill_gradients(formula, scale, -target.entries, raw, given, None, n_threads)
            gradients -= np.where(target.entries > 0, given, 0)

    def mean(self, target: Target, raw: np.ndarray) -> float:
        return float(self.means(target, np.ascontiguousarray(raw)[None])[0])

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        """Return the mean negative log likelihood of each set of raw scores in `stack`, up to a constant."""
        losses_at = partial(kernels.losses, kernels.Formula.LOG_LOGISTIC, self.scale or 1.0)
        losses = losses_at(self._signed(target), stack[:, 0], target.rows.n_threads)
        if target.entries is not None:
            losses -= np.where(target.entries > 0, losses_at(-target.entries, stack[:, 0], target.rows.n_threads), 0)
        return target.rows.means(losses)

    def hazard_curve(self, target: Target, raw: np.ndarray) -> np.ndarray:
        """Return the log cumulative hazard, (2, steps), as a function of the residual: log duration plus raw score.

        The estimate is non-parametric, so survival curves do not assume that the residuals are logistic.
        """
        entries = None if target.entries is None else kernels.logs(target.entries) + raw[0]
        return Timeline(target, self._logs(target) + raw[0], entries).hazard_curve(np.zeros(target.rows.count))

    def _signed(self, target: Target) -> np.ndarray:
        """Return the kernel's `y`: the durations, negated where they are censored."""
        return np.maximum(target.y[0], self._shortest) * (2 * target.y[1] - 1)

    def _logs(self, target: Target) -> np.ndarray:
        return kernels.logs(np.maximum(target.y[0], self._shortest))
