"""`FastBoostSurvival`, the estimator for survival analysis."""

from typing import Any, ClassVar, Self

import numpy as np

from fastboost._core.lazy import computed
from fastboost._core.rows import WeightedRows
from fastboost.data.arguments import RowValues, as_numbers, check_index_order
from fastboost.data.read.tables import Batch
from fastboost.data.target import survival_target
from fastboost.estimators.base import BaseFastBoost
from fastboost.estimators.parameters import public_estimator
from fastboost.losses.survival import Timeline


@public_estimator
class FastBoostSurvival(BaseFastBoost):
    """Gradient-boosted trees for survival analysis of right-censored durations.

    `predict` returns a risk score: the higher it is, the sooner the event. `loss` is "cox", the default, or "aft".

    Examples
    --------
    >>> import fastboost as fb
    >>> X, months, has_left = [[1], [2], [3], [4]], [30, 24, 5, 2], [False, True, True, True]
    >>> model = fb.FastBoostSurvival(n_estimators=20).fit(X, months, event=has_left)
    >>> model.score(X, months, event=has_left), model.predict_survival(X, [6, 12, 18]).shape
    (1.0, (4, 3))
    """

    _task = "survival"
    __metadata_request__fit: ClassVar = {"event": True, "entry": True}
    __metadata_request__score: ClassVar = {"sample_weight": True, "event": True, "entry": True}

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        event: Any = None,
        entry: Any = None,
        groups: Any = None,
        time: Any = None,
        offset: Any = None,
        eval_set: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Fit the model to the durations `y`, of which those with a false `event` are censored.

        Parameters
        ----------
        {X}
        y : array
            Each row's duration, from 0 up; or scikit-survival's structured array of events and durations.
        {sample_weight}
        event : array
            True where the duration ended in the event, and false where it was censored. Omit it for a structured `y`.
        entry : array, optional
            For late entry, the time at which each row came under observation, on the same clock as `y`. A row is at
            risk only after it.
        {groups}
        time : array, optional
            Each row's calendar time, which is not its duration. Validation holds out the latest rows.
        {offset}
        eval_set : list, optional
            Tuples of (X, y, event) or of (X, structured y), dicts of these arguments, or Datasets. Early stopping
            watches the last.
        {init_model}

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(Batch(X, y, sample_weight, offset, None, groups, time, event, entry), eval_set, init_model)

    def predict_survival(self, X: Any, times: Any, *, offset: Any = None) -> np.ndarray:
        """Predict each row's survival function: the probability that its event comes after each of `times`.

        Parameters
        ----------
        {new_X}
        times : array
            Durations, in the units of `y`. A curve stays level after the last event that training saw.
        {offset}

        Returns
        -------
        ndarray
            (rows, times).
        """
        return self._model().predict_survival(X, times, offset=offset, n_jobs=self.n_jobs)

    def score(
        self, X: Any, y: Any, event: Any = None, sample_weight: Any = None, *, offset: Any = None, entry: Any = None
    ) -> float:
        """Return the concordance index: the share of comparable pairs in which the sooner event has the higher risk."""
        check_index_order(X, y=y, event=event, entry=entry, sample_weight=sample_weight)
        risks, y, event, entry, weights = computed(self.predict(X, offset=offset), y, event, entry, sample_weight)
        values = RowValues.read(Batch(None, y, weights, event=event, entry=entry), len(risks))
        if values.event is None or len(values.y) > 1:
            raise ValueError("score needs a y of one column of durations, and event; or a structured y with both")
        target = survival_target(as_numbers(values.y, "y"), values, WeightedRows.of(len(risks), values.weights), "y")
        return Timeline.of(target).concordance(risks)
