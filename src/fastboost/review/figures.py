"""The figures of a report: each is a table or a chart, with a title and a caption. All text here is still unescaped."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastboost._core.wording import format_number, shortened
from fastboost.losses.survival import Timeline
from fastboost.model.description import describe_reading
from fastboost.model.model import survival_curves
from fastboost.model.model_data import ModelData
from fastboost.review.analysis import MAX_CHANGE, Analysis, Binary, score_or_nan
from fastboost.review.charts import MIN_GROUP_ROWS, Axis, Chart, by_tenths, histogram, pool_small, share_axis, span_of
from fastboost.review.columns import ColumnValues, usual_range

MAX_NAME = 120  # A longer name of a column or a category is shortened.
MAX_CLASSES = 60  # Only the commonest classes or labels are listed.
MAX_CONFUSION = 12  # With more classes, a list of the commonest mistakes replaces the confusion matrix.
MAX_TARGETS = 4  # Only the first few targets or outputs get figures.
N_SURVIVAL_CURVES = 1000  # A risk group's predicted curve is the mean of about this many rows' curves.
N_POSITIONS = 10  # A ranker's figure shows the top of each query.
TOP_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)  # The lift table has a line for flagging each share of the rows.
N_SEGMENTED, N_SEGMENTS = 3, 8  # Unless the user names a column, the top few are divided into this many segments.

# Partial dependence is drawn for the top few columns, and averaged over a sample of the rows.
N_CURVES, CURVE_ROWS, CURVE_POINTS, CURVE_CATEGORIES = 6, 500, 30, 10
MAX_CURVE_VALUES = 1_000_000  # This bounds the sample's rows times features.


class Table(NamedTuple):
    """A table whose cells are text, `Bar`s or `Shaded`. `kind` names its classes in `style.css`."""

    head: Sequence[str]
    rows: Iterable[Sequence[object]]
    kind: str = "figures"


class Bar(NamedTuple):
    """A cell that holds a bar between two shares of its width."""

    start: float
    end: float


class Shaded(NamedTuple):
    """A cell of a confusion matrix, shaded by its `share` of the row."""

    text: str
    share: float
    is_right: bool


class Figure(NamedTuple):
    """A table or a chart. A wide one has the page's whole width, and the others stand in pairs."""

    title: str
    content: Table | Chart
    caption: str = ""
    is_wide: bool = False


def name_of(label: object) -> str:
    """Return a column's name or a category as text of a length that a table can hold."""
    return shortened(label, MAX_NAME)


def number(value: float, digits: int = 4) -> str:
    """Return `value` for a table, with a dash for what could not be computed."""
    return format_number(value, digits) if math.isfinite(value) else "–"


def _count(value: float) -> str:
    """Return a number of rows, or a total weight, as text."""
    return f"{value:,.0f}" if value >= 100 else number(value, 3)


def percent(share: float) -> str:
    """Return `share` as a percentage."""
    if not math.isfinite(share):
        return "–"
    return f"{number(100 * share, 2)}%" if 0 < share < 0.001 else f"{share:.1%}"


def ratio(part: float, whole: float) -> float:
    """Return `part` over `whole`, or NaN if that is 0."""
    return float(part) / float(whole) if whole else math.nan


def _largest(amounts: np.ndarray, count: int) -> list[int]:
    """Return the flat indices of the `count` largest `amounts`, largest first."""
    return np.argsort(-amounts, axis=None, kind="stable")[:count].tolist()


def task_figures(analysis: Analysis) -> tuple[str, Iterable[Figure]]:
    """Return the title and the figures of the section that depends on the model's task."""
    if not analysis.scores or np.count_nonzero(analysis.rows.weights) < MIN_GROUP_ROWS:
        return "Predictions", _predictions(analysis)
    title, draw = {
        "classification": ("Decisions and probabilities", _labels if analysis.rows.link.is_multilabel else _classes),
        "regression": ("Errors", _regression),
        "survival": ("Survival", _survival),
        "ranking": ("Order", _ranking),
    }[analysis.rows.task]
    return title, draw(analysis)


