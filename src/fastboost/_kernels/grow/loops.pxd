"""How the grower, compiled once, calls the loops that are compiled for each CPU level: by tables of pointers."""
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastboost._kernels.grow.structs cimport FeatureHistogram, Node, Split, SplitRules
from fastboost._kernels.runtime.constants cimport MAX_SET_SIZE


cdef enum:
    BYTE_CELLS = 264  # cells between the tallies of byte columns: 256, and 8 that keep them off each other's cache sets


ctypedef struct RowSlice:  # some of a page's rows, with their gradients
    const uint32_t* numbers  # ascending
    Py_ssize_t count
    Py_ssize_t page_start  # the number of the page's first row
    const int64_t* words  # (all rows, n_words)
    int n_words


ctypedef struct Tile:  # bins of a few columns, row by row
    const void* bins  # (rows, width), of 8 or 16 bits; a row is at most TILE_WIDTH bytes, and as many follow the last
    int32_t width
    bint is_short


ctypedef struct SparseBins:  # compressed rows or columns
    const int64_t* starts
    const uint32_t* places
    const uint16_t* bins


ctypedef struct BinColumn:  # the bins of one feature on a page: one of three
    const uint8_t* bytes
    const uint16_t* shorts
    const uint32_t* entry_rows  # where the bin is not `common_bin`
    const uint16_t* entry_bins
    Py_ssize_t n_entries
    int32_t common_bin


ctypedef struct SplitContext:  # one feature in one node
    const Node* node
    const SplitRules* rules
    FeatureHistogram cells
    int32_t feature
    int8_t direction  # its monotone constraint
    double* scratch  # room for the cells and 16 more
    const int64_t* numbers  # of the features, which key random cuts


ctypedef struct CategoryOrder:  # categories in the order in which they join the left side
    int32_t count
    uint16_t bins[MAX_SET_SIZE]


ctypedef struct HistogramLoops:
    void (*tally_tile)(const Tile*, const int32_t* columns, int n_columns, const RowSlice*,
                       int64_t* tally) noexcept nogil
    void (*tally_entries)(const SparseBins*, const int64_t* first_cell, const RowSlice*, int64_t* tally,
                          uint8_t* touched) noexcept nogil
    void (*cumulate)(int64_t* tally, int n_words, const FeatureHistogram*, bint add) noexcept nogil
    void (*subtract)(const FeatureHistogram* whole, const FeatureHistogram* part, int n_words) noexcept nogil
    void (*restore_bin)(const FeatureHistogram*, int common_bin, const int64_t* total, int n_words,
                        const FeatureHistogram*) noexcept nogil


ctypedef struct ScanLoops:
    void (*scan_numbers)(const SplitContext*, Split* best) noexcept nogil
    void (*scan_categories)(const SplitContext*, Split* best) noexcept nogil
    void (*rank_categories)(const SplitContext*, CategoryOrder* orders) noexcept nogil
    void (*add_gains)(const SplitContext*, const CategoryOrder*, double* missing_right,
                      double* missing_left) noexcept nogil
    void (*apply_cut)(const SplitContext*, const CategoryOrder*, Split* split) noexcept nogil


ctypedef struct PartitionLoops:
    Py_ssize_t (*separate)(const BinColumn*, const uint8_t* goes_left, const RowSlice*, uint32_t* out) noexcept nogil
    void (*rejoin)(const uint32_t* separated, Py_ssize_t count, Py_ssize_t n_left, uint32_t* left,
                   uint32_t* right) noexcept nogil
