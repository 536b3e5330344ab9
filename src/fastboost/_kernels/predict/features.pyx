"""The formulas of derived features, and the fast path from rows of Python values to a feature matrix.

A `Step` computes a group of derived features, its *parts*, for a block of rows. Training, batches and single requests
all run that code, and an exported model has the same C functions, from `portable/`. Nothing keeps state between calls.
"""
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t

from fastboost._kernels.runtime.matrix cimport MatrixView, read_column, view_matrix
from fastboost._kernels.runtime.memory cimport address_of
from fastboost._kernels.runtime.waves cimport count_work

import numpy as np


cdef extern from "calendar.h" nogil:
    void calendar_parts(double seconds, const double* changes, size_t n_changes, const double* offsets, double* parts)

cdef extern from "lookup.h" nogil:
    int64_t lookup_key(const double* row, const int64_t* columns, const int64_t* radices, size_t n_columns)
    size_t lookup_place(int64_t key, const int64_t* keys, size_t n_keys)

cdef extern from "novelty.h" nogil:
    double novelty_digit(double value, double scale, double highest)

cdef extern from * nogil:
    """
    #define TIMES(a, b) ((a) * (b))
    #include "directions.h"
    """
    void project(const double* x, const int64_t* columns, size_t n, size_t n_rows, const double* scaling,
                 const double* weights, size_t n_parts, double* scratch, double* sums)

cdef extern from "city_hash.h":
    int32_t category_hash(const char* text, size_t length)


cdef enum:
    BLOCK_ROWS = 64  # A batch's rows are copied out this many at a time, so that they stay in cache.
    MAX_KEY_COLUMNS = 2
    MAX_TABLE_GROWTH = 16  # A look-up gets a table of all possible keys if they are at most this many times its own.


def hash_category(bytes text):
    """Return CatBoost's signed 32-bit hash of a category's text."""
    return category_hash(text, len(text))


cdef class Step:
    """Base class: computes `n_parts` derived features from the input `columns`."""

    cdef list arrays
    cdef const int64_t* columns
    cdef readonly Py_ssize_t n_columns, n_parts

    def __init__(self, columns, n_parts):
        self.arrays, self.n_columns, self.n_parts = [], len(columns), n_parts
        self.columns = <const int64_t*>self.keep(columns, np.int64)

    cdef const void* keep(self, values, dtype) except? NULL:
        # Converts `values` to a contiguous array of `dtype` that lives as long as this step, and returns its address.
        self.arrays.append(np.ascontiguousarray(values, dtype))
        return address_of(self.arrays[len(self.arrays) - 1])

    cdef void run(self, const double* x, const int64_t* columns, Py_ssize_t n_rows, double* out) noexcept nogil:
        # Writes the features of up to BLOCK_ROWS rows to `out`, which is (parts, n_rows), rounded to float32.
        # The k-th input of row r is x[columns[k] + r]. So `x` is either a single row, or a block stored by column.
        pass

    def compute(self, matrix, const int64_t[::1] columns, float[:, :] out):
        """Write the features of a dense `matrix`, which has the step's inputs in `columns`, to `out`: (parts, rows)."""
        cdef MatrixView view = view_matrix(matrix)
        if (columns.shape[0], out.shape[0], out.shape[1]) != (self.n_columns, self.n_parts, view.n_rows):
            raise ValueError("the columns or the output are of the wrong shape")
        if not 0 <= np.min(columns) <= np.max(columns) < view.n_columns:
            raise IndexError("a column is not in the matrix")
        cdef double[:, ::1] block = np.empty((self.n_columns, BLOCK_ROWS))
        cdef double[::1] found = np.empty(self.n_parts * BLOCK_ROWS)
        cdef const int64_t[::1] places = np.arange(self.n_columns, dtype=np.int64) * BLOCK_ROWS
        cdef Py_ssize_t start = 0, work = 0, count, column, row, part
        with nogil:
            while start < view.n_rows:
                count = min(<Py_ssize_t>BLOCK_ROWS, view.n_rows - start)
                for column in range(self.n_columns):
                    read_column(&view, columns[column], start, count, &block[column, 0])
                self.run(&block[0, 0], &places[0], count, &found[0])
                for part in range(self.n_parts):
                    for row in range(count):
                        out[part, start + row] = <float>found[part * count + row]
                count_work(&work, count * (20 + self.n_columns * (2 + self.n_parts)))
                start += count


