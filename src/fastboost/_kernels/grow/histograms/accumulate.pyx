"""The inner loops of histogram building.

Rows' gradients are added into a *tally*: a thread's private, non-cumulative histogram of shape (cells, n_words), which
is all zero between uses. `cumulate` then moves each feature's tally into the node's histogram, as prefix sums.

No sum overflows, so the loops do not check. The bound comes from the scales that `round/quantizer.pyx` chooses:

1. Let S be the sum of weight * |gradient| over all workers' rows. `Quantizer.abs_sum_bound` returns M >= S, and the
   scale is at most 2^B / M, where B is 30 for narrow words and 61 for wide ones. So the scaled magnitudes sum to at
   most 2^B. Floating-point error adds a few parts in 2^53, which the margins below absorb.
2. Rounding adds at most 1/2 to each of T terms. T is `RowGradients.terms`: the number of rows, or their total weight
   where whole weights act as repeated rows. So the rounded gradients of any subset of the rows sum to a G with
   |G| <= 2^B + T / 2. Hessians are scaled in the same way and are never negative, so 0 <= H <= 2^B + T / 2.
3. Narrow words are used only if T <= 2^28, so |G| and H are at most 2^30 + 2^27 < 2^31. A row's word is g * 2^32 + h,
   and a sum of words is G * 2^32 + H. That fits an int64, and H never carries into G: `word >> 32` is G, and the low 31
   bits are H.
4. Wide words hold G and H separately, and 2^61 + T / 2 < 2^62. The optional last word only counts rows.
5. Every value here is the sum over some subset of the rows: a tally, a running sum, a parent minus its child, a node's
   total minus its stored bins, and an all-reduce over workers. The bounds hold for each, in any order of addition.
6. A guessed scale is kept only if it is the one that step 1 gives. Squeezed words have their own bound, `fits_word`.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastboost._kernels.grow.loops cimport (
    BYTE_CELLS, N_PAIRS, HistogramLoops, Pairing, RowSlice, SparseBins, Tile, bin_t, cell_of,
)
from fastboost._kernels.grow.structs cimport FeatureHistogram, GradientSums, narrow_word
from fastboost._kernels.runtime.constants cimport GRID_CELLS, TILE_WIDTH
from fastboost._kernels.runtime.threads cimport ceil_div, prefetch


cdef extern from "vectors.h" nogil:
    void drain_into_sums "fb_drain_into_sums"(int64_t* values, int64_t* sums, Py_ssize_t count, bint add)


cdef enum:
    BLOCK = 1024  # This many rows are gathered into a buffer, over which each group of columns then passes.
    GROUP = 8  # The tallies of this many columns stay in the L1 cache during a pass.
    BURST = 16  # This many rows are added between two bursts of prefetches.
    MIN_SQUEEZED_ROWS = 2048  # With fewer, `spread` costs more than squeezed words save.
    H_BITS = 25  # A squeezed word has the gradient, then so many bits of Hessian, and then N_BITS of count.
    N_BITS = 14


ctypedef struct Prefetch:  # a cursor over the next block's rows, which are prefetched while this block is added
    const uint32_t* row
    const uint32_t* end
    Py_ssize_t per_burst
    const uint8_t* bins
    Py_ssize_t row_bytes
    Py_ssize_t reach  # the last byte that is read from a row's start, if that can be on another cache line; else 0
    const int64_t* words
    Py_ssize_t n_words


ctypedef struct Block:  # the shape of some rows' bins, (count, width), and the columns to add
    Py_ssize_t count
    Py_ssize_t width
    const int32_t* columns
    int n_columns
    Prefetch* ahead


# A cell, or a row's packed gradients, of one, two or three words. Each size gets its own specialised loops.
ctypedef struct One:
    int64_t words[1]

ctypedef struct Two:
    int64_t words[2]

ctypedef struct Three:
    int64_t words[3]

ctypedef struct Squeezed:  # see `count_block`
    One* tally  # It lies in the last third of the thread's tally, which two-word cells leave free. NULL if not in use.
    GradientSums used  # the magnitudes that have been added to it

ctypedef fused cell_t:
    One
    Two
    Three


cdef inline void add(cell_t* cell, cell_t row) noexcept nogil:
    cdef size_t w
    for w in range(sizeof(cell_t) // 8):
        cell.words[w] += row.words[w]


cdef inline void fetch_burst(Prefetch* ahead) noexcept nogil:
    # Prefetches the bins and gradients of the next `ahead.per_burst` rows.
    cdef Py_ssize_t i, count = min(ahead.per_burst, ahead.end - ahead.row)
    for i in range(count):
        prefetch(ahead.bins + ahead.row[i] * ahead.row_bytes)
        prefetch(ahead.words + ahead.row[i] * ahead.n_words)
        if ahead.reach:
            prefetch(ahead.bins + ahead.row[i] * ahead.row_bytes + ahead.reach)
    ahead.row += count


cdef inline void tally_group(const bin_t* row, Py_ssize_t width, const int32_t* columns, const int n_columns,
                             const int step, const cell_t* gradients, Py_ssize_t count, Prefetch* ahead,
                             cell_t* tally) noexcept nogil:
    # The innermost loop: adds `count` rows' gradients to the tally of `n_columns` (at most GROUP) columns. `row` points
    # to (count, width) bins. A 16-bit bin already includes its column's offset in the tally, so it needs no spacing.
    # A `step` other than 0 says that the columns lie so far apart, which frees a register for each.
    cdef Py_ssize_t k, spacing = BYTE_CELLS if bin_t is uint8_t else 0
    cdef Py_ssize_t[GROUP] places
    cdef const cell_t* end = gradients + count
    cdef const cell_t* pause
    cdef cell_t gradient
    for k in range(n_columns):
        places[k] = k * step if step else columns[k] - columns[0]
    row += columns[0]
    while gradients < end:
        fetch_burst(ahead)
        pause = gradients + <int>BURST if ahead.row < ahead.end and end - gradients > BURST else end
        while gradients < pause:
            gradient = gradients[0]
            for k in range(n_columns):
                add(tally + k * spacing + row[places[k]], gradient)
            row, gradients = row + width, gradients + 1


cdef void tally_columns(const bin_t* bins, Py_ssize_t width, const int32_t* columns, int n_columns,
                        const cell_t* gradients, Py_ssize_t count, Prefetch* ahead, cell_t* tally) noexcept nogil:
    # Calls `tally_group` with `n_columns` as a constant, so that the compiler unrolls the loop over columns.
    cdef int k, step = columns[1] - columns[0] if n_columns == 8 else 0
    for k in range(2, n_columns):
        step *= columns[k] == columns[k - 1] + step
    if step == 1:
        tally_group(bins, width, columns, 8, 1, gradients, count, ahead, tally)
    elif step == 2:
        tally_group(bins, width, columns, 8, 2, gradients, count, ahead, tally)
    elif n_columns == 8:
        tally_group(bins, width, columns, 8, 0, gradients, count, ahead, tally)
    elif n_columns == 7:
        tally_group(bins, width, columns, 7, 0, gradients, count, ahead, tally)
    elif n_columns == 6:
        tally_group(bins, width, columns, 6, 0, gradients, count, ahead, tally)
    elif n_columns == 5:
        tally_group(bins, width, columns, 5, 0, gradients, count, ahead, tally)
    elif n_columns == 4:
        tally_group(bins, width, columns, 4, 0, gradients, count, ahead, tally)
    elif n_columns == 3:
        tally_group(bins, width, columns, 3, 0, gradients, count, ahead, tally)
    elif n_columns == 2:
        tally_group(bins, width, columns, 2, 0, gradients, count, ahead, tally)
    else:
        tally_group(bins, width, columns, 1, 0, gradients, count, ahead, tally)


cdef inline void gather(const uint8_t* bins, Py_ssize_t row_bytes, const cell_t* gradients, const uint32_t* rows,
                        Py_ssize_t count, const Py_ssize_t stride, uint8_t* out_bins, cell_t* out) noexcept nogil:
    # Copies the bins and gradients of `rows` to the contiguous buffers `out_bins` and `out`. It copies `stride` bytes a
    # row, a constant that compiles to one instruction. That may overshoot the row, which a tile's padding allows for.
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(out_bins + i * stride, bins + rows[i] * row_bytes, stride)
        out[i] = gradients[rows[i]]


cdef void to_cells(const Pairing* pairing, Py_ssize_t stride, Py_ssize_t count, uint16_t* pairs) noexcept nogil:
    # Replaces `count` rows of bins, `stride` bytes each, with their cells. A 16-bit lane holds an even column's byte
    # and, above it, an odd one's. The lanes' constants are repeated, so that each step covers TILE_WIDTH bytes.
    cdef uint16_t[N_PAIRS] even_slope, even_offset, odd_slope, odd_offset, join
    cdef uint16_t even, odd
    cdef Py_ssize_t _, lane, own
    for lane in range(N_PAIRS):
        own = lane & (stride // 2 - 1)
        even_slope[lane], even_offset[lane] = pairing.slope[0][own], pairing.offset[0][own]
        odd_slope[lane], odd_offset[lane], join[lane] = pairing.slope[1][own], pairing.offset[1][own], pairing.join[own]
    for _ in range(ceil_div(count * stride, TILE_WIDTH)):
        for lane in range(N_PAIRS):
            even = cell_of(pairs[lane] & 255, even_slope[lane], even_offset[lane])
            odd = cell_of(pairs[lane] >> 8, odd_slope[lane], odd_offset[lane])
            pairs[lane] = even + odd * (256 + join[lane])
        pairs += <int>N_PAIRS


cdef void add_block(const bin_t* bins, const Block* block, const cell_t* gradients, cell_t* tally) noexcept nogil:
    # Adds a block's `gradients` to the tally, in one pass for each group of its columns.
    cdef int group, first, n_groups = ceil_div(block.n_columns, GROUP)
    for group in range(n_groups):
        first = group * block.n_columns // n_groups
        tally_columns(bins, block.width, block.columns + first, (group + 1) * block.n_columns // n_groups - first,
                      gradients, block.count, block.ahead, tally + first * (BYTE_CELLS if bin_t is uint8_t else 0))


cdef void spread(Squeezed* squeezed, int n_columns, Two* tally) noexcept nogil:
    # Moves the squeezed tally to `tally`, and so makes room in it.
    cdef Py_ssize_t cell
    cdef int64_t word
    cdef One* cells = squeezed.tally
    for cell in range(n_columns * BYTE_CELLS if squeezed.used.n else 0):
        word, cells[cell].words[0] = cells[cell].words[0], 0
        tally[cell].words[0] += narrow_word(word >> H_BITS + N_BITS, word >> N_BITS & (1 << H_BITS) - 1)
        tally[cell].words[1] += word & (1 << N_BITS) - 1
    squeezed.used = GradientSums(0, 0, 0)


cdef inline bint fits_word(GradientSums a, GradientSums b) noexcept nogil:
    # Whether rows with the summed magnitudes `a`, and others with `b`, can be added up in one squeezed word.
    return (a.g + b.g) >> 63 - H_BITS - N_BITS == (a.h + b.h) >> H_BITS == (a.n + b.n) >> N_BITS == 0


cdef void count_block(const bin_t* bins, const Block* block, const One* gradients, Squeezed* squeezed,
                      Two* tally) noexcept nogil:
    # `add_block` for rows that each add 1 to a count. A few thousand rows of a large table have sums so small that the
    # count fits their word too, which is twice as fast to add. Such *squeezed* words have a tally of their own.
    cdef Two[BLOCK] room
    cdef One* words = <One*>room
    cdef GradientSums sizes = GradientSums(0, 0, block.count)
    cdef Py_ssize_t i
    cdef int64_t g, h
    for i in range(block.count if squeezed.tally else 0):
        g, h = gradients[i].words[0] >> 32, gradients[i].words[0] & 0x7FFFFFFF
        words[i].words[0] = ((<uint64_t>g << H_BITS) + h << N_BITS) + 1
        sizes.g, sizes.h = sizes.g + (g if g > 0 else -g), sizes.h + h
    if squeezed.tally and fits_word(sizes, GradientSums(0, 0, 0)):
        if not fits_word(sizes, squeezed.used):
            spread(squeezed, block.n_columns, tally)
        squeezed.used = GradientSums(squeezed.used.g + sizes.g, squeezed.used.h + sizes.h, squeezed.used.n + sizes.n)
        add_block(bins, block, <const One*>words, squeezed.tally)
        return
    for i in range(block.count):
        room[i].words[0], room[i].words[1] = gradients[i].words[0], 1
    add_block(bins, block, <const Two*>room, tally)


cdef void tally_blocks(const bin_t* bins, Py_ssize_t width, const Pairing* pairing, const int32_t* columns,
                       int n_columns, const RowSlice* rows, cell_t* tally) noexcept nogil:
    # Adds `rows` to the tally of `columns`, a BLOCK at a time. A block is gathered first, unless its rows are adjacent
    # and their bins are their cells.
    cdef uint16_t[(BLOCK + 1) * TILE_WIDTH >> 1] room_for_bins
    cdef cell_t[BLOCK] room
    cdef const cell_t* gradients = <const cell_t*>rows.words.start
    cdef const uint32_t* first = rows.numbers
    cdef const uint32_t* end = first + rows.count
    cdef Py_ssize_t count, row_bytes = width * sizeof(bin_t)
    cdef Py_ssize_t stride = 16 if row_bytes <= 16 else 32 if row_bytes <= 32 else 64
    cdef bint in_place
    cdef const bin_t* own_bins
    cdef const cell_t* own_gradients
    bins -= rows.page_start * width
    cdef Prefetch ahead = Prefetch(NULL, NULL, ceil_div(BURST, ceil_div(n_columns, GROUP)), <const uint8_t*>bins,
                                   row_bytes, stride - 1 if row_bytes < stride else 0, rows.words.start,
                                   rows.words.n_words)
    cdef Block block
    cdef Squeezed squeezed = Squeezed(NULL, GradientSums(0, 0, 0))
    if bin_t is uint8_t and rows.count >= MIN_SQUEEZED_ROWS:
        squeezed.tally = <One*>tally + 2 * TILE_WIDTH * BYTE_CELLS
    while first < end:
        count = min(<Py_ssize_t>BLOCK, end - first)
        in_place = pairing == NULL and first[count - 1] - first[0] == count - 1
        if not in_place and stride == 16:
            gather(ahead.bins, row_bytes, gradients, first, count, 16, <uint8_t*>room_for_bins, room)
        elif not in_place and stride == 32:
            gather(ahead.bins, row_bytes, gradients, first, count, 32, <uint8_t*>room_for_bins, room)
        elif not in_place:
            gather(ahead.bins, row_bytes, gradients, first, count, 64, <uint8_t*>room_for_bins, room)
        if pairing:
            to_cells(pairing, stride, count, room_for_bins)
        ahead.row = first + count
        ahead.end = ahead.row + min(<Py_ssize_t>BLOCK, end - ahead.row)
        own_bins = bins + first[0] * width if in_place else <const bin_t*>room_for_bins
        own_gradients = gradients + first[0] if in_place else <const cell_t*>room
        block = Block(count, width if in_place else stride // <Py_ssize_t>sizeof(bin_t), columns, n_columns, &ahead)
        if cell_t is One and rows.words.counts_one:
            count_block(own_bins, &block, <const One*>own_gradients, &squeezed, <Two*>tally)
        else:
            add_block(own_bins, &block, own_gradients, tally)
        first += count
    spread(&squeezed, n_columns, <Two*>tally)


cdef void tally_either(const Tile* tile, const Pairing* pairing, const int32_t* columns, int n_columns,
                       const RowSlice* rows, cell_t* tally) noexcept nogil:
    # Calls `tally_blocks` for the tile's type of bin, uint8 or uint16.
    if tile.is_short:
        tally_blocks(<const uint16_t*>tile.bins, tile.width, NULL, columns, n_columns, rows, tally)
    else:
        tally_blocks(<const uint8_t*>tile.bins, tile.width, pairing, columns, n_columns, rows, tally)


cdef void tally_tile(const Tile* tile, const Pairing* pairing, const int32_t* columns, int n_columns,
                     const RowSlice* rows, int64_t* tally) noexcept nogil:
    # Adds the gradients of `rows` to `tally`, for the listed `columns` of a dense tile. The k-th listed 8-bit column
    # starts at cell k * BYTE_CELLS, and `pairing`, unless NULL, gives its cells. A 16-bit column stores its cells.
    if rows.words.n_words == 1:
        tally_either(tile, pairing, columns, n_columns, rows, <One*>tally)
    elif rows.words.n_words == 2:
        tally_either(tile, pairing, columns, n_columns, rows, <Two*>tally)
    else:
        tally_either(tile, pairing, columns, n_columns, rows, <Three*>tally)


cdef inline void fold_cells(cell_t* joined, cell_t* odd) noexcept nogil:
    # `fold` for one size of cell.
    cdef cell_t[GRID_CELLS] even
    cdef cell_t total
    cdef Py_ssize_t high, low
    memset(even, 0, sizeof(even))
    for high in range(GRID_CELLS):
        memset(&total, 0, sizeof(total))
        for low in range(GRID_CELLS):
            add(&even[low], joined[high * GRID_CELLS + low])
            add(&total, joined[high * GRID_CELLS + low])
        odd[high] = total
    memset(joined, 0, GRID_CELLS * sizeof(even))
    memcpy(joined, even, sizeof(even))


cdef void fold(int64_t* joined, int64_t* odd, int n_words) noexcept nogil:
    # Splits the tally of two joined columns, (odd cells, even cells), into one for each. The even column's replaces it.
    if n_words == 1:
        fold_cells(<One*>joined, <One*>odd)
    elif n_words == 2:
        fold_cells(<Two*>joined, <Two*>odd)
    else:
        fold_cells(<Three*>joined, <Three*>odd)


cdef void tally_stored(const SparseBins* entries, const int64_t* first_cell, const uint8_t* is_used,
                       const RowSlice* rows, cell_t* tally, uint8_t* touched) noexcept nogil:
    # `tally_entries` for one size of cell.
    cdef const int64_t* starts = entries.starts - rows.page_start
    cdef const uint32_t* features = entries.places
    cdef const uint16_t* bins = entries.bins
    cdef Py_ssize_t i, entry, row
    cdef cell_t gradient
    for i in range(rows.count):
        row = rows.numbers[i]
        if cell_t is Two and rows.words.counts_one:
            gradient.words[0], gradient.words[sizeof(cell_t) // 8 - 1] = rows.words.start[row], 1
        else:
            gradient = (<const cell_t*>rows.words.start)[row]
        for entry in range(starts[row], starts[row + 1]):
            if is_used[features[entry]]:
                add(tally + first_cell[features[entry]] + bins[entry], gradient)
                touched[features[entry]] = True


cdef void tally_entries(const SparseBins* entries, const int64_t* first_cell, const uint8_t* is_used,
                        const RowSlice* rows, int64_t* tally, uint8_t* touched) noexcept nogil:
    # Adds the gradients of `rows` to `tally` for each of their sparse (CSR) entries, at cell first_cell[feature] + bin.
    # It passes over a feature unless that `is_used`, and sets touched[feature] for every other that had an entry.
    if rows.words.n_words + rows.words.counts_one == 1:
        tally_stored(entries, first_cell, is_used, rows, <One*>tally, touched)
    elif rows.words.n_words + rows.words.counts_one == 2:
        tally_stored(entries, first_cell, is_used, rows, <Two*>tally, touched)
    else:
        tally_stored(entries, first_cell, is_used, rows, <Three*>tally, touched)


cdef void cumulate(int64_t* tally, int n_words, const FeatureHistogram* cells, bint add) noexcept nogil:
    # Writes the prefix sums of one feature's `tally` to `cells`, or adds them to `cells` if `add`. Zeroes the tally.
    cdef Py_ssize_t w, cell, count = cells.count
    cdef int64_t total
    cdef int64_t* sums
    if n_words == 1 and add:
        drain_into_sums(tally, cells.words, count, True)
    elif n_words == 1:
        drain_into_sums(tally, cells.words, count, False)
    else:
        for w in range(n_words):
            sums = cells.words + w * cells.stride
            total = 0
            for cell in range(count):
                total += tally[cell * n_words + w]
                sums[cell] = total + (sums[cell] if add else 0)
        memset(tally, 0, count * n_words * 8)


cdef void subtract(const FeatureHistogram* whole, const FeatureHistogram* part, int n_words) noexcept nogil:
    # Histogram subtraction, in place: whole -= part.
    cdef Py_ssize_t w, cell, count = whole.count
    cdef int64_t* rest
    cdef const int64_t* taken
    for w in range(n_words):
        rest, taken = whole.words + w * whole.stride, part.words + w * part.stride
        for cell in range(count):
            rest[cell] -= taken[cell]


cdef void restore_bin(const FeatureHistogram* cells, int common_bin, const int64_t* total, int n_words,
                      const FeatureHistogram* out) noexcept nogil:
    # Copies a sparse feature's cumulative histogram `cells` to `out`, and fills in `common_bin`. That bin is never
    # tallied: it holds the node's `total` minus all other bins.
    cdef Py_ssize_t w, cell, count = cells.count
    cdef int64_t rest
    cdef const int64_t* sums
    cdef int64_t* restored
    for w in range(n_words):
        sums, restored = cells.words + w * cells.stride, out.words + w * out.stride
        rest = total[w] - sums[count - 1]
        for cell in range(count):
            restored[cell] = sums[cell] + (rest if cell >= common_bin else 0)


cdef HistogramLoops loops = HistogramLoops(tally_tile, fold, tally_entries, cumulate, subtract, restore_bin)
LOOPS = PyCapsule_New(&loops, b"HistogramLoops", NULL)
