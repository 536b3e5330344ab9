from libc.stdint cimport int32_t


ctypedef struct TreeNode:  # a node of a finished tree
    double threshold  # a number goes left when it is at most this
    double value  # what a leaf adds to the score, and what a split would add as a leaf
    double cover  # the Hessian sum of its training rows
    double gain
    int32_t feature  # -1 in a leaf
    int32_t left  # counted from the tree's root; the right child is the next node
    int32_t set_size  # how many categories go left, or -1 if the split is not by category
    int32_t missing_left