cdef class CalendarStep(Step):
    """Calendar features of one column of Unix times. `parts` are indices into those of `calendar_parts`.

    `changes` are the instants at which the time zone's UTC offset changes. `offsets` are the UTC offsets, in seconds,
    before each change and after the last. If there is a second column, it has a row's own offset, which comes first
    unless it is NaN.
    """

    cdef const int64_t* parts
    cdef const double* changes
    cdef const double* offsets
    cdef size_t n_changes

    def __init__(self, columns, parts, changes, offsets):
        super().__init__(columns, len(parts))
        self.parts, self.n_changes = <const int64_t*>self.keep(parts, np.int64), len(changes)
        self.changes, self.offsets = <const double*>self.keep(changes, float), <const double*>self.keep(offsets, float)

    cdef void run(self, const double* x, const int64_t* columns, Py_ssize_t n_rows, double* out) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(n_rows):
            self.write_parts(x[columns[0] + row], x[columns[1] + row] if self.n_columns > 1 else NAN, out + row, n_rows)

    cdef inline void write_parts(self, double seconds, double offset, double* out, Py_ssize_t stride) noexcept nogil:
        cdef double[7] found
        cdef Py_ssize_t part
        if offset == offset:
            calendar_parts(seconds, NULL, 0, &offset, found)
        else:
            calendar_parts(seconds, self.changes, self.n_changes, self.offsets, found)
        for part in range(self.n_parts):
            out[part * stride] = found[self.parts[part]]

    def redo_at_offset(self, matrix, Py_ssize_t row, Py_ssize_t first, double offset):
        """Rewrite this step's features, from `first` on, in a `row` of an encoder's `matrix`, at that UTC `offset`."""
        cdef MatrixView view = view_matrix(matrix)
        cdef double* values = <double*>view.data + row * view.n_columns
        self.write_parts(values[self.columns[0]], offset, values + first, 1)


cdef class ArithmeticStep(Step):
    """Arithmetic on two columns, rounded to float32. `parts` are indices into (sum, difference, product, ratio)."""

    cdef const int64_t* parts

    def __init__(self, columns, parts):
        super().__init__(columns, len(parts))
        self.parts = <const int64_t*>self.keep(parts, np.int64)

    cdef void run(self, const double* x, const int64_t* columns, Py_ssize_t n_rows, double* out) noexcept nogil:
        cdef Py_ssize_t part, row
        cdef int64_t operation
        cdef double a, b
        for part in range(self.n_parts):
            operation = self.parts[part]
            for row in range(n_rows):
                # Adding 0 turns -0 into 0, so that a ratio's sign does not depend on how a zero was stored.
                a, b = x[columns[0] + row] + 0.0, x[columns[1] + row] + 0.0
                out[part * n_rows + row] = <float>(
                    a + b if operation == 0 else a - b if operation == 1 else a * b if operation == 2 else a / b)


cdef class LookupStep(Step):
    """Looks up features, such as target statistics, by the combination of categories in `columns`.

    `keys` are the known combinations, ascending and at least one, each a mixed-radix number whose digits are the
    category codes and whose bases are `radices`. `values` is (derived features, keys + 1), and its last column is for
    unknown combinations.
    """

    cdef const int64_t* radices
    cdef const int64_t* keys
    cdef const float* values
    cdef const int32_t* places  # The place in `keys` of each key below `n_places`, which spares a search.
    cdef size_t n_keys, n_places

    def __init__(self, columns, radices, keys, values):
        super().__init__(columns, len(values))
        self.radices, self.n_keys = <const int64_t*>self.keep(radices, np.int64), len(keys)
        self.keys, self.values = <const int64_t*>self.keep(keys, np.int64), <const float*>self.keep(values, np.float32)
        if np.prod(radices, dtype=float) <= MAX_TABLE_GROWTH * len(keys):
            self.n_places = np.prod(radices)
            places, is_possible = np.full(self.n_places, len(keys), np.int32), (keys >= 0) & (keys < self.n_places)
            places[keys[is_possible]] = np.flatnonzero(is_possible)
            self.places = <const int32_t*>self.keep(places, np.int32)

    cdef void run(self, const double* x, const int64_t* columns, Py_ssize_t n_rows, double* out) noexcept nogil:
        cdef size_t[BLOCK_ROWS] found
        cdef Py_ssize_t row, part
        cdef int64_t key
        for row in range(n_rows):
            key = lookup_key(x + row, columns, self.radices, self.n_columns)
            if 0 <= key < <int64_t>self.n_places:
                found[row] = self.places[key]
            else:
                found[row] = lookup_place(key, self.keys, self.n_keys)
        for part in range(self.n_parts):
            for row in range(n_rows):
                out[part * n_rows + row] = self.values[part * (self.n_keys + 1) + found[row]]


