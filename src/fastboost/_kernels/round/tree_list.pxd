from libc.stdint cimport int32_t

from fastboost._kernels.runtime.nodes cimport TreeNode


ctypedef struct Store:  # a byte buffer that can grow without the GIL
    char* data
    Py_ssize_t size
    Py_ssize_t capacity


cdef class TreeList:
    cdef Store nodes, categories, vectors, ends
    cdef Py_ssize_t n_read  # trees that `copy_next` has taken from this list

    # The last tree. The pointers are valid until the next call of `open`.
    cdef TreeNode* newest
    cdef Py_ssize_t newest_size
    cdef int32_t* newest_categories

    cdef int open(self, Py_ssize_t n_nodes) except -1 nogil
    cdef int close(self, Py_ssize_t n_categories) except -1 nogil
    cdef double* open_vectors(self, Py_ssize_t n_outputs) except NULL nogil
    cdef int copy_next(self, TreeList source) except -1 nogil
    cdef tuple newest_tree(self)
