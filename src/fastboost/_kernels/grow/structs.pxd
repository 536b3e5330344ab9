"""The structs of a growing tree, and how fixed-point gradients are packed into 64-bit words.

A row, or a sum over rows, takes one to three words. With *narrow* words the first is gradient * 2^32 + Hessian. With
*wide* words the gradient and the Hessian have a word each. If rows are counted, one more word holds the count,
except in the rows of a `RowWords` that `counts_one`.
"""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from fastboost._kernels.runtime.constants cimport MAX_SET_SIZE


ctypedef struct GradientSums:  # sums of fixed-point gradients and Hessians, and the row count (0 if not counted)
    int64_t g
    int64_t h
    int64_t n


ctypedef struct RowWords:  # the packed gradients of a tree's rows
    const int64_t* start  # (rows, n_words)
    int n_words
    bint counts_one  # A sum over rows has one more word, to which each row adds 1.


ctypedef struct Penalty:
    double l1
    double l2


ctypedef struct CategoryRules:  # `CategoryRules` in `_core/options.py` describes these.
    int32_t max_one_hot
    int32_t max_listed  # It is at most MAX_SET_SIZE.
    double min_rows
    double prior_rows
    double chance_gains


ctypedef struct SplitRules:  # the regularisation and limits of one tree, in fixed-point units
    Penalty penalty
    double min_gain
    double max_value  # Gains are those of leaf values of at most this size.
    int64_t min_hessian  # the least Hessian sum of a child; at least 1, so that no child is empty
    int64_t min_rows  # the fewest rows in a child; 0 if rows are not counted, and then there is no count word
    # LightGBM's rules apply: a child's rows are estimated from its share of the node's Hessians, a feature that has no
    # cut with enough rows is not tried again further down, and a tree without a split adds nothing.
    bint as_lightgbm
    CategoryRules categories
    double row_hessian  # the mean Hessian of a row
    double chance_gain  # about what one cut gains from pure noise
    bint wide  # The gradient and the Hessian have a word each.
    bint random_cuts  # Try one random threshold of each numeric feature, as in extremely randomised trees.


ctypedef struct Split:
    double gain
    GradientSums left  # the sums over the rows that go left
    int32_t feature  # -1 if no split was found
    int32_t cut  # numeric: the last bin that goes left; categorical: the number of `left_bins` in use
    int32_t above  # exact search only: the node's first bin that goes right, or 0 if only missing values do
    bint missing_left
    bint is_sharp  # On the grid, its gain peaks so sharply that a bin nearby may gain much more.
    bint has_missing  # Some of the node's rows lack the feature. Otherwise `missing_left` is for new rows alone.
    uint16_t left_bins[MAX_SET_SIZE]  # the bins of the categories that go left


ctypedef struct Node:  # a node of a growing tree
    GradientSums total
    double priority  # the gain of its split before that was refined, by which it is queued
    double lower  # monotone constraints keep the node's value in [lower, upper]
    double upper
    uint64_t key  # a random key derived from the node's path, so that draws don't depend on the order of growth
    Py_ssize_t begin  # the node's rows are [begin, end) of the search's row list
    Py_ssize_t end
    Node* parent
    Node* children  # the left child, followed by the right one; NULL in a leaf
    uint8_t* has_cut  # With `as_lightgbm`, the mask of features that its children may split on. Otherwise NULL.
    int32_t depth
    int32_t slot  # index of the node's histogram in the pool, or -1
    int32_t number  # the order of creation while the tree grows, and then the node's index in the finished tree
    bint is_open  # The limits on depth, leaves and child size allow it to be split.
    bint is_accepted  # Its split is part of the tree. Otherwise any children were grown ahead, and may be dropped.
    Split split


ctypedef struct ContrastTerms:  # what all cuts of a node share, where gain = contrast * slope - cost; see `gain.pxd`
    bint apply  # Words are narrow, there is no L1 penalty or monotone bound, and the L2 penalty fits float32.
    double slope
    double cost


ctypedef struct FeatureHistogram:
    # The cumulative histogram of one feature in one node: cell b sums bins 0 to b, and bin 0 is the missing values.
    # Word w of cell b is words[w * stride + b]. Up to 15 cells past the end may be read, and are ignored.
    int64_t* words
    Py_ssize_t stride
    int32_t count  # the number of cells


cdef inline Py_ssize_t count_rows(Node** nodes, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index, total = 0
    for index in range(count):
        total += nodes[index].end - nodes[index].begin
    return total


cdef inline bint sends_left(const Split* split, bint is_category, int32_t bin) noexcept nogil:
    cdef bint is_listed = False
    cdef Py_ssize_t index
    if bin == 0:
        return split.missing_left
    if not is_category:
        return bin <= split.cut
    for index in range(split.cut):
        is_listed |= split.left_bins[index] == bin
    return is_listed


cdef inline int word_count(const SplitRules* rules) noexcept nogil:
    # Returns the number of 64-bit words, 1 to 3, in a histogram's cell.
    return 1 + rules.wide + (rules.min_rows > 0)


cdef inline int64_t narrow_word(int64_t g, int64_t h) noexcept nogil:
    return g * 4294967296LL + h


cdef inline void pack(GradientSums sums, const SplitRules* rules, int64_t* words) noexcept nogil:
    # Encodes `sums` in adjacent words, of which there must be room for three.
    if rules.wide:
        words[0], words[1], words[2] = sums.g, sums.h, sums.n
    else:
        words[0], words[1] = narrow_word(sums.g, sums.h), sums.n


cdef inline GradientSums unpack(const int64_t* words, Py_ssize_t stride, const SplitRules* rules) noexcept nogil:
    # Decodes the words of one cell, which lie `stride` apart.
    cdef int64_t n = words[(1 + rules.wide) * stride] if rules.min_rows else 0
    if rules.wide:
        return GradientSums(words[0], words[stride], n)
    return GradientSums(words[0] >> 32, words[0] & 0x7FFFFFFF, n)


cdef inline GradientSums sums_at(const FeatureHistogram* cells, Py_ssize_t cell,
                                 const SplitRules* rules) noexcept nogil:
    # Returns the sums over bins 0 to `cell`.
    return unpack(cells.words + cell, cells.stride, rules)


cdef inline GradientSums minus(GradientSums a, GradientSums b) noexcept nogil:
    return GradientSums(a.g - b.g, a.h - b.h, a.n - b.n)


cdef inline bint is_empty(GradientSums sums) noexcept nogil:
    return (sums.g | sums.h | sums.n) == 0
