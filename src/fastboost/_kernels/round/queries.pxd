"""Runs work on ranking queries in waves (see `runtime/waves.pxd`), however long a query is.

The work on a query is a sequence of *steps*, each linear in its rows. A short query does all of its steps in one task.
A long one does a wave's worth at a time, and keeps its state in one *room* of scratch memory until it ends. There are
as many rooms as threads, and no two tasks that run together share a room.
"""
from libc.stdint cimport int64_t

from fastboost._kernels.runtime.memory cimport allocate
from fastboost._kernels.runtime.waves cimport WAVE_WORK, count_in_wave, run_wave


# Does the steps [first, end) of `query`.
ctypedef void (*Steps)(void* job, Py_ssize_t query, Py_ssize_t first, Py_ssize_t end, int room) noexcept nogil

ctypedef struct QueryWork:
    Steps task
    void* job
    const int64_t* starts  # (queries + 1,)
    Py_ssize_t n_queries
    Py_ssize_t max_steps  # a query has a step for each of its rows, but no more than this
    double row_cost  # estimated nanoseconds of a step, for each row of the query

ctypedef struct Room:  # a long query in progress; the room is free if first == end
    const QueryWork* work
    Py_ssize_t query
    Py_ssize_t first  # the steps that remain are [first, end)
    Py_ssize_t end


cdef inline Py_ssize_t count_steps(const QueryWork* work, Py_ssize_t query) noexcept nogil:
    return min(work.starts[query + 1] - work.starts[query], work.max_steps)


cdef inline double step_cost(const QueryWork* work, Py_ssize_t query) noexcept nogil:
    return (work.starts[query + 1] - work.starts[query]) * work.row_cost


cdef inline bint is_long(const QueryWork* work, Py_ssize_t query) noexcept nogil:
    return count_steps(work, query) * step_cost(work, query) > WAVE_WORK


cdef inline void do_short_queries(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    cdef const QueryWork* work = <const QueryWork*>shared
    cdef Py_ssize_t query
    for query in range(start, start + count):
        if not is_long(work, query):
            work.task(work.job, query, 0, count_steps(work, query), thread)


cdef inline void continue_long_query(void* rooms, Py_ssize_t index, Py_ssize_t one, int thread) noexcept nogil:
    cdef Room* room = <Room*>rooms + index
    cdef Py_ssize_t first = room.first
    if first < room.end:
        room.first = min(first + count_in_wave(step_cost(room.work, room.query)), room.end)
        room.work.task(room.work.job, room.query, first, room.first, index)


cdef inline int run_queries(QueryWork work, int n_threads) except -1:
    # Does all steps of all queries, the short queries first. Raises what a signal's handler raises.
    cdef Py_ssize_t query, first = 0
    cdef double cost = 0
    cdef list long_queries = []
    for query in range(work.n_queries):
        if is_long(&work, query):
            long_queries.append(query)
        else:
            cost += count_steps(&work, query) * step_cost(&work, query)
        if cost > <double>WAVE_WORK * n_threads or query == work.n_queries - 1:
            run_wave(do_short_queries, &work, first, query + 1, 1, n_threads)
            first, cost = query + 1, 0
    return run_long_queries(&work, long_queries, n_threads) if long_queries else 0


cdef inline int run_long_queries(const QueryWork* work, list waiting, int n_threads) except -1:
    # Does the queries in `waiting`. Before each wave, the next ones move into the rooms that are free.
    cdef list owner = []
    cdef Room* rooms = <Room*>allocate(owner, n_threads, sizeof(Room))
    cdef Py_ssize_t query, index, n_busy
    while True:
        n_busy = 0
        for index in range(n_threads):
            if rooms[index].first == rooms[index].end and waiting:
                query = waiting.pop()
                rooms[index] = Room(work, query, 0, count_steps(work, query))
            n_busy += rooms[index].first < rooms[index].end
        if not n_busy:
            return 0
        run_wave(continue_long_query, rooms, 0, n_threads, 1, n_busy)
