"""Benchmarks: beside the rivals, and for asv."""
