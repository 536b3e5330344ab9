"""Rows that belong together: the user's groups, and the copies of a row that joins and oversampling produce.

Equal rows are natural where columns have few distinct values. They count as copies only if their values are too rare to
coincide by chance, and their targets mostly agree too. Copies may differ in a serial column, such as a row number or a
load timestamp.
"""

import itertools
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import Communicator, RowLayout, WeightedRows
from fastboost._kernels.ingest import hashing
from fastboost.data.matrix import AnyMatrix, EncodedRows, Matrix, chunks, column_of, is_sparse, take_columns, to_dense
from fastboost.data.read.columns import LabelColumn
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target

MIN_COPIED_SHARE = 0.01  # Copies are ignored up to this fraction of the rows, as so few do no harm.
MAX_CHANCE_ROWS = 0.05  # A row is rare if, with independent columns, fewer rows than this are expected to equal it.
MAX_DISAGREEMENT = 0.25  # Copies' targets may differ this often, relative to those of two random rows.
SCREENED_ROWS = 100_000  # About this many rows are tested for copies.
FREQUENCY_ROWS = 10_000  # A sample of this size estimates how frequent each value is.
MIN_RARE_LENGTH = 60  # A text of this many bytes is assumed not to repeat by chance.
MAX_COLUMNS = 256  # At most this many columns are used to judge whether a row is rare.
SERIAL_ROWS = 2000  # A column is serial if no value repeats in a sample of this size.
END_COLUMNS = 128  # In a wide table, only this many columns at each end may be serial.

RowHashes = tuple[np.ndarray, list[np.ndarray]]  # Beside the hashes, each text column has a mask of its long texts.


@dataclass(frozen=True, eq=False)
class Groups:
    """An assignment of rows to groups, which are numbered in order of first appearance in the whole table.

    `of_row` is the group number of each of this worker's rows, and `count` the number of groups on all workers.
    """

    of_row: np.ndarray  # (rows,) of int64
    count: int
    comm: Communicator

    @classmethod
    def of_keys(cls, keys: np.ndarray, layout: RowLayout) -> "Groups":
        """Group the rows whose integer keys are equal."""
        keys = np.ascontiguousarray(keys, np.int64)
        appearances = [hashing.factorise(keys[rows])[0] for rows in layout.slices if layout.comm.size > 1]
        earlier = layout.comm.in_order(layout.partitions, appearances) if layout.comm.size > 1 else []
        known, places = hashing.factorise(np.concatenate([*earlier, keys]))
        return cls(places[len(places) - len(keys) :], len(known), layout.comm)

    @classmethod
    def of_labels(cls, labels: LabelColumn, layout: RowLayout) -> "Groups":
        """Group the rows whose labels are equal."""
        everyone = itertools.chain.from_iterable(layout.comm.gather(labels.values))
        keys = {label: key for key, label in enumerate(everyone)}
        return cls.of_keys(np.array([keys[label] for label in labels.values], np.int64)[labels.codes], layout)

    def take(self, chosen: np.ndarray) -> "Groups":
        """Return the groups of the rows at the indices `chosen`. Groups keep their numbers, so some may be empty."""
        return replace(self, of_row=self.of_row[chosen])

    def least(self, values: np.ndarray) -> np.ndarray:
        """Return each group's minimum of the per-row `values` over all workers; infinity for an empty group."""
        found = np.full(self.count, np.inf)
        np.minimum.at(found, self.of_row, values)
        return np.min(self.comm.gather(found), axis=0)

    def greatest(self, values: np.ndarray) -> np.ndarray:
        """Return each group's maximum of the per-row `values` over all workers; -infinity for an empty group."""
        return -self.least(-values)


def find_copies(encoded: EncodedRows, target: Target, schema: Schema, ignored: Sequence[int] = ()) -> Groups | None:
    """Group each row with its duplicates, or return None if those are few. The columns `ignored` may differ."""
    matrix, rows = encoded.matrix, target.rows
    hashed = hash_rows(encoded, schema, ignored, rows.n_threads)
    if copies := _copies_by_hash(hashed, matrix, target, schema, ignored):
        return copies
    if not (serials := [index for index in find_serials(matrix, rows, schema) if index not in ignored]):
        return None
    _subtract_columns(hashed[0], matrix, serials)
    return _copies_by_hash(hashed, matrix, target, schema, [*ignored, *serials])


def hash_rows(encoded: EncodedRows, schema: Schema, left_out: Collection[int], n_threads: int) -> RowHashes:
    """Hash each row without the columns `left_out`."""
    hashes = np.concatenate([_hash_chunk(chunk, n_threads) for _, chunk in chunks(encoded.matrix)])
    text_columns = [index for index in encoded.strings if schema[index].reading == "text" and index not in left_out]
    texts = [hash_strings(encoded.strings[index], index) for index in text_columns]
    _subtract_columns(hashes, encoded.matrix, left_out)
    return sum((each for each, _ in texts), hashes), [is_long for _, is_long in texts]


def _subtract_columns(hashes: np.ndarray, matrix: AnyMatrix, columns: Collection[int]) -> None:
    """Take `columns` out of the rows' `hashes`, each of which is the sum of its values' hashes."""
    for place, chunk in chunks(matrix) if columns else ():
        starts = np.arange(chunk.shape[0] + 1, dtype=np.int64)
        for index in columns:
            values = np.ascontiguousarray(column_of(chunk, index), np.float64)
            hashes[place] -= hashing.hash_sparse(values, np.full(len(values), index, np.int64), starts)


