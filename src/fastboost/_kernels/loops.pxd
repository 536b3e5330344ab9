"""How the grower, compiled once, calls the loops that are compiled for each CPU level: by tables of pointers."""
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastboost._kernels.structs cimport MAX_SET, Cells, Node, Rules, Split


cdef enum:
    TILE_WIDTH = 64  # the most columns in a tile
    BYTE_CELLS = 264  # cells between the tallies of byte columns: 256, and 8 that keep them off each other's cache sets


ctypedef struct Rows:  # some of a page's rows, with their gradients
    const uint32_t* numbers  # ascending
    Py_ssize_t count
    Py_ssize_t page_start  # the number of the page's first row
    const int64_t* words  # (all rows, n_words)
    int n_words


ctypedef struct Tile:  # bins of a few columns, row by row
    const void* bins  # (rows, width), of 8 or 16 bits; a row is at most TILE_WIDTH bytes, and as many follow the last
    int32_t width
    bint is_short


ctypedef struct Entries:  # compressed rows or columns
    const int64_t* starts
    const uint32_t* places
    const uint16_t* bins


ctypedef struct Column:  # the bins of one feature on a page: one of three
    const uint8_t* bytes
    const uint16_t* shorts
    const uint32_t* entry_rows  # where the bin is not `common_bin`
    const uint16_t* entry_bins
    Py_ssize_t n_entries
    int32_t common_bin


ctypedef struct Question:  # one feature in one node
    const Node* node
    const Rules* rules
    Cells cells
    int32_t feature
    int8_t direction  # its monotone constraint
    double* scratch  # room for the cells and 16 more


ctypedef struct Chain:  # categories in the order in which they join the left side
    int32_t count
    uint16_t bins[MAX_SET]


ctypedef struct HistogramLoops:
    void (*tally_tile)(const Tile*, const int32_t* columns, int n_columns, const Rows*, int64_t* tally) noexcept nogil
    void (*tally_entries)(const Entries*, const int64_t* first_cell, const Rows*, int64_t* tally,
                          uint8_t* touched) noexcept nogil
    void (*cumulate)(int64_t* tally, int n_words, const Cells*, bint add) noexcept nogil
    void (*subtract)(const Cells* whole, const Cells* part, int n_words) noexcept nogil
    void (*restore_bin)(const Cells*, int common_bin, const int64_t* total, int n_words, const Cells*) noexcept nogil


ctypedef struct ScanLoops:
    void (*scan_numbers)(const Question*, Split* best) noexcept nogil
    void (*scan_categories)(const Question*, Split* best) noexcept nogil
    void (*rank_categories)(const Question*, Chain* chains) noexcept nogil
    void (*add_gains)(const Question*, const Chain*, double* missing_right, double* missing_left) noexcept nogil
    void (*apply_cut)(const Question*, const Chain*, Split* split) noexcept nogil


ctypedef struct PartitionLoops:
    Py_ssize_t (*separate)(const Column*, const uint8_t* goes_left, const Rows*, uint32_t* out) noexcept nogil
    void (*rejoin)(const uint32_t* separated, Py_ssize_t count, Py_ssize_t n_left, uint32_t* left,
                   uint32_t* right) noexcept nogil
