"""Checks for mistakes that make a fit or its validation score misleading. They warn, and never change the model.

A check is a generator that takes a `Setup` or an `Outcome`, and yields a warning for each thing that it finds. To add
one, list it in `checks/schedule.py`. The model records every warning of its fit, for `describe()` and the report. On
Dask all workers run each check together, and must take the same branches.
"""