def _classes(analysis: Analysis) -> Iterator[Figure]:
    assert analysis.rows.data.classes is not None
    names, confusion = list(map(name_of, analysis.rows.data.classes.tolist())), analysis.confusion
    by_class = _precision_and_recall("class", names, confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0))
    errors = _confusion(confusion, names) if len(names) <= MAX_CONFUSION else _mistakes(confusion, names)
    y, weights = analysis.target.y[0], analysis.rows.weights
    if binary := analysis.binary:
        yield from (errors, by_class, *_other_thresholds(binary, y == binary.number, weights))
        yield _calibration("Calibration", binary.probabilities, y == binary.number, weights)
    else:
        yield from (by_class._replace(is_wide=True), errors._replace(is_wide=True))
        confidence, is_right = analysis.predicted.max(axis=0), y == analysis.decisions
        yield _calibration("Calibration of the likeliest class", confidence, is_right, weights)


def _labels(analysis: Analysis) -> Iterator[Figure]:
    y, weights, decisions = analysis.target.y, analysis.weights_by_output, analysis.raw > 0
    totals = [np.sum(each * weights, axis=1) for each in (y * decisions, y, decisions)]
    yield _precision_and_recall("label", list(map(str, range(len(y)))), *totals)
    yield _calibration("Calibration of all labels", analysis.predicted.ravel(), y.ravel(), weights.ravel())


def _calibration(
    title: str, predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray, *, of_shares: bool = True
) -> Figure:
    """Return the mean of `observed` against that of `predicted` in each tenth of the rows, with 95% intervals."""
    xs, ys, _, errors = by_tenths(predicted, observed, weights)
    lows, highs = ys - 1.96 * errors, ys + 1.96 * errors
    low, high = span_of(xs, lows, highs)
    if of_shares:
        chart = Chart(share_axis("predicted probability", min(high, 1)), share_axis("observed share", min(high, 1)))
    else:
        chart = Chart(Axis("mean prediction", (low, high)), Axis("mean observed value", (low, high)))
    diagonal = chart.x.low, chart.x.high
    chart.line(diagonal, diagonal, "guide").line(xs, ys).whiskers(xs, lows, highs).dots(xs, ys)
    ideal = "the probabilities come true" if of_shares else "predictions are right on average"
    return Figure(title, chart, f"Each dot is a tenth of the rows, with its 95% interval. On the dashed line, {ideal}.")


def _precision_and_recall(
    noun: str, names: list[str], right: np.ndarray, actual: np.ndarray, given: np.ndarray
) -> Figure:
    """Return a table of each class or label, from the weights of its rows: rightly predicted, true, and predicted."""
    with np.errstate(invalid="ignore"):
        precision, recall, f1 = right / given, right / actual, 2 * right / (given + actual)
    shown = sorted(_largest(actual, MAX_CLASSES))
    rows = [[names[k], _count(actual[k]), percent(precision[k]), percent(recall[k]), number(f1[k], 3)] for k in shown]
    caption = f"Precision is how often a predicted {noun} is right. Recall is how many of its rows are found."
    caption += f" These are the {MAX_CLASSES} commonest of {len(names):,}." * (len(names) > MAX_CLASSES)
    return Figure("Precision and recall", Table([noun, "rows", "precision", "recall", "F1"], rows), caption)


def _confusion(confusion: np.ndarray, names: list[str]) -> Figure:
    heads, rows = names, []
    if max(map(len, names)) * len(names) > 40:  # Long names would not fit above the columns, so they are numbered.
        heads = [f"({place + 1})" for place in range(len(names))]
        names = [f"{head} {shortened(name, 50)}" for head, name in zip(heads, names, strict=True)]
    for truth, weights in enumerate(confusion):
        cells = [Shaded(_count(each), each / (weights.sum() or 1), k == truth) for k, each in enumerate(weights)]
        rows.append([names[truth], *cells])
    caption = "A row is a true class, and a column is a predicted one. The shade is the share of the row."
    return Figure("Confusion matrix", Table(["", *heads], rows, "confusion"), caption)


def _mistakes(confusion: np.ndarray, names: list[str]) -> Figure:
    wrong = confusion - np.diag(confusion.diagonal())
    pairs = [divmod(place, len(names)) for place in _largest(wrong, 15)]
    rows = [[names[true], names[given], _count(wrong[true, given])] for true, given in pairs if wrong[true, given]]
    return Figure("The commonest confusions", Table(["true class", "predicted", "rows"], rows, "words"))


