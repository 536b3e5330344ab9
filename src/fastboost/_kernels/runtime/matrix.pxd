"""A view of a 2-D array of float32 or float64, in any layout, that a task can carry without the GIL."""
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer


ctypedef struct MatrixView:
    const char* data
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride
    bint is_float32


cdef inline MatrixView view_matrix(array) except *:
    # The caller keeps the array alive.
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef MatrixView view = MatrixView(<const char*>buffer.buf, buffer.shape[0], buffer.shape[1], buffer.strides[0],
                                      buffer.strides[1], buffer.itemsize == 4)
    PyBuffer_Release(&buffer)
    return view


cdef inline void read_column(const MatrixView* matrix, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count,
                             double* out) noexcept nogil:
    cdef Py_ssize_t i, stride = matrix.row_stride
    cdef const char* first = matrix.data + start * stride + column * matrix.column_stride
    if matrix.is_float32:
        for i in range(count):
            out[i] = (<const float*>(first + i * stride))[0]
    else:
        for i in range(count):
            out[i] = (<const double*>(first + i * stride))[0]
