"""Check whether a model does any better on its validation rows than a constant."""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._kernels import sampling
from fastboost.checks.evidence import Outcome
from fastboost.data.target import Target
from fastboost.warnings import NoSkillWarning

MIN_ROWS = 40  # of validation; fewer could show no skill even where there is some
N_BLOCKS = 20  # the rows are dealt into blocks, whose gains give a standard error for any loss
CLEAR_GAIN = 0.1  # a model that lowers the constant's loss by this share needs no test
MIN_Z_SCORE = 2.0

Contestant = tuple[Callable[[Target, np.ndarray], float], np.ndarray]  # a loss, and the raw scores that it takes


def check_skill(outcome: Outcome) -> Iterator[NoSkillWarning]:
    """Warn if the model's validation loss is not clearly below a constant's; for a ranker, a random order's."""
    data, validated = outcome.data, outcome.validated
    if not validated or data.updated or validated.target.rows.n_global_rows < MIN_ROWS:
        return
    target, metric = validated.target, data.metrics[0]

    def ranking_loss(target: Target, raw: np.ndarray) -> float:
        return metric.as_loss(metric.score(target, raw))

    with contextlib.suppress(NotImplementedError):  # a custom loss may define only its gradients
        if target.queries:
            rival = sampling.uniforms(key_for(4, Purpose.DIAGNOSIS), target.rows.layout.numbers)[None]
            is_better = _beats(target, (ranking_loss, validated.scores), (ranking_loss, rival))
        else:
            plain = data.loss.for_constant(data.target)
            rival = target.start_scores(plain.baseline(data.target))
            is_better = _beats(target, (data.loss.mean, validated.scores), (plain.mean, rival))
        if not is_better:
            yield NoSkillWarning(
                f"on the {target.rows.n_global_rows:,} validation rows, the model is not clearly better than "
                f"{'a random order' if target.queries else 'a constant'}. Check that the rows of X and y line up, and "
                "that the columns can tell anything about the target; or else it needs more rows"
            )


def _beats(target: Target, model: Contestant, rival: Contestant) -> bool:
    """Return whether `model` has a lower loss than `rival` by more than chance would explain."""
    own, other = (loss(target, raw) for loss, raw in (model, rival))
    if not other - own < CLEAR_GAIN * abs(other):
        return True
    if own >= other:
        return False
    units = target.query_rows.layout.numbers[target.queries.of_row] if target.queries else target.rows.layout.numbers
    gains = []
    for block in range(N_BLOCKS):
        chosen = np.flatnonzero(units % N_BLOCKS == block)
        if (part := target.take(chosen)).rows.total_weight:
            with contextlib.suppress(ValueError, ZeroDivisionError):  # a block may have no event, or no pair
                own, other = (loss(part, raw.take(chosen, axis=1)) for loss, raw in (model, rival))
                gains.append(other - own)
    return len(gains) < 5 or not np.mean(gains) <= MIN_Z_SCORE * np.std(gains, ddof=1) / math.sqrt(len(gains))
