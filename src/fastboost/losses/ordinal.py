"""The cumulative-link loss of ordered classes, and the fitting of its cutpoints to given scores."""

import math

import numpy as np

from fastboost import links
from fastboost._kernels import gradients as kernels
from fastboost._kernels import linear
from fastboost.data.target import Target
from fastboost.losses.base import CompiledLoss, Loss
from fastboost.losses.classification import LogLoss

MAX_CLASSES = 200
PRIOR_ROWS = 0.3  # Each class gets so many imagined rows, which keep its cutpoints apart even if it is absent.
MAX_STEPS = 30
CUT_UNIT, MIN_GAP, MAX_CUT = 2.0**-16, 2.0**-12, 400.0  # The kernel can hold no finer, closer or larger cutpoints.


class Ordinal(CompiledLoss):
    """The log loss of ordered classes, such as grades: one score, and a learned cutpoint between neighbours.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostClassifier(n_estimators=20, loss=fb.losses.Ordinal())
    >>> model.fit([[1], [2], [3]] * 9, [1, 2, 3] * 9).predict([[2]])
    array([2])
    """

    name = "ordinal"
    task = "classification"
    metric = "log_loss"
    formula = kernels.Formula.ORDINAL
    has_fading_hessians = True
    max_step = LogLoss.max_step
    negligible_gradient = LogLoss.negligible_gradient
    baseline = Loss.baseline  # It is searched for even without an offset.
    _link: links.OrdinalLink | None = None

    @classmethod
    def of(cls, link: links.OrdinalLink) -> "Ordinal":
        """Return the loss with the cutpoints of `link`."""
        loss = cls()
        loss._link = link
        return loss

    def bind(self, target: Target) -> Loss:
        """Return this loss if it has cutpoints, and else `for_constant`. Two classes get `LogLoss`, which is equal."""
        if not 2 <= target.n_classes <= MAX_CLASSES:
            raise ValueError(
                f'loss="ordinal" needs a y of one column, of up to {MAX_CLASSES} classes: or use a regressor'
            )
        return LogLoss() if target.n_classes == 2 else self if self._link else self.for_constant(target)

    def for_constant(self, target: Target) -> Loss:
        """Return the loss whose cutpoints give a score of 0 the classes' shares of the rows."""
        weights = target.rows.group_totals(target.y[0], target.y[0].astype(np.int32), target.n_classes)[1]
        return self.of(_rounded(_marginal_cuts(weights + 1e-9 * target.rows.total_weight), 1.0))

    def n_outputs(self, target: Target) -> int:
        return 1

    def link(self, target: Target) -> links.OrdinalLink:
        assert self._link is not None
        return self._link

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]]:
        """Return one item, whose `y` is each row's two cutpoints."""
        link = self.link(target)
        by_class = kernels.pack_cuts(np.array([-np.inf, *link.cuts]), np.array([*link.cuts, np.inf]))
        return [(self.formula, link.scale, by_class[target.y[0].astype(np.intp)], 1)]

    def means(self, target: Target, stack: np.ndarray) -> np.ndarray:
        ((_, scale, y, _),) = self.formulas(target)
        return target.rows.means(kernels.losses(self.formula, scale, y, stack[:, 0], target.rows.n_threads))


