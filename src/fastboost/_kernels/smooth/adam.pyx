"""Trains a network of gated units by AdamW, in float32, under any compiled loss.

A step has two parallel regions. In the first, a task takes BLOCK rows of the batch forward and back through all layers.
In the second, a task sums the gradients of SPAN rows of one layer's weights over the whole batch, and updates them.
Every sum runs in one order however the tasks are shared, so the result does not depend on threads or vector width.
"""
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport sqrt, sqrtf
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from fastboost._kernels.round.loops cimport GradientJob, GradientLoops
from fastboost._kernels.runtime.maths cimport clip, mix, uniform
from fastboost._kernels.runtime.memory cimport address_of, allocate
from fastboost._kernels.runtime.threads cimport ceil_div, run_tasks, threads_for
from fastboost._kernels.smooth.products cimport add_short_product

import numpy as np

from fastboost._kernels import load

cdef object LOOPS = load("round.gradients").LOOPS


cpdef enum:
    BATCH = 128

cdef enum:
    BLOCK = 16
    SPAN = 16  # a cache line of float32, so that no two tasks write to one line of `transposed`
    N_DRAWS = 4096  # A row's dropout reads a table of random numbers, starting at one of this many places.

cdef float FIRST_DECAY = 0.9, SECOND_DECAY = 0.95  # These are Adam's beta1 and beta2.
cdef float FLOOR = 1e-15  # Adding this to each gradient keeps the moments out of the slow subnormal range.
cdef double MAX_GRADIENT = 1e4  # This bounds one row's gradient, which is typically 1.


ctypedef struct Moments:
    float* mean
    float* square

ctypedef struct Layer:
    Py_ssize_t n_inputs
    Py_ssize_t n_units
    float* weights  # (1 + n_inputs, n_units), with the bias first
    float* effective  # the same, but in the first layer each row is times its input's scale
    float* transposed  # (n_units, n_inputs), without the bias
    float* gradients  # like `weights`
    Moments moments
    float* inputs  # (BATCH, 1 + n_inputs); the first column is all ones
    float* slopes  # (BATCH, n_units): the derivative of each unit's value by its sum
    float* errors  # (BATCH, n_units): first the units' sums, and then the loss's derivative by them

ctypedef struct Step:
    uint64_t key
    float rate
    float dropout
    float decay  # multiplies each weight
    float correction  # the bias correction of Adam's moments


cdef inline void adam_update(float* values, const float* gradients, Moments moments, Py_ssize_t first, Py_ssize_t count,
                             float rate, float decay) noexcept nogil:
    # Updates values[first:first + count] from the gradients at the same places.
    cdef Py_ssize_t index
    cdef float g, one = 1, epsilon = 1e-6, first_decay = FIRST_DECAY, second_decay = SECOND_DECAY, floor = FLOOR
    for index in range(first, first + count):
        g = gradients[index] + floor
        moments.mean[index] = first_decay * moments.mean[index] + (one - first_decay) * g
        moments.square[index] = second_decay * moments.square[index] + (one - second_decay) * (g * g)
    for index in range(first, first + count):
        values[index] = values[index] * decay - rate * moments.mean[index] / (sqrtf(moments.square[index]) + epsilon)


cdef inline void activate(const float* sums, const float* draws, float dropout, Py_ssize_t count, float* values,
                          float* slopes) noexcept nogil:
    # Applies `gated` of `layers.h` and dropout to one row's units.
    cdef Py_ssize_t unit
    cdef float x, root, sine, half, one = 1, zero = 0, kept_half = <float>0.5 / (one - dropout)
    for unit in range(count):
        x, half = sums[unit], kept_half if draws[unit] >= dropout else zero
        root = one / sqrtf(one + x * x)
        sine = x * root
        values[unit], slopes[unit] = x * (one + sine) * half, (one + sine + sine * root * root) * half


