"""The report's section on a classifier's decisions and probabilities."""

import numpy as np

from fastboost._core.wording import shortened
from fastboost.review.analysis import Analysis, Binary
from fastboost.review.page.charts import Chart, calibration_chart, share_axis
from fastboost.review.page.markup import (
    Html,
    count,
    figure,
    joined,
    name_of,
    number,
    percent,
    quoted,
    ratio,
    side_by_side,
    table,
    tag,
)

MAX_LISTED = 60  # classes or labels: the commonest
MAX_CONFUSION = 12  # classes in a confusion matrix; of more, the commonest mistakes are listed
TOP_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
CALIBRATION = "Each dot is a tenth of the rows, with its 95% interval. On the dashed line, the probabilities come true."


def class_details(analysis: Analysis) -> Html:
    """Return the figures for two classes, many classes or several labels."""
    if analysis.rows.task.link.is_multilabel:
        return _labels(analysis)
    classes = analysis.rows.data.classes
    assert classes is not None
    truths, names = analysis.target.y[0].astype(np.intp), [name_of(each) for each in classes.tolist()]
    decisions = analysis.rows.task.link.decide(analysis.raw, np.arange(len(names)))
    confusion = np.bincount(truths * len(names) + decisions, analysis.weights, len(names) ** 2).reshape(len(names), -1)
    by_class = _precision_and_recall("class", names, confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0))
    if analysis.binary:
        return joined(
            [side_by_side(_confusion(confusion, names), by_class), _ranking_of_two(analysis, analysis.binary)]
        )
    chart = calibration_chart(analysis.predicted.max(axis=0), truths == decisions, analysis.weights, of_shares=True)
    calibration = figure("Calibration of the likeliest class", chart, CALIBRATION)
    matrix = _confusion(confusion, names) if len(names) <= MAX_CONFUSION else _mistakes(confusion, names)
    return joined([by_class, matrix, side_by_side(calibration)])


def _labels(analysis: Analysis) -> Html:
    y, weights, decisions = analysis.target.y, analysis.weights_by_output, analysis.raw > 0
    totals = [np.sum(each * weights, axis=1) for each in (y * decisions, y, decisions)]
    chart = calibration_chart(analysis.predicted.ravel(), y.ravel(), weights.ravel(), of_shares=True)
    by_label = _precision_and_recall("label", list(map(str, range(len(y)))), *totals)
    return side_by_side(by_label, figure("Calibration of all labels", chart, CALIBRATION))


def _precision_and_recall(
    noun: str, names: list[str], right: np.ndarray, actual: np.ndarray, given: np.ndarray
) -> Html:
    """Return a table of each class or label, from the weights of its rows: rightly predicted, true, and predicted."""
    shown = np.sort(np.argsort(-actual, kind="stable")[:MAX_LISTED])
    rows = (
        [names[k], count(actual[k]), percent(ratio(right[k], given[k])), percent(ratio(right[k], actual[k]))]
        + [number(ratio(2 * right[k], given[k] + actual[k]), 3)]
        for k in shown
    )
    caption = f"Precision is how often a predicted {noun} is right. Recall is how many of its rows are found."
    caption += f" These are the {MAX_LISTED} commonest of {len(names):,}." * (len(names) > MAX_LISTED)
    return figure("Precision and recall", table([noun, "rows", "precision", "recall", "F1"], rows), caption)


def _confusion(confusion: np.ndarray, names: list[str]) -> Html:
    are_short = max(map(len, names)) * len(names) <= 40
    heads = names if are_short else [f"({place + 1})" for place in range(len(names))]

    def cell(truth: int, decision: int) -> Html:
        shade = 0.5 * confusion[truth, decision] / (confusion[truth].sum() or 1)
        colour = "31,120,180" if truth == decision else "217,95,2"
        return tag("div", count(confusion[truth, decision]), style=f"background:rgba({colour},{shade:.2f})")

    rows = (
        [
            name if are_short else f"{heads[truth]} {shortened(name, 50)}",
            *(cell(truth, each) for each in range(len(names))),
        ]
        for truth, name in enumerate(names)
    )
    caption = "A row is a true class, and a column is a predicted one. The shade is the share of the row."
    return figure("Confusion matrix", table(["", *heads], rows, "confusion"), caption)


def _mistakes(confusion: np.ndarray, names: list[str]) -> Html:
    wrong = confusion - np.diag(confusion.diagonal())
    pairs = [divmod(place, len(names)) for place in np.argsort(-wrong, axis=None, kind="stable")[:15].tolist()]
    rows = [[names[true], names[given], count(wrong[true, given])] for true, given in pairs if wrong[true, given]]
    return figure("The commonest confusions", table(["true class", "predicted", "rows"], rows, "words"))


def _ranking_of_two(analysis: Analysis, binary: Binary) -> Html:
    """Return what other thresholds would give: curves of precision and recall, lift, and calibration."""
    probabilities, y, weights = binary.probabilities, analysis.target.y[0] == binary.number, analysis.weights
    positive = quoted(binary.label)
    calibration = figure("Calibration", calibration_chart(probabilities, y, weights, of_shares=True), CALIBRATION)
    order = np.flatnonzero(weights)[np.argsort(-probabilities[weights > 0], kind="stable")]
    ends = np.flatnonzero(np.diff(probabilities[order], append=-np.inf))  # rows of one score are flagged together
    flagged, found, cuts = (
        np.cumsum(weights[order])[ends],
        np.cumsum((weights * y)[order])[ends],
        probabilities[order[ends]],
    )
    if not 0 < found[-1] < flagged[-1]:
        return side_by_side(calibration)
    shares, recalls, precisions = flagged / flagged[-1], found / found[-1], found / flagged
    base = float(precisions[-1])
    steps = np.linspace(0, 1, 101)
    drawn = np.union1d(shares.searchsorted(steps), recalls.searchsorted(steps))
    own = np.flatnonzero(cuts > binary.threshold)[-1:]

    curve = Chart(share_axis("recall"), share_axis("precision")).line([0, 1], [base, base], "guide")
    curve.line(recalls[drawn], precisions[drawn]).dots(recalls[own], precisions[own], "second")
    gains = Chart(share_axis("rows flagged, from the likeliest"), share_axis("recall")).line([0, 1], [0, 1], "guide")
    gains.line([0, *shares[drawn]], [0, *recalls[drawn]]).dots(shares[own], recalls[own], "second")
    lifts = (
        [
            percent(shares[at]),
            number(cuts[at], 3),
            percent(precisions[at]),
            percent(recalls[at]),
            number(precisions[at] / base, 3),
        ]
        for at in np.unique(shares.searchsorted(TOP_SHARES))
    )
    key = "The orange dot is the model's threshold, and the dashed line is chance."
    return side_by_side(
        figure(f"Precision against recall, for {positive}", curve.svg(), key),
        figure(f"Cumulative gain, for {positive}", gains.svg(), key),
        figure(
            "Lift",
            table(["flagged", "threshold", "precision", "recall", "lift"], lifts),
            f"Lift is the precision over the {percent(base)} of a random choice.",
        ),
        calibration,
    )
