"""Pages: the binned values of consecutive rows, laid out for the kernels.

A dense feature has a column of 8 or 16 bits, and a bundle of sparse features shares one column. Up to 64 columns make a
tile, which is stored both row-major, for building histograms, and column-major, for partitioning rows. The other sparse
features are stored as entries, in both CSR and CSC form. Bundles, and bytes that features with few bins share, are
lossless, so they change the speed of a fit and never its result.
"""

import math
import mmap
import pickle
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastboost._core.threads import map_jobs, threads_for_rows
from fastboost._kernels import binning
from fastboost._kernels.ingest import grids
from fastboost._kernels.runtime.constants import MAX_CELLS, TILE_WIDTH
from fastboost.data.matrix import Matrix, Storage, is_sparse

if TYPE_CHECKING:
    from fastboost.data.bins import Bins

CHUNK_VALUES = 2**22  # About this many values are binned at a time when dense columns become sparse entries.
MAX_BUNDLES = 64  # A row's bundles are tracked as the bits of one uint64.
# A page needs this many rows for each possible value of a packed byte. With fewer, unpacking the byte's histogram
# costs more than packing saves.
ROWS_A_SHARED_VALUE = 64
MIN_FILL = 0.3  # A bundle that fills a smaller fraction of the rows is slower than sparse entries.


class Tile(NamedTuple):
    """Up to 64 columns of bins, stored both row by row and column by column."""

    by_row: np.ndarray
    by_column: np.ndarray


class Entries(NamedTuple):
    """Sparse bins in CSR or CSC form: each feature's most frequent bin is left out.

    The fields are SciPy's `indptr`, `indices` and `data`, so a place is a feature in CSR form and a row in CSC form.
    """

    starts: np.ndarray  # int64
    places: np.ndarray  # uint32
    bins: np.ndarray  # uint16


class Places(NamedTuple):
    """Where each feature is stored among a page's tiles, the dense blocks of bins. All arrays are int32.

    A feature is in the `column` of its `tile`'s `by_column`, which stores each bin plus `shift`. Its `digits` locate it
    in the tile's `by_row`: see `_share_bytes`. A feature that is stored as sparse entries, or not at all, has the tile
    number `len(page.tiles)`. Tile t has the features `features[tile_starts[t]:tile_starts[t + 1]]`.
    """

    tile: np.ndarray  # (features,)
    column: np.ndarray  # (features,)
    shift: np.ndarray  # (features,)
    features: np.ndarray  # (features,)
    tile_starts: np.ndarray  # (tiles + 1,)
    digits: np.ndarray  # (features, 5)


@dataclass(frozen=True, eq=False)
class Page:
    """The binned values of consecutive rows: dense tiles, and sparse entries by row (CSR) and by column (CSC).

    `places` locates each feature among the tiles. For a page on disk, `release()` drops it from resident memory.
    """

    n_rows: int
    tiles: list[Tile]
    places: Places
    by_row: Entries
    by_column: Entries
    release: Callable[[], None] | None = None

    def take(self, chosen: np.ndarray) -> "Page":
        """Return an in-memory page of the rows at the ascending indices `chosen`."""
        tiles = []
        for by_row, by_column in self.tiles:
            rows = by_row.take(chosen, axis=0, out=_padded((len(chosen), by_row.shape[1]), by_row.dtype), mode="clip")
            tiles.append(Tile(rows, by_column.take(chosen, axis=1)))
        entries = self.by_column
        if len(entries.bins):
            numbers = np.full(self.n_rows, -1)
            numbers[chosen] = np.arange(len(chosen))
            entries = _keep_entries(entries, numbers[entries.places] >= 0)
            entries = entries._replace(places=numbers[entries.places].astype(np.uint32))
        return Page(len(chosen), tiles, self.places, _by_row(entries, len(chosen)), entries)


