"""The report's page from top to bottom, and its opening summary."""

from collections.abc import Iterator
from importlib.resources import files

import numpy as np

from fastboost.model.description import describe, describe_reading
from fastboost.review.analysis import Analysis
from fastboost.review.findings import rival_of
from fastboost.review.page.classes import class_details
from fastboost.review.page.columns import drift_details, importance_details, segment_details
from fastboost.review.page.markup import (
    Html,
    figure,
    joined,
    name_of,
    number,
    percent,
    quoted,
    ratio,
    section,
    table,
    tag,
)
from fastboost.review.page.values import prediction_details, ranking_details, regression_details, survival_details
from fastboost.review.scores import Scores

MAX_COLUMNS = 300  # in the table of how each was read
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Model report</title>
"""
_DETAILS = {
    "classification": ("Decisions and probabilities", class_details),
    "regression": ("Errors", regression_details),
    "survival": ("Survival", survival_details),
    "ranking": ("Order", ranking_details),
}
_WORDS = {  # for the metrics whose names do not speak for themselves
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "auc": "area under the ROC curve",
    "ndcg": "normalised discounted cumulative gain",
    "ndcg@10": "the same for the top ten",
    **{name: f"{name.title()} deviance" for name in ("poisson", "gamma", "tweedie")},
    **{name: f"{name} loss" for name in ("quantile", "huber", "gaussian", "pairwise", "cox", "aft", "custom")},
}


def write_page(analysis: Analysis, findings: list[str]) -> str:
    """Return the whole page."""
    title, details = _DETAILS[analysis.rows.task.name] if analysis.scores else ("Predictions", prediction_details)
    checks = tag("ul", *(tag("li", each) for each in findings), class_="findings")
    parts = [
        tag("h1", "Model report"),
        tag("p", " ".join(_summary(analysis))),
        joined([tag("p", "The checks found:"), checks]) if findings else tag("p", "The checks found nothing amiss."),
        section("Scores", _scores(analysis, analysis.scores) if analysis.scores else ""),
        section(title, details(analysis)),
        section("By segment", segment_details(analysis)),
        section("What matters, and how", importance_details(analysis)),
        section("Drift since training", drift_details(analysis)),
        section("How each column was read", _readings(analysis)),
        section("The model", _model(analysis)),
    ]
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return f"{_HEAD}<style>\n{style}</style>\n" + "\n".join(parts) + "\n</html>\n"


def as_sentence(message: str) -> str:
    """Return a warning's message with a capital and a full stop. A leading `y`, the argument, stays as it is."""
    return f"{message if message.startswith('y ') else message[:1].upper() + message[1:]}."


def _in_words(name: str) -> str:
    return _WORDS.get(name, name.replace("_", " "))


def _summary(analysis: Analysis) -> Iterator[str]:
    """Yield the opening sentences: how good the model is beside a constant, and how it was validated."""
    rows, record = analysis.rows, analysis.rows.data.record
    where = f"{rows.count:,} {'held-out ' * analysis.is_held_out}row{'s' * (rows.count > 1)}"
    if analysis.scores:
        lead = analysis.scores.lead
        is_relative = (
            not lead.metric.higher_is_better
            and lead.value >= 0 < lead.constant
            and lead.metric.name not in ("gaussian", "aft")
        )
        change = lead.value / lead.constant - 1 if is_relative else 0
        yield (
            f"On {where}, the model's {_in_words(lead.metric.name)} is {number(lead.value)}, against "
            f"{number(lead.constant)} for {rival_of(analysis)}"
            + (f": {abs(change):.0%} {'less' if change < 0 else 'more'}." if change else ".")
        )
        yield from _decisions(analysis, analysis.scores)
    else:
        yield f"The {where} came without a target, so this report shows predictions and no scores."
    if record.source:
        yield f"The model was imported from {record.source}, so how it was validated is not known."
    elif record.validation:
        validation = record.validation
        yield (
            f"It was fitted on {record.n_rows or 0:,} rows and validated on {validation.method or 'held-out rows'}, "
            f"where its {_in_words(validation.metric)} was {number(validation.score)}."
        )
    else:
        yield "Its fit held out no rows for validation."
    if analysis.is_held_out:
        yield "Those rows also guided the fit, so new rows may score a little worse."
    elif (
        analysis.scores
        and analysis.drift
        and rows.count == record.n_rows
        and np.nanmax(analysis.drift["shift"]) < 0.02
        and not np.nanmax(analysis.drift["out_of_range"])
    ):
        yield "These rows seem to be its training rows. If so, the scores here are too good."


