"""The records of a growing tree, and how gradients are packed into words."""
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from fastboost._kernels.runtime.constants cimport MAX_SET_SIZE


ctypedef struct GradientSums:  # gradient, Hessian and row count, in fixed point
    int64_t g
    int64_t h
    int64_t n


ctypedef struct Penalty:
    double l1
    double l2


ctypedef struct SplitRules:  # what holds for one tree, in fixed-point units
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
    GradientSums left
    int32_t feature  # -1 for none
    int32_t cut  # the last bin that goes left, or how many of `left_bins` do
    int32_t above  # in exact search, the first bin that goes right
    bint missing_left
    uint16_t left_bins[MAX_SET_SIZE]


ctypedef struct Node:  # a node of a growing tree
    GradientSums total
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


ctypedef struct FeatureHistogram:
    # Running sums over the bins of one feature in one node: cell b holds bins 0 to b, and bin 0 is the missing values.
    # Word w of cell b is words[w * stride + b]. Up to 15 cells past the end may be read, and are ignored.
    int64_t* words
    Py_ssize_t stride
    int32_t count


cdef inline int word_count(const SplitRules* rules) noexcept nogil:
    return 1 + rules.wide + (rules.min_rows > 0)


cdef inline GradientSums unpack(const int64_t* words, Py_ssize_t stride, const SplitRules* rules) noexcept nogil:
    cdef int64_t n = words[(1 + rules.wide) * stride] if rules.min_rows else 0
    if rules.wide:
        return GradientSums(words[0], words[stride], n)
    return GradientSums(words[0] >> 32, words[0] & 0x7FFFFFFF, n)


cdef inline GradientSums sums_at(const FeatureHistogram* cells, Py_ssize_t cell,
                                 const SplitRules* rules) noexcept nogil:
    return unpack(cells.words + cell, cells.stride, rules)


cdef inline GradientSums minus(GradientSums a, GradientSums b) noexcept nogil:
    return GradientSums(a.g - b.g, a.h - b.h, a.n - b.n)


cdef inline bint is_empty(GradientSums sums) noexcept nogil:
    return (sums.g | sums.h | sums.n) == 0
