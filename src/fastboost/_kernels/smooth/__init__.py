"""Kernels of the members that are not trees: dense layers, and fitting them."""
