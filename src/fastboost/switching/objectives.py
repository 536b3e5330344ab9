"""The rivals' objectives as losses of ours, and those few that only they have."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastboost._kernels import gradients as kernels
from fastboost.data.target import Target
from fastboost.links import LINKS, Link
from fastboost.losses.base import Loss, require
from fastboost.losses.classification import LogLoss
from fastboost.losses.ranking import LambdaRank, Pairwise
from fastboost.switching.rows import weighted

MAX_STEP = 30.0  # The rivals bound no step unasked. This bound only keeps an exponential link from overflowing.
Derivatives = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | float]]


@dataclass(frozen=True, eq=False)
class Objective:
    """A rival's objective, bound to its `target`. Its Hessians are `curvature` times those of `loss`."""

    name: str
    loss: Loss
    link_name: str
    target: Target
    curvature: float = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.loss, Pairwise) and not self.target.queries:
            raise ValueError(f"the objective {self.name} needs the queries: pass group")
        if len(self.target.y) > 1 and isinstance(self.loss, Pairwise | Softmax):
            raise ValueError(f"the objective {self.name} needs one column of labels")
        self.loss.bind(self.target)
        if self.loss.max_step < np.inf:
            vars(self.loss)["max_step"] = MAX_STEP

    @property
    def link(self) -> Link:
        """What turns raw scores into predictions."""
        return LINKS[self.link_name]

    @property
    def n_outputs(self) -> int:
        """The number of raw scores of a row."""
        return self.loss.n_outputs(self.target)


class Softmax(LogLoss):
    """The log loss with a score for each class, even of two, and with Hessians that are `factor` times p (1 - p)."""

    def __init__(self, n_classes: int, factor: float) -> None:
        if n_classes < 2:
            raise ValueError("num_class must be given, and above 1, for a multiclass objective")
        self.n_classes, self.factor = n_classes, factor

    def bind(self, target: Target) -> Loss:
        require(target, np.isin(target.y, np.arange(self.n_classes)), "multiclass", f"from 0 to {self.n_classes - 1}")
        return self

    def n_outputs(self, target: Target) -> int:
        return self.n_classes

    def baseline(self, target: Target) -> np.ndarray:
        _, weights = target.rows.group_totals(target.y[0], target.y[0].astype(np.int32), self.n_classes)
        return kernels.logs(np.maximum(weights / target.rows.total_weight, 1e-15))

    def formulas(self, target: Target) -> list[tuple[int, float, np.ndarray, int]]:
        return [(kernels.Formula.SOFTMAX, self.factor, target.y[0], self.n_classes)]


class TopRanks(LambdaRank):
    """LambdaRank for the pairs that have a row in the top `depth` ranks."""

    def __init__(self, depth: int) -> None:
        if not 0 < depth < 2**31:
            raise ValueError(f"the number of top ranks to pair must be positive; got {depth}")
        self.depth = depth  # type: ignore[misc]


class Formula(Loss):
    """A loss whose `derivatives` of the labels and the raw scores are computed by NumPy. Its baseline is `start`."""

    def __init__(self, derivatives: Derivatives, start: Callable[[Target], np.ndarray] | None = None) -> None:
        self.derivatives, self.start = derivatives, start

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        gradients[...], curvatures = self.derivatives(target.y, raw)
        if hessians is not None:
            hessians[...] = curvatures

    def baseline(self, target: Target) -> np.ndarray:
        """Return `start`, or else one Newton step from 0."""
        if self.start:
            return self.start(target)
        gradients, hessians = np.empty((2, *target.y.shape))
        self.fill(target, np.zeros_like(target.y), gradients, hessians)
        return -target.means(gradients) / target.means(hessians)


class Given(Loss):
    """Stands for a user's objective, whose derivatives are set before each round. Weights are the user's business."""

    def __init__(self, n_outputs: int) -> None:
        self.count, self.pair = n_outputs, (np.empty(0), np.empty(0))

    def n_outputs(self, target: Target) -> int:
        return self.count

    def fill(self, target: Target, raw: np.ndarray, gradients: np.ndarray, hessians: np.ndarray | None) -> None:
        gradients[...] = self.pair[0]
        if hessians is not None:
            hessians[...] = self.pair[1].clip(0)  # Histograms hold no negative Hessian.


def with_positive_weight(target: Target, factor: float, negative_factor: float = 1.0) -> Target:
    """Return `target` with the weights of the rows whose label is 1 multiplied by `factor`."""
    if factor == negative_factor == 1:
        return target
    if not 0 < factor < np.inf or len(target.y) > 1:
        raise ValueError(f"scale_pos_weight must be positive, and needs one column of labels; got {factor}")
    return weighted(target, target.rows.dense_weights * np.where(target.y[0] == 1, factor, negative_factor))


def with_gains(target: Target, gains: np.ndarray) -> Target:
    """Return `target` with the grades whose gains, 2^grade - 1, are `gains`: (1, rows)."""
    return replace(target, y=kernels.logs(1 + gains[0].clip(0))[None] / np.log(2))
