"""Check whether early stopping optimises a user's metric in the wrong direction."""

import contextlib
from collections.abc import Iterator

from fastboost._core.random import Purpose, key_for
from fastboost._kernels import sampling
from fastboost.checks.evidence import Outcome
from fastboost.warnings import MetricDirectionWarning


def check_metric_direction(outcome: Outcome) -> Iterator[MetricDirectionWarning]:
    """Warn if a user's metric rates shuffled validation predictions better than the real ones.

    That suggests a wrong `higher_is_better`. There is no warning if the loss shows that the model has learned nothing.
    """
    metric, loss, validated = outcome.data.metrics[0], outcome.data.loss, outcome.validated
    if not (metric.is_function and validated and validated.last_scores is not None):
        return
    target, scores = validated.target, validated.last_scores
    order = sampling.uniforms(key_for(0, Purpose.DIAGNOSIS), target.rows.layout.numbers).argsort()
    shuffled = scores.take(order, axis=1)
    with contextlib.suppress(NotImplementedError):  # a custom loss may define only its gradients
        if not loss.mean(target, scores) < 0.99 * loss.mean(target, shuffled):
            return
    if metric.as_loss(metric.score(target, scores)) > metric.as_loss(metric.score(target, shuffled)):
        moves, sought = ("falls", "greatest") if metric.higher_is_better else ("rises", "least")
        yield MetricDirectionWarning(
            f"eval_metric {metric.name!r} {moves} as the predictions improve, yet its {sought} value chose the model: "
            f"set {metric.name}.higher_is_better = {not metric.higher_is_better}"
        )
