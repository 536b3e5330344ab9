"""Keeping single rows out of a model: a value that only one row and its copies have is pooled with the unseen ones.

This concerns the columns of many levels, in which a value may name a person. The spellings of one category, such as
"Oslo" and "oslo ", are pooled first.
"""

import math
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fastboost._core.caching import Once
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import WeightedRows
from fastboost._kernels.ingest import hashing
from fastboost.data.examples import Examples
from fastboost.data.groups import MAX_DISAGREEMENT, MIN_RARE_LENGTH, Groups, find_serials, hash_rows, hash_strings
from fastboost.data.matrix import EncodedRows, column_of, recoded
from fastboost.data.read.amounts import Unit
from fastboost.data.read.columns import Label, NumberColumn, RawColumn, as_labels
from fastboost.data.schema.matching import spelling_groups
from fastboost.data.schema.schema import Schema

CHANCE_ROWS = 2000  # A sample of this size estimates how often two rows agree by chance.
MAX_CHANCE = 0.1  # Columns tell rows apart if two random rows agree in them less often than this.
MAX_DOUBTFUL_COPIES = 4  # If nothing else tells rows apart, more equal rows than this are a value that is common.

SPELLING_ROWS, TARGET_BINS = 50_000, 6  # Spellings are compared in a sample, by their shares of so many target ranges.
MIN_SPELLING_ROWS = 5  # A rarer spelling cannot show that it differs.
CLEAR_Z_SCORE = 4.5


@dataclass(frozen=True, eq=False)
class RowIdentities:
    """Hashes of each row's features and of its target, which a row shares with its copies.

    `chance_of_features` is how often two random rows agree in all columns but those of many levels, and
    `chance_of_targets` how often their targets do.
    """

    rows: WeightedRows
    features: np.ndarray  # (rows,) of uint64
    targets: np.ndarray
    chance_of_features: float
    chance_of_targets: float

    @classmethod
    def of(cls, encoded: EncodedRows, schema: Schema, y: Collection[RawColumn], rows: WeightedRows) -> "RowIdentities":
        """Hash the rows, without the ignored columns and any that number them. Every worker must call this."""
        left_out = schema.ignored.union(find_serials(encoded.matrix, rows, schema))
        features, _ = hash_rows(encoded, schema, left_out, rows.n_threads)
        targets = np.zeros(rows.count, np.uint64)
        for index, column in enumerate(y):
            if isinstance(column, NumberColumn):
                targets += hashing.hash_dense(column.floats().astype(np.float64)[:, None], 1) * np.uint64(2 * index + 1)
            else:
                targets += hash_strings(as_labels(column), index)[0]
        sample = rows.sample(CHANCE_ROWS, key_for(2, Purpose.COPIES))
        many = {index for index, column in schema.special.items() if column.has_many_levels}
        others, _ = hash_rows(EncodedRows(encoded.matrix[sample.chosen]), schema, many | left_out, 1)
        return cls(rows, features, targets, _chance_of_equal(sample.join(others)), _chance_of_equal(sample.of(targets)))

    def are_shared(self, values: np.ndarray, n_values: int, texts: Sequence[Label] = ()) -> np.ndarray:
        """Return a mask of the `n_values` values that different rows of positive weight have, on all workers.

        `values` numbers each row's value, with `n_values` or more for none. `texts` has the values, if they are text.
        """
        comm, counted = self.rows.comm, np.flatnonzero(self.rows.has_weight & (values < n_values))
        groups = Groups(values[counted], n_values, comm)
        counts = comm.sum(np.bincount(groups.of_row, minlength=n_values))

        def vary(hashes: np.ndarray) -> np.ndarray:
            own = (hashes[counted] >> np.uint64(11)).astype(np.float64)  # A float holds so many bits exactly.
            return groups.least(own) < groups.greatest(own)

        are_alike = (counts > 1) & ~vary(self.features)
        if not are_alike.any():
            return counts > 1
        are_copies = are_alike & ~vary(self.targets)
        # Where rows repeat by nature, their classes agree by chance. To pool those that do would leak the target.
        n_disagreeing = np.count_nonzero(are_alike & ~are_copies)
        mostly_agree = n_disagreeing <= MAX_DISAGREEMENT * (1 - self.chance_of_targets) * np.count_nonzero(are_alike)
        are_copies &= mostly_agree or self.chance_of_targets < MAX_CHANCE
        if self.chance_of_features >= MAX_CHANCE:
            # A column in which nearly every value repeats, as in a list of prices, has more to say than who a row is.
            are_long = np.array([len(str(text)) >= MIN_RARE_LENGTH for text in texts] or False)
            are_copies &= (counts <= MAX_DOUBTFUL_COPIES) | are_long
            if not texts and np.count_nonzero(are_copies) > 2 * np.count_nonzero(counts == 1):
                return counts > 1
        return (counts > 1) & ~are_copies


