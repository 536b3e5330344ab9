"""The boosting round, and its passes over the rows: gradients, sampling, quantization and leaf values."""
