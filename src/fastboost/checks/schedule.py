"""Which checks a fit runs, and when."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from fastboost._core.warn import warn
from fastboost.checks.eval_sets import check_eval_sets
from fastboost.checks.evidence import Outcome, Setup
from fastboost.checks.independence import check_independence
from fastboost.checks.leakage import check_leakage
from fastboost.checks.metric import check_metric_direction
from fastboost.checks.penalties import check_penalties
from fastboost.checks.row_numbers import check_row_numbers
from fastboost.checks.skill import check_skill
from fastboost.checks.wild_targets import check_wild_targets
from fastboost.warnings import FastBoostWarning

Evidence = TypeVar("Evidence", Setup, Outcome)
Check = Callable[[Evidence], Iterable[FastBoostWarning]]

BEFORE_TRAINING: Sequence[Check[Setup]] = (check_wild_targets, check_penalties, check_eval_sets, check_independence)
AFTER_TRAINING: Sequence[Check[Outcome]] = (check_metric_direction, check_row_numbers, check_leakage, check_skill)


def run_checks(checks: Sequence[Check[Evidence]], evidence: Evidence) -> None:
    """Run each of `checks` on `evidence`, and issue the warnings that they yield."""
    for check in checks:
        for finding in check(evidence):
            warn(finding)
