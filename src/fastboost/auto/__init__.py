"""The automatic mode, which chooses the features, learners and parameters for a table. Start at `fit.py`."""