def _other_thresholds(binary: Binary, y: np.ndarray, weights: np.ndarray) -> Iterator[Figure]:
    """Yield what other thresholds would give, unless the rows are of one class. `y` is a mask of the positive rows."""
    order = np.flatnonzero(weights)[np.argsort(-binary.probabilities[weights > 0], kind="stable")]
    ends = np.flatnonzero(np.diff(binary.probabilities[order], append=-np.inf))  # Tied rows are flagged together.
    flagged, found = np.cumsum(weights[order])[ends], np.cumsum((weights * y)[order])[ends]
    if not 0 < found[-1] < flagged[-1]:
        return
    shares, recalls, precisions = flagged / flagged[-1], found / found[-1], found / flagged
    thresholds, base, steps = binary.probabilities[order[ends]], float(precisions[-1]), np.linspace(0, 1, 101)
    drawn = np.union1d(shares.searchsorted(steps), recalls.searchsorted(steps))
    own = np.flatnonzero(thresholds > binary.threshold)[-1:]

    key = "The orange dot is the model's threshold, and the dashed line is chance."
    chart = Chart(share_axis("recall"), share_axis("precision")).line([0, 1], [base, base], "guide")
    chart.line(recalls[drawn], precisions[drawn]).dots(recalls[own], precisions[own], "second")
    yield Figure(f"Precision against recall, for “{name_of(binary.label)}”", chart, key)
    chart = Chart(share_axis("rows flagged, from the likeliest"), share_axis("recall")).line([0, 1], [0, 1], "guide")
    chart.line([0, *shares[drawn]], [0, *recalls[drawn]]).dots(shares[own], recalls[own], "second")
    yield Figure(f"Cumulative gain, for “{name_of(binary.label)}”", chart, key)
    places = np.unique(np.maximum(shares.searchsorted(TOP_SHARES), ends.searchsorted(MIN_GROUP_ROWS - 1)))
    listed = np.column_stack([shares, thresholds, precisions, recalls])[places]
    rows = [
        [percent(share), number(threshold, 3), percent(precision), percent(recall), number(precision / base, 3)]
        for share, threshold, precision, recall in listed
    ]
    caption = f"Lift is the precision over the {percent(base)} of a random choice."
    yield Figure("Lift", Table(["flagged", "threshold", "precision", "recall", "lift"], rows), caption)


def _regression(analysis: Analysis) -> Iterator[Figure]:
    """Yield residuals and calibration for each target; for quantiles or a spread, their coverage too."""
    y, predicted, levels = analysis.target.y, analysis.predicted, analysis.rows.data.record.quantiles or []
    if len(levels) > 1:
        middle = int(np.abs(np.array(levels) - 0.5).argmin())
        yield _coverage(analysis, levels, predicted)
        yield from _residuals(f" of the {levels[middle]:g} quantile", y[0], predicted[middle], analysis.rows.weights)
        return
    n_known = np.count_nonzero(analysis.weights_by_output[:MAX_TARGETS], axis=1)
    for output in np.flatnonzero(n_known >= MIN_GROUP_ROWS).tolist():
        known, suffix = analysis.known(output), f" of target {output}" * (len(y) > 1)
        yield from _residuals(suffix, *known)
        if not levels:
            yield from _means(suffix, *known)
    if analysis.rows.link.has_spread:
        levels = [0.05, 0.25, 0.5, 0.75, 0.95]
        deviations = np.outer(list(map(NormalDist().inv_cdf, levels)), predicted[1])
        yield _coverage(analysis, levels, predicted[0] + deviations)
    elif levels and analysis.weights_by_output[0].any():
        yield _coverage(analysis, levels, predicted[:1])


