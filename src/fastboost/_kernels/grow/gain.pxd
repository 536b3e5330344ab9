"""The formulas for leaf values and split gains, which all split searches share. `docs/mathematics.md` derives them.

`g` and `h` are sums of gradients and Hessians over a node's rows. The penalties must be in the same units: fixed point
while a tree grows, and the loss's own when `round/leaves.pxd` sets its values. With narrow words |g| and h are under
2^31, and `contrast_terms` requires l2 < 1e18, so that the product a b below stays within the range of float32.
"""
from cython cimport floating
from libc.math cimport INFINITY, fabs

from fastboost._kernels.grow.structs cimport ContrastTerms, GradientSums, Node, Penalty, SplitRules
from fastboost._kernels.runtime.maths cimport clip


cdef inline double leaf_value(double g, double h, Penalty penalty, double lower, double upper) noexcept nogil:
    # The Newton step -g / (h + l2), with g soft-thresholded by l1, and clipped to [lower, upper].
    return clip((clip(g, -penalty.l1, penalty.l1) - g) / (h + penalty.l2), lower, upper)


cdef inline double leaf_score(double g, double h, Penalty penalty, double value) noexcept nogil:
    # Twice the decrease in the penalised second-order loss, if rows with sums `g` and `h` get the leaf value `value`.
    return -(2 * (g * value + penalty.l1 * fabs(value)) + (h + penalty.l2) * value * value)


cdef inline double node_value(const Node* node, GradientSums sums, const SplitRules* rules) noexcept nogil:
    # The leaf value of rows with `sums`, within the monotone bounds of `node`.
    return leaf_value(sums.g, max(sums.h, 1), rules.penalty, node.lower, node.upper)


cdef inline double node_score(const Node* node, const SplitRules* rules) noexcept nogil:
    # The `leaf_score` of `node` if it stays a leaf.
    return leaf_score(node.total.g, node.total.h, rules.penalty, node_value(node, node.total, rules))


cdef inline double split_gain(double g, double h, double rest_g, double rest_h, Penalty penalty, double lower,
                              double upper, double direction, double unsplit) noexcept nogil:
    # The gain of a split into a left child (g, h) and a right child (rest_g, rest_h): their scores minus the parent's,
    # `unsplit`. It is 0 if that is negative, or if the split breaks the monotone constraint `direction` (-1, 0 or 1).
    cdef double left = leaf_value(g, h, penalty, lower, upper)
    cdef double right = leaf_value(rest_g, rest_h, penalty, lower, upper)
    cdef double gain = leaf_score(g, h, penalty, left) + leaf_score(rest_g, rest_h, penalty, right) - unsplit
    return gain if (direction * (right - left) >= 0) & (gain > 0) else 0


# Without an L1 penalty or bounds, and with a = H_left + l2 and b = H_right + l2, that same gain factors into
#     contrast * slope - cost,    where contrast = (G_left b - G_right a)^2 / (a b).
# The slope and the cost are the same for all cuts of a node, and the contrast is well enough conditioned for float32.

cdef inline floating contrast(floating g, floating a, floating rest_g, floating b) noexcept nogil:
    cdef floating difference = g * b - rest_g * a
    return difference / (a * b) * difference


cdef inline ContrastTerms contrast_terms(const Node* node, const SplitRules* rules) noexcept nogil:
    # The cost is the gain that a split loses because two leaves pay the L2 penalty instead of one.
    cdef double g = node.total.g, l2 = rules.penalty.l2, slope = 1 / (node.total.h + 2 * l2)
    cdef bint is_unbounded = node.lower == -INFINITY and node.upper == INFINITY
    return ContrastTerms(not rules.wide and rules.penalty.l1 == 0 and l2 < 1e18 and is_unbounded, slope,
                         g * g * l2 * slope / (node.total.h + l2))
