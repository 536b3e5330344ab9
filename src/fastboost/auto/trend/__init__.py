"""The learner of a trend in time: a line for each series, and trees for what the lines leave over."""