cdef class NoveltyStep(LookupStep):
    """Gives 1 if the values in one or two `columns` are not among `keys`, and else 0.

    A key's digits have the base `radix`, and come from the values and their `scales` by `novelty_digit`.
    """

    cdef const double* scales

    def __init__(self, columns, scales, radix, keys):
        if not 0 < len(columns) == len(scales) <= MAX_KEY_COLUMNS:
            raise ValueError("there are too many columns, or not one scale for each")
        super().__init__(columns, [radix] * len(columns), keys, np.append(np.zeros(len(keys)), 1)[None])
        self.scales = <const double*>self.keep(scales, float)

    cdef void run(self, const double* x, const int64_t* columns, Py_ssize_t n_rows, double* out) noexcept nogil:
        cdef double[MAX_KEY_COLUMNS * BLOCK_ROWS] digits
        cdef int64_t[MAX_KEY_COLUMNS] starts
        cdef Py_ssize_t column, row
        for column in range(self.n_columns):
            starts[column] = column * n_rows
            for row in range(n_rows):
                digits[starts[column] + row] = novelty_digit(x[columns[column] + row], self.scales[column],
                                                             self.radices[0] - 2)
        LookupStep.run(self, digits, starts, n_rows, out)


cdef class DirectionsStep(Step):
    """Linear projections: weighted sums of the clipped and standardised `columns`.

    `weights` is (derived features, columns). `scaling` is (4, columns): lower limits, upper limits, means and scale
    factors.
    """

    cdef const double* scaling
    cdef const double* weights

    def __init__(self, columns, scaling, weights):
        super().__init__(columns, len(weights))
        self.scaling, self.weights = <const double*>self.keep(scaling, float), <const double*>self.keep(weights, float)

    cdef void run(self, const double* x, const int64_t* columns, Py_ssize_t n_rows, double* out) noexcept nogil:
        cdef double[BLOCK_ROWS] scratch
        cdef Py_ssize_t item
        if n_rows == 1:  # A constant count spares a request the set-up of the vectorised loops.
            project(x, columns, self.n_columns, 1, self.scaling, self.weights, self.n_parts, scratch, out)
        else:
            project(x, columns, self.n_columns, n_rows, self.scaling, self.weights, self.n_parts, scratch, out)
        for item in range(self.n_parts * n_rows):
            out[item] = <float>out[item]


cdef class RowEncoder:
    """Converts rows of Python values to rows of `n_features` features.

    `readings` has an entry for each input column: None if numbers are taken as they are, or else a dict, perhaps empty,
    from category to code. None is NaN, unless the dict has a code for it. A value that neither covers goes to
    `encode_item(column, value)`. `steps` pairs each `Step` with the index of the first feature that it writes.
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
                step.run(out, step.columns, 1, out + first)
            out += self.n_features
            PyErr_CheckSignals()
        return matrix

    cdef double number_of(self, Py_ssize_t column, item) except? -1:
        # Returns the feature value of `item` in input column `column`: a number, a category's code, or NaN.
        codes, kind = self.readings[column], type(item)
        if item is None:
            return NAN if codes is None else (<dict>codes).get(None, NAN)
        if codes is None:
            if kind is float or kind is bool or (kind is int and -1e300 < item < 1e300):
                return item
        elif (kind is str or kind is int or kind is bool) and (code := (<dict>codes).get(item)) is not None:
            return code
        return self.encode_item(column, item)
