"""NumPy's view of the kernels' records."""

import numpy as np

NODE = np.dtype(
    [
        ("threshold", "f8"),  # a number goes left when it is at most this
        ("value", "f8"),  # what a leaf adds to the score, and what a split would add as a leaf
        ("cover", "f8"),  # the Hessian sum of its training rows
        ("gain", "f8"),
        ("feature", "i4"),  # -1 in a leaf
        ("left", "i4"),  # counted from the tree's root; the right child is the next node
        ("set_size", "i4"),  # how many categories go left, or -1 if the split is not by category
        ("missing_left", "i4"),
    ]
)
