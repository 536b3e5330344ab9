"""A view of a 2-D float32 or float64 array with any strides, which threads can read without the GIL."""
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer


cdef extern from "Python.h":
    const bint PY_LITTLE_ENDIAN


ctypedef struct MatrixView:
    const char* data
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride  # in bytes
    bint is_float32


cdef inline bint is_native_float(const char* code) noexcept:
    # Whether a buffer's format, in the notation of `struct`, is float32 or float64 in this machine's byte order.
    if code[0] == c"@" or code[0] == c"=" or code[0] == (c"<" if PY_LITTLE_ENDIAN else c">"):
        code += 1
    return (code[0] == c"f" or code[0] == c"d") and code[1] == 0


cdef inline MatrixView view_matrix(array) except *:
    # Returns a view of a NumPy array, which the caller must keep alive. Raises ValueError unless the array is 2-D, and
    # TypeError unless it holds float32 or float64 in native byte order.
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES | PyBUF_FORMAT)
    try:
        if buffer.ndim != 2:
            raise ValueError(f"the kernels need a 2-D array, not a {buffer.ndim}-D one")
        if not is_native_float(buffer.format):
            raise TypeError(f"the kernels need float32 or float64 in native byte order, not {array.dtype}")
        return MatrixView(<const char*>buffer.buf, buffer.shape[0], buffer.shape[1], buffer.strides[0],
                          buffer.strides[1], buffer.itemsize == 4)
    finally:
        PyBuffer_Release(&buffer)


cdef inline void read_column(const MatrixView* matrix, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count,
                             double* out) noexcept nogil:
    # Copies matrix[start:start + count, column] to `out`, as float64.
    cdef Py_ssize_t i, stride = matrix.row_stride
    cdef const char* first = matrix.data + start * stride + column * matrix.column_stride
    if matrix.is_float32:
        for i in range(count):
            out[i] = (<const float*>(first + i * stride))[0]
    else:
        for i in range(count):
            out[i] = (<const double*>(first + i * stride))[0]
