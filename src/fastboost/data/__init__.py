"""From the user's table to pages of bins."""
