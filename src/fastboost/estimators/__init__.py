"""The scikit-learn estimators, and the top-level steps of a fit."""
