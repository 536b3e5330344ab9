"""Linear least squares by descent."""
