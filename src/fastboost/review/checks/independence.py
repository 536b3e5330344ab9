"""The check for related rows, such as groups or a time series, which flatter a random validation split.

Cheap heuristics look for signs of such rows in `columns`, which are (columns, rows) in the table's order. Then a small
trial fit decides. It holds out both random rows and rows that have no related row in training, and the warning is given
only if it predicts the latter clearly worse.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import rank_shares
from fastboost._core.warn import warn
from fastboost._kernels import sampling
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import trial_fit
from fastboost.data.matrix import is_sparse
from fastboost.warnings import RelatedRowsWarning

MIN_ROWS = 200  # A smaller table is not checked.
MAX_ROWS = 20_000  # The table's last rows are examined, up to this number.
MAX_CELLS = 1_000_000  # A wide table gives fewer rows, so that they have at most so many values.
MAX_COLUMNS = 32  # Only the first columns are searched for signs, and used in the trial.
PROBE = Options(n_estimators=25, learning_rate=0.35, grow_policy="leafwise", max_leaves=48, max_bins=127).resolved()
# To warn, the trial's mean squared error on unrelated rows must exceed that on random rows by all three margins.
MIN_ERROR_RATIO = 1.3
MIN_ERROR_GAP = 0.03  # This is a share of the target's variance.
MIN_Z_SCORE = 4

HELD_SHARE = 0.2  # The trial holds out this share of the groups, or of the latest rows.
MIN_VALUES = 10  # A column with effectively fewer distinct values cannot identify groups.
MIN_GROUPS = 20  # Nor can a pair of columns with effectively fewer distinct combinations.
MAX_KEY_COLUMNS = 6  # The pairs among so many candidate columns are examined.
MIN_EXCESS = 3  # Two rows must match in both columns of a pair this many times as often as by chance.
# Adjacent rows must fall on opposite sides of a column's median less often than distant rows do, by this share of how
# often independent rows would.
MIN_LIKENESS = 0.3


def check_independence(data: TrainingData) -> None:
    """Warn if the rows, which are held out at random, seem to be grouped or in time order."""
    rows, schema = data.target.rows, data.schema
    if rows.n_global_rows < MIN_ROWS or is_sparse(data.matrix) or data.target.queries:
        return
    sample = rows.last(min(MAX_ROWS, MAX_CELLS // len(data.usable)))
    (table, levels), y = data.table_of(sample, data.usable), sample.of(data.target.y[0])
    if len(y) < MIN_ROWS:
        return

    columns, shown = np.ascontiguousarray(table.T, np.float64), data.usable[:MAX_COLUMNS]
    names, kinds = list(map(schema.name, shown)), [schema[index].kind for index in shown]
    numeric = [place for place, kind in enumerate(kinds) if kind != "category"]
    dates = [place for place, kind in enumerate(kinds) if kind == "datetime"][:2]
    suspicions = [
        _repeating_columns(columns[numeric], [names[place] for place in numeric]),
        _alike_neighbours(columns, y, len(shown)),
        *(_latest_rows(columns[place], names[place]) for place in dates),
    ]
    levels = {place: count for place, count in levels.items() if place < len(shown)}
    for sign, held in filter(None, suspicions):
        probed = _probe_target(y, data.target.n_classes)
        if ratio := _error_ratio(columns[: len(shown)].T, probed, held, levels, rows.n_threads):
            warn(
                RelatedRowsWarning(
                    f"the rows seem to come in groups or in time order: {sign}, and a small trial's squared error is "
                    f"{ratio:.1f} times as large on rows without a relative in training. Rows held out at random then "
                    "give a validation score that is too good. If you will predict for new groups or later times, "
                    "pass groups= or time= to fit"
                )
            )
            return


def _probe_target(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Return `y` as a regression target for the trial fit that tests for related rows.

    With `n_classes` of 0 that is the ranks of `y` in [0, 1), which resist outliers, and else the class code's parity.
    """
    return y % 2 if n_classes else rank_shares(y)


def _error_ratio(
    matrix: np.ndarray, y: np.ndarray, unrelated: np.ndarray, levels: dict[int, int], n_threads: int
) -> float | None:
    """Fit a small model, and return its mean squared error on the `unrelated` rows over that on random held-out rows.

    `unrelated` masks rows that have no related row, such as one of the same group, in training. Neither set is trained
    on. Return None if the ratio is not clearly above 1, or if either set of rows is too small.
    """
    at_random = ~unrelated & (sampling.uniforms(key_for(1, Purpose.DIAGNOSIS), np.arange(len(y))) < 0.15)
    if min(unrelated.sum(), at_random.sum()) < 20:
        return None
    booster = trial_fit(matrix, y[None], 1.0 * ~(unrelated | at_random), levels, PROBE, n_threads)
    far, near = ((booster.scores()[0] - y)[mask] ** 2 for mask in (unrelated, at_random))
    noise = math.sqrt(far.var() / len(far) + near.var() / len(near))
    least_gap = max((MIN_ERROR_RATIO - 1) * near.mean(), MIN_ERROR_GAP * y.var(), MIN_Z_SCORE * noise, 1e-9)
    return float(far.mean() / max(near.mean(), far.mean() / 999)) if far.mean() - near.mean() > least_gap else None


