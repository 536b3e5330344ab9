"""Evaluation metrics: the options that choose them, their formulas, and scikit-learn's scorers."""
