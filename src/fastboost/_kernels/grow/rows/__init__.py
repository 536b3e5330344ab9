"""Keeping track of which rows are in which node."""
