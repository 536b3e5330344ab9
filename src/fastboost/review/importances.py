"""How much a model relies on each input column."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from fastboost._core.random import Purpose, key_for, uniforms
from fastboost._core.rules import one_of
from fastboost.data.matrix import EncodedRows, to_dense
from fastboost.data.read.tables import Batch
from fastboost.model.model import model_data
from fastboost.review.rows import Rows

MAX_ROWS = 10_000  # A smaller table is permuted several times, for about as many predictions in all.
MAX_REPEATS = 10
MAX_VALUES = 10_000_000  # This bounds rows times features, so a wide table is sampled to fewer rows.


def importances(
    model: Any,
    kind: Literal["gain", "count", "permutation"] = "gain",
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    qid: Any = None,
) -> np.ndarray:
    """Measure how much a model relies on each input column.

    "gain" and "count" credit the splits on a derived feature to its columns. In a model with several members, a trend
    or linear projections, the columns share the total gain as they do the variance of the SHAP values, so that every
    member counts. "permutation" measures the whole model on new rows, of which it samples up to 10,000.

    Parameters
    ----------
    model : Model or fitted estimator
        The model.
    kind : "gain", "count" or "permutation", default="gain"
        The total gain of a column's splits; their number; or the rise in the model's mean loss, as `eval_metric="loss"`
        measures it, when the column's values are shuffled.
    X, y : table and array, optional
        For "permutation", rows that the model was not fitted on. A survival model's `y` is structured.
    sample_weight, offset, qid : array, optional
        For "permutation", as for `fit`.

    Returns
    -------
    ndarray
        A value for each input column.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> int(fb.importances(model).argmax()), int(fb.importances(model, "permutation", X, y).argmax())
    (0, 0)
    """
    one_of("gain", "count", "permutation").check("kind", kind)
    if kind != "permutation":
        if any(each is not None for each in (X, y, sample_weight, offset, qid)):
            raise ValueError(
                f'kind="{kind}" is read from the trees, and takes no rows: remove them, or use "permutation"'
            )
        return model_data(model).importances(kind)
    if X is None or y is None:
        raise ValueError('kind="permutation" needs X and y: rows that the model was not fitted on')
    rows = Rows.read(model, Batch(X, y, sample_weight, offset, qid))
    if offset is None and rows.data.record.offset:
        raise ValueError("the model was fitted with an offset, and its loss needs one: pass offset=")
    return permutation_importances(rows, rows.data.used_columns())


def permutation_importances(rows: Rows, columns: Sequence[int]) -> np.ndarray:
    """Return the rise in the loss on a sample of `rows` as each of `columns` is shuffled, and 0 for the others."""
    data = rows.data
    rows = rows.take(rows.sample(min(MAX_ROWS, max(MAX_VALUES // data.n_features, 100))))
    assert rows.target is not None
    features = np.array(to_dense(rows.features(), data.schema.absent), order="F")
    loss = rows.loss.mean(rows.target, rows.scores_of(features))
    rises, n_repeats = np.zeros(data.schema.n_columns), min(max(MAX_ROWS // rows.count, 1), MAX_REPEATS)
    n_repeats = max(min(n_repeats, MAX_VALUES // features.size), 1)
    for repeat in range(n_repeats):
        order = uniforms(key_for(7, Purpose.DIAGNOSIS, repeat), (rows.count,)).argsort()
        for index in columns:
            originals = _permute(features, rows, index, order)
            rises[index] += (rows.loss.mean(rows.target, rows.scores_of(features)) - loss) / n_repeats
            for place, values in originals:
                features[:, place] = values
    return rises


def _permute(features: np.ndarray, rows: Rows, index: int, order: np.ndarray) -> list[tuple[slice, np.ndarray]]:
    """Put column `index` of `features` in `order`, and derive anew what depends on it. Return what was overwritten."""
    data, encoded = rows.data, rows.encoded
    originals = [(slice(index, index + 1), features[:, [index]])]
    features[:, index] = features[order, index]
    permuted = EncodedRows(
        features[:, : data.schema.n_columns],
        {place: each.take(order) if place == index else each for place, each in encoded.strings.items()},
        {place: each[order] if place == index else each for place, each in encoded.offsets.items()},
        {place: each[order] if place == index else each for place, each in encoded.vectors.items()},
    )
    first = data.schema.n_columns
    for derived in data.derived:
        place, first = slice(first, first + len(derived.parts)), first + len(derived.parts)
        if index in derived.columns:
            originals.append((place, features[:, place].copy()))
            features[:, place] = derived.compute(permuted, rows.n_threads).T
    return originals
