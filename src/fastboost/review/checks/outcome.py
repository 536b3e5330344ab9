"""Checks after training: a metric in the wrong direction, a column that leaks the target, and a lack of skill."""

import contextlib
from dataclasses import replace

import numpy as np

from fastboost._core.random import Purpose, key_for, uniforms
from fastboost._core.rows import RowSample, rank_shares
from fastboost._core.warn import warn
from fastboost._kernels import sampling
from fastboost.boosting.evaluation import Validated, z_score_of_gain
from fastboost.boosting.training_data import TrainingData
from fastboost.data.target import Target
from fastboost.model.model_data import ModelData
from fastboost.warnings import LeakageWarning, NoSkillWarning

MIN_ROWS = 200  # A smaller table is not searched for leaks.
N_SHUFFLES = 19  # A metric must prefer each of so many shuffles of the predictions to seem reversed.

SAMPLE_ROWS, MAX_SAMPLE_ROWS = 2000, 100_000  # A rare class calls for a larger sample.
N_SUSPECTS = 3  # So many columns, those with the most gain, are always tested.
MAX_COLUMNS = 200  # Once one leak is found, so many columns are searched for others, which the trees did not need.
MIN_EXPLAINED, MIN_EXPLAINED_CLASSES = 0.99, 0.95  # A leak explains these shares of the ranks, or of the classes.

MIN_VALIDATION_ROWS = 40  # Fewer could show no skill even where there is some.
CLEAR_GAIN = 0.1  # A model that lowers the constant's loss by this share needs no test.
MIN_Z_SCORE = 2.0


def check_outcome(data: TrainingData, validated: Validated | None, model: ModelData, gain_shares: np.ndarray) -> None:
    """Run all these checks. `gain_shares` has each input column's share of the model's gain."""
    if validated:
        _check_metric_direction(data, validated)
    if data.target.rows.n_global_rows >= MIN_ROWS:
        _check_leakage(data.ignoring([model.horizon.column]) if model.horizon else data, gain_shares)
    if validated and not data.is_update and validated.target.rows.n_global_rows >= MIN_VALIDATION_ROWS:
        with contextlib.suppress(NotImplementedError):  # A user's loss may define only its gradients.
            _check_skill(data, validated)


def _check_metric_direction(data: TrainingData, validated: Validated) -> None:
    """Raise ValueError if a user's metric of unstated direction rates shuffled predictions better than the real ones.

    Nothing can be told if the loss shows that the model has learned nothing.
    """
    metric, loss, target, scores = data.metrics[0], data.loss, validated.target, validated.last_scores
    if metric.is_direction_stated or scores is None:
        return

    def shuffled(number: int) -> np.ndarray:
        order = sampling.uniforms(key_for(number, Purpose.DIAGNOSIS), target.rows.layout.numbers).argsort()
        return scores.take(order, axis=1)

    with contextlib.suppress(NotImplementedError):  # A user's loss may define only its gradients.
        if not loss.mean(target, scores) < 0.99 * loss.mean(target, shuffled(0)):
            return
    real = metric.as_loss(metric.score(target, scores))
    bound = real - 1e-6 * abs(real) - 1e-12  # A metric that ignores the order, as a bias does, differs by rounding.
    if all(metric.as_loss(metric.score(target, shuffled(number))) < bound for number in range(N_SHUFFLES)):
        moves, sought = ("falls", "greatest") if metric.higher_is_better else ("rises", "least")
        cure = (
            "reverse its greater_is_better, or set its attribute higher_is_better = True"
            if metric.scorer
            else f"set {metric.name}.higher_is_better = {not metric.higher_is_better}, or to {metric.higher_is_better}"
        )
        raise ValueError(
            f"eval_metric {metric.name!r} {moves} as the predictions improve, yet its {sought} value would choose the "
            f"model: {cure} if that is meant"
        )


def _check_leakage(data: TrainingData, gains: np.ndarray) -> None:
    """Warn of the columns that each explain nearly all of the target alone. A forecast's time is not among them."""
    if data.schema.n_columns < 2:
        return
    by_gain = np.setdiff1d(np.argsort(-gains, kind="stable"), data.ignored, assume_unique=True).tolist()
    if not _find_leaks(data, by_gain[:N_SUSPECTS], sample := _sample(data)):
        return
    if data.relatives:  # Related rows share a target, so any column that identifies them would seem to determine it.
        groups, numbers = data.relatives.take(sample.chosen), sample.table.numbers[sample.chosen]
        sample = replace(sample, chosen=sample.chosen[numbers == groups.least(numbers)[groups.of_row]])
    if leaks := _find_leaks(data, by_gain[:MAX_COLUMNS], sample):
        names = ", ".join(repr(data.schema.name(index)) for index in leaks[:5])
        subject = f"column {names} alone" if len(leaks) == 1 else f"each of the columns {names}"
        message = (
            f"{subject} nearly determines the target. If it is a copy of the target, or is known only after the "
            "outcome, no score will hold for new rows: drop it"
        )
        warn(LeakageWarning(message))


