"""Gradient histograms: building them, and the pool that stores them."""
