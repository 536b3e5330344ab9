from libc.math cimport sqrt
from libc.stdint cimport int64_t

from fastboost._kernels.grow.grid cimport Grid
from fastboost._kernels.grow.rows.row_list cimport RowList, RowRun
from fastboost._kernels.grow.structs cimport FeatureHistogram, Node, RowWords, Split, SplitRules


cdef enum:
    WINDOW_CELLS = 64  # Two cells have at most 38 bins, and a scan reads up to 15 cells past its last.


cdef inline bint is_sharp(double below, double gain, double above, const SplitRules* rules) noexcept nogil:
    # Whether a coarse cut's `gain` exceeds that of its neighbours as at a step, and by more than chance explains. At a
    # step they gain at least 12% less on average, and on a slope 2%. Most cuts are not sharp, and are not refined.
    return gain - (below + above) / 2 > max(0.1 * gain, 0.02 * gain + 1.6 * sqrt(gain * rules.chance_gain))


cdef class Windows:
    cdef RowList rows
    cdef Grid grid
    cdef object communicator
    cdef bint is_alone
    cdef list buffers
    cdef int64_t* tallies  # (threads, count, WINDOW_CELLS, n_words); the first thread's ends up with all rows

    # The arguments of the current call, for its tasks.
    cdef RowWords words
    cdef int count, n_words

    cdef int tally(self, Node** nodes, int count, RowWords words) except -1 nogil
    cdef void tally_run(self, const RowRun* run, int thread) noexcept nogil
    cdef int bin_of(self, const Split* coarse, int cell) noexcept nogil
    cdef int cell_of_cut(self, const Split* coarse) noexcept nogil
    cdef FeatureHistogram cells(self, int place, const Split* coarse, const SplitRules* rules,
                                int64_t* room) noexcept nogil
