"""The fast path from a few raw rows of Python values, as a service receives them, to a feature matrix.

The matrix is (rows, features) of float64, C-ordered: the input columns, followed by the derived features. Each `Step`
computes some derived features, its *parts*, by the same C functions as an exported model. Nothing keeps state between
calls.
"""
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.runtime.matrix cimport MatrixView, view_matrix
from fastboost._kernels.runtime.memory cimport address_of

import numpy as np


cdef extern from "calendar.h":
    void calendar_parts(double seconds, const double* changes, size_t n_changes, const double* offsets, double* parts)

cdef extern from "lookup.h":
    size_t lookup_place(const double* row, const int64_t* columns, const int64_t* radices, size_t n_columns,
                        const int64_t* keys, size_t n_keys)

cdef extern from "directions.h":
    float along_direction(const double* row, const int64_t* columns, size_t n, const double* scaling,
                          const double* weights)

cdef extern from "city_hash.h":
    int32_t category_hash(const char* text, size_t length)


def hash_category(bytes text):
    """Return CatBoost's signed 32-bit hash of a category's text."""
    return category_hash(text, len(text))


cdef class Step:
    """Base class: computes `n_parts` derived features of one row from the row's values in `columns`."""

    cdef list arrays
    cdef const int64_t* columns
    cdef Py_ssize_t n_columns, n_parts

    def __init__(self, columns, n_parts):
        self.arrays, self.n_columns, self.n_parts = [], len(columns), n_parts
        self.columns = <const int64_t*>self.keep(columns, np.int64)

    cdef const void* keep(self, values, dtype) except? NULL:
        # Converts `values` to a contiguous array of `dtype` that lives as long as this step, and returns its address.
        self.arrays.append(np.ascontiguousarray(values, dtype))
        return address_of(self.arrays[len(self.arrays) - 1])

    cdef void run(self, const double* row, double* out) noexcept:
        # Writes the `n_parts` derived features of `row` to `out`.
        pass


cdef class CalendarStep(Step):
    """Calendar features of one column of Unix times. `parts` are indices into (hour, weekday, day, month).

    `changes` are the instants at which the time zone's UTC offset changes. `offsets` are the UTC offsets, in seconds,
    before each change and after the last.
    """

    cdef const int64_t* parts
    cdef const double* changes
    cdef const double* offsets
    cdef size_t n_changes

    def __init__(self, columns, parts, changes, offsets):
        super().__init__(columns, len(parts))
        self.parts, self.n_changes = <const int64_t*>self.keep(parts, np.int64), len(changes)
        self.changes, self.offsets = <const double*>self.keep(changes, float), <const double*>self.keep(offsets, float)

    cdef void run(self, const double* row, double* out) noexcept:
        cdef double[4] found
        cdef Py_ssize_t part
        calendar_parts(row[self.columns[0]], self.changes, self.n_changes, self.offsets, found)
        for part in range(self.n_parts):
            out[part] = found[self.parts[part]]

    def redo_at_offset(self, matrix, Py_ssize_t row, Py_ssize_t first, double offset):
        """Compute the features of one `row` of an encoder's `matrix` again, at that UTC `offset` in seconds.

        They start at the feature `first`.
        """
        cdef MatrixView view = view_matrix(matrix)
        cdef double* values = <double*>view.data + row * view.n_columns
        cdef double[4] found
        cdef Py_ssize_t part
        calendar_parts(values[self.columns[0]], NULL, 0, &offset, found)
        for part in range(self.n_parts):
            values[first + part] = found[self.parts[part]]


cdef class ArithmeticStep(Step):
    """Arithmetic on two columns, rounded to float32. `parts` are indices into (sum, difference, product, ratio)."""

    cdef const int64_t* parts

    def __init__(self, columns, parts):
        super().__init__(columns, len(parts))
        self.parts = <const int64_t*>self.keep(parts, np.int64)

    cdef void run(self, const double* row, double* out) noexcept:
        cdef double a = row[self.columns[0]] + 0.0, b = row[self.columns[1]] + 0.0
        cdef double[4] found = [a + b, a - b, a * b, a / b]
        cdef Py_ssize_t part
        for part in range(self.n_parts):
            out[part] = <float>found[self.parts[part]]


