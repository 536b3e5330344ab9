"""Defines `NODE`, the NumPy structured dtype with the memory layout of `TreeNode`."""
import numpy as np

cdef TreeNode example
cdef TreeNode[:] view = <TreeNode[:1]>&example
NODE = np.asarray(view).dtype
