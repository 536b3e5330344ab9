"""Predictions and SHAP values of a finished forest."""