def _chance_of_equal(hashes: np.ndarray) -> float:
    counts = np.unique(hashes, return_counts=True)[1]
    return int(counts @ (counts - 1)) / max(len(hashes) * (len(hashes) - 1), 1)


def pooled(examples: Examples, n_threads: int, known: Schema | None = None) -> Examples:
    """Return `examples` without the categories that `find_pooling` drops."""
    return find_pooling(examples, n_threads, known)(examples)


def find_pooling(examples: Examples, n_threads: int, known: Schema | None = None) -> Callable[[Examples], Examples]:
    """Find the categories that are spelt twice, or would give a single row away. Every worker must call this.

    The returned function drops them from these examples. Those of `known`, the schema of a model to go on from, stay.
    """
    schema, encoded, special, recoding = examples.schema, examples.encoded, dict(examples.schema.special), {}
    rows = Once(lambda: examples.rows(n_threads))
    identities = Once(lambda: RowIdentities.of(encoded, schema, examples.values.y, rows()))
    for index, old in sorted(schema.special.items()):
        n_known, n_categories = len(known[index].categories) if known else 0, len(old.categories)
        if old.kind != "category" or n_known == n_categories:
            continue
        groups = [group for group in spelling_groups(old.categories) if group[0] >= n_known]
        if not (old.has_many_levels or known or groups):
            continue
        codes = np.fmin(column_of(encoded.matrix, index), n_categories).astype(np.intp)
        counts = rows().comm.sum(np.bincount(codes[rows().has_weight], minlength=n_categories + 1))
        merged = _merge_spellings(groups, counts, codes, examples.values.y[0], rows())
        if old.has_many_levels:
            is_kept = identities().are_shared(merged[codes], n_categories, old.categories * (old.reading == "text"))
        else:  # An update's new category must at least have a row with weight.
            is_kept = np.bincount(merged, counts)[:-1] > 0
        is_kept[:n_known] = True
        if is_kept.all():
            continue
        categories, places = tuple(compress(old.categories, is_kept.tolist())), np.cumsum(is_kept) - 1
        unseen = len(categories) if old.has_unseen_code else old.unseen and int(places[merged[old.unseen]])
        new = special[index] = replace(old, categories=categories, unseen=unseen)
        new_codes = np.where(is_kept, places, new.unseen_code)[merged[:-1]]
        recoding[index] = np.append(new_codes, [new.unseen_code, np.nan])

    def pool(same: Examples) -> Examples:
        matrix = recoded(same.encoded.matrix, recoding)
        return replace(same, schema=replace(schema, special=special), encoded=replace(same.encoded, matrix=matrix))

    return pool


def _merge_spellings(
    groups: list[list[int]], counts: np.ndarray, codes: np.ndarray, y: RawColumn, rows: WeightedRows
) -> np.ndarray:
    """Return, for each code, that of the commonest in its group of spellings, or itself if the group stays apart.

    It does if it has all the rows, as the genotypes "AA", "Aa" and "aa" do, or if its spellings differ in the target.
    """
    merged = np.arange(len(counts))
    if not groups:
        return merged
    sample = rows.sample(SPELLING_ROWS, key_for(3, Purpose.COPIES))
    sampled, values = sample.of(codes), sample.of(_as_numbers(y))
    distinct, bins = np.unique(values, return_inverse=True)
    if len(distinct) > TARGET_BINS:
        bins = np.sort(values).searchsorted(values) * TARGET_BINS // len(values)
    table = np.zeros((len(counts), TARGET_BINS))
    np.add.at(table, (sampled, bins), 1)
    for group in groups:
        if counts[group].sum() < counts[:-1].sum() and not _rows_differ(table[group]):
            merged[group] = group[counts[group].argmax()]
    return merged


def _as_numbers(y: RawColumn) -> np.ndarray:
    """Return a number for each row's target, which is the same on any worker."""
    if isinstance(y, NumberColumn):
        return y.floats().astype(np.float64)
    labels = as_labels(y)
    return np.array([*map(_number_for, labels.values), np.nan])[labels.codes]


def _number_for(label: Label | None) -> float:
    number = None if label is None else Unit("", "", ".").parse(label)
    return zlib.crc32(ascii(label).encode()) if number is None else number


def _rows_differ(table: np.ndarray) -> bool:
    """Return whether a G-test finds clearly different distributions in the rows of a `table` of counts."""
    table = table[table.sum(axis=1) >= MIN_SPELLING_ROWS]
    if (table := table[:, table.sum(axis=0) > 0]).size == 0:
        return False
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    freedom = (len(table) - 1) * (table.shape[1] - 1)
    statistic = 2 * math.fsum((table * np.log(table.clip(1) / expected)).flat)
    return statistic > (math.sqrt(freedom) + CLEAR_Z_SCORE / math.sqrt(2)) ** 2
