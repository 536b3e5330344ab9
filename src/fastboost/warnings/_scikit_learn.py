"""The warnings that are also scikit-learn's of the same name, so that a filter for either catches them."""

from sklearn import exceptions

from fastboost.warnings import FastBoostWarning


class ConvergenceWarning(FastBoostWarning, exceptions.ConvergenceWarning):
    """Gradient descent reached `max_iter`."""


class DataConversionWarning(FastBoostWarning, exceptions.DataConversionWarning):
    """A `y` of one column was read as a vector."""
