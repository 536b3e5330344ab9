"""Checks for mistakes that make a fit or its validation score misleading.

Those in `mistakes.py` mend or refuse the input, and the others judge the fit without changing the model.
The model records every warning of its fit, for `describe()` and the report. On Dask all workers run each check
together, and must take the same branches.
"""
