"""Kernels that prepare the input: binning, row hashes, tokenising text, and linear algebra in a fixed order."""
