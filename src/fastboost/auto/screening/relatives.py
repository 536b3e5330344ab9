"""Screening for a time or for groups that make rows *relatives*, which predict each other better than new rows.

Candidates are found by their types, names and repeats. A small trial fit then decides, by how much worse it predicts
rows that have no relative in training.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from fastboost._core.caching import Once, cached_property
from fastboost._core.options import Options
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import RowSample, rank_shares
from fastboost._kernels import sampling
from fastboost.auto.screening.codes import find_panel_ids
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trial import trial_fit
from fastboost.data.matrix import EncodedRows
from fastboost.data.times import may_count_time, time_unit
from fastboost.features.base import with_derived
from fastboost.features.formulas import Calendar
from fastboost.features.novelty import Novelty
from fastboost.fit.features import MAX_SIGNAL_OUTPUTS
from fastboost.review.checks.mistakes import KEY_NAMES

MIN_ROWS, MAX_ROWS = 40, 6000  # A trial has so many rows.
MAX_COLUMNS = 32  # It sees only the first columns, beside the candidate, and only those are searched for pairs.
MAX_NAMES = 2000  # The names of so many columns are read.
MAX_CANDIDATES = 2  # So many times, and so many ids, get a trial.
TRIAL = Options(
    n_estimators=16, learning_rate=0.4, grow_policy="leafwise", max_leaves=24, max_bins=63, vector_leaves=True
).resolved()
MIN_Z_SCORE = 2.5

MIN_TIMES = 4
HELD_SHARE = 0.2  # The trial holds out this share of the latest rows, and of the others.
MIN_LATE_RATIO = 1.15  # The latest rows' squared error must be this many times that of the others.
MIN_TIMELESS_RATIO = 1.4  # Or else wrong times must multiply the others' by this.

MIN_GROUPS = 12  # Groups must be effectively more than the months.
MIN_TRIAL_GROUPS = 300  # A large table's trial takes all rows of some groups, but of no fewer than these.
MIN_SHARED = 0.15  # The rows of a new group must have this share of their squared error in common.
MAX_PAIRED = 6  # The pairs among so many columns are examined.
# Two rows must match in both columns of a pair this many times as often as by chance, and in this share of the cases in
# which they match in the finer one.
MIN_EXCESS, MIN_TOGETHER = 3, 0.3


@dataclass(frozen=True, eq=False)
class Trial:
    """A sample of the rows, on which every worker makes the same small fits."""

    table: np.ndarray  # (rows, features)
    levels: dict[int, int]
    y: np.ndarray  # (outputs, rows)
    n_threads: int

    def errors(self, is_trained: np.ndarray) -> np.ndarray:
        """Return all rows' residuals, (outputs, rows), after a fit to those in a mask."""
        return self.y - trial_fit(self.table, self.y, 1.0 * is_trained, self.levels, TRIAL, self.n_threads).scores()


def trial_targets(data: TrainingData, sample: RowSample) -> np.ndarray:
    """Return what a least-squares fit can learn in place of the target of a `sample`, as (outputs, rows)."""
    target = data.target
    is_plain = target.kind == "values" and not target.n_classes and target.offset is None
    y = target.y if is_plain else -data.loss.gradients_at_baseline(target, with_hessians=False)[0]
    return sample.of(y[:MAX_SIGNAL_OUTPUTS])


