"""A growable list of trees in flat buffers, to which the boosting loop appends without the GIL."""
from libc.stdint cimport int64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from fastboost._kernels.runtime.constants cimport MAX_SET_SIZE
from fastboost._kernels.runtime.memory cimport address_of

import numpy as np

from fastboost._kernels.runtime.nodes import NODE


cdef void* extend(Store* store, Py_ssize_t n_bytes) except NULL nogil:
    # Grows `store` by `n_bytes`, and returns a pointer to the new bytes. Earlier pointers into it may become invalid.
    cdef char* grown
    if store.size + n_bytes >= store.capacity:
        grown = <char*>realloc(store.data, 2 * (store.size + n_bytes) + 64)
        if grown == NULL:
            with gil:
                raise MemoryError("there is no room for more trees")
        store.data, store.capacity = grown, 2 * (store.size + n_bytes) + 64
    store.size += n_bytes
    return store.data + store.size - n_bytes


cdef copied_array(const void* data, Py_ssize_t n_bytes, dtype):
    array = np.empty(n_bytes // np.dtype(dtype).itemsize, dtype)
    if n_bytes:
        memcpy(<void*>address_of(array), data, n_bytes)
    return array


cdef class TreeList:
    """Trees stored end to end. It starts with copies of `trees`, which each have `nodes` and `categories` arrays."""

    def __init__(self, trees=()):
        for tree in trees:
            self.open(len(tree.nodes))
            memcpy(self.newest, address_of(tree.nodes), tree.nodes.nbytes)
            memcpy(self.newest_categories, address_of(tree.categories), tree.categories.nbytes)
            self.close(len(tree.categories))

    def __dealloc__(self):
        free(self.nodes.data)
        free(self.categories.data)
        free(self.vectors.data)
        free(self.ends.data)

    def arrays(self):
        """Return copies of all trees' nodes, category codes and leaf vectors, each concatenated, and the trees' ends.

        The ends are (trees, 2): the end offset of each tree in the nodes and in the category codes.
        """
        return (copied_array(self.nodes.data, self.nodes.size, NODE),
                copied_array(self.categories.data, self.categories.size, np.int32),
                copied_array(self.vectors.data, self.vectors.size, np.float64),
                copied_array(self.ends.data, self.ends.size, np.int64).reshape(-1, 2))

    cdef int open(self, Py_ssize_t n_nodes) except -1 nogil:
        # Appends an unfilled tree of `n_nodes`, with room for as many category codes as its splits could list.
        self.newest, self.newest_size = <TreeNode*>extend(&self.nodes, n_nodes * sizeof(TreeNode)), n_nodes
        self.newest_categories = <int32_t*>extend(&self.categories, n_nodes // 2 * MAX_SET_SIZE * 4)
        return 0

    cdef int close(self, Py_ssize_t n_categories) except -1 nogil:
        # Finishes the newest tree, which turned out to have `n_categories` category codes.
        cdef int64_t* ends = <int64_t*>extend(&self.ends, 16)
        self.categories.size = <char*>(self.newest_categories + n_categories) - self.categories.data
        ends[0], ends[1] = self.nodes.size // sizeof(TreeNode), self.categories.size // 4
        return 0

    cdef double* open_vectors(self, Py_ssize_t n_outputs) except NULL nogil:
        # Appends room for the newest tree's leaf vectors, (leaves, n_outputs), and returns it.
        return <double*>extend(&self.vectors, (self.newest_size + 1) // 2 * n_outputs * 8)

    cdef int copy_next(self, TreeList source) except -1 nogil:
        # Appends the next unread tree of `source`, without leaf vectors. There must be one.
        cdef const int64_t* ends = <const int64_t*>source.ends.data + 2 * source.n_read
        cdef Py_ssize_t first = ends[-2] if source.n_read else 0, first_category = ends[-1] if source.n_read else 0
        source.n_read += 1
        self.open(ends[0] - first)
        memcpy(self.newest, <TreeNode*>source.nodes.data + first, self.newest_size * sizeof(TreeNode))
        memcpy(self.newest_categories, source.categories.data + 4 * first_category, 4 * (ends[1] - first_category))
        return self.close(ends[1] - first_category)

    cdef tuple newest_tree(self):
        # Returns copies of the newest tree's nodes and category codes.
        cdef Py_ssize_t n_bytes = self.categories.data + self.categories.size - <char*>self.newest_categories
        return (copied_array(self.newest, self.newest_size * sizeof(TreeNode), NODE),
                copied_array(self.newest_categories, n_bytes, np.int32))
