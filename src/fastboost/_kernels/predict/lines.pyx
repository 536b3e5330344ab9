"""A trend's straight lines, one for each series and output. `model/terms.py` explains and checks them."""
from libc.stdint cimport int64_t

from fastboost._kernels.runtime.maths cimport clip
from fastboost._kernels.runtime.matrix cimport MatrixView, read_column, view_matrix
from fastboost._kernels.runtime.memory cimport address_of

import numpy as np


cdef extern from "lookup.h" nogil:
    int64_t lookup_key(const double* row, const int64_t* columns, const int64_t* radices, size_t n_columns)
    size_t lookup_place(int64_t key, const int64_t* keys, size_t n_keys)


cpdef enum:
    MAX_SERIES_COLUMNS = 8


cdef int64_t[MAX_SERIES_COLUMNS] IN_ORDER = list(range(MAX_SERIES_COLUMNS))


cdef class LineRunner:
    """Evaluates `lines`, a `Lines`, on rows of a dense matrix whose `columns` are its series' and then its time."""

    cdef const int64_t[::1] columns, radices, keys
    cdef const double[:, ::1] levels, slopes, widening
    cdef double end, scale, damping, max_age

    def __init__(self, lines, columns):
        self.columns = np.array(columns, np.int64)
        # The 0 keeps it from being empty.
        self.radices, self.keys = np.array([*lines.radices, 0], np.int64), lines.keys
        self.levels, self.slopes, self.widening = lines.levels, lines.slopes, lines.widening
        self.end, self.scale, self.damping, self.max_age = lines.end, lines.scale, lines.damping, lines.max_age

    cdef inline size_t place_of(self, const MatrixView* matrix, Py_ssize_t row) noexcept nogil:
        cdef double[MAX_SERIES_COLUMNS] codes
        cdef Py_ssize_t index, count = self.columns.shape[0] - 1
        for index in range(count):
            read_column(matrix, self.columns[index], row, 1, &codes[index])
        return lookup_place(lookup_key(codes, IN_ORDER, &self.radices[0], count), &self.keys[0], self.keys.shape[0])

    cdef inline double age_of(self, const MatrixView* matrix, Py_ssize_t row) noexcept nogil:
        cdef double time
        read_column(matrix, self.columns[self.columns.shape[0] - 1], row, 1, &time)
        return clip((time - self.end) * self.scale, -self.max_age, self.max_age) if time == time else 0

    def add_scores(self, matrix, scores):
        """Add the lines' values for the rows of `matrix` to `scores`, which is (outputs, rows) and contiguous."""
        cdef MatrixView view = view_matrix(matrix)
        cdef double* out = <double*>view_matrix(scores).data
        cdef Py_ssize_t row, output, place
        cdef double age, ahead
        with nogil:
            for row in range(view.n_rows):
                place, age = self.place_of(&view, row), self.age_of(&view, row)
                ahead = age if age > 0 else 0
                age /= 1 + self.damping * ahead
                for output in range(self.levels.shape[0]):
                    out[output * view.n_rows + row] += (self.levels[output, place] + self.slopes[output, place] * age
                                                        + self.widening[output, place] * (ahead / (1 + ahead)))

    def locate(self, matrix):
        """Return each row's place in the tables of levels and slopes, and its undamped age."""
        cdef MatrixView view = view_matrix(matrix)
        places, ages = np.empty(view.n_rows, np.int64), np.empty(view.n_rows)
        cdef int64_t* place = <int64_t*>address_of(places)
        cdef double* age = <double*>address_of(ages)
        cdef Py_ssize_t row
        with nogil:
            for row in range(view.n_rows):
                place[row], age[row] = self.place_of(&view, row), self.age_of(&view, row)
        return places, ages
