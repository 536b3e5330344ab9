from libc.stdint cimport int32_t, int64_t, uint8_t

from fastboost._kernels.grow.structs cimport Node


ctypedef struct Slot:  # the storage of one node's histogram
    int64_t* words  # (n_words, stride): the features' cumulative histograms, end to end
    uint8_t* filled  # mask by feature; the cells of an unfilled feature hold stale data and count as zero
    Node* owner
    int64_t size  # the owner's size; the smallest node is evicted first, as the cheapest to rebuild
    int64_t batch  # the slot cannot be evicted while this equals the pool's `batch`
    bint needs_subtraction  # it still holds the parent's histogram, from which the sibling's is to be subtracted


cdef class HistogramPool:
    cdef list buffers
    cdef object storage
    cdef Slot* slots
    cdef int32_t* vacant  # a stack of the free slots' indices
    cdef uint8_t* flags  # (max_slots, n_features): the storage of `Slot.filled`
    cdef int64_t* words
    # `stride` counts the cells of a histogram, and `room` the words of all slots.
    cdef Py_ssize_t n_features, stride, room
    cdef int max_slots, capacity, n_vacant, n_words
    cdef int64_t batch  # numbers the batch of nodes being processed

    cdef void clear(self, int n_words) noexcept nogil
    cdef void assign_empty(self, Node* node, int64_t size) noexcept nogil
    cdef void inherit(self, Node* child, int64_t size) noexcept nogil
    cdef void release(self, Node* node) noexcept nogil
