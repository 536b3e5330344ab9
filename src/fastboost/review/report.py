"""`report`: one HTML page about a model on a table, for people who must decide whether to trust it.

The page is one file, with its style and its SVG charts inline, and without script. `analysis.py` and `figures.py`
compute what it shows, and the Jinja templates in `templates/` lay it out.
"""

import html
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastboost._core.files import replacing
from fastboost._core.warn import handling_warnings, recording_warnings
from fastboost._core.wording import printable
from fastboost.data.matrix import in_memory
from fastboost.data.read.tables import Batch
from fastboost.model.description import describe
from fastboost.model.model import require_offset
from fastboost.review import figures
from fastboost.review.analysis import MAX_PERMUTED, Analysis, findings_of
from fastboost.review.columns import segments_by
from fastboost.review.drift import drift
from fastboost.review.rows import Rows

if TYPE_CHECKING:
    from jinja2 import Template

MAX_SEGMENTS = 30  # The user's column `by` is divided into at most this many.

_METRIC_WORDS = {  # Other metrics' names speak for themselves.
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "auc": "area under the ROC curve",
    "ndcg": "normalised discounted cumulative gain",
    "ndcg@10": "the same for the top ten",
    **{name: f"{name.title()} deviance" for name in ("poisson", "gamma", "tweedie")},
    **{name: f"{name} loss" for name in ("quantile", "huber", "gaussian", "pairwise", "cox", "aft", "custom")},
}


@dataclass(frozen=True, eq=False)
class Report:
    """What `report` returns. A notebook shows it as a page.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = [[size] for size in range(100)], [size % 10 < size / 10 for size in range(100)]
    >>> review = fb.report(fb.FastBoostClassifier(n_estimators=20).fit(X, y), X, y)
    >>> review.metrics["auc"] > 0.9
    True
    >>> review.save("review.html")
    """

    metrics: dict[str, float]
    """Every built-in metric that suits the task, on all the rows; empty without `y`."""
    findings: list[str]
    """What the checks found, in the fit and on these rows, as sentences."""
    _page: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to one HTML file, atomically. It needs no network and runs no script."""
        with replacing(path) as file:
            file.write(self._page.encode())

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart, and keeps its text from being typeset as formulas.
        style = "width:100%;height:800px;border:0"
        return f'<iframe sandbox title="Model report" style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'


def report(
    model: Any, X: Any, y: Any = None, *, sample_weight: Any = None, offset: Any = None, by: Any = None, qid: Any = None
) -> Report:
    """Review a model on a table: its scores, its errors, what it relies on, and how the rows differ from training.

    The metrics use every row. Intervals, importances and dependence curves use samples.

    Parameters
    ----------
    model : Model or fitted estimator
        The model, which may be an imported one.
    X : table
        Rows in memory that the model was not fitted on. They may have further columns, such as one for `by`.
    y : array, optional
        Their target; for a survival model, a structured array of events and durations. Without it there are no scores.
    sample_weight, offset, qid : array, optional
        As for `fit`.
    by : str or int, optional
        A column of `X` to break the scores down by. The default is the three that matter most.

    Returns
    -------
    Report
        The page, with its `metrics` and `findings`.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> round(fb.report(model, X, y, by="city").metrics["rmse"], 1)
    0.1
    """
    if y is None and (sample_weight is not None or qid is not None):
        raise ValueError("sample_weight and qid apply to the scores, which need y: pass it, or remove them")
    with recording_warnings() as warned:
        rows = Rows.read(model, Batch(X, y, sample_weight, offset, qid))
        require_offset(rows.data, offset)
        segments = None if by is None else segments_by(X, by, rows, MAX_SEGMENTS)
        rows.scorer.check_rows(in_memory(rows.encoded.matrix))
    moved = drift(model, X) if rows.data.profile else None
    return _report_of(Analysis(rows, rows.scores(), moved, segments), warned)


def validation_report(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Report:
    """Return the report of a fitted estimator on those of its own training rows, `X` and `y`, that it held out."""
    if not estimator._held_out:
        raise ValueError("the table is too small to hold out rows for a report: make one on other rows")
    numbers, scores = estimator._held_out
    chosen, firsts = np.unique(numbers, return_index=True)
    with handling_warnings(lambda warning: None):  # The fit has already given them.
        rows = Rows.read(estimator, Batch(X, y, sample_weight)).take(chosen)
    return _report_of(Analysis(rows, scores.take(firsts, axis=1), None, None, is_held_out=True), [])


def _report_of(analysis: Analysis, warned: list[str]) -> Report:
    data = analysis.rows.data
    in_fit = [f"in the fit, {finding}" for finding in data.record.findings]
    findings = list(map(_as_sentence, [*in_fit, *warned, *findings_of(analysis)]))
    description = dict(describe(data).sections)
    page = _template().render(analysis=analysis, data=data, findings=findings, description=description)
    scores = analysis.scores.by_name if analysis.scores else {}
    return Report({name: score.value for name, score in scores.items()}, findings, page)


def _as_sentence(message: str) -> str:
    """Return a warning's message with a capital and a full stop. A leading `y`, the argument, stays as it is."""
    return f"{message if message.startswith('y ') else message[:1].upper() + message[1:]}."


@cache
def _template() -> "Template":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        # Control characters in users' text are shown as escapes. Markup has been through this already.
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"figures": figures, "MAX_PERMUTED": MAX_PERMUTED}
    environment.tests["instance_of"] = isinstance
    environment.filters |= {
        "number": figures.number,
        "percent": figures.percent,
        "percent_of": lambda part, whole: figures.percent(figures.ratio(part, whole)),
        "short": figures.name_of,
        "in_words": lambda metric: _METRIC_WORDS.get(metric, metric.replace("_", " ")),
    }
    return environment.get_template("report.html")
