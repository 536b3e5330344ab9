"""Kernels that prepare the input: binning, row hashes, tokenising text, and products with sparse 0/1 matrices."""