def _sample(data: TrainingData) -> RowSample:
    """Return a sample that is large enough to have some rows of a rare class."""
    target, size = data.target, float(SAMPLE_ROWS)
    if target.n_classes:
        counts = target.rows.comm.sum(np.bincount(target.y[0].astype(np.intp), minlength=target.n_classes))
        minority = 1 - counts.max() / counts.sum()
        size = min(max(size, 100 / max(minority, 1e-9)), MAX_SAMPLE_ROWS)
    return target.rows.sample(int(size), key_for(2, Purpose.DIAGNOSIS))


def _find_leaks(data: TrainingData, columns: list[int], sample: RowSample) -> list[int]:
    """Return those of `columns` that nearly determine a column of the target, in a `sample` of the rows."""
    target, table, y = data.target, data.table_of(sample, columns)[0], sample.of(data.target.y).T
    times = None if data.time is None else sample.of(data.time)
    if len(y) < MIN_ROWS / 2:
        return []
    shuffle = uniforms(key_for(3, Purpose.DIAGNOSIS), (len(y),)).argsort()  # Ties must not follow a sorted file.
    is_class, columns_of_y = data.classes is not None, y[shuffle, : 2 if target.kind == "durations" else 8].T
    outcomes = [each if is_class else rank_shares(each) for each in columns_of_y]
    leaks = []
    for index, column in zip(columns, table.T, strict=True):
        order = column[shuffle].argsort(kind="stable")
        # Missing values sort last, and may tell the target or hide it.
        n_present = int(np.count_nonzero(column == column))
        ends = {len(order), n_present if n_present > 0.8 * len(order) else len(order)}
        best = max(_explained(each[order[:end]], is_class=is_class) for each in outcomes for end in ends)
        is_telling = best >= (MIN_EXPLAINED_CLASSES if is_class else MIN_EXPLAINED)
        if is_telling and (times is None or not np.array_equal(rank_shares(column), rank_shares(times))):
            leaks.append(index)
    return leaks


def _explained(y: np.ndarray, *, is_class: bool) -> float:
    """Return the share of the variance of `y` that a column explains, given `y` in the order of that column's values.

    Neighbours in that order differ only by what the column leaves unexplained, whereas random pairs differ by all of
    the variance. The measure needs no fit, and suits numbers, categories and missing values alike.
    """
    if is_class:
        shares = np.bincount(y.astype(np.intp)) / len(y)
        near, far = np.count_nonzero(np.diff(y)), len(y) * (1 - np.sum(shares**2))
    else:
        near, far = np.sum(np.diff(y) ** 2), 2 * len(y) * y.var()
    return float(1 - near / far) if far > 0 else 0.0


def _check_skill(data: TrainingData, validated: Validated) -> None:
    """Warn if the model's validation loss is not clearly below a constant's; for a ranker, a random order's."""
    target, scores, metric = validated.target, validated.scores, data.metrics[0]
    if target.queries:
        rival = sampling.uniforms(key_for(4, Purpose.DIAGNOSIS), target.rows.layout.numbers)[None]
    else:
        plain = data.loss.for_constant(data.target)
        rival = target.start_scores(plain.baseline(data.target))

    def losses(part: Target, own: np.ndarray, other: np.ndarray) -> tuple[float, float]:
        if target.queries:
            return metric.as_loss(metric.score(part, own)), metric.as_loss(metric.score(part, other))
        return data.loss.mean(part, own), plain.mean(part, other)

    def gain(rows: np.ndarray) -> float:
        own, other = losses(target.take(rows), scores.take(rows, axis=1), rival.take(rows, axis=1))
        return other - own

    own, other = losses(target, scores, rival)
    if other - own < CLEAR_GAIN * abs(other) and (own >= other or z_score_of_gain(target, gain) <= MIN_Z_SCORE):
        message = (
            f"on the {target.rows.n_global_rows:,} validation rows, the model is not clearly better than "
            f"{'a random order' if target.queries else 'a constant'}. Check that the rows of X and y line up, "
            "and that the columns can tell anything about the target; or else it needs more rows"
        )
        warn(NoSkillWarning(message))