def _copies_by_hash(
    hashed: RowHashes, matrix: AnyMatrix, target: Target, schema: Schema, ignored: Sequence[int]
) -> Groups | None:
    """Group the rows that are equal but for the columns `ignored`; None if they are few or their targets disagree.

    Only rows with rare values or a long text are grouped, as other rows may be equal by chance.
    """
    hashes, are_long = hashed
    rows, n_categories = target.rows, {k: n for k, n in schema.n_categories().items() if k not in ignored}
    # Sampling by hash keeps either all copies of a row or none.
    is_screened = rows.has_weight & (hashes % np.uint64(1 + rows.n_global_rows // SCREENED_ROWS) == 0)
    screened = rows.layout.join_where(is_screened, hashes)
    n_distinct = 1 + np.count_nonzero(np.diff(np.sort(screened)))
    is_categorical = not are_long and len(n_categories) == matrix.shape[1] - len(ignored)
    is_one_column = is_categorical and n_distinct <= max(n_categories.values(), default=0) + 1
    if len(screened) - n_distinct <= MIN_COPIED_SHARE * len(screened) or is_one_column:
        return None

    is_rare = np.any([_has_rare_values(matrix, rows, ignored), *are_long], axis=0)
    y, rare_hashes = (rows.layout.join_where(is_screened & is_rare, each) for each in (target.y[0], hashes))
    _, firsts, kinds = np.unique(rare_hashes, return_index=True, return_inverse=True)
    n_copies, n_disagreeing = len(y) - len(firsts), np.count_nonzero(y != y[firsts][kinds])
    counts = np.unique(rows.layout.join_where(is_screened, target.y[0]), return_counts=True)[1]
    chance = 1 - int(counts @ counts) / len(screened) ** 2
    if n_copies <= MIN_COPIED_SHARE * len(screened) or n_disagreeing > MAX_DISAGREEMENT * chance * n_copies:
        return None
    return Groups.of_keys(np.where(is_rare, hashes.view(np.int64), rows.layout.numbers), rows.layout)


def _hash_chunk(chunk: Matrix, n_threads: int) -> np.ndarray:
    if isinstance(chunk, np.ndarray):
        return hashing.hash_dense(chunk, n_threads)
    rows = chunk.tocsr()
    return hashing.hash_sparse(rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64))


def hash_strings(column: LabelColumn, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the hash of each row's text in column `index`, and a mask of the rows whose text is long.

    The strings are hashed because most texts have no category code in the matrix.
    """
    texts = [*(str(label).encode(errors="surrogatepass") for label in column.values), b"None"]
    hashes = np.array([zlib.crc32(text, index) << 32 | zlib.adler32(text) for text in texts], np.uint64)
    return hashes[column.codes], np.array([len(text) >= MIN_RARE_LENGTH for text in texts])[column.codes]


def _has_rare_values(matrix: AnyMatrix, rows: WeightedRows, ignored: Sequence[int]) -> np.ndarray:
    """Return a mask of the rows that are unlikely to repeat by chance, judged by their values' sample frequencies."""
    sample: Any = matrix[rows.sample(FREQUENCY_ROWS, key_for(0, Purpose.COPIES)).chosen]
    n_filled = rows.comm.sum(np.asarray((sample != 0).sum(axis=0), np.int64).ravel())
    columns = np.setdiff1d(np.argsort(-n_filled, kind="stable"), ignored, assume_unique=True)[:MAX_COLUMNS]
    known = np.sort(rows.comm.join(to_dense(sample[:, columns], 0)).T.astype(np.float64), axis=1)
    chance = np.full(rows.count, float(rows.n_global_rows))
    for place, chunk in chunks(matrix):
        own, pending, chunk = chance[place], np.arange(chunk.shape[0]), chunk.tocsc() if is_sparse(chunk) else chunk
        for column, ordered in zip(columns.tolist(), known, strict=True):
            bits, places = hashing.factorise(column_of(chunk, column)[pending].astype(np.float64).view(np.int64))
            n_equal = ordered.searchsorted(bits.view(np.float64), "right") - ordered.searchsorted(bits.view(np.float64))
            own[pending] *= (n_equal.clip(1) / len(ordered))[places]
            pending = pending[own[pending] >= MAX_CHANCE_ROWS]
    return chance < MAX_CHANCE_ROWS


def find_serials(matrix: AnyMatrix, rows: WeightedRows, schema: Schema) -> list[int]:
    """Return the indices of the integer and datetime columns that have no missing or repeated value in a row sample.

    Such a column may identify a row, as a saved index, a primary key or a load timestamp does.
    """
    if is_sparse(matrix):
        return []
    every = range(schema.n_columns)
    columns = sorted({*every[:END_COLUMNS], *every[-END_COLUMNS:]})
    sample = rows.sample(SERIAL_ROWS, key_for(1, Purpose.COPIES))

    def is_serial(kind: str, values: np.ndarray) -> bool:
        may_be = kind == "datetime" or (kind == "number" and np.array_equal(values, np.floor(values)))
        return may_be and np.unique(values[np.isfinite(values)]).size == values.size

    by_column = zip(columns, sample.join(take_columns(matrix, np.array(columns), sample.chosen)).T, strict=True)
    return [index for index, values in by_column if is_serial(schema[index].kind, values)]
