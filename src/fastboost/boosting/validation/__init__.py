"""Validation plans: dividing the rows into folds that respect `groups`, `time`, `qid`, `cv` and duplicate rows."""
