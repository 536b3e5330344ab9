"""The report's sections on the columns: scores by segment, what matters and how, and drift."""

from collections.abc import Callable, Iterator

import numpy as np

from fastboost.data.schema.column import ColumnSpec
from fastboost.explain.dependence import mean_predictions, numeric_grid
from fastboost.review.analysis import MAX_PERMUTED, Analysis
from fastboost.review.findings import moved_columns
from fastboost.review.page.charts import Axis, Chart, span_of
from fastboost.review.page.markup import (
    Html,
    bar,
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
from fastboost.review.scores import score_or_nan
from fastboost.review.segments import Segments, segments_of

N_SEGMENTED = 3  # columns, if the user names none
N_SEGMENTS = 8  # of each of those
MAX_LISTED = 15  # columns in the tables of importance and of drift
N_CURVES = 6
CURVE_ROWS, CURVE_POINTS, CURVE_CATEGORIES = 500, 30, 10
MAX_CURVE_VALUES = 1_000_000  # rows times features


def segment_details(analysis: Analysis) -> Html:
    """Return a table for the user's column, or for each of the columns that matter most."""
    chosen = (
        [segments_of(analysis.rows, index, N_SEGMENTS) for index in _plain_columns(analysis)[:N_SEGMENTED]]
        if analysis.scores and not analysis.by
        else []
    )
    return joined(_segment_table(analysis, each) for each in ([analysis.by] if analysis.by else chosen))


def _segment_table(analysis: Analysis, segments: Segments) -> Html:
    target, means, of_row = analysis.rows.target, _segment_means(analysis), segments.of_row
    if target and target.queries:  # a query stays whole, in the segment of its first row
        of_row = of_row[target.queries.order[target.queries.starts[:-1]]][target.queries.of_row]
    rows = []
    for place, label in enumerate(segments.labels):
        own = np.flatnonzero((of_row == place) & (analysis.weights > 0))
        if len(own):
            cells = [show(np.average(values[own], weights=analysis.weights[own])) for values, show in means.values()]
            if analysis.scores:
                cells.append(
                    number(
                        score_or_nan(
                            analysis.scores.lead.metric, analysis.target.take(own), analysis.raw.take(own, axis=1)
                        )
                    )
                )
            rows.append([name_of(label), count(len(own)), *cells])
    head = ["", "rows", *means, *([analysis.scores.lead.metric.name] if analysis.scores else [])]
    return figure(name_of(segments.name), table(head, rows, "figures segments"))


def _segment_means(analysis: Analysis) -> dict[str, tuple[np.ndarray, Callable[[float], str]]]:
    """Return, by their headings, the per-row values whose means a segment shows, and how to write those."""
    task, target, predicted = analysis.rows.task, analysis.rows.target, analysis.predicted
    if binary := analysis.binary:
        observed = {"observed": (target.y[0] == binary.number, percent)} if target else {}
        return {**observed, "predicted": (binary.probabilities, percent), "flagged": (binary.is_flagged, percent)}
    if task.name == "classification" and not task.link.is_multilabel:
        right = {"accuracy": (predicted.argmax(axis=0) == target.y[0], percent)} if target else {}
        return {**right, "mean confidence": (predicted.max(axis=0), percent)}
    if task.name == "survival":
        return {**({"had the event": (target.y[1], percent)} if target else {}), "mean risk": (predicted[0], number)}
    if len(predicted) > 1 and not task.link.has_spread:
        return {}
    return {**({"mean observed": (target.y[0], number)} if target else {}), "mean predicted": (predicted[0], number)}


def _plain_columns(analysis: Analysis) -> list[int]:
    """Return the columns by falling importance, without free text, ids and vectors, whose single values say nothing."""
    schema = analysis.rows.data.schema
    plain = (index for index in analysis.importances if schema[index].reading not in ("text", "id"))
    return [index for index in plain if schema[index].kind != "vector"]


def importance_details(analysis: Analysis) -> Html:
    """Return a table of the columns that matter most, and the partial dependence on the first few."""
    amounts, data = dict(list(analysis.importances.items())[:MAX_LISTED]), analysis.rows.data
    if not amounts:
        return tag("p", "The model uses no column.")
    top, gains = max(amounts.values()), data.gain_shares()
    rows = [
        [
            name_of(data.schema.name(index)),
            bar(0, ratio(amount, top)),
            *[number(amount, 3)] * analysis.is_permuted,
            percent(gains[index]),
        ]
        for index, amount in amounts.items()
    ]
    caption = "The share of gain says how much the trees used a column in training."
    if analysis.is_permuted:
        caption = f"How much the loss rises when a column is shuffled. Columns that overlap hide each other. {caption}"
        caption += f" The {MAX_PERMUTED} columns with the most gain were tried." * (
            data.schema.n_columns > MAX_PERMUTED
        )
    head = ["column", "", *["rise in loss"] * analysis.is_permuted, "share of gain"]
    note = "Each figure below shows the mean prediction if every row had that value: what the model has learned, which "
    note += "need not be cause and effect. Grey bars show where the rows are."
    return joined(
        [
            figure("Importance", table(head, rows), caption),
            tag("p", note, class_="note"),
            side_by_side(*_curves(analysis)),
        ]
    )


def _curves(analysis: Analysis) -> Iterator[Html]:
    rows, data = analysis.rows, analysis.rows.data
    sample = rows.take(rows.sample(min(CURVE_ROWS, max(MAX_CURVE_VALUES // data.n_features, 20))))
    is_chance = rows.task.name == "classification"

    def predict(raw: np.ndarray) -> np.ndarray:
        raw = raw if sample.offset is None else raw + sample.offset
        raw, link = np.ascontiguousarray(rows.task.adapt(raw)), rows.task.link
        return link.probabilities(raw)[:, [analysis.binary.number]] if analysis.binary else link.transform(raw).T

    for index in _plain_columns(analysis)[:N_CURVES]:
        values, column = rows.column(index), data.schema[index]
        is_discrete = column.has_categories or column.kind == "code"
        codes, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        grid = (
            np.sort(codes[np.argsort(-counts, kind="stable")[:CURVE_CATEGORIES]])
            if is_discrete
            else numeric_grid(values, CURVE_POINTS)
        )
        if len(grid) < 2:
            continue
        means = mean_predictions(rows.scorer, sample.encoded, [index], [grid], predict)
        output = 0 if rows.task.link.has_spread else int(np.ptp(means, axis=0).argmax())
        show, curve = percent if is_chance else number, means[:, output]
        if is_discrete or len(grid) == 2:
            content = _by_category(
                list(map(column.show, grid.tolist())), curve, counts[codes.searchsorted(grid)] / len(values), show
            )
        else:
            content = _by_number(values, grid, curve, column, is_chance=is_chance)
        yield figure(name_of(data.schema.name(index)), content, _about_output(analysis, output))


def _about_output(analysis: Analysis, output: int) -> str:
    """Return a caption that says which of a model's outputs a curve is of."""
    classes, link = analysis.rows.data.classes, analysis.rows.task.link
    if len(analysis.predicted) == 1 or link.has_spread:
        return f"The probability of {quoted(analysis.binary.label)}." if analysis.binary else ""
    if classes is None:
        levels = analysis.rows.data.record.quantiles or []
        return (
            f"The {levels[output]:g} quantile, which moves most."
            if output < len(levels) > 1
            else f"Output {output}, which moves most."
        )
    return f"The probability of {'label ' * link.is_multilabel}{quoted(classes[output])}, which moves most."


def _by_category(labels: list[str], means: np.ndarray, shares: np.ndarray, show: Callable[[float], str]) -> Html:
    places = (means - means.min()) / (np.ptp(means) or 1)
    centre = float(np.average(places, weights=shares))
    rows = (
        [name_of(label), percent(share), bar(centre, place), show(mean)]
        for label, share, place, mean in zip(labels, shares, places, means, strict=True)
    )
    return table(["", "rows", "", "prediction"], rows)


def _by_number(values: np.ndarray, grid: np.ndarray, means: np.ndarray, column: ColumnSpec, *, is_chance: bool) -> Html:
    ticks = []
    if column.kind == "datetime" or column.origin:
        length = 10 if column.kind == "datetime" and grid[-1] - grid[0] > 5 * 86_400 else 20
        ticks = [(value, column.show(value)[:length]) for value in np.linspace(grid[0], grid[-1], 7)[1::2].tolist()]
    low, high = span_of(means)
    span = low - (high - low) / 5, high  # leaves room for the rows' histogram
    y = (
        Axis("mean probability", span, lambda share: f"{number(100 * share)}%" * (share >= 0))
        if is_chance
        else Axis("mean prediction", span)
    )
    chart = Chart(Axis("value", (grid[0], grid[-1]), ticks=ticks), y)
    counts, edges = np.histogram(values[np.isfinite(values)], 40, (chart.x.low, chart.x.high))
    return chart.histogram(edges, y.low + (y.high - y.low) / 7 * np.sqrt(counts / counts.max())).line(grid, means).svg()


def drift_details(analysis: Analysis) -> Html:
    """Return a table of the columns that have shifted most since training."""
    drift = analysis.drift
    if not drift:
        return (
            Html()
            if analysis.is_held_out
            else tag("p", "The model keeps no profile of its training rows. One that fastboost fits anew does.")
        )
    moved, shares = moved_columns(analysis), ("missing", "unseen", "out_of_range", "importance")
    rows = (
        [
            tag("b" if name in moved else "span", name_of(name)),
            f"{drift['shift'][place]:.3f}",
            *(percent(drift[each][place]) for each in shares),
        ]
        for place, name in enumerate(drift["column"][:MAX_LISTED])
    )
    caption = (
        "The shift is the population stability index: under 0.1 is stable, and over 0.25 has moved, unless the rows "
    )
    caption += "are few. Time is expected to move. Bold columns have moved and matter."
    return figure(
        "The largest shifts",
        table(["column", "shift", "missing", "unseen", "out of range", "share of gain"], rows),
        caption,
    )
