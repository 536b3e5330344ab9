"""Buffers owned by NumPy, so that they are freed with their owner and a failure is a MemoryError."""
from libc.stdint cimport uint8_t


cdef inline void* allocate(list owner, Py_ssize_t count, Py_ssize_t item_size) except NULL:
    # Zeroed and aligned to a cache line. Pages that are never touched cost nothing.
    import numpy
    cdef uint8_t[::1] block = numpy.zeros(count * item_size + 64, numpy.uint8)
    owner.append(block)
    return &block[-<size_t>&block[0] % 64]


cdef inline const void* address_of(array) except? NULL:
    # Of a contiguous array, which the caller keeps alive.
    if not array.flags.c_contiguous:
        raise ValueError("the kernels need a contiguous array")
    return <const void*><size_t>array.ctypes.data


cdef inline const double* start_of(const double[::1] array) noexcept:
    if array is None or array.shape[0] == 0:
        return NULL
    return &array[0]
