"""Signs that a validation score will mislead. Each gives a warning, and none changes the model."""
