"""Ridge regression under any compiled loss that has Hessians, on one thread and with sums in a fixed order.

It minimises  sum of weight * loss(start + design @ coefficients)  +  sum of penalty * coefficient^2 / 2  by conjugate
gradients with a Newton line search. The preconditioner is the Cholesky factor of the Gram matrix, taken at one typical
Hessian for all rows. So squared error needs one step, and other losses need no second Gram matrix.
"""
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport fabs
from libc.string cimport memcpy, memset

from fastboost._kernels.round.loops cimport GradientJob, GradientLoops
from fastboost._kernels.round.passes cimport PASS_BLOCK
from fastboost._kernels.runtime.memory cimport address_of, allocate
from fastboost._kernels.runtime.threads cimport run_blocks
from fastboost._kernels.smooth.cholesky cimport CHUNK, PANEL, add_gram, add_multiple, dot, factorise, solve_factored
from fastboost._kernels.smooth.products cimport add_product

import numpy as np

from fastboost._kernels import load

cdef object LOOPS = load("round.gradients").LOOPS


cdef double TOLERANCE = 1e-4  # A step that gains less than this share of the loss's curvature is the last.


cdef class RidgeSolver:
    """Fits the same rows at one penalty after another, each time starting from the last solution.

    `design` is (rows, size), `weights` is (rows,), and `start` is (outputs, rows): the raw scores at coefficients of 0.
    `formulas` is the loss's, for these rows.
    """

    cdef list buffers
    cdef const GradientLoops* loops
    cdef GradientJob* jobs
    cdef Py_ssize_t n_jobs, n_rows, size, n_outputs
    cdef const double[::1] weights
    cdef const double[:, ::1] design, transposed
    cdef double[:, ::1] gram, factor
    cdef double[:, ::1] scores, g, h, moves  # (outputs, rows). `moves` is the scores' change along `direction`.
    cdef double[:, ::1] coefficients, descent, preconditioned, direction  # (outputs, size)

    def __init__(self, design, weights, start, formulas):
        self.loops = <const GradientLoops*>PyCapsule_GetPointer(LOOPS, b"GradientLoops")
        self.buffers, self.design, self.weights = [formulas], design, weights
        (self.n_rows, self.size), self.n_outputs, self.n_jobs = design.shape, len(start), len(formulas)
        self.transposed, self.scores = np.ascontiguousarray(design.T), np.array(start, order="C")
        self.g, self.h, self.moves = np.empty((3, *start.shape))
        self.gram, self.factor = np.zeros((2, self.size, self.size))
        self.coefficients, self.descent, self.preconditioned, self.direction = np.zeros((4, self.n_outputs, self.size))
        self.jobs = <GradientJob*>allocate(self.buffers, self.n_jobs, sizeof(GradientJob))
        cdef Py_ssize_t index
        for index, (formula, parameter, y, count) in enumerate(formulas):
            self.jobs[index] = GradientJob(formula, parameter, <const double*>address_of(y), &self.scores[index, 0],
                                           &self.g[index, 0], &self.h[index, 0], count, self.n_rows)
        cdef double* weighted = <double*>allocate(self.buffers, CHUNK * self.size, sizeof(double))
        with nogil:
            add_gram(&self.gram[0, 0], &self.design[0, 0], &self.weights[0], self.n_rows, self.size, weighted)

    def solve(self, const double[::1] penalties, int max_steps, double max_move):
        """Return the coefficients, (outputs, size), for these positive `penalties`, (size,).

        It takes up to `max_steps` steps, and no step moves a row's score by more than `max_move`.
        """
        cdef double[::1] scratch = np.empty(self.size * PANEL)
        cdef Py_ssize_t step, index, count = self.n_outputs * self.size
        cdef double norm, overlap, last_norm = 0, momentum
        with nogil:
            for step in range(max_steps):
                self.fill_descent(&penalties[0])
                if step == 0:
                    self.fill_factor(&penalties[0], &scratch[0])
                overlap = dot(&self.descent[0, 0], &self.preconditioned[0, 0], count)
                memcpy(&self.preconditioned[0, 0], &self.descent[0, 0], count * sizeof(double))
                for index in range(self.n_outputs):
                    solve_factored(&self.factor[0, 0], self.size, &self.preconditioned[index, 0])
                norm = dot(&self.descent[0, 0], &self.preconditioned[0, 0], count)
                momentum = max((norm - overlap) / last_norm, 0.0) if last_norm > 0 else 0  # This is Polak-Ribiere.
                for index in range(count):
                    (&self.direction[0, 0])[index] = ((&self.preconditioned[0, 0])[index]
                                                      + momentum * (&self.direction[0, 0])[index])
                last_norm = norm
                if not self.take_step(&penalties[0], max_move):
                    break
        return np.array(self.coefficients)

    cdef void fill_descent(self, const double* penalties) noexcept nogil:
        # Fills `g` with the weighted negative gradients of the rows, `h` with their weighted Hessians, and `descent`
        # with the negative gradient of the whole objective.
        cdef Py_ssize_t output, index
        for index in range(self.n_jobs):
            run_blocks(self.loops.fill, &self.jobs[index], self.jobs[index].n_rows, PASS_BLOCK, 1)
        for output in range(self.n_outputs):
            for index in range(self.n_rows):
                self.g[output, index] *= -self.weights[index]
                self.h[output, index] *= self.weights[index]
            for index in range(self.size):
                self.descent[output, index] = -penalties[index] * self.coefficients[output, index]
        add_product(&self.descent[0, 0], self.size, &self.g[0, 0], self.n_rows, 1, &self.design[0, 0], self.size,
                    self.n_outputs, self.n_rows, self.size)

    cdef double total_hessian(self) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t index
        for index in range(self.n_outputs * self.n_rows):
            total += (&self.h[0, 0])[index]
        return total

    cdef void fill_factor(self, const double* penalties, double* scratch) noexcept nogil:
        cdef Py_ssize_t row, column
        cdef double total_weight = 0
        for row in range(self.n_rows):
            total_weight += self.weights[row]
        cdef double typical = self.total_hessian() / (self.n_outputs * total_weight)
        for row in range(self.size):
            for column in range(self.size):
                self.factor[row, column] = typical * self.gram[row, column]
            self.factor[row, row] += penalties[row]
        factorise(&self.factor[0, 0], self.size, scratch)

    cdef bint take_step(self, const double* penalties, double max_move) noexcept nogil:
        # Moves along `direction` by a Newton step. Returns whether that gained enough to go on.
        cdef Py_ssize_t output, index, count = self.n_outputs * self.size, n_scores = self.n_outputs * self.n_rows
        cdef double* moves = &self.moves[0, 0]
        cdef double curvature = 0, largest = 0, slope = dot(&self.descent[0, 0], &self.direction[0, 0], count)
        memset(moves, 0, n_scores * sizeof(double))
        add_product(moves, self.n_rows, &self.direction[0, 0], self.size, 1, &self.transposed[0, 0], self.n_rows,
                    self.n_outputs, self.size, self.n_rows)
        for index in range(n_scores):
            curvature += (&self.h[0, 0])[index] * moves[index] * moves[index]
            largest = max(largest, fabs(moves[index]))
        for output in range(self.n_outputs):
            for index in range(self.size):
                curvature += penalties[index] * self.direction[output, index] * self.direction[output, index]
        if not 0 < curvature < 1e300:
            return False
        cdef double length = slope / curvature
        if fabs(length) * largest > max_move:
            length *= max_move / (fabs(length) * largest)
        add_multiple(&self.coefficients[0, 0], &self.direction[0, 0], length, count)
        add_multiple(&self.scores[0, 0], moves, length, n_scores)
        return length * slope > TOLERANCE * self.total_hessian()
