"""Screening: quick tests, before training, of which features are worth deriving and which columns are noise."""
