"""The features of a few raw rows, as a service gets them: one Python value after another, with no array in between.

A matrix here is (rows, features) of float64, C-ordered. A `Step` writes one derived kind's parts after the input
columns of a row, by the same C functions that an exported model has. Nothing here keeps state between calls.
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
    """Return the number by which CatBoost knows a category."""
    return category_hash(text, len(text))


cdef class Step:
    """Derives some parts from some columns of a row."""

    cdef list arrays
    cdef const int64_t* columns
    cdef Py_ssize_t n_columns, n_parts

    def __init__(self, columns, n_parts):
        self.arrays, self.n_columns, self.n_parts = [], len(columns), n_parts
        self.columns = <const int64_t*>self.keep(columns, np.int64)

    cdef const void* keep(self, values, dtype) except? NULL:
        self.arrays.append(np.ascontiguousarray(values, dtype))
        return address_of(self.arrays[len(self.arrays) - 1])

    cdef void run(self, const double* row, double* out) noexcept:
        pass


cdef class CalendarStep(Step):
    """`parts` are places among the hour, weekday, day and month."""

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


cdef class ArithmeticStep(Step):
    """`parts` are places among the sum, difference, product and ratio."""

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
    """`values` is (parts, keys + 1), and there is at least one key."""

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
    """`scaling` is (4, columns), and `weights` is (parts, columns)."""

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
    """Turns lists of Python values into features.

    For each column, `readings` has None if its numbers are taken as they are, and else a dict of codes, perhaps empty.
    Any other value goes to `encode_item(column, value)`. `steps` pairs each step with the place of its first part.
    """

    cdef list readings, steps
    cdef object encode_item
    cdef Py_ssize_t n_features

    def __init__(self, list readings, encode_item, list steps, Py_ssize_t n_features):
        self.readings, self.encode_item, self.steps, self.n_features = readings, encode_item, steps, n_features

    def encode(self, list rows):
        """Return the matrix of rows that each have a value for every column. Parts that have no step are left unset."""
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
        codes, kind = self.readings[column], type(item)
        if item is None and (codes is None or "" not in <dict>codes):  # which may be the code of what is missing
            return NAN
        if codes is None:
            if kind is float or kind is bool or (kind is int and -1e300 < item < 1e300):
                return item
        elif (kind is str or kind is int or kind is bool) and (code := (<dict>codes).get(item)) is not None:
            return code
        return self.encode_item(column, item)
