"""A bounded cache of node histograms. If a node's histogram is evicted, both its children's are built from rows."""
from libc.string cimport memset

from fastboost._kernels.runtime.memory cimport allocate

import numpy as np


cdef class HistogramPool:
    """A cache of up to `max_slots` node histograms, each with `n_cells` bins in total over `n_features` features.

    It takes about `budget` bytes at most, but always has room for two histograms.
    """

    def __init__(self, Py_ssize_t n_features, Py_ssize_t n_cells, Py_ssize_t budget, Py_ssize_t max_slots):
        self.n_features, self.stride = n_features, (n_cells + 23) // 8 * 8
        self.max_slots = max(2, min(max_slots, budget // (8 * self.stride)))
        self.room = max(2 * 3 * self.stride, min(budget // 8, self.max_slots * 3 * self.stride))
        self.buffers = []
        self.words = <int64_t*>allocate(self.buffers, self.room + self.stride, 8)
        self.storage = np.asarray(<int64_t[:self.room]>self.words)
        self.slots = <Slot*>allocate(self.buffers, self.max_slots, sizeof(Slot))
        self.vacant = <int32_t*>allocate(self.buffers, self.max_slots, 4)
        self.flags = <uint8_t*>allocate(self.buffers, self.max_slots, n_features)

    cdef void clear(self, int n_words) noexcept nogil:
        # Frees all slots, and lays them out for a tree whose cells have `n_words` words.
        cdef int slot
        self.n_words = n_words
        self.capacity = self.n_vacant = min(self.max_slots, self.room // (n_words * self.stride))
        for slot in range(self.capacity):
            self.slots[slot] = Slot(self.words + slot * n_words * self.stride, self.flags + slot * self.n_features,
                                    NULL, 0, 0, False)
            self.vacant[slot] = self.capacity - 1 - slot

    cdef void assign_empty(self, Node* node, int64_t size) noexcept nogil:
        # Gives `node` an empty histogram, in the slot that was freed last and so is likeliest to be in cache. If none
        # is free, it evicts the smallest node outside the current batch. A batch never needs more slots than exist.
        cdef int slot, evicted = -1
        if self.n_vacant == 0:
            for slot in range(self.capacity):
                if self.slots[slot].batch != self.batch and (
                        evicted < 0 or self.slots[slot].size < self.slots[evicted].size):
                    evicted = slot
            self.release(self.slots[evicted].owner)
        self.n_vacant -= 1
        node.slot = self.vacant[self.n_vacant]
        cdef Slot* given = &self.slots[node.slot]
        given.owner, given.size, given.batch, given.needs_subtraction = node, size, self.batch, False
        memset(given.filled, 0, self.n_features)

    cdef void inherit(self, Node* child, int64_t size) noexcept nogil:
        # Moves the parent's histogram to `child`, and marks that the sibling's is still to be subtracted from it.
        child.slot, child.parent.slot = child.parent.slot, -1
        cdef Slot* given = &self.slots[child.slot]
        given.owner, given.size, given.batch, given.needs_subtraction = child, size, self.batch, True

    cdef void release(self, Node* node) noexcept nogil:
        if node.slot >= 0:
            self.vacant[self.n_vacant] = node.slot
            self.n_vacant += 1
            node.slot = -1