cdef class LookupStep(Step):
    """Looks up features, such as target statistics, by the combination of categories in `columns`.

    `keys` are the known combinations, ascending and at least one, each a mixed-radix number whose digits are the
    category codes and whose bases are `radices`. `values` is (derived features, keys + 1), and its last column is for
    unknown combinations.
    """

    cdef const int64_t* radices
    cdef const int64_t* keys
    cdef const float* values
    cdef size_t n_keys

    def __init__(self, columns, radices, keys, values):
        super().__init__(columns, len(values))
        self.radices, self.n_keys = <const int64_t*>self.keep(radices, np.int64), len(keys)
        self.keys, self.values = <const int64_t*>self.keep(keys, np.int64), <const float*>self.keep(values, np.float32)

    cdef void run(self, const double* row, double* out) noexcept:
        cdef size_t place = lookup_place(row, self.columns, self.radices, self.n_columns, self.keys, self.n_keys)
        cdef Py_ssize_t part
        for part in range(self.n_parts):
            out[part] = self.values[part * (self.n_keys + 1) + place]


cdef class DirectionsStep(Step):
    """Oblique features: weighted sums of the clipped and standardised `columns`.

    `weights` is (derived features, columns). `scaling` is (4, columns): lower limits, upper limits, means and scale
    factors.
    """

    cdef const double* scaling
    cdef const double* weights

    def __init__(self, columns, scaling, weights):
        super().__init__(columns, len(weights))
        self.scaling, self.weights = <const double*>self.keep(scaling, float), <const double*>self.keep(weights, float)

    cdef void run(self, const double* row, double* out) noexcept:
        cdef Py_ssize_t part, n = self.n_columns
        for part in range(self.n_parts):
            out[part] = along_direction(row, self.columns, n, self.scaling, self.weights + part * n)


cdef class RowEncoder:
    """Converts rows of Python values to rows of `n_features` features.

    `readings` has an entry for each input column: None if numbers are taken as they are, or else a dict, perhaps empty,
    from category to code. A value that neither covers goes to `encode_item(column, value)`. `steps` pairs each `Step`
    with the index of the first feature that it writes.
    """

    cdef list readings, steps
    cdef object encode_item
    cdef Py_ssize_t n_features

    def __init__(self, list readings, encode_item, list steps, Py_ssize_t n_features):
        self.readings, self.encode_item, self.steps, self.n_features = readings, encode_item, steps, n_features

    def encode(self, list rows):
        """Return the (rows, n_features) matrix of `rows`, each of which has a value for every input column.

        Derived features that no step writes are left uninitialised.
        """
        matrix = np.empty((len(rows), self.n_features))
        cdef MatrixView view = view_matrix(matrix)
        cdef double* out = <double*>view.data
        cdef Py_ssize_t column, first
        cdef Step step
        for row in rows:
            for column in range(len(self.readings)):
                out[column] = self.number_of(column, row[column])
            for step, first in self.steps:
                step.run(out, out + first)
            out += self.n_features
        return matrix

    cdef double number_of(self, Py_ssize_t column, item) except? -1:
        # Returns the feature value of `item` in input column `column`: a number, a category's code, or NaN.
        codes, kind = self.readings[column], type(item)
        if item is None and (codes is None or "" not in <dict>codes):  # an id column may code missing values as ""
            return NAN
        if codes is None:
            if kind is float or kind is bool or (kind is int and -1e300 < item < 1e300):
                return item
        elif (kind is str or kind is int or kind is bool) and (code := (<dict>codes).get(item)) is not None:
            return code
        return self.encode_item(column, item)
