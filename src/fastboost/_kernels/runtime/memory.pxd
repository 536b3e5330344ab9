"""Raw pointers into NumPy arrays. Allocating through NumPy frees memory with its owner, and fails with MemoryError."""
from libc.stdint cimport uint8_t


cdef inline void* allocate(list owner, Py_ssize_t count, Py_ssize_t item_size) except NULL:
    # Returns `count` zeroed items of `item_size` bytes, aligned to a cache line. The memory lives as long as the list
    # `owner`, to which it is appended. Pages that are never touched cost nothing.
    import numpy
    cdef uint8_t[::1] block = numpy.zeros(count * item_size + 64, numpy.uint8)
    owner.append(block)
    return &block[-<size_t>&block[0] % 64]


cdef inline const void* address_of(array) except? NULL:
    # Returns the data pointer of a C-contiguous NumPy array, which the caller must keep alive.
    if not array.flags.c_contiguous:
        raise ValueError("the kernels need a contiguous array")
    return <const void*><size_t>array.ctypes.data


cdef inline const double* start_of(const double[::1] array) noexcept:
    # Returns a pointer to the first element, or NULL if `array` is None or empty.
    if array is None or array.shape[0] == 0:
        return NULL
    return &array[0]
