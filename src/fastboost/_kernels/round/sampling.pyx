"""Random draws for rows, keyed by the row's global number and so the same on any thread, page or worker.

Arrays are (rows,), and None stands for all ones. Threads write disjoint blocks of rows.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint64_t

from fastboost._kernels.round.loops cimport SampleJob, SamplingLoops, SamplingRule
from fastboost._kernels.runtime.maths cimport mix, uniform
from fastboost._kernels.runtime.memory cimport start_of
from fastboost._kernels.runtime.threads cimport run_blocks, threads_for

import numpy as np


cdef enum:
    BLOCK = 1024


def draw(uint64_t key, uint64_t index):
    """One 64-bit number, which can key further draws."""
    return mix(key, index)


def uniforms(uint64_t key, const int64_t[::1] indices):
    """A number in [0, 1) for each index."""
    result = np.empty(indices.shape[0])
    cdef double[::1] out = result
    for i in range(indices.shape[0]):
        out[i] = uniform(key, indices[i])
    return result


cdef void reweigh_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef SampleJob job = (<const SampleJob*>shared)[0]
    cdef SamplingRule rule = job.rule
    cdef Py_ssize_t i
    cdef double weight, g_term, h_term, size, chance
    if rule.g_factor == 0:
        for i in range(start, start + count):
            weight = job.weights[i] if job.weights else 1
            job.out[i] = weight if uniform(job.key, job.first_row + i) < rule.flat else 0
        return
    for i in range(start, start + count):
        weight = job.weights[i] if job.weights else 1
        g_term, h_term = rule.g_factor * job.g[i], rule.h_factor * (job.h[i] if job.h else 1)
        size = weight * sqrt(g_term * g_term + h_term * h_term)
        chance = 1 if size > 1 else rule.flat + rule.slope * size
        job.out[i] = weight / chance if uniform(job.key, job.first_row + i) < chance else 0


cdef void reweigh_rows(SampleJob* job, Py_ssize_t n_rows, int n_threads) noexcept nogil:
    run_blocks(reweigh_block, job, n_rows, BLOCK, threads_for(n_threads, 2 * n_rows))


cdef SamplingLoops loops = SamplingLoops(reweigh_rows)
LOOPS = PyCapsule_New(&loops, b"SamplingLoops", NULL)


def reweigh(const double[::1] gradients, const double[::1] hessians, const double[::1] weights, SamplingRule rule,
            uint64_t key, Py_ssize_t first_row, double[::1] out, int n_threads):
    """Write each row's weight in the sample: 0 if it is left out, else its own, over its chance where that varies."""
    cdef SampleJob job = SampleJob(start_of(gradients), start_of(hessians), start_of(weights), rule, key, first_row,
                                   <double*>start_of(out))
    with nogil:
        reweigh_rows(&job, out.shape[0], n_threads)


cdef int64_t shuffled(uint64_t key, int64_t number, int64_t size) noexcept nogil:
    # A Feistel network permutes the numbers of 2 * half bits. Going round until one is in range permutes the range.
    cdef int turn, half = 1
    cdef uint64_t high, low
    while (1LL << 2 * half) < size:
        half += 1
    while True:
        high, low = number >> half, number & ((1LL << half) - 1)
        for turn in range(4):
            high, low = low, high ^ (mix(key + turn, low) >> (64 - half))
        number = high << half | low
        if number < size:
            return number


def shuffle(uint64_t key, const int64_t[::1] numbers, const int64_t[::1] sizes):
    """Where each number goes in a random permutation of 0 to its size, which no one has to hold whole."""
    result = np.empty(numbers.shape[0], np.int64)
    cdef int64_t[::1] out = result
    for i in range(numbers.shape[0]):
        out[i] = shuffled(mix(key, sizes[i]), numbers[i], sizes[i])
    return result
