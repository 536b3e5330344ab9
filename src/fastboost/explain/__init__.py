"""Model explanations: SHAP values, SHAP interaction values, partial dependence, and the trees as a table."""