def make_page(matrix: Matrix, bins: "Bins", n_threads: int) -> Page:
    """Bin the rows of a matrix in memory, and lay them out for the kernels."""
    n_rows, n_features = matrix.shape
    matrix = matrix.tocsc() if is_sparse(matrix) else matrix
    entries = _make_entries(matrix, bins, n_threads)
    bundles = _find_bundles(entries, bins.n_cells, n_rows)
    dense = np.flatnonzero(bins.usable & (bins.common_bin < 0))
    dense = dense[np.argsort(~bins.suit_grid[dense], kind="stable")]  # The grid joins only adjacent columns.
    is_uint16 = bins.n_cells[dense] > 256

    tile_of, place_of, shift_of = np.full(n_features, -1, np.int32), *np.zeros((2, n_features), np.int32)
    tiles: list[Tile] = []
    digits = np.zeros((n_features, 5), np.int32)
    byte_columns = [[feature] for feature in dense[~is_uint16].tolist()] + bundles
    byte_tiles = [byte_columns[start : start + TILE_WIDTH] for start in range(0, len(byte_columns), TILE_WIDTH)]
    for columns in byte_tiles + _uint16_tiles(dense[is_uint16].tolist(), bins):
        singles = np.array([members[0] for members in columns if bins.common_bin[members[0]] < 0], np.int32)
        dtype = np.uint16 if bins.n_cells[columns[0][0]] > 256 else np.uint8
        by_column: np.ndarray = np.zeros((len(columns), n_rows), dtype)
        _bin_dense(matrix, singles, bins, by_column[: len(singles)], n_threads)
        if by_column.dtype == np.uint16:  # Once shifted, a stored value directly indexes the tile's histogram.
            shift_of[singles] = np.cumsum(bins.n_cells[singles]) - bins.n_cells[singles]
            by_column += shift_of[singles, None].astype(np.uint16)
        for column, members in enumerate(columns):
            tile_of[members], place_of[members] = len(tiles), column
            if column >= len(singles):
                shift_of[members] = _fill_bundle(by_column[column], members, entries, bins)
        stored, own_digits = _share_bytes(by_column, bins.n_cells[singles])
        for column, members in enumerate(columns):
            digits[members] = own_digits[column]
        by_row = _padded(stored.shape[::-1], stored.dtype)
        binning.transpose(stored, by_row, n_threads)
        tiles.append(Tile(by_row, by_column))

    entries = _keep_entries(entries, (tile_of < 0).repeat(np.diff(entries.starts))) if bundles else entries
    tile_of[tile_of < 0] = len(tiles)
    order = np.argsort(tile_of, kind="stable").astype(np.int32)
    tile_starts = np.searchsorted(tile_of[order], np.arange(len(tiles) + 1)).astype(np.int32)
    places = Places(tile_of, place_of, shift_of, order, tile_starts, digits)
    return Page(n_rows, tiles, places, _by_row(entries, n_rows), entries)