class Suspicion(NamedTuple):
    """Evidence that rows are not independent: `sign` describes it, and `held` masks the rows to hold out to test it."""

    sign: str
    held: np.ndarray


def _repeating_columns(columns: np.ndarray, names: Sequence[str]) -> Suspicion | None:
    """Suspect groups if the values of two `columns` repeat together far more often than by chance; else return None.

    The suspicion holds out whole groups, where a group is a combination of the two values. `names` names the columns.
    """
    n_rows = columns.shape[1]
    chances = {index: _collision_chance(column) for index, column in enumerate(columns)}
    keys = sorted(
        (index for index, chance in chances.items() if 1 / n_rows < chance < 1 / MIN_VALUES), key=chances.__getitem__
    )
    codes = {index: np.unique(columns[index], return_inverse=True)[1] for index in keys[:MAX_KEY_COLUMNS]}
    joint = {(a, b): _collision_chance(codes[a] * n_rows + codes[b]) for a, b in combinations(codes, 2)}
    excess = {
        (a, b): chance / (chances[a] * chances[b])
        for (a, b), chance in joint.items()
        if 1 / n_rows < chance < 1 / MIN_GROUPS
    }
    if max(excess.values(), default=0) < MIN_EXCESS:
        return None
    a, b = max(excess, key=excess.__getitem__)
    held = sampling.uniforms(key_for(0, Purpose.DIAGNOSIS), codes[a] * n_rows + codes[b]) < HELD_SHARE
    return Suspicion(f"the values of {names[a]!r} and {names[b]!r} repeat together", held)


def _alike_neighbours(columns: np.ndarray, y: np.ndarray, n_compared: int) -> Suspicion | None:
    """Suspect groups or time order if adjacent rows are more alike than distant ones, beyond what sorting explains.

    The likeness must show in the target `y`, or in two of the first `n_compared` columns. Any column by which the table
    is sorted may explain it away. The suspicion holds out blocks of consecutive rows. Return None if there is no sign.
    """
    n_rows = columns.shape[1]
    runs = [numbers for column in (*columns, y) if (numbers := _runs_if_sorted(column)) is not None]
    # Adjacent rows are compared with rows `lag` apart. Sorting also makes nearby rows alike, so the lag is short, and
    # both rows must be in the same run of equal values of each sorted column that has many ties.
    tied = [numbers for numbers in runs if numbers[-1] < n_rows / 2]
    lag = min([n_rows // (40 if runs else 3), *(n_rows // (2 * numbers[-1] + 2) for numbers in tied)])
    compared = np.all(
        [np.ones(n_rows - lag, bool), *(numbers[lag:] == numbers[: n_rows - lag] for numbers in tied)], axis=0
    )
    if lag < 4 or compared.sum() < 100:
        return None
    columns = np.vstack([columns[:n_compared], y])
    spaced = np.sort(columns[:, :: 1 + n_rows // 500], axis=1)
    is_high = columns > spaced[:, [spaced.shape[1] // 2]]
    near, far = (
        (is_high[:, step : n_rows - lag + step] != is_high[:, :-lag])[:, compared].mean(axis=1) for step in (1, lag)
    )
    chance = 2 * is_high.mean(axis=1) * (1 - is_high.mean(axis=1))
    is_alike = far - near > np.maximum(MIN_LIKENESS * chance, 5 * np.sqrt(2 * chance / compared.sum()))
    if not (is_alike[-1] or is_alike.sum() >= 2):
        return None
    block = np.arange(n_rows) * 20 // n_rows
    return Suspicion("neighbouring rows are alike", np.isin(block, (5, 12, 18, 19)))


def _latest_rows(seconds: np.ndarray, name: str) -> Suspicion:
    """Return a `Suspicion` that the rows form a time series, which holds out the latest rows to test for leakage.

    `seconds` is the values of the datetime column called `name`.
    """
    return Suspicion(
        f"{name!r} holds dates", seconds > np.sort(seconds)[int((1 - HELD_SHARE) * np.isfinite(seconds).sum())]
    )


def _collision_chance(column: np.ndarray) -> float:
    """Return the probability that two random rows have the same value in `column`."""
    counts = np.unique(column, return_counts=True)[1]
    return int(counts @ (counts - 1)) / len(column) ** 2


def _runs_if_sorted(column: np.ndarray) -> np.ndarray | None:
    """If the table looks sorted or grouped by `column`, return the number of each row's run of equal values.

    That is so if the column is monotone, or if its values repeat and each forms a single run. Return None otherwise,
    and for a constant column.
    """
    filled = np.nan_to_num(column, nan=np.inf)
    numbers, present = np.append(0, np.cumsum(filled[1:] != filled[:-1])), column[~np.isnan(column)]
    is_monotone = np.all(present[1:] >= present[:-1]) or np.all(present[1:] <= present[:-1])
    is_sorted = is_monotone or (numbers[-1] < len(column) / 2 and numbers[-1] + 1 == len(np.unique(filled)))
    return numbers if is_sorted and numbers[-1] else None
