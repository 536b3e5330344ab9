"""Plots of models. Each function draws on the matplotlib axes `ax`, or on a new figure, and returns the axes."""

from fastboost.plot.effects import partial_dependence, shap_dependence, shap_summary, waterfall
from fastboost.plot.predictions import calibration, survival_curves
from fastboost.plot.training import descent, importance, learning_curve, tree

__all__ = [
    "calibration",
    "descent",
    "importance",
    "learning_curve",
    "partial_dependence",
    "shap_dependence",
    "shap_summary",
    "survival_curves",
    "tree",
    "waterfall",
]
