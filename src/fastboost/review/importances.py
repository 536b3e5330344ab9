"""How much a model relies on each input column."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from fastboost._core.random import Purpose, key_for, uniforms
from fastboost._core.rules import one_of
from fastboost.data.matrix import EncodedRows, to_dense
from fastboost.data.read.tables import Batch
from fastboost.model.model import model_data, require_offset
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
    require_offset(rows.data, offset)
    return permutation_importances(rows, rows.data.used_columns())


def permutation_importances(rows: Rows, columns: Sequence[int]) -> np.ndarray:
    """Return the rise in the loss on a sample of `rows` as each of `columns` is shuffled, and 0 for the others."""
    data = rows.data
    rows = rows.take(rows.sample(min(MAX_ROWS, max(MAX_VALUES // data.n_features, 100))))
    assert rows.target is not None
    features = np.array(to_dense(rows.features(), data.schema.absent), order="F")
    loss = rows.loss.mean(rows.target, rows.scores_of(features))
    n_repeats = max(min(MAX_ROWS // rows.count, MAX_VALUES // features.size, MAX_REPEATS), 1)
    rises = np.zeros(data.schema.n_columns)
    for repeat in range(n_repeats):
        order = uniforms(key_for(7, Purpose.DIAGNOSIS, repeat), (rows.count,)).argsort()
        for index in columns:
            groups = [(each, places) for each, places in data.layout.groups if index in each.columns]
            changed = [index, *(place for _, places in groups for place in places)]
            originals = features[:, changed]
            features[:, index] = features[order, index]
            permuted = _permuted(rows.encoded, features[:, : data.schema.n_columns], index, order)
            for derived, places in groups:
                features[:, places] = derived.compute(permuted, rows.n_threads).T
            rises[index] += (rows.loss.mean(rows.target, rows.scores_of(features)) - loss) / n_repeats
            features[:, changed] = originals
    return rises


def _permuted(encoded: EncodedRows, matrix: np.ndarray, index: int, order: np.ndarray) -> EncodedRows:
    """Return the rows of `matrix`, with what `encoded` holds beside its column `index` put in `order`."""
    strings = {key: each.take(order) if key == index else each for key, each in encoded.strings.items()}
    offsets = {key: each[order] if key == index else each for key, each in encoded.offsets.items()}
    vectors = {key: each[order] if key == index else each for key, each in encoded.vectors.items()}
    return EncodedRows(matrix, strings, offsets, vectors)
