"""The mechanisms of training: the round loop, evaluation, the race, the blend, the refit and the time budget."""
