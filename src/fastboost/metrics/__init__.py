"""Metrics, by name or as a user's function."""

from fastboost.metrics.names import Metric, find_metrics

__all__ = ["Metric", "find_metrics"]