cdef void propagate_task(void* owner, Py_ssize_t task, int thread) noexcept nogil:
    (<NetworkTrainer>owner).forward(task * BLOCK)
    (<NetworkTrainer>owner).differentiate_loss(task * BLOCK, thread)
    (<NetworkTrainer>owner).backward(task * BLOCK)


cdef void update_task(void* owner, Py_ssize_t task, int thread) noexcept nogil:
    cdef Layer* layer = (<NetworkTrainer>owner).layers
    while task >= ceil_div(layer.n_inputs, SPAN):
        task, layer = task - ceil_div(layer.n_inputs, SPAN), layer + 1
    (<NetworkTrainer>owner).update(layer, task * SPAN + (task > 0), 1 + min((task + 1) * SPAN, layer.n_inputs))


cdef class NetworkTrainer:
    """Updates the float32 arrays `layers` and `scales` in place. The last layer is linear.

    `inputs` is (rows, inputs) of float32, and `scales` has a learned factor for each input. A row's raw score for
    output k is start[k, row] + units[k] * the network's output. Its gradient counts weights[row] * gradient_scales[k]
    times. `formulas` is the loss's, for these rows.
    """

    cdef list buffers
    cdef const GradientLoops* loops
    cdef GradientJob* jobs
    cdef Layer* layers
    cdef Py_ssize_t n_jobs, n_layers, n_rows, n_outputs, n_update_tasks, n_drawn
    cdef const float[:, ::1] inputs
    cdef const double[:, ::1] start
    cdef const double[::1] weights, units, gradient_scales
    cdef float* scales
    cdef float* scale_gradients
    cdef Moments scale_moments
    cdef float* draws
    cdef int32_t[::1] order  # the order of the rows in this epoch
    cdef int32_t[BATCH] batch
    cdef double[:, ::1] scratch  # by thread: a block's `y`, raw scores, gradients and Hessians
    cdef uint64_t key, n_steps
    cdef double first_power, second_power  # beta1 and beta2 to the power of the number of steps
    cdef Step step
    cdef int n_threads
    cdef double step_cost  # estimated nanoseconds

    def __init__(self, layers, scales, inputs, weights, start, formulas, units, gradient_scales, uint64_t key,
                 int n_threads):
        self.loops = <const GradientLoops*>PyCapsule_GetPointer(LOOPS, b"GradientLoops")
        self.buffers, self.key, self.n_threads = [layers, scales, formulas], key, n_threads
        self.inputs, self.weights, self.start = inputs, weights, start
        self.units, self.gradient_scales = units, gradient_scales
        (self.n_outputs, self.n_rows), self.n_layers, self.n_jobs = start.shape, len(layers), len(formulas)
        self.order, self.first_power, self.second_power = np.arange(self.n_rows, dtype=np.int32), 1, 1
        self.scratch = np.empty((n_threads, (1 + 3 * self.n_outputs) * BLOCK))
        self.scales, self.scale_gradients = <float*>address_of(scales), self.zeros(len(scales))
        self.scale_moments = Moments(self.zeros(len(scales)), self.zeros(len(scales)))
        self.jobs = <GradientJob*>allocate(self.buffers, self.n_jobs, sizeof(GradientJob))
        self.layers = <Layer*>allocate(self.buffers, self.n_layers, sizeof(Layer))
        cdef Py_ssize_t index, n_draws = N_DRAWS + max([each.shape[1] for each in layers])
        for index, (formula, parameter, y, count) in enumerate(formulas):
            self.jobs[index] = GradientJob(formula, parameter, <const double*>address_of(y), NULL, NULL, NULL, count,
                                           BLOCK)
        for index in range(self.n_layers):
            self.lay_out(&self.layers[index], layers[index])
        self.draws = self.zeros(n_draws)
        for index in range(n_draws):
            self.draws[index] = uniform(mix(key, 0), index)

    cdef float* zeros(self, Py_ssize_t count) except NULL:
        return <float*>allocate(self.buffers, count, sizeof(float))

    cdef int lay_out(self, Layer* layer, weights) except -1:
        cdef Py_ssize_t row, size = weights.size
        layer.n_inputs, layer.n_units = len(weights) - 1, weights.shape[1]
        layer.weights = <float*>address_of(weights)
        layer.transposed, layer.gradients = self.zeros(size), self.zeros(size)
        layer.effective = self.zeros(size) if layer == self.layers else layer.weights
        layer.moments = Moments(self.zeros(size), self.zeros(size))
        layer.inputs = self.zeros(BATCH * len(weights))
        layer.slopes, layer.errors = self.zeros(BATCH * layer.n_units), self.zeros(BATCH * layer.n_units)
        for row in range(BATCH):
            layer.inputs[row * len(weights)] = 1
        self.publish(layer, 0, 1 + layer.n_inputs)
        self.n_update_tasks += ceil_div(layer.n_inputs, SPAN)
        self.step_cost += 0.08 * BATCH * size
        return 0

    def run(self, const double[::1] rates, const double[::1] dropouts, double weight_decay):
        """Take a step at each of `rates` and `dropouts`.

        A layer's own rate is the step's over the root of its inputs. Its weights shrink by the share rate *
        `weight_decay`.
        """
        cdef Py_ssize_t index
        cdef int n_threads
        with nogil:
            for index in range(rates.shape[0]):
                self.n_steps += 1
                self.first_power, self.second_power = self.first_power * FIRST_DECAY, self.second_power * SECOND_DECAY
                self.step = Step(mix(self.key, self.n_steps), rates[index], dropouts[index],
                                 1 - rates[index] * weight_decay, sqrt(1 - self.second_power) / (1 - self.first_power))
                self.draw_batch()
                n_threads = threads_for(self.n_threads, self.step_cost / 2)
                run_tasks(propagate_task, <void*>self, BATCH // BLOCK, n_threads)
                run_tasks(update_task, <void*>self, self.n_update_tasks, n_threads)

    cdef void draw_batch(self) noexcept nogil:
        # Continues a Fisher-Yates shuffle of the rows, which starts again after each epoch.
        cdef Py_ssize_t index, other
        for index in range(BATCH):
            other = self.n_drawn + mix(self.step.key, index) % <uint64_t>(self.n_rows - self.n_drawn)
            self.batch[index] = self.order[other]
            self.order[other], self.order[self.n_drawn] = self.order[self.n_drawn], self.batch[index]
            self.n_drawn = (self.n_drawn + 1) % self.n_rows

    cdef void forward(self, Py_ssize_t first) noexcept nogil:
        # Computes every layer for the batch's BLOCK of rows from `first`.
        cdef Layer* layer = self.layers
        cdef Py_ssize_t index, row, width, depth = 1 + layer.n_inputs
        for row in range(first, first + BLOCK):
            memcpy(layer.inputs + row * depth + 1, &self.inputs[self.batch[row], 0], layer.n_inputs * sizeof(float))
        for index in range(self.n_layers):
            layer = self.layers + index
            width, depth = layer.n_units, 1 + layer.n_inputs
            memset(layer.errors + first * width, 0, BLOCK * width * sizeof(float))
            add_short_product(layer.errors + first * width, width, layer.inputs + first * depth, depth, 1,
                              layer.effective, width, BLOCK, depth, width)
            if index == self.n_layers - 1:
                break
            for row in range(first, first + BLOCK):
                activate(layer.errors + row * width,
                         self.draws + mix(self.step.key, (1 + index) * BATCH + row) % <uint64_t>N_DRAWS,
                         self.step.dropout, width, layer[1].inputs + row * (1 + width) + 1, layer.slopes + row * width)

    cdef void differentiate_loss(self, Py_ssize_t first, int thread) noexcept nogil:
        # Replaces the last layer's outputs for a block with the loss's derivatives by them.
        cdef Py_ssize_t index, output, row, n_outputs = self.n_outputs
        cdef float* errors = self.layers[self.n_layers - 1].errors + first * n_outputs
        cdef const int32_t* rows = &self.batch[first]
        cdef double* y = &self.scratch[thread, 0]
        cdef double* raw = y + BLOCK
        cdef double* g = raw + n_outputs * BLOCK
        cdef GradientJob job
        for output in range(n_outputs):
            for row in range(BLOCK):
                raw[output * BLOCK + row] = (self.start[output, rows[row]]
                                             + self.units[output] * errors[row * n_outputs + output])
        for index in range(self.n_jobs):
            job = self.jobs[index]
            for row in range(BLOCK):
                y[row] = job.y[rows[row]]
            job.y, job.raw, job.g, job.h = y, raw + index * BLOCK, g + index * BLOCK, g + n_outputs * BLOCK
            self.loops.fill(&job, 0, BLOCK, thread)
        for output in range(n_outputs):
            for row in range(BLOCK):
                errors[row * n_outputs + output] = self.weights[rows[row]] * snapped(
                    clip(g[output * BLOCK + row] * self.gradient_scales[output], -MAX_GRADIENT, MAX_GRADIENT))

    cdef void backward(self, Py_ssize_t first) noexcept nogil:
        # Carries a block's errors from the last layer back to the first.
        cdef Py_ssize_t index, place, width
        cdef const Layer* layer
        cdef float* errors
        cdef const float* slopes
        for index in range(self.n_layers - 1, 0, -1):
            layer, width = self.layers + index, self.layers[index].n_inputs
            errors, slopes = layer[-1].errors + first * width, layer[-1].slopes + first * width
            memset(errors, 0, BLOCK * width * sizeof(float))
            add_short_product(errors, width, layer.errors + first * layer.n_units, layer.n_units, 1, layer.transposed,
                              width, BLOCK, layer.n_units, width)
            for place in range(BLOCK * width):
                errors[place] *= slopes[place]

    cdef void update(self, Layer* layer, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        # Updates the rows [first, end) of a layer's weights and, in the first layer, the scales of their inputs.
        cdef Py_ssize_t row, unit, width = layer.n_units, first_input = max(first, 1)
        cdef float total, rate = self.step.rate * self.step.correction
        memset(layer.gradients + first * width, 0, (end - first) * width * sizeof(float))
        add_short_product(layer.gradients + first * width, width, layer.inputs + first, 1, 1 + layer.n_inputs,
                          layer.errors, width, end - first, BATCH, width)
        if layer == self.layers:
            for row in range(first_input, end):
                total = 0
                for unit in range(row * width, (row + 1) * width):
                    total += layer.gradients[unit] * layer.weights[unit]
                for unit in range(row * width, (row + 1) * width):
                    layer.gradients[unit] *= self.scales[row - 1]
                self.scale_gradients[row - 1] = total
            adam_update(self.scales, self.scale_gradients, self.scale_moments, first_input - 1, end - first_input, rate,
                        self.step.decay)
        adam_update(layer.weights, layer.gradients, layer.moments, first * width, (end - first) * width,
                    rate / sqrtf(layer.n_inputs), self.step.decay)
        self.publish(layer, first, end)

    cdef void publish(self, Layer* layer, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        # Copies the rows [first, end) of a layer's weights to `effective` in the first layer, and else to `transposed`.
        cdef Py_ssize_t row, unit, width = layer.n_units, depth = layer.n_inputs
        cdef float scale
        if layer == self.layers:
            for row in range(first, end):
                scale = self.scales[row - 1] if row else 1
                for unit in range(row * width, (row + 1) * width):
                    layer.effective[unit] = scale * layer.weights[unit]
        else:
            for unit in range(width):
                for row in range(max(first, 1), end):
                    layer.transposed[unit * depth + row - 1] = layer.weights[row * width + unit]


cdef inline double snapped(double gradient) noexcept nogil:
    # A well-fitted class has gradients near 0, whose products would be subnormal in float32.
    return 0 if -1e-9 < gradient < 1e-9 else gradient
