"""Judging a fitted model on a table: drift, permutation importance, and the report."""
