"""NumPy's view of `TreeNode`."""
import numpy as np

cdef TreeNode example
cdef TreeNode[:] view = <TreeNode[:1]>&example
NODE = np.asarray(view).dtype