def _decisions(analysis: Analysis, scores: Scores) -> Iterator[str]:
    """Yield a sentence on what a classifier's decisions amount to."""
    link, classes, weights = analysis.rows.task.link, analysis.rows.data.classes, analysis.weights
    if classes is None or link.is_multilabel:
        return
    if not (binary := analysis.binary):
        accuracy = scores.by_name["accuracy"]
        right, commonest = percent(accuracy.value), percent(accuracy.constant)
        yield f"It gives {right} of the rows the right class, and the commonest class has {commonest}."
        return
    flagged, y = binary.is_flagged, analysis.target.y[0] == binary.number
    opening = f"At its threshold of {number(binary.threshold, 3)} it flags"
    if not weights @ flagged:
        yield f"{opening} no row as {quoted(binary.label)}, so decisions need a lower threshold."
        return
    hits = weights @ (flagged * y)
    yield (
        f"{opening} {percent(weights @ flagged / weights.sum())} of the rows as {quoted(binary.label)}. Of those, "
        f"{percent(hits / (weights @ flagged))} are right, and they include {percent(ratio(hits, weights @ y))} of "
        "all such rows."
    )


def _scores(analysis: Analysis, scores: Scores) -> Html:
    hidden = {"loss", "squared_error", "absolute_error", "lambdarank", "ordinal"}  # each repeats another
    hidden |= {"rmse", "mae"} if len(analysis.rows.data.record.quantiles or []) > 1 else set()
    rows = []
    for name, score in scores.by_name.items():
        if name not in hidden or score is scores.lead:
            low, high = score.value - score.margin, score.value + score.margin
            low, high = (
                (low if score.value < 0 else max(low, 0)),
                min(high, 1) if score.metric.higher_is_better else high,
            )
            interval = f"{number(low)} to {number(high)}" if np.isfinite(score.margin) else "–"
            words = (
                f"{_in_words(name)} ({name})" if name in ("rmse", "mae", "auc", "ndcg", "ndcg@10") else _in_words(name)
            )
            rows.append(
                [
                    words,
                    "higher" if score.metric.higher_is_better else "lower",
                    tag("b", number(score.value)),
                    interval,
                    number(score.constant),
                ]
            )
    caption = (
        "The intervals assume independent rows, or queries. The constant is the one with the least loss on these rows."
    )
    return tag(
        "figure",
        table(["metric", "better is", "model", "95% interval", rival_of(analysis)], rows),
        tag("figcaption", caption),
    )


def _readings(analysis: Analysis) -> Html:
    data = analysis.rows.data
    shown = np.sort(np.argsort(-data.gain_shares(), kind="stable")[:MAX_COLUMNS]).tolist()
    by_reading: dict[str, list[str]] = {}
    for index in shown:
        by_reading.setdefault(describe_reading(data, index), []).append(name_of(data.schema.name(index)))
    rows = [[", ".join(names), reading] for reading, names in by_reading.items()]
    if n_more := data.schema.n_columns - len(shown):
        rows.append([f"and {n_more:,} more, which the model uses least", ""])
    return table(["columns", "read as"], rows, "readings")


def _model(analysis: Analysis) -> Html:
    sections = dict(describe(analysis.rows.data).sections)
    members = sections.get("Members")
    return joined(
        [
            table([], sections["Model"], "words"),
            figure("Members", table(members[0], members[1:], "words")) if members else "",
        ]
    )
