"""Parallel loops and locks: all kernels use threads through these functions.

A task receives `thread`, a number below `n_threads` that no other running task of the same call has, so that it can
index per-thread scratch memory.
"""
from libc.stdint cimport int64_t, uint64_t


cdef extern from "platform.h" nogil:
    ctypedef struct Lock "fb_lock_t":
        pass
    void init_lock "fb_init_lock"(Lock*)
    void destroy_lock "fb_destroy_lock"(Lock*)
    void lock "fb_lock"(Lock*)
    void unlock "fb_unlock"(Lock*)
    void prefetch "fb_prefetch"(const void*)


ctypedef void (*Task)(void* job, Py_ssize_t index, int thread) noexcept nogil
ctypedef void (*BlockTask)(void* job, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil

cdef void run_tasks(Task task, void* job, Py_ssize_t count, int n_threads) noexcept nogil
cdef void run_range(BlockTask task, void* job, Py_ssize_t first, Py_ssize_t end, Py_ssize_t block_size,
                    int n_threads) noexcept nogil
cpdef int check_interrupts() except -1
cdef int threads_available(int n_threads) noexcept nogil
cdef int threads_for(int n_threads, double work) noexcept nogil
cdef int sum_over_workers(communicator, int64_t* integers, Py_ssize_t count) except -1


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline void run_blocks(BlockTask task, void* job, Py_ssize_t n_items, Py_ssize_t block_size,
                            int n_threads) noexcept nogil:
    run_range(task, job, 0, n_items, block_size, n_threads)


cdef inline void sum_over_threads(int64_t* sums, Py_ssize_t size, int n_threads) noexcept nogil:
    # Adds the other rows of `sums`, (n_threads, size), to the first, modulo 2^64.
    cdef Py_ssize_t thread, place
    for thread in range(1, n_threads):
        for place in range(size):
            (<uint64_t*>sums)[place] += sums[thread * size + place]
