"""Runs dense layers in float64: a network's predictions, and the same steps one at a time for fitting and for SHAP.

A layer's weights are (1 + inputs, units), and their first row is the bias. A unit starts from its bias and adds its
inputs in order, so a row's result does not depend on the rows beside it. A thread owns its blocks of rows and its
workspace. `model/terms.py` validates the shapes.
"""
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastboost._kernels.runtime.matrix cimport MatrixView, read_column, view_matrix
from fastboost._kernels.runtime.memory cimport address_of, allocate
from fastboost._kernels.runtime.threads cimport threads_for
from fastboost._kernels.runtime.waves cimport run_in_waves
from fastboost._kernels.smooth.products cimport add_product

import numpy as np


cdef extern from * nogil:
    """
    #include <math.h>
    #define TIMES(a, b) ((a) * (b))
    #include "layers.h"
    """
    double network_input(double x, const double* rule)
    double gated(double x)
    double cosine_of_turns(double x)


cpdef enum Activation:
    LINEAR
    GATED
    COSINE

cdef enum:
    BLOCK = 32  # rows
    RULE_SIZE = 6


ctypedef struct Layer:
    const double* weights
    Py_ssize_t n_inputs
    Py_ssize_t n_units
    Activation activation


ctypedef struct Job:
    void* runner
    MatrixView matrix
    double* scores  # (outputs, rows)
    double* workspace  # (threads, 2, BLOCK, widest)


cdef void fill_inputs(const MatrixView* matrix, Py_ssize_t start, Py_ssize_t count, const int64_t* columns,
                      const double* rules, Py_ssize_t n_inputs, double* out) noexcept nogil:
    # Writes the inputs of `count` rows from `start`, at most a BLOCK, to `out`: (count, n_inputs).
    cdef double[BLOCK] values
    cdef double[RULE_SIZE] rule
    cdef Py_ssize_t index, row
    for index in range(n_inputs):
        memcpy(rule, rules + RULE_SIZE * index, sizeof(rule))
        read_column(matrix, columns[index], start, count, values)
        for row in range(count):
            values[row] = network_input(values[row], rule)
        for row in range(count):
            out[row * n_inputs + index] = values[row]


cdef void apply_activation(Activation activation, double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    if activation == GATED:
        for index in range(count):
            values[index] = gated(values[index])
    elif activation == COSINE:
        for index in range(count):
            values[index] = cosine_of_turns(values[index])


cdef void fill_sums(const Layer* layer, const double* inputs, Py_ssize_t count, double* out) noexcept nogil:
    # Writes the units' weighted sums, (count, units), of `inputs`, (count, inputs).
    cdef Py_ssize_t row, width = layer.n_units
    for row in range(count):
        memcpy(out + row * width, layer.weights, width * sizeof(double))
    add_product(out, width, inputs, layer.n_inputs, 1, layer.weights + width, width, count, layer.n_inputs, width)


cdef class Runner:
    """Predicts with a network. The arguments are the fields of `Network` and of its `Inputs`."""

    cdef list buffers
    cdef const int64_t* columns
    cdef const double* rules
    cdef Layer* layers
    cdef Py_ssize_t n_layers, widest
    cdef double row_cost  # estimated nanoseconds

    def __init__(self, columns, rules, weights, activations):
        self.buffers, self.n_layers, self.widest = [columns, rules, weights], len(weights), len(columns)
        self.columns, self.rules = <const int64_t*>address_of(columns), <const double*>address_of(rules)
        self.layers = <Layer*>allocate(self.buffers, self.n_layers, sizeof(Layer))
        for index, (each, activation) in enumerate(zip(weights, activations)):
            self.layers[index] = Layer(<const double*>address_of(each), len(each) - 1, each.shape[1], activation)
            self.widest = max(self.widest, each.shape[1])
            self.row_cost += 0.1 * each.size + 2 * len(each)

    def add_scores(self, matrix, scores, int n_threads):
        """Add the outputs for the rows of the dense `matrix` to `scores`, which is (outputs, rows) and contiguous."""
        cdef MatrixView view = view_matrix(matrix)
        n_threads = threads_for(n_threads, view.n_rows * self.row_cost)
        workspace = np.empty((n_threads, 2 * BLOCK * self.widest))
        cdef Job job = Job(<void*>self, view, <double*>view_matrix(scores).data, <double*>view_matrix(workspace).data)
        run_in_waves(score_block, &job, view.n_rows, BLOCK, self.row_cost, n_threads)

    cdef void run(self, const Job* job, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
        cdef double* values = job.workspace + thread * 2 * BLOCK * self.widest
        cdef double* following = values + BLOCK * self.widest
        cdef Py_ssize_t index, row, n_outputs = self.layers[self.n_layers - 1].n_units
        fill_inputs(&job.matrix, start, count, self.columns, self.rules, self.layers[0].n_inputs, values)
        for index in range(self.n_layers):
            fill_sums(&self.layers[index], values, count, following)
            apply_activation(self.layers[index].activation, following, count * self.layers[index].n_units)
            values, following = following, values
        for index in range(n_outputs):
            for row in range(count):
                job.scores[index * job.matrix.n_rows + start + row] += values[row * n_outputs + index]


cdef void score_block(void* shared, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
    (<Runner>(<const Job*>shared).runner).run(<const Job*>shared, start, count, thread)


def encode(matrix, const int64_t[::1] columns, const double[:, ::1] rules):
    """Return a network's inputs, (rows, inputs), for the rows of the dense `matrix`."""
    cdef MatrixView view = view_matrix(matrix)
    result = np.empty((view.n_rows, columns.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t start = 0
    with nogil:
        while start < view.n_rows:
            fill_inputs(&view, start, min(<Py_ssize_t>BLOCK, view.n_rows - start), &columns[0], &rules[0, 0],
                        columns.shape[0], &out[start, 0])
            start += BLOCK
    return result


def weighted_sums(const double[:, ::1] inputs, const double[:, ::1] weights):
    """Return one layer's sums before its activation, (rows, units), for `inputs`: (rows, inputs)."""
    result = np.empty((inputs.shape[0], weights.shape[1]))
    cdef Layer layer = Layer(&weights[0, 0], inputs.shape[1], weights.shape[1], LINEAR)
    cdef double[:, ::1] out = result
    if inputs.shape[0]:
        with nogil:
            fill_sums(&layer, &inputs[0, 0], inputs.shape[0], &out[0, 0])
    return result


def activate(sums, Activation activation):
    """Return the units' values for their `sums`, an array of any shape."""
    result = np.array(sums, np.float64, order="C")
    cdef double* values = <double*>address_of(result)
    cdef Py_ssize_t count = result.size
    with nogil:
        apply_activation(activation, values, count)
    return result
