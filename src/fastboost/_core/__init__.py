"""Shared by every layer: options, limits, threads, random keys, reproducible sums and collective operations."""
