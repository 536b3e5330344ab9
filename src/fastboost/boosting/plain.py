"""A plain fit: one sequence of a given number of rounds."""

import warnings
from functools import partial

from fastboost._params import Options
from fastboost.boosting.booster import Booster
from fastboost.boosting.callbacks import Monitor
from fastboost.boosting.evaluation import Evaluation, OtherRows, OwnRows, Watched
from fastboost.boosting.holdout import can_stand_for, hold_out, positions
from fastboost.boosting.problem import Problem
from fastboost.data.streamed import chunks
from fastboost.data.targets import Target
from fastboost.model.model import Model
from fastboost.model.parts import Parts
from fastboost.model.predictor import Predictor


def fit_plain(problem: Problem, options: Options, monitor: Monitor, earlier: Parts | None = None) -> Parts:
    """Boost up to `n_estimators` rounds in all, going on from an earlier model if there is one."""
    options = options.plain()
    target, sets = _choose_rows(problem, options)
    booster = Booster(problem, problem.prepare(options), target, options)
    evaluation = Evaluation(sets, problem.metrics, options.early_stopping_rounds)
    if earlier is not None:
        _resume(booster, evaluation, problem, earlier, options)

    def parts(n_rounds: int) -> Parts:
        record = {"rounds": n_rounds, "sequences": [options.settings()], "history": evaluation.history}
        if sets and evaluation.best_round and options.early_stopping_rounds:
            record["validation"] = {"metric": problem.metrics[0].name, "score": evaluation.best_value}
        return problem.parts(booster.forest(n_rounds), record)

    def status() -> str:
        metric = problem.metrics[0]
        if sets:
            name, values = list(evaluation.latest().items())[-1]
            return f"{name} {metric.name}={values[metric.name]:.5g}"
        try:  # on a cluster only one worker draws the bar, and it cannot sum over the others' rows alone
            return (
                f"train {metric.name}={metric.score(target, booster.scores):.5g}" if target.rows.comm.size == 1 else ""
            )
        except NotImplementedError:  # a user's loss with gradients alone
            return ""

    while booster.n_rounds < options.n_estimators:
        booster.step()
        if booster.n_rounds == 1:
            _warn_if_swamped(booster, options)
        evaluation.update(booster)
        monitor.report(booster.n_rounds, evaluation.latest, lambda n_rounds=booster.n_rounds: Model(parts(n_rounds)))  # type: ignore[misc]
        monitor.show(booster.n_rounds, options.n_estimators, status)
        if evaluation.is_spent(booster.n_rounds) or monitor.has_used(1):
            break
    return parts(evaluation.best_round if options.early_stopping_rounds and evaluation.best_round else booster.n_rounds)


def _choose_rows(problem: Problem, options: Options) -> tuple[Target, dict[str, Watched]]:
    # The training target, and the sets to evaluate on.
    target = problem.target
    if problem.eval_sets:
        return target, {f"eval_{index}": OtherRows(*pair) for index, pair in enumerate(problem.eval_sets)}
    if options.early_stopping_rounds:
        held = positions(target, options.random_state) < options.validation_fraction
        training, chosen = hold_out(target, held)
        if not target.rows.count_where(held) or not can_stand_for(training, target):
            raise ValueError(
                f"validation_fraction={options.validation_fraction} of these {target.rows.everywhere:,} rows leaves "
                "none to evaluate on or none to train on: change it, or pass an eval_set"
            )
        return training, {"validation": OwnRows(target, chosen)}
    return target, {} if options.eval_metric is None else {"train": OwnRows(target)}


def _resume(booster: Booster, evaluation: Evaluation, problem: Problem, earlier: Parts, options: Options) -> None:
    forest, link = earlier.forest, problem.loss.link(problem.target)
    n_outputs = len(booster.baseline)
    if "effort" in earlier.record or "source" in earlier.record or earlier.derived:
        raise ValueError("only a plain fit can be continued, and this model is automatic or imported: fit afresh")
    if (len(forest.baseline), earlier.link) != (n_outputs, link) or len(forest) % n_outputs:
        raise ValueError(
            f"the model to go on from has {len(forest.baseline)} outputs and the {earlier.link} link, but this loss "
            f"and y need {n_outputs} and {link}: fit afresh, without warm_start or init_model"
        )
    for name, value in problem.conditions().items():
        if name != "offset" and value != earlier.record.get(name):
            raise ValueError(f"{name} cannot hold for trees that were fitted without the same: fit afresh")
    if earlier.record.get("offset") and problem.target.offset is None:
        raise ValueError("the model to go on from was fitted with an offset: pass one here too")
    if len(forest) > options.n_estimators * n_outputs:
        raise ValueError(
            f"n_estimators={options.n_estimators} counts all rounds, and the model to go on from already has "
            f"{len(forest) // n_outputs}: raise it"
        )
    scores = problem.target.start_scores(forest.baseline)
    predictor = Predictor(forest)
    for rows, chunk in chunks(problem.matrix):
        part = scores[:, rows].copy()
        predictor.add_scores(chunk, part, problem.target.rows.n_threads)
        scores[:, rows] = part
    booster.resume(forest, scores)
    evaluation.resume(booster, earlier.record.get("history"))


def _warn_if_swamped(booster: Booster, options: Options) -> None:
    rows, hessians = booster.target.rows, booster.hessians
    weight = 1.0 if rows.repeats else rows.total_weight / rows.everywhere
    unit = 1.0 if hessians is None else booster.loss.hessian_unit(booster.target, hessians)
    name = max("reg_lambda", "min_child_weight", key=partial(getattr, options))
    if weight * unit < 0.05 and rows.total_weight * unit <= 200 * getattr(options, name):
        cause, cure = ("sample_weight", "the weights to average 1") if weight < unit else ("Hessian", "y up")
        warnings.warn(
            f"a row's {cause} averages {min(weight, unit):.3g}, so {name}={getattr(options, name)} swamps it: "
            f"lower that, or scale {cure}",
            stacklevel=6,
        )
