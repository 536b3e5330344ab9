"""Trials: the laws that any fit must obey, checked on random scenarios and on raw real tables.

A `Trial` (trial.py) is a fit to make, and fresh rows to judge it on. scenarios.py draws one from a seed, and tables.py
from a table's name. Each check in laws.py yields `Comparison`s (evidence.py), and run.py collects those that are
breaches. Only fastboost's public names are used, so the same trials run on any release from 0.3 on.
"""