class RelativesScreen:
    """Looks for the time and the groups of a table. `codes` are its numeric columns that act as such."""

    def __init__(self, data: TrainingData, codes: Collection[int], seed: int) -> None:
        schema, self.data, self.codes, self.key = data.schema, data, codes, key_for(seed, Purpose.RELATIVES)
        self.rows = data.target.rows.scaled(data.is_original) if data.copies else data.target.rows
        self.sample = self.rows.sample(MAX_ROWS, self.key)
        # A gate would break a column's monotone constraint.
        free = [index for index in data.usable if not data.constraints.direction[index]]
        self.named = {index for index in free[:MAX_NAMES] if schema.named and KEY_NAMES.fullmatch(schema.name(index))}
        dated = [index for index in free[:MAX_NAMES] if schema.named and time_unit(schema.name(index))]
        columns = sorted({*free[:MAX_COLUMNS], *self.named, *dated, *set(free).intersection([*data.special, *codes])})
        table = data.table_of(self.sample, columns)[0]
        self.values = dict(zip(columns, np.ascontiguousarray(table.T), strict=True)) if len(table) >= MIN_ROWS else {}
        self.times = self._time_candidates()

    def find_time(self, keys: np.ndarray | None) -> int | None:
        """Return the column in which the latest rows are clearly harder to predict, or that clearly matters, if any.

        `keys` are those of any groups. A trial cannot learn those well enough to see each one's own course in time.
        """
        for index in self.times[:MAX_CANDIDATES]:
            if keys is not None and self._has_courses(self.sample.of(keys), self.values[index]):
                return index
            times, trial = self.values[index], self._trial(self.sample, index)
            known = np.sort(times[np.isfinite(times)])
            is_late = times > min(known[int((1 - HELD_SHARE) * len(known))], known[known < known[-1]][-1])
            draws = sampling.uniforms(self.key + 1, np.arange(len(times)))
            held = np.flatnonzero(~is_late & (draws < HELD_SHARE))
            # The held-out rows come a second time, with each other's times.
            swapped, place = trial.table[held], self._shown(index).index(index)
            swapped[:, place] = swapped[draws[held].argsort(), place]
            trial = replace(trial, table=np.vstack([trial.table, swapped]), y=np.hstack([trial.y, trial.y[:, held]]))
            is_trained = np.pad(~is_late & (draws >= HELD_SHARE), (0, len(held)))
            own, timeless = np.split(np.sum(trial.errors(is_trained) ** 2, axis=0), [len(times)])
            usual = own[held]
            if _are_larger(own[is_late], usual, MIN_LATE_RATIO) or _are_larger(timeless, usual, MIN_TIMELESS_RATIO):
                return index
        return None

    def _has_courses(self, keys: np.ndarray, times: np.ndarray) -> bool:
        """Return whether two rows of a group are clearly more alike if they are next in time."""
        y, draws = self._ranks(self.sample), sampling.uniforms(self.key + 4, np.arange(len(keys)))
        is_pair = (np.diff(ordered := np.sort(keys)) == 0) & (ordered[1:] >= 0)
        orders = (np.lexsort((draws, by, keys)) for by in (times, draws))
        near, far = (np.sum(np.diff(y[:, order]) ** 2, axis=0)[is_pair] for order in orders)
        return _are_larger(far, near, MIN_LATE_RATIO)

    def find_groups(self) -> tuple[Novelty, np.ndarray] | None:
        """Return what `Novelty.of` does for the groups that lose most by being new, if any clearly do."""
        data, found, highest = self.data, None, 0.0
        for columns in self._group_candidates():
            if found and len(columns) > 1:
                break
            novelty, keys = Novelty.of(data.matrix, columns, data.schema, data.target.rows, data.identities)
            for index in columns:  # The rows that lack an id are no group.
                keys[np.isnan(data.column(index))] = -1
            share = max(MAX_ROWS / self.rows.n_global_rows, MIN_TRIAL_GROUPS / len(novelty.keys))
            is_chosen = (sampling.uniforms(self.key + 2, keys) < share) | (keys < 0)
            sample = self.rows.scaled(is_chosen).sample(MAX_ROWS, self.key) if share < 1 else self.sample
            trial, groups = self._trial(sample, *columns), _numbered(sample.of(keys), sample.of(keys) < 0)
            is_first = sampling.uniforms(self.key + 3, np.arange(groups.max() + 1)).argsort()[groups] % 2 == 0
            errors = np.where(is_first, trial.errors(~is_first), trial.errors(is_first))
            shared, z_score = agreement(errors, groups)
            if shared > MIN_SHARED and z_score > MIN_Z_SCORE and (lost := shared * np.mean(errors**2)) > highest:
                found, highest = (novelty, keys), lost
        return found

    @cached_property
    def ids(self) -> set[int]:
        """The columns whose values are surely names: by their type, by their own name, or as a panel's."""
        schema = self.data.schema
        found = {index for index in self.values if schema[index].kind == "category" or index in self.named}
        for time in self.times[:1]:
            numbers = {i: each for i, each in self.values.items() if schema[i].kind == "number" and i not in self.times}
            found.update(find_panel_ids(self.values[time], np.zeros(len(self.values[time])), numbers))
        return found

    def _trial(self, sample: RowSample, *columns: int) -> Trial:
        """Return the trial on the first columns and these `columns`, with the calendar parts of any datetimes."""
        data, shown = self.data, self._shown(*columns)
        table, levels = data.table_of(sample, shown)
        dates = [(place, data.schema[i]) for place, i in enumerate(shown) if data.schema[i].kind == "datetime"]
        features = with_derived(EncodedRows(table), [Calendar.of(*each) for each in dates])
        return Trial(np.asarray(features), levels, self._ranks(sample), data.target.rows.n_threads)

    def _shown(self, *columns: int) -> list[int]:
        return sorted({*self.data.usable[:MAX_COLUMNS], *columns})

    def _ranks(self, sample: RowSample) -> np.ndarray:
        """Return the centred ranks of the `trial_targets`, which no outlier rules."""
        ranks = np.array(list(map(rank_shares, trial_targets(self.data, sample))))
        return ranks - ranks.mean(axis=1, keepdims=True)

    def _time_candidates(self) -> list[int]:
        """Return the columns that may be the time: dates first, and among those the one that ends last."""
        schema, ranks = self.data.schema, {}
        for index, column in self.values.items():
            is_date, known = schema[index].kind == "datetime", column[np.isfinite(column)]
            if schema[index].kind not in ("datetime", "number") or 2 * len(known) <= len(column):
                continue
            if (is_date or may_count_time(schema, index, known)) and (n_times := len(np.unique(known))) >= MIN_TIMES:
                ranks[index] = (not is_date, -np.sort(known)[-1 - len(known) // 100] if is_date else -n_times)
        return sorted(ranks, key=ranks.__getitem__)

    def _group_candidates(self) -> Iterator[tuple[int, ...]]:
        """Yield the ids whose rows agree most in the target, and then the two columns that repeat together most."""
        schema, n_rows, chances, shares = self.data.schema, self.rows.n_global_rows, {}, {}
        y = Once(partial(self._ranks, self.sample))
        for index, column in self.values.items():
            if index in self.times or schema[index].kind not in ("number", "category"):
                continue
            is_alone = np.isnan(column) | (column == len(schema[index].categories)) & schema[index].has_unseen_code
            if not 0 < (chance := _collision_chance(column[~is_alone])) < 1 / MIN_GROUPS:
                continue
            if index in self.ids or index in self.codes:
                shared, z_score = agreement(y(), _numbered(column, is_alone))
                if z_score > 1:
                    shares[index] = shared
            if n_rows * chance > 2 and not is_alone.any():
                chances[index] = chance
        yield from ((index,) for index in sorted(shares, key=lambda index: -shares[index])[:MAX_CANDIDATES])

        finest = sorted(chances, key=chances.__getitem__)[:MAX_PAIRED]
        codes = {index: _numbered(self.values[index]) for index in finest}
        excess = {}
        for a, b in combinations(sorted(codes), 2):
            chance = _collision_chance(codes[a] * MAX_ROWS + codes[b])
            if n_rows * chance > 2 and chance > MIN_TOGETHER * min(chances[a], chances[b]):
                excess[a, b] = chance / (chances[a] * chances[b])
        if max(excess.values(), default=0) > MIN_EXCESS:
            yield max(excess, key=excess.__getitem__)


def _are_larger(squares: np.ndarray, others: np.ndarray, ratio: float) -> bool:
    """Compare two sets of squared errors. Their roots, which have lighter tails, tell if chance can explain it."""
    if min(len(squares), len(others)) < 3 or squares.mean() <= ratio * others.mean():
        return False
    a, b = np.sqrt(squares), np.sqrt(others)
    return bool(a.mean() - b.mean() > MIN_Z_SCORE * np.sqrt(a.var() / len(a) + b.var() / len(b)))


def _numbered(values: np.ndarray, is_alone: np.ndarray | bool = False) -> np.ndarray:
    """Number the distinct `values` from 0. Each row of the mask `is_alone` gets a number of its own."""
    numbers = np.unique(values, return_inverse=True)[1]
    return np.where(is_alone, numbers.max() + np.cumsum(is_alone), numbers)


def _collision_chance(values: np.ndarray) -> float:
    """Return the probability that two random rows have the same of these `values`."""
    counts = np.unique(values, return_counts=True)[1]
    return int(counts @ (counts - 1)) / max(len(values), 1) ** 2


def agreement(errors: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Return the share of the squared `errors`, (outputs, rows), that rows share with their group, and its z-score."""
    sizes, terms = np.bincount(groups).clip(1), (errors, errors**2, (errors**2) ** 2)
    sums, squares, fourths = (np.array([np.bincount(groups, each) for each in own]) for own in terms)
    shared, variance = np.sum((sums**2 - squares) / sizes), 2 * np.sum((squares**2 - fourths) / sizes**2)
    return (shared / squares.sum(), shared / np.sqrt(variance)) if variance > 0 else (0.0, 0.0)
