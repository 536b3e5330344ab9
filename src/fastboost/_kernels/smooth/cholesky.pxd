"""Gram matrices and their Cholesky factors, on one thread. All matrices are square or row-major, and contiguous."""
from libc.math cimport sqrt
from libc.string cimport memset

from fastboost._kernels.smooth.products cimport add_product


cdef enum:
    PANEL = 8  # So many rows of the Gram matrix or its factor are computed together.
    CHUNK = 128  # So many rows of the design are added to the Gram matrix together, and stay in cache.


cdef inline void add_gram(double* gram, const double* design, const double* weights, Py_ssize_t n_rows, Py_ssize_t size,
                          double* weighted) noexcept nogil:
    # Adds design.T @ diag(weights) @ design to the upper triangle of `gram`. `design` is (n_rows, size), and `weighted`
    # is scratch of (CHUNK, size). Items just below the diagonal are written too.
    cdef Py_ssize_t start = 0, first, count, row
    while start < n_rows:
        count, first = min(<Py_ssize_t>CHUNK, n_rows - start), 0
        memset(weighted, 0, count * size * sizeof(double))
        for row in range(count):
            add_multiple(weighted + row * size, design + (start + row) * size, weights[start + row], size)
        while first < size:
            add_product(gram + first * (size + 1), size, weighted + first, 1, size, design + start * size + first, size,
                        min(<Py_ssize_t>PANEL, size - first), count, size - first)
            first += PANEL
        start += count


cdef inline void factorise(double* matrix, Py_ssize_t size, double* scratch) noexcept nogil:
    # Replaces the upper triangle of the positive definite `matrix` with U, where U.T @ U is the matrix. `scratch` is
    # (size, PANEL). A pivot that rounding has brought near 0 is raised, which acts as a tiny penalty.
    cdef Py_ssize_t first = 0, count, row, above, column
    cdef double[PANEL] diagonal
    cdef double* own
    cdef double factor
    while first < size:
        count = min(<Py_ssize_t>PANEL, size - first)
        for row in range(count):
            diagonal[row] = matrix[(first + row) * (size + 1)]
        for above in range(first):
            for row in range(count):
                scratch[above * PANEL + row] = -matrix[above * size + first + row]
        add_product(matrix + first * (size + 1), size, scratch, 1, PANEL, matrix + first, size, count, first,
                    size - first)
        for row in range(first, first + count):
            own = matrix + row * size
            for above in range(first, row):
                add_multiple(own + row, matrix + above * size + row, -matrix[above * size + row], size - row)
            own[row] = max(own[row], 1e-12 * diagonal[row - first])
            factor = 1 / sqrt(own[row])
            for column in range(row, size):
                own[column] *= factor
        first += count


cdef inline void add_multiple(double* sums, const double* values, double factor, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        sums[index] += factor * values[index]


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    # Eight running sums, whatever the vector width.
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t eight, lane
    for eight in range(count // 8):
        for lane in range(8):
            sums[lane] += a[8 * eight + lane] * b[8 * eight + lane]
    for lane in range(count - count % 8, count):
        sums[0] += a[lane] * b[lane]
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]))


cdef inline void solve_factored(const double* factor, Py_ssize_t size, double* x) noexcept nogil:
    # Replaces `x` with the solution of U.T @ U @ result = x, for the U that `factorise` left in `factor`.
    cdef Py_ssize_t row
    for row in range(size):
        x[row] /= factor[row * (size + 1)]
        add_multiple(x + row + 1, factor + row * (size + 1) + 1, -x[row], size - row - 1)
    for row in range(size - 1, -1, -1):
        x[row] = (x[row] - dot(factor + row * (size + 1) + 1, x + row + 1, size - row - 1)) / factor[row * (size + 1)]
