"""Rebuilds a forest's nodes from the arrays of a model file. The file is untrusted, so every index is checked here.

A tree's nodes are in breadth-first order, so the children of its k-th split are nodes 2k + 1 and 2k + 2. Everything
runs on one thread.
"""
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastboost._kernels.runtime.nodes cimport TreeNode


def assemble(packed, TreeNode[::1] nodes):
    """Fill `nodes` from the `PackedForest` `packed`, and return False if its arrays do not describe valid trees.

    Split nodes get their covers and values as in `sum_up`. The caller must have checked the lengths of the arrays that
    are indexed by split, by leaf and by used feature.
    """
    cdef const int32_t[::1] sizes = packed.sizes, used = packed.used, n_edges = packed.n_edges
    cdef const int32_t[::1] features = packed.features, tests = packed.tests
    cdef const int64_t[::1] first_edge = packed.n_edges.cumsum(dtype="int64") - packed.n_edges
    cdef const uint8_t[::1] missing_left = packed.missing_left
    cdef const double[::1] edges = packed.edges, gains = packed.gains
    cdef const double[::1] values = packed.leaf_values, covers = packed.leaf_covers
    cdef Py_ssize_t tree, index, first = 0, split = 0, leaf = 0
    cdef int32_t place, test, left
    for tree in range(sizes.shape[0]):
        left = 1
        for index in range(first, first + sizes[tree]):
            place = features[index] - 1
            if index - first >= left:  # The node has no parent.
                return False
            if place < 0:
                nodes[index] = TreeNode(0, values[leaf], covers[leaf], 0, -1, 0, -1, 0)
                leaf += 1
                continue
            test = tests[split]
            if place >= used.shape[0] or test < 0 or 0 < n_edges[place] <= test:
                return False
            nodes[index] = TreeNode(0, 0, 0, gains[split], used[place], left, test, missing_left[split])
            if n_edges[place]:
                nodes[index].threshold, nodes[index].set_size = edges[first_edge[place] + test], -1
            left, split = left + 2, split + 1
        if left != sizes[tree]:
            return False
        sum_up_tree(&nodes[first], sizes[tree])
        first += sizes[tree]
    return True


def sum_up(TreeNode[::1] nodes, const int64_t[::1] starts):
    """Set each split node's cover to the sum of its children's, and its value to their cover-weighted mean.

    Tree t is nodes[starts[t]:starts[t + 1]]. The trees must be valid.
    """
    cdef Py_ssize_t tree
    for tree in range(starts.shape[0] - 1):
        sum_up_tree(&nodes[starts[tree]], starts[tree + 1] - starts[tree])


cdef void sum_up_tree(TreeNode* nodes, Py_ssize_t size) noexcept nogil:
    cdef const TreeNode* left
    cdef Py_ssize_t index
    cdef double share
    for index in range(size - 1, -1, -1):
        if nodes[index].feature >= 0:
            left = nodes + nodes[index].left
            nodes[index].cover = left[0].cover + left[1].cover
            share = left[1].cover / nodes[index].cover if nodes[index].cover else 0.5
            nodes[index].value = left[0].value + (left[1].value - left[0].value) * share
