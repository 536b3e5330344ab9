"""Check whether a model relies on a row-number column, which leaks the target if the file was sorted by it."""

import re
from collections.abc import Iterator

from fastboost.checks.evidence import Outcome
from fastboost.data.groups import find_serials
from fastboost.warnings import RowNumberWarning

MIN_ROWS = 200  # smaller tables are not checked
MIN_GAIN_SHARE = 1 / 3  # of the model's total gain, that the column must exceed
# Column names that suggest a row number. The values alone cannot tell a row number from a day number, so the name must
# match too. A match can only cause a warning, and never changes the model.
_NAMES = re.compile(
    r"(?i:|unnamed: \d+|column0+|index|level_0|__index_level_0__|row[ _.]?(n[a-z]*|id)?|(.*[ _.])?id)|.*[a-z]I[dD]"
)


def check_row_numbers(outcome: Outcome) -> Iterator[RowNumberWarning]:
    """Warn if a column that numbers the rows has a large share of the model's gain, unless the fit was given `time`."""
    data, gains = outcome.data, outcome.gain_shares
    schema, layout = data.schema, data.target.rows.layout
    named = [index for index, name in enumerate(schema.names or ()) if _NAMES.fullmatch(name)]
    if not named or data.time is not None or layout.n_global_rows < MIN_ROWS:
        return
    index = max(named, key=gains.__getitem__)
    if gains[index] > MIN_GAIN_SHARE and index in find_serials(data.matrix, layout, schema):
        yield RowNumberWarning(
            f"column {schema.name(index)!r} seems to number the rows, and has {gains[index]:.0%} of the "
            "model's gain. If the file was sorted, that gives the target away, and no score will hold for new rows: "
            "drop the column"
        )
