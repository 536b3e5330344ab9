"""Training on a Dask cluster: each worker runs one long task over the partitions that it holds."""
