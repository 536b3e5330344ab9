"""Validation plans: `groups`, `time`, `qid`, `cv` and copied rows, turned into folds."""
