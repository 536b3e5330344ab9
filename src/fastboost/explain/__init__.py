"""Model explanations: SHAP values, SHAP interaction values, and the trees as a table."""
