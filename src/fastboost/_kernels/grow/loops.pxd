"""Tables of function pointers, through which the grower (compiled once) calls the loops compiled for each CPU level.

The functions are documented where they are defined: `grow/histograms/accumulate.pyx`, `grow/search/scan.pyx` and
`grow/rows/partition.pyx`.
"""
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastboost._kernels.grow.structs cimport ContrastTerms, FeatureHistogram, Node, RowWords, Split, SplitRules
from fastboost._kernels.runtime.constants cimport MAX_SET_SIZE, TILE_WIDTH


cdef enum:
    BYTE_CELLS = 264  # A tally gives an 8-bit column 256 cells, plus 8 so that columns use different cache sets.
    N_PAIRS = TILE_WIDTH >> 1
    MAX_SWEPT_LEAVES = 256  # A sweep keeps each row's group in one byte.
    SWEPT_ROWS = 1024  # A sweep handles this many rows at a time.


ctypedef fused bin_t:
    uint8_t
    uint16_t


ctypedef struct RowSlice:  # some of a page's rows, with their gradients
    const uint32_t* numbers  # the rows' indices, ascending
    Py_ssize_t count
    Py_ssize_t page_start  # the index of the page's first row
    RowWords words  # those of all rows, indexed by `numbers`


ctypedef struct Tile:  # a row-major block of bin columns
    const void* bins  # (rows, width); a row is at most TILE_WIDTH bytes, and TILE_WIDTH bytes of padding follow
    int32_t width  # the number of columns
    bint is_short  # bins are uint16, and else uint8


ctypedef struct Pairing:  # how a tile's bins become cells of the grid; column c is at [c % 2][c // 2]
    uint16_t slope[2][N_PAIRS]
    uint16_t offset[2][N_PAIRS]
    uint16_t join[N_PAIRS]  # The odd column's cell times this, GRID_CELLS or 0, is added to the even column's.
    bint is_needed  # Some column of the tile is coarse.


cdef inline uint16_t cell_of(uint16_t bin, uint16_t slope, uint16_t offset) noexcept nogil:
    # Returns the cell of a `bin` under 256. With a slope of 256 and no offset that is the bin itself.
    cdef uint16_t cell = <uint16_t>(bin * slope + offset) >> 8
    return cell if cell < bin else bin


ctypedef struct SparseBins:  # bins in CSR or CSC form
    const int64_t* starts  # indptr
    const uint32_t* places  # indices: features in CSR, rows of the page in CSC
    const uint16_t* bins


ctypedef struct BinColumn:  # the bins of one feature on a page; only one of bytes, shorts and entry_rows is set
    const uint8_t* bytes
    const uint16_t* shorts
    const uint32_t* entry_rows  # sparse: the page's rows whose bin is not `common_bin`, ascending
    const uint16_t* entry_bins
    Py_ssize_t n_entries
    int32_t common_bin


ctypedef struct Move:  # the rows of group `source` whose bin is in [first, first + span] go to group `target`
    const uint8_t* bins
    uint8_t source
    uint8_t target
    uint8_t first
    uint8_t span


ctypedef struct SplitContext:  # the inputs for scanning one feature in one node
    const Node* node
    const SplitRules* rules
    FeatureHistogram cells
    int32_t feature
    int8_t direction  # the feature's monotone constraint: -1, 0 or 1
    double* scratch  # (cells + 16,), private to the calling thread
    const int64_t* numbers  # `FeatureSet.numbers`, which seed the random cuts
    ContrastTerms terms


ctypedef struct CategoryOrder:  # categories in scan order: a cut sends a prefix of `bins` left
    int32_t count
    uint16_t bins[MAX_SET_SIZE]


ctypedef struct HistogramLoops:
    void (*tally_tile)(const Tile*, const Pairing*, const int32_t* columns, int n_columns, const RowSlice*,
                       int64_t* tally) noexcept nogil
    void (*fold)(int64_t* joined, int64_t* odd, int n_words) noexcept nogil
    void (*tally_entries)(const SparseBins*, const int64_t* first_cell, const uint8_t* is_used, const RowSlice*,
                          int64_t* tally, uint8_t* touched) noexcept nogil
    void (*cumulate)(int64_t* tally, int n_words, const FeatureHistogram*, bint add) noexcept nogil
    void (*subtract)(const FeatureHistogram* whole, const FeatureHistogram* part, int n_words) noexcept nogil
    void (*restore_bin)(const FeatureHistogram*, int common_bin, const int64_t* total, int n_words,
                        const FeatureHistogram*) noexcept nogil


ctypedef struct ScanLoops:
    bint (*scan_numbers)(const SplitContext*, Split* best) noexcept nogil
    void (*scan_categories)(const SplitContext*, Split* best) noexcept nogil
    void (*rank_categories)(const SplitContext*, CategoryOrder* orders) noexcept nogil
    void (*add_gains)(const SplitContext*, const CategoryOrder*, double* missing_right,
                      double* missing_left) noexcept nogil
    void (*apply_cut)(const SplitContext*, const CategoryOrder*, Split* split) noexcept nogil


ctypedef struct PartitionLoops:
    Py_ssize_t (*separate_weighted)(const double* weights, Py_ssize_t first, Py_ssize_t count,
                                    uint32_t* out) noexcept nogil
    Py_ssize_t (*separate)(const BinColumn*, const uint8_t* goes_left, const RowSlice*, uint32_t* out) noexcept nogil
    void (*tally_window)(const uint8_t* bins, uint8_t first, uint8_t span, const RowSlice*,
                         int64_t* tally) noexcept nogil
    void (*rejoin)(const uint32_t* separated, Py_ssize_t count, Py_ssize_t n_left, uint32_t* left,
                   uint32_t* right) noexcept nogil
    void (*sweep)(const Move* moves, const int32_t* leaf_of_group, Py_ssize_t start, Py_ssize_t count,
                  int32_t* leaves) noexcept nogil
