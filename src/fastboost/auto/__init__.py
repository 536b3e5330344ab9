"""The automatic mode: race a few tree shapes on held-out rows, refit the best on all rows, and blend them."""
