"""Gradient descent and Newton's method on the squared error of a linear model.

The loss is a quadratic in the p coefficients. One QR factorisation of the n rows, in O(np²), reduces it to a form in
which each gradient step costs O(p²).
"""

from dataclasses import dataclass

import numpy as np

MAX_REMAINING_STEPS = 1e4  # A descent has stalled if the minimum is more steps of the tolerance away than this.


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A least-squares loss in reduced form: loss(θ) = |root @ θ - goal|² / 2, where `root` is (at most p + 1, p)."""

    root: np.ndarray
    goal: np.ndarray

    @classmethod
    def of(cls, design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> "Quadratic":
        """Reduce Σ weight (design @ θ - y)² / 2. A QR factorisation keeps the precision that forming XᵀX would lose."""
        weighted = np.column_stack([design, y]) * np.sqrt(weights)[:, None]
        triangle = np.asarray(np.linalg.qr(weighted, mode="r"))
        return cls(triangle[:, :-1], triangle[:, -1])

    def stable_rate(self) -> float:
        """Return the learning rate below which gradient descent converges: 2 / the Hessian's largest eigenvalue."""
        steepest = np.linalg.norm(self.root, 2) ** 2
        return 2 / steepest if steepest else np.inf

    def newton_step(self, errors: np.ndarray) -> np.ndarray:
        """Return the step to subtract from θ to reach the minimum, given `errors` = root @ θ - goal.

        The columns are normalised first, so that a difference of scale is not mistaken for collinearity.
        """
        lengths = np.linalg.norm(self.root, axis=0)
        lengths[lengths == 0] = 1
        return np.linalg.lstsq(self.root / lengths, errors, rcond=1e-12)[0] / lengths


def descend(
    loss: Quadratic, rate: float | None, tol: float, max_iter: int, *, ends_at_minimum: bool = False
) -> tuple[dict[str, np.ndarray], bool]:
    """Minimise `loss` from θ = 0, by gradient descent at learning rate `rate`, or by Newton's method if it is None.

    Return the history and whether the descent converged, which is when no component of a step exceeds `tol`. The
    history has the arrays "theta", "loss", "gradient" and "step". Entry i holds θ after i steps, and the loss, gradient
    and next step at that θ. The last entry's step is not taken. With `ends_at_minimum`, a descent that would
    end far from the minimum takes a Newton step last.
    """
    theta = np.zeros(loss.root.shape[1])
    entries = []
    for count in range(max_iter + 1):
        errors = loss.root @ theta - loss.goal
        gradient = errors @ loss.root
        step = rate * gradient if rate is not None else loss.newton_step(errors) if count == 0 else 0 * gradient
        is_ending = ends_at_minimum and rate and (count == max_iter - 1 or np.abs(step).max() <= tol)
        if is_ending and np.abs(remaining := loss.newton_step(errors)).max() > MAX_REMAINING_STEPS * tol:
            step, rate = remaining, 0.0
        entries.append((theta, errors @ errors / 2, gradient, step))
        converged = np.abs(step).max() <= tol and (rate is not None or count > 0)
        if converged:
            break
        theta = theta - step
    names = ("theta", "loss", "gradient", "step")
    return dict(zip(names, map(np.array, zip(*entries, strict=True)), strict=True)), bool(converged)
