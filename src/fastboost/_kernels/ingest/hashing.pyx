"""Hashes of a matrix's rows, the same for dense and sparse, float32 and float64; and a table that numbers keys.

A row's hash is the sum, modulo 2^64, of a hash of each non-zero (column, value). Threads write disjoint blocks of rows.
"""
from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastboost._kernels.runtime.maths cimport bits_of, mix
from fastboost._kernels.runtime.matrix cimport MatrixView, read_column, view_matrix
from fastboost._kernels.runtime.memory cimport address_of
from fastboost._kernels.runtime.threads cimport run_blocks, threads_for

import numpy as np


cdef enum:
    BLOCK = 256


ctypedef struct HashJob:
    MatrixView matrix
    uint64_t* hashes


cdef inline uint64_t hash_value(uint64_t column_key, double value) noexcept nogil:
    # Zero hashes to 0, so that a sparse row need not store it. All bit patterns of NaN hash alike.
    return mix(column_key, bits_of(value) if value == value else 1) if value != 0 else 0


cdef void hash_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const HashJob* job = <const HashJob*>shared
    cdef double[BLOCK] values
    cdef Py_ssize_t column, i
    cdef uint64_t key
    for column in range(job.matrix.n_columns):
        read_column(&job.matrix, column, start, count, values)
        key = mix(0, column)
        for i in range(count):
            job.hashes[start + i] += hash_value(key, values[i])


def hash_dense(matrix, int n_threads):
    """Return the uint64 hash of each row of a 2-D float array."""
    cdef MatrixView view = view_matrix(matrix)
    hashes = np.zeros(view.n_rows, np.uint64)
    cdef HashJob job = HashJob(view, <uint64_t*>address_of(hashes))
    n_threads = threads_for(n_threads, matrix.size)
    with nogil:
        run_blocks(hash_block, &job, job.matrix.n_rows, BLOCK, n_threads)
    return hashes


def hash_sparse(const floating[::1] values, const int64_t[::1] columns, const int64_t[::1] starts):
    """Return the uint64 hash of each row of a CSR matrix, given its data, indices and indptr."""
    result = np.zeros(starts.shape[0] - 1, np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef Py_ssize_t row, entry
    with nogil:
        for row in range(hashes.shape[0]):
            for entry in range(starts[row], starts[row + 1]):
                hashes[row] += hash_value(mix(0, columns[entry]), values[entry])
    return result


def factorise(const int64_t[::1] keys):
    """Return the distinct `keys`, of which there are under 2^31, in order of appearance, and each key's place in those.

    It takes a fraction of the time of sorting them.
    """
    cdef Py_ssize_t row, count = 0
    cdef uint64_t slot, mask = (2 << int(keys.shape[0]).bit_length()) - 1
    found, places = np.empty(keys.shape[0], np.int64), np.empty(keys.shape[0], np.int64)
    cdef int64_t[::1] distinct = found, place_of = places
    cdef int32_t[::1] table = np.zeros(mask + 1, np.int32)  # A slot has a key's place plus 1. Most stay empty.
    with nogil:
        for row in range(keys.shape[0]):
            slot = mix(keys[row], 0) & mask
            while table[slot] and distinct[table[slot] - 1] != keys[row]:
                slot = (slot + 1) & mask
            if not table[slot]:
                distinct[count], table[slot], count = keys[row], count + 1, count + 1
            place_of[row] = table[slot] - 1
    return found[:count].copy(), places
