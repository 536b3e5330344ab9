"""The features as the grower sees them, with column sampling and interaction constraints."""
from libc.string cimport memcpy

from fastboost._kernels.runtime.maths cimport mix, uniform

import numpy as np


cdef enum:
    ALLOWED = 2  # a mark that `keep_interacting` adds to a mask of 0 and 1 while it works


cdef class FeatureSet:
    """The bin layout and constraints of all features, and which of them a tree or a node may split on.

    `bins` is a `Bins`, `numbers` holds each feature's column in the full matrix, and `direction` its monotone
    constraint. `interaction_sets` is (features, words) of uint64, with one bit for each interaction set that contains
    the feature. The three shares are the fractions of features sampled for a tree, for a level and for a node.
    """

    def __init__(self, bins, numbers, direction, interaction_sets, double tree_share, double level_share,
                 double node_share):
        self.count, self.numbers = len(bins.n_cells), numbers
        self.first_cell, self.n_cells, self.edges = bins.first_cell, bins.n_cells, bins.edges
        self.is_category, self.usable = bins.is_category.view(np.uint8), bins.usable.view(np.uint8)
        self.common_bin, self.interaction_sets = bins.common_bin, interaction_sets
        self.directions = np.array([np.zeros_like(direction), direction])
        self.constrain(True)
        self.is_flag = ((bins.n_cells == 3) & (bins.common_bin == 1) & ~bins.is_category).view(np.uint8)
        self.tree_share, self.level_share, self.node_share = tree_share, level_share, node_share
        self.in_tree = np.zeros(self.count, np.uint8)
        self.differ_by_node = level_share < 1 or node_share < 1 or interaction_sets.shape[1] > 0

    cdef void constrain(self, bint is_monotone) noexcept nogil:
        # Turns the monotone constraints on or off for the next trees.
        self.direction = &self.directions[is_monotone, 0]

    cdef void keep_share(self, uint8_t* picked, double share, uint64_t key) noexcept nogil:
        # Thins the mask `picked` in place to a random fraction `share` of its features, rounded, and at least one. It
        # uses selection sampling, so the count is exact.
        cdef Py_ssize_t feature, wanted, left = 0
        if share >= 1:
            return
        for feature in range(self.count):
            left += picked[feature]
        wanted = max(1, <Py_ssize_t>(share * left + 0.5))
        for feature in range(self.count):
            if picked[feature]:
                picked[feature] = uniform(key, self.numbers[feature]) * left < wanted
                wanted -= picked[feature]
                left -= 1

    cdef void pick_for_tree(self, uint64_t key) noexcept nogil:
        # Samples the features of a new tree into `in_tree`.
        memcpy(&self.in_tree[0], &self.usable[0], self.count)
        self.keep_share(&self.in_tree[0], self.tree_share, mix(key, 2))
        self.level_key = mix(key, 6)

    cdef const uint8_t* pick_for_node(self, const Node* node, uint64_t key, uint8_t* room) noexcept nogil:
        # Returns the mask of features that `node` may split on: `in_tree` itself, or a subset written to `room`.
        if not self.differ_by_node:
            return &self.in_tree[0]
        memcpy(room, &self.in_tree[0], self.count)
        self.keep_share(room, self.level_share, mix(self.level_key, node.depth))
        if node.parent and self.interaction_sets.shape[1]:
            self.keep_interacting(node, room)
        self.keep_share(room, self.node_share, mix(key, 3))
        return room

    cdef void keep_interacting(self, const Node* node, uint8_t* picked) noexcept nogil:
        # Applies the interaction constraints to the mask `picked`. A feature stays if one interaction set contains both
        # it and every feature on the path to `node`, or if the parent split on it.
        cdef Py_ssize_t feature, w, width = self.interaction_sets.shape[1]
        cdef const Node* ancestor
        cdef uint64_t open_sets
        picked[node.parent.split.feature] |= ALLOWED
        for w in range(width):
            open_sets, ancestor = ~0ULL, node.parent
            while ancestor:
                open_sets &= self.interaction_sets[ancestor.split.feature, w]
                ancestor = ancestor.parent
            for feature in range(self.count):
                picked[feature] |= ALLOWED if open_sets & self.interaction_sets[feature, w] else 0
        for feature in range(self.count):
            picked[feature] = picked[feature] == (ALLOWED | 1)
