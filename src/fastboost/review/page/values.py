"""The report's section on the errors of a regressor, a survival model or a ranker, or on predictions alone."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from fastboost.explain.dependence import usual_range
from fastboost.losses.survival import Timeline
from fastboost.model.model import survival_curves
from fastboost.review.analysis import Analysis
from fastboost.review.page.charts import Axis, Chart, calibration_chart, histogram_chart, share_axis, span_of
from fastboost.review.page.markup import (
    Html,
    count,
    figure,
    name_of,
    number,
    percent,
    quoted,
    ratio,
    side_by_side,
    table,
)

MAX_TARGETS = 4  # that get figures
N_DOTS = 1000
N_POSITIONS = 10  # of a query


def regression_details(analysis: Analysis) -> Html:
    """Return residuals and calibration for each target; for quantiles or a spread, their coverage too."""
    y, levels = analysis.target.y, analysis.rows.data.record.quantiles or []
    if len(levels) > 1:
        middle = int(np.abs(np.array(levels) - 0.5).argmin())
        errors = _errors(analysis, y[0], analysis.predicted[middle], f" of the {levels[middle]:g} quantile")
        return side_by_side(_coverage(analysis, levels, analysis.predicted), *errors)
    figures: list[Html] = []
    for output in range(min(len(y), MAX_TARGETS)):
        if analysis.weights_by_output[output].any():
            own, suffix = analysis.of_known(output), f" of target {output}" * (len(y) > 1)
            figures += _errors(own, own.target.y[output], own.predicted[output], suffix)
            figures += [] if levels else _means(own, own.target.y[output], own.predicted[output], suffix)
    if analysis.rows.task.link.has_spread:
        levels = [0.05, 0.25, 0.5, 0.75, 0.95]
        quantiles = analysis.predicted[0] + np.outer(list(map(NormalDist().inv_cdf, levels)), analysis.predicted[1])
        figures.append(_coverage(analysis, levels, quantiles))
    elif levels and analysis.weights_by_output[0].any():
        figures.append(_coverage(analysis, levels, analysis.predicted[:1]))
    return side_by_side(*figures)


def _errors(analysis: Analysis, y: np.ndarray, predicted: np.ndarray, suffix: str) -> Iterator[Html]:
    residuals, drawn = y - predicted, analysis.rows.sample(N_DOTS)
    span = usual_range(residuals)
    chart = Chart(
        Axis("prediction", span_of(np.array(usual_range(predicted)))), Axis("residual", span_of(np.array([*span, 0])))
    )
    chart.dots(predicted[drawn], residuals[drawn], "first faint").line([chart.x.low, chart.x.high], [0, 0], "guide")
    caption = (
        f"A residual is the true value less the prediction. {len(drawn):,} rows are drawn, far outliers at the edge."
    )
    yield figure(f"Residuals{suffix}", chart.svg(), caption)
    outside = np.average((residuals < span[0]) | (residuals > span[1]), weights=analysis.weights)
    caption = f"{percent(outside)} of the rows lie further out." if outside else ""
    yield figure(
        f"Distribution of the residuals{suffix}",
        histogram_chart(residuals, analysis.weights, "residual", span),
        caption,
    )


def _means(analysis: Analysis, y: np.ndarray, predicted: np.ndarray, suffix: str) -> Iterator[Html]:
    weights = analysis.weights
    caption = (
        "Each dot is a tenth of the rows, with its 95% interval. On the dashed line, predictions are right on average."
    )
    yield figure(f"Calibration{suffix}", calibration_chart(predicted, y, weights, of_shares=False), caption)
    mean, errors = np.average(y, weights=weights), np.abs(y - predicted)[weights > 0]
    order = errors.argsort()
    shares = np.cumsum(weights[weights > 0][order]) / weights.sum()
    facts = [
        ["observed total", number(weights @ y)],
        ["predicted total", number(weights @ predicted)],
        ["mean residual", number(mean - np.average(predicted, weights=weights), 3)],
        ["half of the errors are within", number(errors[order[shares.searchsorted(0.5)]], 3)],
        ["nine in ten are within", number(errors[order[shares.searchsorted(0.9)]], 3)],
        ["variance explained (R²)", percent(1 - ratio(weights @ (y - predicted) ** 2, weights @ (y - mean) ** 2))],
    ]
    yield figure(f"Totals and typical errors{suffix}", table([], facts))


def _coverage(analysis: Analysis, levels: list[float], quantiles: np.ndarray) -> Html:
    shares = np.average(analysis.target.y[0] <= quantiles, axis=1, weights=analysis.weights_by_output[0])
    rows = ([percent(level), percent(share)] for level, share in zip(levels, shares, strict=False))
    return figure("Coverage", table(["quantile", "rows at or below it"], rows), "The two should agree.")


def survival_details(analysis: Analysis) -> Html:
    """Return Kaplan-Meier curves for three groups by risk, beside the predicted ones if the model has any."""
    (durations, events), risks, data = analysis.target.y[:2], analysis.raw[0], analysis.rows.data
    thirds = np.quantile(risks, [1 / 3, 2 / 3]).searchsorted(risks)
    times = np.linspace(0, np.quantile(durations, 0.98), 100)
    chart, rows = Chart(Axis("duration", (0, times[-1])), share_axis("no event so far")), []
    for third, (name, style) in enumerate(
        [("low (green)", "third"), ("middle (blue)", "first"), ("high (orange)", "second")]
    ):
        own = np.flatnonzero((thirds == third) & (analysis.weights > 0))
        if not len(own):
            continue
        weights, drawn = analysis.weights[own], own[:: 1 + len(own) // N_DOTS]
        chart.line(times, _kaplan_meier(Timeline.of(analysis.target.take(own)), times), style)
        if data.hazard_curve.size:
            curves = survival_curves(data, risks[drawn], times)
            chart.line(times, np.average(curves, axis=0, weights=analysis.weights[drawn]), f"{style} dashed thin")
        rows.append([name, count(weights.sum()), percent(np.average(events[own], weights=weights))])
    caption = "Solid lines are Kaplan-Meier estimates." + " Dashed ones are predicted." * bool(data.hazard_curve.size)
    return side_by_side(
        figure("Survival by risk", chart.svg(), caption),
        figure("Risk groups", table(["risk", "rows", "had the event"], rows)),
    )


def _kaplan_meier(timeline: Timeline, times: np.ndarray) -> np.ndarray:
    survival = np.cumprod(1 - timeline.ended() / timeline.at_risk(timeline.weights))
    return np.append(1, survival)[timeline.durations[timeline.starts[:-1]].searchsorted(times, "right")]


def ranking_details(analysis: Analysis) -> Html:
    """Return the mean relevance at each of the first positions of a query, beside that of the best order."""
    queries, y = analysis.target.queries, analysis.target.y[0]
    assert queries is not None
    positions = np.arange(len(y)) - queries.starts[:-1].repeat(np.diff(queries.starts))
    means = []
    for scores in (analysis.raw[0], y):
        order = np.lexsort([-scores, queries.of_row])
        totals, weights = (
            np.bincount(positions, each[order])[:N_POSITIONS] for each in (analysis.weights * y, analysis.weights)
        )
        means.append(totals / np.where(weights > 0, weights, np.nan))
    places = np.arange(1.0, len(means[0]) + 1)
    x = Axis("position", (0.5, len(places) + 0.5), ticks=[(place, f"{place:.0f}") for place in places])
    chart = Chart(x, Axis("mean relevance", span_of(*means))).line(places, means[1], "guide").line(places, means[0])
    caption = f"Over {queries.count:,} queries. The dashed line is the best possible order."
    return side_by_side(figure("Relevance by position", chart.dots(places, means[0]).svg(), caption))


def prediction_details(analysis: Analysis) -> Html:
    """Return the distribution of the predictions, which is all that rows without a target can show."""
    link, classes, weights = analysis.rows.task.link, analysis.rows.data.classes, analysis.weights
    if classes is None or link.is_multilabel:
        outputs = analysis.predicted[:MAX_TARGETS]
        charts = (histogram_chart(each, weights, "prediction", usual_range(each)) for each in outputs)
        return side_by_side(
            *(figure("Predictions" + f" of output {k}" * (len(outputs) > 1), chart) for k, chart in enumerate(charts))
        )
    totals = np.bincount(link.decide(analysis.raw, np.arange(len(classes))), minlength=len(classes))
    rows = (
        [name_of(classes[k]), count(totals[k]), percent(totals[k] / totals.sum())] for k in np.argsort(-totals)[:20]
    )
    chart = histogram_chart(analysis.predicted.max(axis=0), weights, "probability", (0, 1))
    title = f"Probability of {quoted(classes[1]) if analysis.binary else 'the likeliest class'}"
    return side_by_side(figure("Predicted classes", table(["class", "rows", "share"], rows)), figure(title, chart))
