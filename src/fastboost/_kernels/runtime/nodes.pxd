from libc.stdint cimport int32_t


ctypedef struct TreeNode:  # a node of a finished tree
    double threshold  # a numeric value goes left if it is <= threshold
    double value  # what a leaf adds to the raw score; in a split node, what it would add if it were a leaf
    double cover  # the sum of the Hessians of the node's training rows
    double gain
    int32_t feature  # -1 in a leaf
    int32_t left  # index of the left child within the tree, or 0 in a leaf; the right child is at left + 1
    int32_t set_size  # how many categories go left, or -1 if the split is not by category
    int32_t missing_left  # 1 if missing values go left
