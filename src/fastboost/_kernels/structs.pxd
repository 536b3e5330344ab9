"""The records that the kernels share, and the gain formula."""
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from fastboost._kernels.maths cimport clip


cdef enum:
    MAX_SET = 32  # the most categories that a split lists


ctypedef struct TreeNode:  # a node of a finished tree: `dtypes.NODE`
    double threshold
    double value
    double cover
    double gain
    int32_t feature
    int32_t left
    int32_t set_size
    int32_t missing_left


ctypedef struct Sums:  # gradient, Hessian and row count, in fixed point
    int64_t g
    int64_t h
    int64_t n


ctypedef struct Penalty:
    double l1
    double l2


ctypedef struct Rules:  # what holds for one tree, in fixed-point units
    Penalty penalty
    double min_gain
    int64_t min_hessian  # at least 1, so that no side is empty
    int64_t min_rows  # 0 where rows are not counted, and then there is no word for them
    double row_hessian  # of an average row
    double row_noise  # the gain that a row gives by chance
    bint wide  # g and h have a word each, and not half of one
    bint random_cuts


ctypedef struct Split:
    double gain
    Sums left
    int32_t feature  # -1 for none
    int32_t cut  # the last bin that goes left, or how many of `members` do
    int32_t above  # in exact search, the first bin that goes right
    bint missing_left
    uint16_t members[MAX_SET]


ctypedef struct Node:  # a node of a growing tree
    Sums total
    double lower  # monotone constraints keep its value in [lower, upper]
    double upper
    uint64_t key  # names its path, so that its random draws don't depend on the order of growth
    Py_ssize_t begin  # its rows, as a range of the search's row list
    Py_ssize_t end
    Node* parent
    Node* children  # two, side by side
    int32_t depth
    int32_t slot  # its histogram in the pool, or -1
    int32_t number  # its place in the finished tree
    bint is_open  # it may be split
    Split split


ctypedef struct Cells:
    # Running sums over the bins of one feature in one node: cell b holds bins 0 to b, and bin 0 is the missing values.
    # Word w of cell b is words[w * stride + b]. Up to 15 cells past the end may be read, and are ignored.
    int64_t* words
    Py_ssize_t stride
    int32_t count


cdef inline int word_count(const Rules* rules) noexcept nogil:
    return 1 + rules.wide + (rules.min_rows > 0)


cdef inline Sums unpack(const int64_t* words, Py_ssize_t stride, const Rules* rules) noexcept nogil:
    cdef int64_t n = words[(1 + rules.wide) * stride] if rules.min_rows else 0
    if rules.wide:
        return Sums(words[0], words[stride], n)
    return Sums(words[0] >> 32, words[0] & 0x7FFFFFFF, n)


cdef inline Sums sums_at(const Cells* cells, Py_ssize_t cell, const Rules* rules) noexcept nogil:
    return unpack(cells.words + cell, cells.stride, rules)


cdef inline Sums minus(Sums a, Sums b) noexcept nogil:
    return Sums(a.g - b.g, a.h - b.h, a.n - b.n)


cdef inline bint is_empty(Sums sums) noexcept nogil:
    return (sums.g | sums.h | sums.n) == 0


cdef inline double leaf_value(double g, double h, Penalty penalty, double lower, double upper) noexcept nogil:
    return clip((clip(g, -penalty.l1, penalty.l1) - g) / (h + penalty.l2), lower, upper)


cdef inline double leaf_score(double g, double h, Penalty penalty, double value) noexcept nogil:
    # Twice the fall in the second-order loss. A split gains its children's scores less its own.
    return -(2 * (g * value + penalty.l1 * fabs(value)) + (h + penalty.l2) * value * value)


cdef inline double node_value(const Node* node, Sums sums, const Rules* rules) noexcept nogil:
    return leaf_value(sums.g, max(sums.h, 1), rules.penalty, node.lower, node.upper)


cdef inline double node_score(const Node* node, const Rules* rules) noexcept nogil:
    return leaf_score(node.total.g, node.total.h, rules.penalty, node_value(node, node.total, rules))
