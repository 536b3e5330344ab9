"""Whether rows that are held out at random have relatives in training, and so give a score that is too good.

Where one of the `signs` shows, one small fit decides. It holds out both random rows and rows without relatives, and
the warning comes only if it predicts the latter clearly worse.
"""

import math

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost._core.warn import warn
from fastboost._kernels import sampling
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import trial_fit
from fastboost.checks import signs
from fastboost.data.matrix import is_sparse
from fastboost.data.schema.schema import Schema

MIN_ROWS = 200
MAX_ROWS = 20_000  # the last ones of the table
MAX_CELLS = 1_000_000
MAX_COLUMNS = 32  # that may show a sign
PROBE = Options(n_estimators=25, learning_rate=0.35, grow_policy="leafwise", max_leaves=48, max_bins=127).resolved()
MIN_ERROR_RATIO = 1.3
MIN_ERROR_GAP = 0.03  # as a share of the target's variance
MIN_Z_SCORE = 4


def warn_if_rows_are_related(data: TrainingData) -> None:
    """Warn, naming `groups` and `time`, if the table shows either and the user declared neither."""
    rows, schema = data.target.rows, data.schema
    if rows.n_global_rows < MIN_ROWS or is_sparse(data.matrix) or data.target.queries:
        return
    is_taken = rows.layout.numbers >= rows.n_global_rows - min(MAX_ROWS, MAX_CELLS // schema.n_columns)
    chosen = np.flatnonzero(is_taken if rows.weights is None else is_taken & (rows.weights > 0))
    join = rows.layout.take(chosen).join
    columns, y = np.ascontiguousarray(join(data.matrix[chosen]).T, np.float64), join(data.target.y[0, chosen])
    if len(y) < MIN_ROWS:
        return
    shown = range(min(schema.n_columns, MAX_COLUMNS))
    numeric = [index for index in shown if schema[index].kind != "category"]
    dates = [index for index in shown if schema[index].kind == "datetime"][:2]
    suspicions = [
        signs.repeating_columns(columns[numeric], list(map(schema.name, numeric))),
        signs.alike_neighbours(columns, y, len(shown)),
        *(signs.latest_rows(columns[index], schema.name(index)) for index in dates),
    ]
    for sign, held in filter(None, suspicions):
        if ratio := _error_ratio(columns[: len(shown)].T, _probe_target(y, data.target.n_classes), held, schema):
            warn(
                f"the rows seem to come in groups or in time order: {sign}, and a small trial's squared error is "
                f"{ratio:.1f} times as large on rows without a relative in training. Rows held out at random then give "
                "a validation score that is too good. If you will predict for new groups or later times, pass "
                "groups= or time= to fit"
            )
            return


def _probe_target(y: np.ndarray, n_classes: int) -> np.ndarray:
    # Ranks, which no outlier can dominate; or whether a row is of every second class.
    return y % 2 if n_classes else np.sort(y).searchsorted(y) / len(y)


def _error_ratio(matrix: np.ndarray, y: np.ndarray, strangers: np.ndarray, schema: Schema) -> float | None:
    # Of the rows without relatives to random ones, if it is clearly above 1.
    familiar = ~strangers & (sampling.uniforms(key_for(1, Purpose.DIAGNOSIS), np.arange(len(y))) < 0.15)
    if min(strangers.sum(), familiar.sum()) < 20:
        return None
    levels = {index: count for index, count in schema.n_categories().items() if index < matrix.shape[1]}
    booster = trial_fit(matrix, y[None], 1.0 * ~(strangers | familiar), levels, PROBE)
    far, near = ((booster.scores()[0] - y)[mask] ** 2 for mask in (strangers, familiar))
    noise = math.sqrt(far.var() / len(far) + near.var() / len(near))
    least_gap = max((MIN_ERROR_RATIO - 1) * near.mean(), MIN_ERROR_GAP * y.var(), MIN_Z_SCORE * noise, 1e-9)
    return float(far.mean() / max(near.mean(), far.mean() / 999)) if far.mean() - near.mean() > least_gap else None
