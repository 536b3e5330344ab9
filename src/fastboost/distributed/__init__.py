"""Training on a Dask cluster: one long task on each worker, over the partitions that it holds."""
