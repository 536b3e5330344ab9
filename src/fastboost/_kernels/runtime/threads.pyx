"""Runs independent tasks, or Python jobs, in parallel on the thread pool of `pool.h`."""
from cpython.exc cimport PyErr_CheckSignals

from contextvars import ContextVar

import numpy as np


cdef extern from "pool.h" nogil:
    ctypedef struct Tasks "fb_tasks_t":
        Task task
        void* job
        Py_ssize_t count
        int n_threads
        void (*poll)(void* job) noexcept nogil

    void fb_run "fastboost_pool.run"(Tasks)
    int fb_available "fastboost_pool.available"(int n_threads)
    void fb_allow_core(int core)
    void fb_survive_forks()

fb_survive_forks()
enclosing_jobs = ContextVar("enclosing_jobs", default=())  # the `Jobs` that the running code is part of


cdef enum:
    MIN_WORK = 2000  # With fewer nanoseconds of work for each thread, handing it over costs more than it saves.
    CHUNKS_PER_THREAD = 8  # These are enough to balance the load, and few enough that claiming them costs nothing.


ctypedef struct Blocks:  # the arguments of `run_range`
    BlockTask task
    void* job
    Py_ssize_t first
    Py_ssize_t end
    Py_ssize_t block_size
    Py_ssize_t chunk_size  # items that a thread claims at a time: a multiple of block_size


cdef void run_tasks(Task task, void* job, Py_ssize_t count, int n_threads) noexcept nogil:
    # Calls task(job, index, thread) once for each index below `count`, in any order, on at most `n_threads` threads
    # including the caller. Returns when all calls have finished.
    fb_run(Tasks(task, job, count, threads_available(n_threads), NULL))


cdef int threads_available(int n_threads) noexcept nogil:
    # Returns `n_threads`, less those that run other jobs of the caller's `Jobs`, or that rest on a busy machine.
    return fb_available(n_threads)


cdef int threads_for(int n_threads, double work) noexcept nogil:
    # Returns how many threads, from 1 to `n_threads`, are worth using for roughly `work` nanoseconds of serial work.
    return threads_available(<int>max(1.0, min(<double>n_threads, work / MIN_WORK)))


class Cancelled(BaseException):
    """Ends a job whose result is no longer wanted, after Ctrl-C or another job's error."""


cpdef int check_interrupts() except -1:
    """Raise what a signal's handler raises, which only the main thread can do, or `Cancelled` in a cancelled job."""
    if any([jobs.errors for jobs in enclosing_jobs.get()]):
        raise Cancelled
    return PyErr_CheckSignals()


cdef class Jobs:
    """Python functions to call in parallel, on the same threads that help the kernels which they call."""

    cdef list functions, results
    cdef readonly dict errors  # by job number; -1 is for a signal handler's error, raised while the caller waited

    def __init__(self, functions):
        self.functions, self.results, self.errors = list(functions), [None] * len(functions), {}

    def run(self, int n_threads):
        """Start the jobs in order on up to `n_threads` threads, the caller's included, and return their results.

        Once there are `errors`, no later job starts.
        """
        cdef Tasks tasks = Tasks(run_job, <void*>self, len(self.functions), n_threads, check_signals)
        with nogil:
            fb_run(tasks)
        results, self.results, self.functions = self.results, [], []  # The functions may refer to this object.
        return results


cdef void run_job(void* owner, Py_ssize_t index, int thread) noexcept nogil:
    with gil:
        jobs = <Jobs>owner
        try:
            if min(list(jobs.errors) + [index]) == index:  # A later job may have got the GIL first, and failed.
                jobs.results[index] = jobs.functions[index]()
        except BaseException as error:
            jobs.errors[index] = error


cdef void check_signals(void* owner) noexcept nogil:
    with gil:
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            (<Jobs>owner).errors.setdefault(-1, error)


def allow_cores(cores):
    """Add the CPU numbers `cores` to the affinity of helper threads that start from now on (Linux only).

    Without this, a helper inherits the affinity of the thread that starts it.
    """
    for core in cores:
        fb_allow_core(core)


cdef void run_chunk(void* job, Py_ssize_t chunk, int thread) noexcept nogil:
    # Runs the blocks of chunk number `chunk`, in order. `job` points to a `Blocks`.
    cdef const Blocks* blocks = <const Blocks*>job
    cdef Py_ssize_t start = blocks.first + chunk * blocks.chunk_size, end = min(start + blocks.chunk_size, blocks.end)
    while start < end:
        blocks.task(blocks.job, start, min(blocks.block_size, end - start), thread)
        start += blocks.block_size


cdef void run_range(BlockTask task, void* job, Py_ssize_t first, Py_ssize_t end, Py_ssize_t block_size,
                    int n_threads) noexcept nogil:
    # Divides the items [first, end) into blocks of `block_size`, and calls task(job, start, count, thread) once for
    # each block, in parallel. Only the last block may be short.
    cdef Py_ssize_t per_chunk = max(1, ceil_div(end - first, block_size * CHUNKS_PER_THREAD * n_threads))
    cdef Blocks blocks = Blocks(task, job, first, end, block_size, per_chunk * block_size)
    run_tasks(run_chunk, &blocks, ceil_div(end - first, blocks.chunk_size), n_threads)


cdef int sum_over_workers(communicator, int64_t* integers, Py_ssize_t count) except -1:
    # Replaces each of `count` integers with its sum over all workers. This must not be written out in a `nogil`
    # function: one with a Python variable takes the GIL whenever it returns.
    cdef int64_t[::1] own = <int64_t[:count]>integers
    np.asarray(own)[:] = communicator.sum(np.array(own))
    return 0
