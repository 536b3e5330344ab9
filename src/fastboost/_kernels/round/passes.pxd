"""Joins the steps of a round into one pass over the rows, in which each step finds the last one's results in cache.

A step writes only to its own block of rows, and reads only that block of what earlier steps wrote.
"""
from fastboost._kernels.runtime.threads cimport BlockTask, run_blocks, threads_for


cdef enum:
    PASS_BLOCK = 256  # A step gets at most this many rows at a time.
    MAX_STEPS = 8


ctypedef struct RowPass:  # the steps that are still to be taken, in order
    Py_ssize_t n_rows
    int n_threads
    int n_steps
    double cost  # estimated nanoseconds for a row
    BlockTask tasks[MAX_STEPS]
    void* jobs[MAX_STEPS]


cdef inline void take_steps(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const RowPass* steps = <const RowPass*>shared
    cdef int index
    for index in range(steps.n_steps):
        steps.tasks[index](steps.jobs[index], start, count, thread)


cdef inline void catch_up(RowPass* steps) noexcept nogil:
    # Takes the steps that were put off.
    if steps.n_steps:
        run_blocks(take_steps, steps, steps.n_rows, PASS_BLOCK, threads_for(steps.n_threads, steps.cost * steps.n_rows))
    steps.n_steps, steps.cost = 0, 0


cdef inline void put_off(RowPass* steps, BlockTask task, void* job, double cost) noexcept nogil:
    # Adds a step. Its `job`, and all that it reads, must stay as they are until the next `catch_up`.
    if steps.n_steps == MAX_STEPS:
        catch_up(steps)
    steps.tasks[steps.n_steps], steps.jobs[steps.n_steps] = task, job
    steps.n_steps, steps.cost = steps.n_steps + 1, steps.cost + cost
