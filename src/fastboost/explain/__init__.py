"""Model explanations: SHAP values, SHAP interaction values, feature importances, and the trees as a table."""
