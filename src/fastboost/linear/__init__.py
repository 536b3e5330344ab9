"""Linear least squares by gradient descent or Newton's method."""
