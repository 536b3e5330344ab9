"""The learners of smooth functions: ridge regression, on the columns or on random features, and a small network."""