def fit_link(y: np.ndarray, scores: np.ndarray, weights: np.ndarray, n_classes: int) -> links.OrdinalLink:
    """Return the link that gives the classes `y` the highest likelihood from `scores`, by Newton's method.

    The arrays are (rows,). The result has the same bits on any CPU.
    """
    weights = weights / math.fsum(weights) * np.count_nonzero(weights)
    totals = np.bincount(y, weights, n_classes) + PRIOR_ROWS
    middles = (np.cumsum(totals) - totals / 2) / math.fsum(totals)  # A prior row has the score of its class's rank.
    scores = np.append(scores, np.sort(scores)[(middles * len(scores)).astype(np.intp)])
    y, weights = np.append(y, np.arange(n_classes)), np.append(weights, np.full(n_classes, PRIOR_ROWS))
    centre = math.fsum(weights * scores) / math.fsum(weights)
    likelihood = _Likelihood(y, scores - centre, weights, n_classes)
    start = np.array(_rounded(_marginal_cuts(totals), 1.0).cuts)
    point = np.append(start, 0.0)
    loss = likelihood.loss(point)
    for _ in range(MAX_STEPS):
        gradient, hessian = likelihood.derivatives(point)
        step = linear.solve(hessian, gradient[None])[0]
        trials = (point - step / 2**halvings for halvings in range(20))
        better = next((each for each in trials if likelihood.loss(each) < loss - 1e-6), None)
        if better is None:
            break
        point, loss = better, likelihood.loss(better)
    scale = max(float(point[-1]), 1e-3)
    return _rounded(point[:-1] + scale * centre, scale)


class _Likelihood:
    """The negative log likelihood of some rows, as a function of a *point*: the cutpoints, and then the scale."""

    def __init__(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
        self.y, self.scores, self.weights, self.n_classes = y, scores, weights, n_classes

    def loss(self, point: np.ndarray) -> float:
        if not (np.all(np.diff(point[:-1]) > MIN_GAP) and np.abs(point[:-1]).max() < MAX_CUT):
            return math.inf
        packed = kernels.pack_cuts(np.append(-np.inf, point[:-1]), np.append(point[:-1], np.inf))[self.y]
        return math.fsum(self.weights * kernels.losses(Ordinal.formula, point[-1], packed, self.scores[None])[0])

    def derivatives(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian. Cutpoint k lies between the classes k and k + 1."""
        ends, scores = np.concatenate([[-600], point[:-1], [600]]), self.scores
        over_low, over_high = (links.SIGMOID.transform(point[-1] * scores - ends[self.y + side]) for side in (0, 1))
        low_curve, high_curve = over_low * (1 - over_low), over_high * (1 - over_high)

        def by_class(values: np.ndarray | float) -> np.ndarray:
            return np.bincount(self.y, self.weights * values, self.n_classes)

        gap_slope = 1 / (kernels.exps(np.diff(ends)) - 1)  # This is the slope of log(1 - exp(-gap)) in a class's width.
        gap_gradient, gap_hessian = by_class(1) * gap_slope, by_class(1) * gap_slope * (1 + gap_slope)
        by_cut = (by_class(1 - over_low) + gap_gradient)[1:] - (by_class(over_high) + gap_gradient)[:-1]
        gradient = np.append(by_cut, math.fsum(by_class(scores * (over_low + over_high - 1))))
        hessian, cuts = 1e-6 * np.eye(self.n_classes), np.arange(self.n_classes - 1)
        hessian[cuts, cuts] += (by_class(low_curve) + gap_hessian)[1:] + (by_class(high_curve) + gap_hessian)[:-1]
        hessian[cuts[1:], cuts[:-1]] = hessian[cuts[:-1], cuts[1:]] = -gap_hessian[1:-1]
        hessian[-1, :-1] = hessian[:-1, -1] = -by_class(scores * low_curve)[1:] - by_class(scores * high_curve)[:-1]
        hessian[-1, -1] += math.fsum(by_class(scores**2 * (low_curve + high_curve)))
        return gradient, hessian


def _marginal_cuts(weights: np.ndarray) -> np.ndarray:
    """Return the cutpoints at which a score of 0 gives each class its share of `weights`."""
    return kernels.logs(np.cumsum(weights)[:-1] / np.cumsum(weights[::-1])[::-1][1:])


def _rounded(cuts: np.ndarray, scale: float) -> links.OrdinalLink:
    """Return the link with `cuts` as the kernel holds them, and at least twice `MIN_GAP` apart."""
    apart = 2 * MIN_GAP * np.arange(len(cuts))
    cuts = np.maximum.accumulate(np.round(cuts.clip(-MAX_CUT, MAX_CUT) / CUT_UNIT) * CUT_UNIT - apart) + apart
    return links.OrdinalLink(tuple(cuts.tolist()), scale)
