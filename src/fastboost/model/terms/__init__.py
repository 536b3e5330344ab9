"""What a model adds to its forest's raw scores: networks of dense layers, and trends in time.

A new kind is listed in `Term`. It needs a form in `model/storage/terms.py`, `explain/terms.py` and each export.
"""

from fastboost.model.terms.network import Inputs, Network
from fastboost.model.terms.trend import Lines, Trend

Term = Network | Trend

__all__ = ["Inputs", "Lines", "Network", "Term", "Trend"]
