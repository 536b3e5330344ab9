from libc.stdint cimport int8_t, int64_t

from fastboost._kernels.grow.structs cimport Penalty
from fastboost._kernels.runtime.nodes cimport TreeNode


ctypedef struct LeafRules:  # These are in the loss's own units, and not in fixed point.
    Penalty penalty
    double max_step  # the largest magnitude of a Newton step, before the learning rate
    double learning_rate


cdef void fit_values(TreeNode* nodes, Py_ssize_t n_nodes, int64_t* sums, double g_scale, double h_scale,
                     const double* steps, LeafRules rules, const int8_t* direction, double* ranges) noexcept nogil
