"""How a difference is told from chance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from benchmarks.trials import rivals
from benchmarks.trials.trial import Trial

# Bonferroni's correction, for a run of up to this many comparisons. It is a constant, so that a trial alone gets the
# same verdict as in a whole run.
MAX_COMPARISONS = 20_000
FALSE_ALARM_RATE = 0.01
STANDARD_ERRORS = float(norm.isf(FALSE_ALARM_RATE / MAX_COMPARISONS))

# A difference under this share of a constant's loss never counts, since a ratio of two tiny losses means nothing.
NEGLIGIBLE = 0.005
N_SEEDS = 4

LossesBySeed = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Comparison:
    """A measured `value`, and the `limit` that a law sets for it. An exact one has no standard error."""

    value: float
    limit: float
    text: str
    standard_error: float = 0.0

    @property
    def is_breach(self) -> bool:
        return not self.value - STANDARD_ERRORS * self.standard_error <= self.limit  # NaN is a breach too.

    def __str__(self) -> str:
        error = f" ± {self.standard_error:.2g}" if self.standard_error else ""
        return f"{self.text}: {self.value:.4g}{error}, over the limit of {self.limit:.4g}"


def standard_error(values: np.ndarray) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0


def loss_limit(trial: Trial, reference: float, margin: float) -> float:
    """Return the highest mean loss that is not clearly worse than `reference`."""
    return (1 + margin) * reference + NEGLIGIBLE * trial.losses_of(rivals.constant(trial)).mean()


def paired(trial: Trial, losses: np.ndarray, reference: np.ndarray, margin: float) -> Comparison:
    """Compare two sets of losses on the trial's fresh rows. Each is (units,), or (seeds, units) from several fits."""
    excess = np.atleast_2d(losses - reference)
    error = np.hypot(standard_error(excess.mean(axis=0)), standard_error(excess.mean(axis=1)))
    limit = loss_limit(trial, reference.mean(), margin)
    return Comparison(losses.mean(), limit, f"loss on fresh rows, against {reference.mean():.4g}", error)


def over_seeds(trial: Trial, losses: LossesBySeed, reference: LossesBySeed, margin: float) -> Comparison:
    """Compare two ways to fit.

    Any change draws other folds and samples. So what looks like a breach is fitted again with more seeds, whose
    spread joins the standard error.
    """
    first = paired(trial, losses(0), reference(0), margin)
    if not first.is_breach:
        return first
    return paired(trial, *(np.array([each(seed) for seed in range(N_SEEDS)]) for each in (losses, reference)), margin)


def no_worse(varied: Trial, trial: Trial, margin: float = 0.03) -> Comparison:
    """Compare the fit of a varied trial with that of the original."""
    return over_seeds(trial, varied.losses, trial.losses, margin)


def against(rival: Callable[[Trial], np.ndarray], trial: Trial, margin: float) -> Comparison:
    """Compare the trial's fit with a rival's. A real table has few fresh rows, so in doubt all its rows are used."""

    def on(*splits: Trial) -> Comparison:
        pairs = [(each.losses(), each.losses_of(rival(each))) for each in splits]
        return paired(trial, *np.concatenate(pairs, axis=1), margin)

    first = on(trial)
    return on(trial, *trial.other_splits) if trial.other_splits and first.value > first.limit else first
