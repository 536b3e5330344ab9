"""Check whether early stopping optimises a user's metric in the wrong direction."""

import contextlib

from fastboost._core.random import Purpose, key_for
from fastboost._core.warn import warn
from fastboost._kernels import sampling
from fastboost.boosting.evaluation import Evaluation
from fastboost.losses.objective import Objective


def warn_if_metric_is_upside_down(evaluation: Evaluation, loss: Objective) -> None:
    """Warn if a user's metric rates shuffled validation predictions better than the real ones.

    That suggests a wrong `higher_is_better`. There is no warning if the loss shows that the model has learned nothing.
    """
    metric = evaluation.sets.metrics[0]
    if not (metric.is_function and evaluation.stops_early):
        return
    target, scores = evaluation.sets.validation_target, evaluation.latest_scores
    order = sampling.uniforms(key_for(0, Purpose.DIAGNOSIS), target.rows.layout.numbers).argsort()
    shuffled = scores.take(order, axis=1)
    with contextlib.suppress(NotImplementedError):  # a custom loss may define only its gradients
        if not loss.mean(target, scores) < 0.99 * loss.mean(target, shuffled):
            return
    if metric.as_loss(metric.score(target, scores)) > metric.as_loss(metric.score(target, shuffled)):
        moves, sought = ("falls", "greatest") if metric.higher_is_better else ("rises", "least")
        warn(
            f"eval_metric {metric.name!r} {moves} as the predictions improve, yet its {sought} value chose the model: "
            f"set {metric.name}.higher_is_better = {not metric.higher_is_better}"
        )
