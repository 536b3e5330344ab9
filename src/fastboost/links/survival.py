"""Links of survival models. They predict the raw score, which is a risk, and can also give survival curves."""

from abc import abstractmethod

import numpy as np

from fastboost.links.regression import IdentityLink


class SurvivalLink(IdentityLink):
    """Base of the links whose one score is a risk: the higher it is, the sooner the event.

    A fitted model stores a *hazard curve* of shape (2, steps): rising positions, and the log cumulative hazard from
    each position on. Each subclass defines what a position is.
    """

    n_outputs = 1
    c_meaning = "the same: a risk, higher for a sooner event"

    def survival(self, curve: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return each row's probability of having no event up to each of `times`, with shape (rows, times).

        `curve` is the model's baseline hazard curve, (2, steps), and `risks` is the raw scores, (rows,).
        """
        with np.errstate(divide="ignore", over="ignore"):
            return np.exp(-np.exp(self.log_hazards(curve, risks[:, None], times)))

    @abstractmethod
    def log_hazards(self, curve: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return each row's log cumulative hazard at the durations `times`, as (rows, times).

        `curve` is the model's baseline hazard curve, (2, steps), and `risks` is the raw scores, (rows, 1).
        """


class CoxLink(SurvivalLink):
    """Cox's proportional hazards: a row's raw score adds to the log baseline hazard, a function of duration."""

    name = "cox"

    def log_hazards(self, curve: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
        return _evaluate_curve(curve, times) + risks


class AftLink(SurvivalLink):
    """Accelerated failure time: the log cumulative hazard is a function of log duration plus the raw score."""

    name = "aft"

    def log_hazards(self, curve: np.ndarray, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
        return _evaluate_curve(curve, np.log(times) + risks)


def _evaluate_curve(curve: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the log cumulative hazard at each of `positions`, or -inf before the first step of `curve`.

    `curve` is a step function, (2, steps): ascending positions, and the log cumulative hazard from each on. A position
    is a duration under Cox, and a log duration plus the row's raw score under AFT.
    """
    return np.append(-np.inf, curve[1])[curve[0].searchsorted(positions, "right")]
