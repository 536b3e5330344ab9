"""The engine: one sequence of trees on one set of rows, and its evaluation. It knows nothing of folds or blends."""
