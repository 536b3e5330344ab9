"""The policy of the automatic mode: which folds, features, learners and parameters it uses. `boosting/` runs them."""
