"""The one way in which a kernel goes parallel. A task is told its `thread`, so that it can use that one's scratch."""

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
cdef void run_blocks(BlockTask task, void* job, Py_ssize_t n_items, Py_ssize_t block_size,
                     int n_threads) noexcept nogil
cdef int threads_for(int n_threads, double work) noexcept nogil


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size
