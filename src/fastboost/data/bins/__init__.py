"""A matrix as bins: their edges, their cells in a histogram, and the pages that hold them."""
