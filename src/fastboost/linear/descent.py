"""Gradient descent and Newton's method on the squared error of a linear model.

The loss is a quadratic in the coefficients. It is found once, in O(np²), and each step then costs O(p²).
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Quadratic:
    """loss(θ) = |root @ θ - goal|² / 2, where `root` has at most p + 1 rows."""

    root: np.ndarray
    goal: np.ndarray

    @classmethod
    def of(cls, design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> "Quadratic":
        """For the loss Σ weight (design @ θ - y)² / 2. QR keeps the precision that XᵀX would lose."""
        weighted = np.column_stack([design, y]) * np.sqrt(weights)[:, None]
        triangle = np.asarray(np.linalg.qr(weighted, mode="r"))
        return cls(triangle[:, :-1], triangle[:, -1])

    def stable_rate(self) -> float:
        """Descent converges at any rate below this: 2 over the greatest curvature."""
        steepest = np.linalg.norm(self.root, 2) ** 2
        return 2 / steepest if steepest else np.inf

    def newton_step(self, errors: np.ndarray) -> np.ndarray:
        """The step to the minimum. Columns are scaled alike first, so that only true collinearity counts as such."""
        lengths = np.linalg.norm(self.root, axis=0)
        lengths[lengths == 0] = 1
        return np.linalg.lstsq(self.root / lengths, errors, rcond=1e-12)[0] / lengths


def descend(loss: Quadratic, rate: float | None, tol: float, max_iter: int) -> tuple[dict[str, np.ndarray], bool]:
    """From zero, by gradient steps at that rate, or Newton's if it is None. Gives the history, and if it converged.

    Entry i has θ after i steps, with the loss, the gradient and the step from there. The last step is not taken.
    """
    theta = np.zeros(loss.root.shape[1])
    entries = []
    for count in range(max_iter + 1):
        errors = loss.root @ theta - loss.goal
        gradient = errors @ loss.root
        step = rate * gradient if rate is not None else loss.newton_step(errors) if count == 0 else 0 * gradient
        entries.append((theta, errors @ errors / 2, gradient, step))
        converged = np.abs(step).max() <= tol and (rate is not None or count > 0)
        if converged:
            break
        theta = theta - step
    names = ("theta", "loss", "gradient", "step")
    return dict(zip(names, map(np.array, zip(*entries, strict=True)), strict=True)), bool(converged)
