"""Plots of a model's predictions: calibration and survival curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboost._core.rules import integer
from fastboost.data.arguments import check_index_order, read_argument
from fastboost.data.target import as_classes
from fastboost.links import LOGISTIC
from fastboost.model.model import as_model, model_data
from fastboost.model.model_data import ModelData
from fastboost.plot._canvas import COOL, GREY, Axes, as_text, axes_for, legend_beside, of_class, one_output
from fastboost.review.rows import read_numbers, task_of

MAX_NAMED_CURVES = 10
MAX_CURVES = 200


def calibration(
    model: Any,
    y: Any,
    X: Any = None,
    *,
    offset: Any = None,
    bins: int = 10,
    output: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a calibration plot: the observed outcome against the prediction, on rows that the trees did not see.

    The rows are sorted by prediction into bins of equal size, and each bin's mean outcome gets a 95% confidence
    interval. For a quantile model, the plot shows the share of rows at or below each predicted quantile.

    Parameters
    ----------
    model : fitted estimator or Model
        A classifier or a regressor. A `Model` keeps no held-out predictions, and so needs `X`.
    y : array
        The target of `X`. Without `X`, the whole training target, of which the held-out rows are used.
    X : table, optional
        New rows to predict, in place of `validation_predictions_`.
    offset : array or float, optional
        The offset of the rows of `X`, if the model was fitted with an offset.
    bins : int, default=10
        The maximum number of bins.
    output : int, optional
        Which output or class to show, for a model with several.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = [[size] for size in range(100)], [size % 10 < size / 10 for size in range(100)]
    >>> ax = fb.plot.calibration(fb.FastBoostClassifier(effort="fast").fit(X, y), y)
    """
    integer(1, 1000).check("bins", bins)
    check_index_order(X, y=y)
    data, predicted = model_data(model), _predictions(model, X, offset)
    predicted = predicted.reshape(len(predicted), -1)
    happened, is_shown = _outcomes(data, y, len(predicted)), ~np.isnan(predicted[:, 0])
    if not is_shown.any():
        raise ValueError("this fit held out no rows: fit in the automatic mode or with cv, or pass new rows as X")
    if np.isnan(happened).any():  # Of several targets or labels, the one to draw may be unknown in some rows.
        is_shown &= ~np.isnan(one_output(happened, 1, output))
        if not is_shown.any():
            raise ValueError(f"column {output} of y is unknown in all these rows: choose another output")
    predicted, happened = predicted[is_shown], happened[is_shown]
    if levels := data.record.quantiles:
        quantiles = predicted.T if len(levels) > 1 else one_output(predicted, 1, output)[None]
        means, groups = np.array(levels), list(one_output(happened, 1, output) <= quantiles)
        names = "quantile level", "share of rows at or below it"
    else:
        own = slice(1, 2) if data.link == LOGISTIC else slice(None)
        predicted, happened = one_output(predicted[:, own], 1, output), one_output(happened[:, own], 1, output)
        edges = np.quantile(predicted, np.linspace(0, 1, bins + 1)[1:-1])
        members = [edges.searchsorted(predicted) == number for number in np.unique(edges.searchsorted(predicted))]
        means, groups = np.array([predicted[each].mean() for each in members]), [happened[each] for each in members]
        what = "value" if data.classes is None else f"probability{of_class(data.classes, output, data.link)}"
        names = f"mean predicted {what}", "mean observed value" if data.classes is None else "observed share"
    ax, errors = axes_for(ax, 5.5, 5), [1.96 * group.std() / np.sqrt(len(group)) for group in groups]
    ax.errorbar(means, [group.mean() for group in groups], errors, fmt="o-", color=COOL, capsize=2)
    ax.axline((means[0], means[0]), slope=1, color=GREY, linestyle="--", linewidth=1)
    ax.set(xlabel=names[0], ylabel=names[1], title=f"{len(happened):,} {'held-out' if X is None else 'new'} rows")
    return ax


def survival_curves(
    model: Any, X: Any, times: Any, *, labels: Sequence[Any] | None = None, offset: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw each row's survival curve: the probability that its event comes after each of `times`.

    Parameters
    ----------
    model : Model or fitted FastBoostSurvival
        The model.
    X : table
        The rows to predict. With more than 10 rows, up to 200 curves are drawn without labels, plus the mean of all.
    times : array
        The durations to draw at.
    labels : list, optional
        A name for each row.
    offset : array or float, optional
        Added to each risk.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import fastboost as fb
    >>> model = fb.FastBoostSurvival(n_estimators=20).fit([[1], [2], [3]], [30, 24, 5], event=[False, True, True])
    >>> ax = fb.plot.survival_curves(model, [[1], [3]], range(31), labels=["small", "large"])
    """
    curves = as_model(model).predict_survival(X, times, offset=0 if offset is None else offset)
    times = np.atleast_1d(times)
    if not len(curves) or (labels is not None and len(labels) != len(curves)):
        raise ValueError(f"X must have rows, and labels a name for each; X has {len(curves):,}")
    ax, order = axes_for(ax, 8, 4.5), np.argsort(times)
    times, curves = times[order], curves[:, order]
    if len(curves) <= MAX_NAMED_CURVES:
        lines = ax.step(times, curves.T, where="post")
        names = [f"row {row}" for row in range(len(curves))] if labels is None else list(map(as_text, labels))
    else:
        ax.step(times, curves[:: -(-len(curves) // MAX_CURVES)].T, where="post", color=GREY, alpha=0.4, linewidth=0.6)
        lines, names = ax.step(times, curves.mean(axis=0), where="post", color=COOL), [f"mean of {len(curves):,} rows"]
    legend_beside(ax, lines, names)
    ax.set(xlabel="duration", ylabel="probability of no event so far", ylim=(0, 1.02))
    return ax


def _predictions(model: Any, X: Any, offset: Any) -> np.ndarray:
    """Return the predicted values or probabilities for `X` or, if it is None, the estimator's held-out predictions."""
    data = model_data(model)
    if task_of(data) in ("survival", "ranking"):
        raise ValueError("calibration needs a classifier or a regressor, and this model's scores only order the rows")
    if (offset is None and data.record.offset) if X is not None else offset is not None:
        raise ValueError("offset goes with new rows, X, and is needed there if the fit had one")
    if X is not None:
        return (as_model(model).predict if data.classes is None else as_model(model).predict_proba)(X, offset=offset)
    if not hasattr(model, "model_"):
        raise ValueError("a Model keeps no held-out predictions: pass the fitted estimator, or new rows as X")
    return model.validation_predictions_


def _outcomes(data: ModelData, y: Any, n_rows: int) -> np.ndarray:
    """Return `y` as (rows, columns): its values or, for a single-label classifier, a one-hot encoding by class."""
    if data.classes is None or data.link.is_multilabel:
        return read_numbers(data, y, n_rows).T
    own, codes = as_classes(read_argument(y, n_rows, "y")[0])
    classes = data.classes.tolist()
    if unknown := [label for label in own.tolist() if label not in classes]:
        raise ValueError(f"y has the class {unknown[0]!r}, which is not among those of the model")
    return np.array([[label == other for other in classes] for label in own.tolist()], float)[codes]
