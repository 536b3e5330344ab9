"""Random draws for rows, keyed by a row's global index, so that they are the same on any thread, page or worker.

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
    """Return the random 64-bit integer number `index` of the stream `key`. It can be the key of another stream."""
    return mix(key, index)


def uniforms(uint64_t key, const int64_t[::1] indices):
    """Return a uniform random number in [0, 1) for each of `indices`, which depends only on `key` and that index."""
    result = np.empty(indices.shape[0])
    cdef double[::1] out = result
    for i in range(indices.shape[0]):
        out[i] = uniform(key, indices[i])
    return result


cdef void reweigh_range(SampleJob job, Py_ssize_t start, Py_ssize_t end, int64_t shift) noexcept nogil:
    # Writes the sample weights of the rows [start, end), whose global indices are greater by `shift`.
    cdef SamplingRule rule = job.rule
    cdef Py_ssize_t i
    cdef double weight, g_term, h_term, size, chance
    if rule.g_factor == 0:
        for i in range(start, end):
            weight = job.weights[i] if job.weights else 1
            job.out[i] = weight if uniform(job.key, shift + i) < rule.flat else 0
        return
    for i in range(start, end):
        weight = job.weights[i] if job.weights else 1
        g_term, h_term = rule.g_factor * job.g[i], rule.h_factor * (job.h[i] if job.h else 1)
        size = weight * sqrt(g_term * g_term + h_term * h_term)
        chance = 1 if size > 1 else rule.flat + rule.slope * size
        job.out[i] = weight / chance if uniform(job.key, shift + i) < chance else 0


cdef void reweigh_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const SampleJob* job = <const SampleJob*>shared
    cdef Py_ssize_t part = 0
    while job.bounds[part] < start + count:
        if job.bounds[part + 1] > start:
            reweigh_range(job[0], max(start, job.bounds[part]), min(start + count, job.bounds[part + 1]),
                          job.firsts[part] - job.bounds[part])
        part += 1


cdef SamplingLoops loops = SamplingLoops(reweigh_block)
LOOPS = PyCapsule_New(&loops, b"SamplingLoops", NULL)


def reweigh(const double[::1] gradients, const double[::1] hessians, const double[::1] weights, SamplingRule rule,
            uint64_t key, layout, double[::1] out, int n_threads):
    """Draw a row sample by `rule`, and write each row's weight in the sample to `out`: 0 if it is left out.

    Under uniform sampling a kept row keeps its weight. Under gradient-based sampling its weight is divided by its
    probability of being kept. `layout` gives the rows their global indices.
    """
    cdef const int64_t[::1] bounds = layout.bounds.astype(np.int64), firsts = np.append(layout.firsts, 0)
    cdef SampleJob job = SampleJob(start_of(gradients), start_of(hessians), start_of(weights), rule, key, &bounds[0],
                                   &firsts[0], <double*>start_of(out))
    with nogil:
        run_blocks(reweigh_block, &job, out.shape[0], BLOCK, threads_for(n_threads, 2 * out.shape[0]))


cdef int64_t shuffled(uint64_t key, int64_t number, int64_t size) noexcept nogil:
    # Returns the image of `number` under a random permutation of range(size). A Feistel network permutes the integers
    # of 2 * half bits, and it is applied again until the result is in range (cycle walking).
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
    """Return the image of each numbers[i] under a random permutation of range(sizes[i]).

    The permutation depends only on `key` and the size, and is never stored, so workers can evaluate parts of it.
    """
    result = np.empty(numbers.shape[0], np.int64)
    cdef int64_t[::1] out = result
    for i in range(numbers.shape[0]):
        out[i] = shuffled(mix(key, sizes[i]), numbers[i], sizes[i])
    return result
