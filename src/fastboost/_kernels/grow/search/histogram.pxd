from libc.stdint cimport int64_t

from fastboost._kernels.grow.grid cimport Grid
from fastboost._kernels.grow.histograms.builder cimport HistogramBuilder
from fastboost._kernels.grow.histograms.direct cimport DirectHistograms
from fastboost._kernels.grow.histograms.pool cimport HistogramPool
from fastboost._kernels.grow.rows.labels cimport LeafLabeller
from fastboost._kernels.grow.rows.row_list cimport RowList
from fastboost._kernels.grow.search.base cimport SplitSearch
from fastboost._kernels.grow.search.windows cimport Windows
from fastboost._kernels.grow.structs cimport Node


cdef class HistogramSearch(SplitSearch):
    cdef Grid grid
    cdef Windows windows
    cdef RowList rows
    cdef LeafLabeller labeller
    cdef HistogramPool pool
    cdef HistogramBuilder builder
    cdef DirectHistograms direct
    cdef Node** built  # the nodes whose histograms the current batch builds from their rows
    cdef int n_built

    cdef void refine_node(self, Node* node, int place) noexcept nogil
    cdef bint has_sharp_split(self, const Node* node) noexcept nogil
    cdef int64_t size_of(self, const Node* node) noexcept nogil
    cdef int prepare(self, Node** nodes, Py_ssize_t count) except -1 nogil
    cdef bint goes_direct(self, const Node* parent) noexcept nogil
    cdef void plan_build(self, Node* node) noexcept nogil
    cdef void settle(self, Node** nodes, int count) noexcept nogil
