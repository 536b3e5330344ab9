"""Check for leakage between related rows, such as groups or a time series, which flatters a random validation split.

If a heuristic in `checks/signs.py` suspects related rows, a small trial fit decides. The trial holds out both random
rows and rows that have no related row in training, and the warning is given only if it predicts the latter clearly
worse.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost._kernels import sampling
from fastboost.boosting.trial import trial_fit
from fastboost.checks import signs
from fastboost.checks.evidence import Setup
from fastboost.data.matrix import is_sparse
from fastboost.data.schema.schema import Schema
from fastboost.warnings import RelatedRowsWarning

MIN_ROWS = 200  # smaller tables are not checked
MAX_ROWS = 20_000  # at most this many rows are examined: the last ones of the table
MAX_CELLS = 1_000_000  # and at most this many rows times columns
MAX_COLUMNS = 32  # only the first columns are searched for signs, and used in the trial
PROBE = Options(n_estimators=25, learning_rate=0.35, grow_policy="leafwise", max_leaves=48, max_bins=127).resolved()
# To warn, the trial's mean squared error on unrelated rows must exceed that on random rows by all three margins.
MIN_ERROR_RATIO = 1.3
MIN_ERROR_GAP = 0.03  # as a share of the target's variance
MIN_Z_SCORE = 4  # in standard errors of the difference


def check_independence(setup: Setup) -> Iterator[RelatedRowsWarning]:
    """Warn if rows are held out at random, and seem to be grouped or in time order."""
    if not setup.plan.is_random or setup.planner.screening_deadline().has_passed():
        return
    data = setup.data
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
        probed = _probe_target(y, data.target.n_classes)
        if ratio := _error_ratio(columns[: len(shown)].T, probed, held, schema, rows.n_threads):
            yield RelatedRowsWarning(
                f"the rows seem to come in groups or in time order: {sign}, and a small trial's squared error is "
                f"{ratio:.1f} times as large on rows without a relative in training. Rows held out at random then give "
                "a validation score that is too good. If you will predict for new groups or later times, pass "
                "groups= or time= to fit"
            )
            return


def _probe_target(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Return `y` as a regression target for the trial fit that tests for related rows.

    With `n_classes` of 0 that is the ranks of `y` in [0, 1), which resist outliers, and else the class code's parity.
    """
    return y % 2 if n_classes else np.sort(y).searchsorted(y) / len(y)


def _error_ratio(
    matrix: np.ndarray, y: np.ndarray, unrelated: np.ndarray, schema: Schema, n_threads: int
) -> float | None:
    """Fit a small model, and return its mean squared error on the `unrelated` rows over that on random held-out rows.

    `unrelated` masks rows that have no related row, such as one of the same group, in training. Neither set is trained
    on. Return None if the ratio is not clearly above 1, or if either set of rows is too small.
    """
    at_random = ~unrelated & (sampling.uniforms(key_for(1, Purpose.DIAGNOSIS), np.arange(len(y))) < 0.15)
    if min(unrelated.sum(), at_random.sum()) < 20:
        return None
    levels = {index: count for index, count in schema.n_categories().items() if index < matrix.shape[1]}
    booster = trial_fit(matrix, y[None], 1.0 * ~(unrelated | at_random), levels, PROBE, n_threads)
    far, near = ((booster.scores()[0] - y)[mask] ** 2 for mask in (unrelated, at_random))
    noise = math.sqrt(far.var() / len(far) + near.var() / len(near))
    least_gap = max((MIN_ERROR_RATIO - 1) * near.mean(), MIN_ERROR_GAP * y.var(), MIN_Z_SCORE * noise, 1e-9)
    return float(far.mean() / max(near.mean(), far.mean() / 999)) if far.mean() - near.mean() > least_gap else None
