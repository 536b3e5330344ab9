"""Pictures of models. Each takes `ax` to draw on, makes a figure if there is none, and returns the matplotlib axes."""

from fastboost.plot.effects import partial_dependence, shap_summary, waterfall
from fastboost.plot.training import descent, importance, learning_curve
from fastboost.plot.trees import tree

__all__ = ["descent", "importance", "learning_curve", "partial_dependence", "shap_summary", "tree", "waterfall"]
