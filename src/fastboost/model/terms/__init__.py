"""What a model adds to its forest's raw scores: networks of dense layers, and trends in time.

To add a kind, subclass `Term`, list it in `TERMS`, and give it a form in the `scores.py` of each export.
"""

from fastboost.model.terms.base import Term
from fastboost.model.terms.network import Inputs, Network
from fastboost.model.terms.trend import Lines, LogTrend

__all__ = ["TERMS", "Inputs", "Lines", "LogTrend", "Network", "Term"]

TERMS: dict[str, type[Term]] = {each.kind: each for each in (Network, Lines, LogTrend)}
