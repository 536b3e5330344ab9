"""Running independent tasks on OpenMP threads."""
from cython.parallel cimport prange, threadid


cdef extern from "platform.h" nogil:
    ctypedef struct Lock "fb_lock_t":
        pass
    void init_lock "fb_init_lock"(Lock*)
    void destroy_lock "fb_destroy_lock"(Lock*)
    void lock "fb_lock"(Lock*)
    void unlock "fb_unlock"(Lock*)
    void prefetch "fb_prefetch"(const void*)


ctypedef void (*Task)(void* owner, Py_ssize_t index, int thread) noexcept nogil


cdef inline void run_tasks(Task task, void* owner, Py_ssize_t count, int n_threads) noexcept nogil:
    # Even a team of one costs a microsecond, which is as much as a small node.
    cdef Py_ssize_t index
    if n_threads == 1 or count == 1:
        for index in range(count):
            task(owner, index, 0)
    else:
        for index in prange(count, num_threads=n_threads, schedule="dynamic"):
            task(owner, index, threadid())


cdef inline int team(int n_threads, double work) noexcept nogil:
    # All threads or one, since OpenMP ends and restarts threads when a team changes size.
    # `work` is in nanoseconds, roughly.
    return n_threads if work > 12000 + 500 * n_threads else 1


cdef inline Py_ssize_t blocks(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size