def _padded(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return zeros of `shape`, with spare memory after them: the kernels read `TILE_WIDTH` from any row's start.

    They start on a cache line, or else every row of a full tile would lie on two.
    """
    size = math.prod(shape) * dtype.itemsize
    room = np.zeros(size + 2 * TILE_WIDTH, np.uint8)
    return room[-room.ctypes.data % TILE_WIDTH :][:size].view(dtype).reshape(shape)


def _uint16_tiles(features: list[int], bins: "Bins") -> list[list[list[int]]]:
    """Group 16-bit features into tiles of at most `MAX_CELLS` cells. A tile is a list of one-feature columns."""
    tiles: list[list[list[int]]] = []
    room = 0
    for feature in features:
        if room < bins.n_cells[feature] or len(tiles[-1]) == TILE_WIDTH // 2:
            tiles.append([])
            room = MAX_CELLS
        tiles[-1].append([feature])
        room -= bins.n_cells[feature]
    return tiles


def _fill_bundle(column: np.ndarray, members: list[int], entries: Entries, bins: "Bins") -> np.ndarray:
    """Write the sparse features `members`, which share no row, into one dense `column`, and return their shifts.

    `entries` is CSC. Each entry is stored as its bin plus its member's shift, so that the members' values do not
    overlap and 0 means no entry.
    """
    shifts = 1 + np.cumsum(bins.n_cells[members]) - bins.n_cells[members]
    for feature, shift in zip(members, shifts, strict=True):
        own = slice(entries.starts[feature], entries.starts[feature + 1])
        column[entries.places[own]] = entries.bins[own] + shift
    return shifts


def _bin_dense(matrix: Matrix, features: np.ndarray, bins: "Bins", out: np.ndarray, n_threads: int) -> None:
    """Write the bin of every row for each of `features` into `out`, (features, rows). A sparse `matrix` is CSC."""
    if is_sparse(matrix):
        for row, feature in zip(out, features.tolist(), strict=True):
            own = slice(matrix.indptr[feature], matrix.indptr[feature + 1])
            found = _bin_runs(np.append(matrix.data[own], 0), [0, own.stop - own.start + 1], [feature], bins)
            row[:] = found[-1]
            row[matrix.indices[own]] = found[:-1]
        return
    searches = grids.Grids(bins.edges, bins.first_cell[features] + 1, bins.n_cells[features] - 1)
    binning.bin_columns(matrix, features.astype(np.int32), searches, out, n_threads)

    def merge_rare(place: int) -> None:
        out[place] = bin_categories(matrix[:, features[place]], bins.edges_of(features[place]), out[place])

    map_jobs(merge_rare, np.flatnonzero(bins.is_category[features]).tolist(), threads_for_rows(len(matrix), n_threads))


def bin_categories(codes: np.ndarray, edges: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return the bins of the category `codes`, given `found`, the bins from a sorted search of `edges`.

    A rare or unseen category, whose code is not among the edges, goes to the shared last bin, if there is one. Missing
    values stay in bin 0.
    """
    if edges[-1] < np.inf:
        return found
    return np.where((np.append(0, edges)[found] == codes) | (found == 0), found, len(edges))


def _bin_runs(values: np.ndarray, starts: ArrayLike, features: ArrayLike, bins: "Bins") -> np.ndarray:
    """Return the bins of `values`, where `values[starts[i]:starts[i + 1]]` belong to `features[i]`."""
    chosen = np.asarray(features, np.intp)
    first_edges, n_edges = bins.first_cell[chosen] + 1, bins.n_cells[chosen] - 1
    return binning.bin_entries(values, np.asarray(starts, np.int64), bins.edges, first_edges, n_edges)


def _make_entries(matrix: Matrix, bins: "Bins", n_threads: int) -> Entries:
    """Return the CSC entries of the features that `bins` marks for sparse storage."""
    n_rows, n_features = matrix.shape
    wanted = bins.usable & (bins.common_bin >= 0)
    parts = [(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0, np.uint16))]  # (features, rows, bins)
    if is_sparse(matrix):
        everything = np.arange(n_features, dtype=np.uint32)
        zero_bin = _bin_runs(np.zeros(n_features), np.arange(n_features + 1), everything, bins)
        is_direct = wanted & (zero_bin == bins.common_bin)  # These features' unstored zeros need no entries.
        lengths, found = np.diff(matrix.indptr), _bin_runs(matrix.data, matrix.indptr, everything, bins)
        kept = is_direct.repeat(lengths) & (found != bins.common_bin.astype(np.uint16).repeat(lengths))
        stored = _keep_entries(Entries(matrix.indptr, matrix.indices.astype(np.uint32), found), kept)
        if not (wanted := wanted & ~is_direct).any():
            return stored
        parts.append((everything.repeat(np.diff(stored.starts)), stored.places, stored.bins))
    features, width = np.flatnonzero(wanted), max(1, CHUNK_VALUES // max(n_rows, 1))
    for chunk in (features[start : start + width] for start in range(0, len(features), width)):
        found = np.empty((len(chunk), n_rows), np.uint16)
        _bin_dense(matrix, chunk, bins, found, n_threads)
        cells = np.flatnonzero(found != bins.common_bin[chunk, None].astype(np.uint16))
        parts.append((chunk[cells // n_rows], cells % n_rows, found.ravel()[cells]))
    owner, rows, found = (np.concatenate(part) for part in zip(*parts, strict=True))
    order = np.argsort(owner, kind="stable") if is_sparse(matrix) else slice(None)
    counts = np.bincount(owner, minlength=n_features)
    return Entries(np.append(0, np.cumsum(counts)), rows[order].astype(np.uint32), found[order])


def _keep_entries(entries: Entries, kept: np.ndarray) -> Entries:
    starts = np.flatnonzero(kept).searchsorted(entries.starts).astype(np.int64)
    return Entries(starts, entries.places[kept], entries.bins[kept])


def _by_row(entries: Entries, n_rows: int) -> Entries:
    """Convert CSC `entries` to CSR."""
    if not len(entries.bins):
        return Entries(np.zeros(1, np.int64), entries.places, entries.bins)
    from scipy import sparse

    shape = n_rows, len(entries.starts) - 1
    rows = sparse.csc_array((entries.bins, entries.places, entries.starts), shape=shape).tocsr()
    return Entries(rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data)


def _find_bundles(entries: Entries, n_cells: np.ndarray, n_rows: int) -> list[list[int]]:
    """Return lists of sparse features that never have an entry in the same row, by greedy exclusive feature bundling.

    `entries` is CSC. A bundle has at most 255 of the features' `n_cells`, as the byte 0 means that none has an entry.
    """
    counts = np.diff(entries.starts)
    is_dense_enough = (counts * 255 * 4 >= MIN_FILL * n_rows * n_cells) & (counts > 0) & (n_cells < 128)
    taken = np.zeros(n_rows, np.uint64)  # A row has a bit for each bundle in which it has an entry.
    bundles: list[list[int]] = []
    room: list[int] = []
    for feature in np.flatnonzero(is_dense_enough).tolist():
        own = entries.places[entries.starts[feature] : entries.starts[feature + 1]]
        free = ~int(np.bitwise_or.reduce(taken[own])) % 2**MAX_BUNDLES
        while free and (place := (free & -free).bit_length() - 1) < len(room) and room[place] < n_cells[feature]:
            free &= free - 1
        if not free:
            continue
        if place == len(bundles):
            bundles.append([])
            room.append(255)
        bundles[place].append(feature)
        room[place] -= int(n_cells[feature])
        taken[own] |= np.uint64(1 << place)
    return [bundle for bundle in bundles if counts[bundle].sum() >= MIN_FILL * n_rows]


def _share_bytes(columns: np.ndarray, n_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pack features with few bins as the mixed-radix digits of one byte, so one histogram update serves them all.

    `columns` is (columns, rows) of bins. Its first `len(n_cells)` columns hold one feature each, with `n_cells` cells,
    and only they may be packed. Return the columns to store, and a (columns, 5) table that locates each input column:
    (stored column, lowest bin, radix, step, number of values of the byte). The bin is `lowest + byte // step % radix`,
    and a radix of 0 means that the column is not packed.
    """
    room = min(columns.shape[1] // ROWS_A_SHARED_VALUE, 256)
    few = [index for index, count in enumerate(n_cells.tolist()) if 2 * (count - 1) <= room]
    lowest = {index: int(columns[index].min() > 0) for index in few}  # Skip bin 0 if no value is missing.
    radices = {index: int(n_cells[index]) - lowest[index] for index in few}
    groups: list[list[int]] = []
    for index in sorted(few, key=lambda index: -radices[index]):
        fits = (group for group in groups if math.prod(radices[each] for each in group) * radices[index] <= room)
        if group := next(fits, None):
            group.append(index)
        else:
            groups.append([index])
    groups = [group for group in groups if len(group) > 1]
    alone = sorted(set(range(len(columns))).difference(*groups))
    places = np.tile(np.array([0, 0, 0, 1, 1], np.int32), (len(columns), 1))
    places[alone, 0] = range(len(alone))
    if not groups:
        return columns, places
    shared = np.zeros((len(groups), columns.shape[1]), np.uint8)
    for number, group in enumerate(groups):
        step, n_values = 1, math.prod(radices[index] for index in group)
        for index in group:
            places[index] = len(alone) + number, lowest[index], radices[index], step, n_values
            shared[number] += (columns[index] - np.uint8(lowest[index])) * np.uint8(step % 256)
            step *= radices[index]
    return np.concatenate([columns[alone], shared]), places


def store_pages(pages: Iterable[Page], storage: Storage) -> list[Page]:
    """Write `pages` to disk one at a time, and return them with their arrays memory-mapped from the file.

    The file has no name, so the system removes it once the pages are freed, or after a crash.
    """
    with (
        storage.explaining_full_disk("the binned rows need 2 bytes a value"),
        tempfile.TemporaryFile(dir=storage.folder, prefix="fastboost") as file,
    ):
        written = []
        for page in pages:
            # Pickling parts the arrays' bytes, which go to the file, from their shapes and types, which stay here.
            buffers, spans = list[pickle.PickleBuffer](), []
            outline = pickle.dumps((page.tiles, page.by_row, page.by_column), 5, buffer_callback=buffers.append)
            for buffer in buffers:
                spans.append(slice(start := file.tell(), start + file.write(buffer.raw())))
                file.write(bytes(TILE_WIDTH + -file.tell() % TILE_WIDTH))  # This pads a tile, and aligns what follows.
            file.write(bytes(-file.tell() % mmap.PAGESIZE))
            written.append((page.n_rows, page.places, outline, spans, file.tell()))
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    mapped = []
    for n_rows, places, outline, spans, end in written:
        tiles, by_row, by_column = pickle.loads(outline, buffers=[memoryview(mapping)[span] for span in spans])
        mapped.append(Page(n_rows, tiles, places, by_row, by_column, partial(_release, mapping, spans[0].start, end)))
    return mapped


def _release(mapping: mmap.mmap, start: int, end: int) -> None:
    if hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED, start, end - start)
