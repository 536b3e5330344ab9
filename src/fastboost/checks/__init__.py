"""Checks for mistakes that make a fit or its validation score misleading. They warn, and never change the model."""
