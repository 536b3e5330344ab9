from libc.stdint cimport int32_t, int64_t, uint8_t

from fastboost._kernels.grow.structs cimport Node


ctypedef struct Slot:
    int64_t* words  # (n_words, stride): running sums, feature after feature
    uint8_t* filled  # by feature; the cells of any other hold rubbish and count as zero
    Node* owner
    int64_t size  # of the owner: the smallest is the cheapest to lose
    int64_t batch  # it cannot be taken away while this batch is in hand
    bint needs_subtraction  # it still holds the parent's sums


cdef class HistogramPool:
    cdef list buffers
    cdef object storage
    cdef Slot* slots
    cdef int32_t* vacant
    cdef uint8_t* flags
    cdef int64_t* words
    cdef Py_ssize_t n_features, stride, room
    cdef int max_slots, capacity, n_vacant, n_words
    cdef int64_t batch

    cdef void clear(self, int n_words) noexcept nogil
    cdef void assign_empty(self, Node* node, int64_t size) noexcept nogil
    cdef void inherit(self, Node* child, int64_t size) noexcept nogil
    cdef void release(self, Node* node) noexcept nogil