def _residuals(suffix: str, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Iterator[Figure]:
    residuals = y - predicted
    span, (xs, means, spreads, _) = usual_range(residuals[weights > 0]), by_tenths(predicted, residuals, weights)
    lows, highs = means - spreads, means + spreads
    chart = Chart(Axis("mean prediction", span_of(xs)), Axis("residual", span_of(lows, highs, [0])))
    chart.line([chart.x.low, chart.x.high], [0, 0], "guide").whiskers(xs, lows, highs).dots(xs, means)
    note = "Each dot is the mean in a tenth of the rows, with a standard deviation on each side."
    yield Figure(f"Residuals{suffix}", chart, f"A residual is the true value less the prediction. {note}")
    chart = histogram(residuals, weights, "residual", span)
    outside = np.average((residuals < span[0]) | (residuals > span[1]), weights=weights)
    caption = f"{percent(outside)} of the rows lie further out." if outside else ""
    yield Figure(f"Distribution of the residuals{suffix}", chart, caption)


def _means(suffix: str, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Iterator[Figure]:
    yield _calibration(f"Calibration{suffix}", predicted, y, weights, of_shares=False)
    mean = np.average(y, weights=weights)
    half, most = np.quantile(np.abs(y - predicted), [0.5, 0.9], weights=weights, method="inverted_cdf")
    explained = 1 - ratio(weights @ (y - predicted) ** 2, weights @ (y - mean) ** 2)
    facts = [
        ["observed total", number(weights @ y)],
        ["predicted total", number(weights @ predicted)],
        ["mean residual", number(mean - np.average(predicted, weights=weights), 3)],
        ["half of the errors are within", number(half, 3)],
        ["nine in ten are within", number(most, 3)],
        ["variance explained (R²)", percent(explained) if explained > -MAX_CHANGE else "–"],
    ]
    yield Figure(f"Totals and typical errors{suffix}", Table([], facts))


def _coverage(analysis: Analysis, levels: list[float], quantiles: np.ndarray) -> Figure:
    shares = np.average(analysis.target.y[0] <= quantiles, axis=1, weights=analysis.weights_by_output[0])
    rows = [[percent(level), percent(share)] for level, share in zip(levels, shares, strict=False)]
    return Figure("Coverage", Table(["quantile", "rows at or below it"], rows), "The two should agree.")


def _survival(analysis: Analysis) -> Iterator[Figure]:
    """Yield Kaplan-Meier curves for three groups by risk, beside the predicted ones if the model has any."""
    (durations, events), risks, data = analysis.target.y[:2], analysis.raw[0], analysis.rows.data
    thirds, weights = np.quantile(risks, [1 / 3, 2 / 3]).searchsorted(risks), analysis.rows.weights
    pooled = pool_small(thirds, weights > 0)
    times = np.linspace(0, np.quantile(durations, 0.98), 100)
    chart, groups = Chart(Axis("duration", (0, times[-1])), share_axis("no event so far")), []
    styles = {"low (green)": "third", "middle (blue)": "first", "high (orange)": "second"}
    for group in range(pooled.max() + 1):
        own = np.flatnonzero((pooled == group) & (weights > 0))
        name, style = list(styles.items())[np.bincount(thirds[own]).argmax()]
        chart.line(times, _kaplan_meier(Timeline.of(analysis.target.take(own)), times), style)
        if data.hazard_curve.size:
            drawn = own[:: 1 + len(own) // N_SURVIVAL_CURVES]
            curves = survival_curves(data, risks[drawn], times)
            chart.line(times, np.average(curves, axis=0, weights=weights[drawn]), f"{style} dashed thin")
        groups.append([name, _count(weights[own].sum()), percent(np.average(events[own], weights=weights[own]))])
    caption = "Solid lines are Kaplan-Meier estimates." + " Dashed ones are predicted." * bool(data.hazard_curve.size)
    yield Figure("Survival by risk", chart, caption)
    yield Figure("Risk groups", Table(["risk", "rows", "had the event"], groups))


def _kaplan_meier(timeline: Timeline, times: np.ndarray) -> np.ndarray:
    survival = np.cumprod(1 - timeline.ended() / timeline.at_risk(timeline.weights))
    return np.append(1, survival)[timeline.durations[timeline.starts[:-1]].searchsorted(times, "right")]


def _ranking(analysis: Analysis) -> Iterator[Figure]:
    """Yield the mean relevance at each of the first positions of a query, beside that of the best order."""
    queries, y, weights = analysis.target.queries, analysis.target.y[0], analysis.rows.weights
    assert queries is not None
    positions = np.arange(len(y)) - queries.starts[:-1].repeat(np.diff(queries.starts))
    means = []
    for scores in (analysis.raw[0], y):
        order = np.lexsort([-scores, queries.of_row])
        totals, counts = (np.bincount(positions, each[order])[:N_POSITIONS] for each in (weights * y, weights))
        n_rows = np.bincount(positions, weights[order] > 0)[:N_POSITIONS]
        means.append((totals / np.where(counts > 0, counts, np.nan))[: np.count_nonzero(n_rows >= MIN_GROUP_ROWS)])
    if not len(places := np.arange(1.0, len(means[0]) + 1)):
        return
    x = Axis("position", (0.5, len(places) + 0.5), ticks=[(place, f"{place:.0f}") for place in places])
    chart = Chart(x, Axis("mean relevance", span_of(*means))).line(places, means[1], "guide")
    caption = f"Over {queries.count:,} queries. The dashed line is the best possible order."
    yield Figure("Relevance by position", chart.line(places, means[0]).dots(places, means[0]), caption)


def _predictions(analysis: Analysis) -> Iterator[Figure]:
    """Yield the distribution of the predictions, which is all that rows without a target can show."""
    classes, predicted, weights = analysis.rows.data.classes, analysis.predicted, analysis.rows.weights
    if classes is None or analysis.rows.link.is_multilabel:
        for output, values in enumerate(predicted[:MAX_TARGETS]):
            chart = histogram(values, weights, "prediction", usual_range(values))
            yield Figure("Predictions" + f" of output {output}" * (len(predicted) > 1), chart)
        return
    totals = np.bincount(analysis.decisions, minlength=len(classes))
    rows = [[name_of(classes[k]), _count(totals[k]), percent(totals[k] / totals.sum())] for k in _largest(totals, 20)]
    yield Figure("Predicted classes", Table(["class", "rows", "share"], rows))
    subject = f"“{name_of(classes[1])}”" if analysis.binary else "the likeliest class"
    yield Figure(f"Probability of {subject}", histogram(predicted.max(axis=0), weights, "probability", (0, 1)))


def segment_figures(analysis: Analysis) -> Iterator[Figure]:
    """Yield a table of scores by segment for the user's column, or for each that matters most."""
    rows, scores = analysis.rows, analysis.scores
    if np.count_nonzero(rows.weights) < MIN_GROUP_ROWS:
        return
    columns = _plain_columns(analysis)[:N_SEGMENTED] if scores else []
    divisions = [analysis.by] if analysis.by else [ColumnValues.of(rows, each).segments(N_SEGMENTS) for each in columns]
    means, queries = _segment_means(analysis), rows.target and rows.target.queries
    for name, labels, of_row in divisions:
        if queries:  # A query stays whole, in the segment of its first row.
            of_row = of_row[queries.order[queries.starts[:-1]]][queries.of_row]
        labels, of_row = _with_small_pooled(labels, of_row, rows.weights > 0)
        lines = []
        for place, label in enumerate(labels):
            if len(own := np.flatnonzero((of_row == place) & (rows.weights > 0))):
                cells = [show(np.average(values[own], weights=rows.weights[own])) for values, show in means.values()]
                if scores:
                    raw = analysis.raw.take(own, axis=1)
                    cells.append(number(score_or_nan(scores.lead.metric, analysis.target.take(own), raw)))
                lines.append([name_of(label), _count(len(own)), *cells])
        head = ["", "rows", *means, *([scores.lead.metric.name] if scores else [])]
        yield Figure(name_of(name), Table(head, lines, "figures segments"), is_wide=True)


def _with_small_pooled(labels: list[str], of_row: np.ndarray, has_weight: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the labels and each row's segment, with the segments of under `MIN_GROUP_ROWS` rows joined in a last one.

    If that is still too small, the next smallest joins it. To leave it out would not do, as the totals would tell.
    """
    counts = np.bincount(of_row[has_weight], minlength=len(labels))
    order = np.flatnonzero(counts)[np.argsort(counts[counts > 0], kind="stable")]
    if not (n_small := np.count_nonzero(counts[order] < MIN_GROUP_ROWS)):
        return labels, of_row
    pooled = order[: n_small + (counts[order[:n_small]].sum() < MIN_GROUP_ROWS)]
    return [*labels, f"(the {len(pooled):,} smallest, pooled)"], np.where(np.isin(of_row, pooled), len(labels), of_row)


def _segment_means(analysis: Analysis) -> dict[str, tuple[np.ndarray, Callable[[float], str]]]:
    """Return, by their headings, the per-row values whose means a segment shows, and how to write those."""
    task, link, target, predicted = analysis.rows.task, analysis.rows.link, analysis.rows.target, analysis.predicted
    if binary := analysis.binary:
        observed = {"observed": (target.y[0] == binary.number, percent)} if target else {}
        return {**observed, "predicted": (binary.probabilities, percent), "flagged": (binary.is_flagged, percent)}
    if task == "classification" and not link.is_multilabel:
        right = {"accuracy": (predicted.argmax(axis=0) == target.y[0], percent)} if target else {}
        return {**right, "mean confidence": (predicted.max(axis=0), percent)}
    if task == "survival":
        return {**({"had the event": (target.y[1], percent)} if target else {}), "mean risk": (predicted[0], number)}
    if len(predicted) > 1 and not link.has_spread:
        return {}
    return {**({"mean observed": (target.y[0], number)} if target else {}), "mean predicted": (predicted[0], number)}


def _plain_columns(analysis: Analysis) -> list[int]:
    """Return the columns by falling importance, without free text, ids and vectors, whose single values say nothing."""
    schema = analysis.rows.data.schema
    plain = (index for index in analysis.importances if schema[index].reading not in ("text", "id"))
    return [index for index in plain if schema[index].kind != "vector"]


def dependence_figures(analysis: Analysis) -> Iterator[Figure]:
    """Yield the partial dependence on each of the top columns. Of several outputs, it is of the one that moves most."""
    rows, link = analysis.rows, analysis.rows.link
    sample = rows.take(rows.sample(min(CURVE_ROWS, max(MAX_CURVE_VALUES // rows.data.n_features, 20))))

    def predict(raw: np.ndarray) -> np.ndarray:
        return link.probabilities(raw)[:, [analysis.binary.number]] if analysis.binary else link.transform(raw).T

    for index in _plain_columns(analysis)[:N_CURVES]:
        column = ColumnValues.of(rows, index)
        grid = column.grid(CURVE_POINTS, CURVE_CATEGORIES)
        if column.is_discrete:  # The prediction for a rare level would tell of its few rows.
            grid = grid[(column.values == grid[:, None]).sum(axis=1) >= MIN_GROUP_ROWS]
        if len(grid) < 2:
            continue
        means = sample.partial_dependence([index], [grid], predict)
        output = 0 if link.has_spread else int(np.ptp(means, axis=0).argmax())
        draw = _bars if column.is_discrete or len(grid) == 2 else _curve
        content = draw(column, grid, means[:, output], is_probability=rows.task == "classification")
        yield Figure(name_of(column.name), content, _about_output(analysis, output))


def _about_output(analysis: Analysis, output: int) -> str:
    """Return a caption that says which of a model's outputs a curve is of."""
    classes, link, levels = analysis.rows.data.classes, analysis.rows.link, analysis.rows.data.record.quantiles or []
    if len(analysis.predicted) == 1 or link.has_spread:
        return f"The probability of “{name_of(analysis.binary.label)}”." if analysis.binary else ""
    if classes is not None:
        return f"The probability of {'label ' * link.is_multilabel}“{name_of(classes[output])}”, which moves most."
    subject = f"The {levels[output]:g} quantile" if output < len(levels) > 1 else f"Output {output}"
    return f"{subject}, which moves most."


def _bars(column: ColumnValues, grid: np.ndarray, means: np.ndarray, *, is_probability: bool) -> Table:
    """Return a line for each value of `grid`, with a bar from the average of all `means` to its own."""
    shares, places = [np.mean(column.values == value) for value in grid], (means - means.min()) / (np.ptp(means) or 1)
    centre, show = float(np.average(places, weights=shares)), percent if is_probability else number
    rows = [
        [name_of(column.spec.show(value)), percent(share), Bar(centre, place), show(mean)]
        for value, share, place, mean in zip(grid.tolist(), shares, places, means, strict=True)
    ]
    return Table(["", "rows", "", "prediction"], rows)


def _curve(column: ColumnValues, grid: np.ndarray, means: np.ndarray, *, is_probability: bool) -> Chart:
    """Return `means` against `grid`, above a histogram of the column's values."""
    spec, ticks = column.spec, []
    if spec.kind == "datetime" or spec.origin:
        length = 10 if spec.kind == "datetime" and grid[-1] - grid[0] > 5 * 86_400 else 20
        ticks = [(value, spec.show(value)[:length]) for value in np.linspace(grid[0], grid[-1], 7)[1::2].tolist()]
    low, high = span_of(means)
    span = low - (high - low) / 5, high  # This leaves room for the histogram.
    if is_probability:
        y = Axis("mean probability", span, lambda share: f"{number(100 * share)}%" * (share >= 0))
    else:
        y = Axis("mean prediction", span)
    x = Axis("value", (grid[0], grid[-1]), ticks=ticks)
    counts, edges = np.histogram(column.values[np.isfinite(column.values)], 40, (x.low, x.high))
    return Chart(x, y).histogram(edges, y.low + (y.high - y.low) / 7 * np.sqrt(counts / counts.max())).line(grid, means)


def reading_table(data: ModelData, count: int = 300) -> Table:
    """Return the names of the `count` columns with the most gain, grouped by how they were read."""
    names: dict[str, list[str]] = {}
    for index in sorted(_largest(data.gain_shares(), count)):
        names.setdefault(describe_reading(data, index), []).append(name_of(data.schema.name(index)))
    rows = [[", ".join(group), reading] for reading, group in names.items()]
    if data.schema.n_columns > count:
        rows.append([f"and {data.schema.n_columns - count:,} more, which the model uses least", ""])
    return Table(["columns", "read as"], rows, "readings")
