"""A plain fit from its arguments to its model, and the steps that the automatic mode shares with it."""
