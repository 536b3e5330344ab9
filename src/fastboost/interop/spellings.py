"""A categorical column's `CategoryMatcher` as lookup tables, which the C and ONNX exports share."""

import math
from dataclasses import dataclass

from fastboost.data.read.strings import MISSING_WORDS, TRUTH_WORDS, fold
from fastboost.data.schema.column import UNSEEN, ColumnSpec

MISSING = -2  # in a table, beside category codes and `UNSEEN`
NOT_FOUND = -3  # by one table, so that the next is tried
MAX_FOLDED_LENGTH = 200  # characters; a longer category is matched only exactly


@dataclass(frozen=True)
class Spellings:
    """Tables from a value to its code, `MISSING` or `UNSEEN`. A value that none of them has is `UNSEEN`.

    A string is looked up in `exact`, then without case or outer spaces in `folded`, and then as a number in `parsed`.
    A value that is passed as a number is looked up in `numbers`.
    """

    exact: dict[str, int]  # only the categories that `folded` might not find
    folded: dict[str, int]
    parsed: dict[float, int]
    numbers: dict[float, int]

    @classmethod
    def of(cls, column: ColumnSpec) -> "Spellings":
        """Return the tables of a column that has categories."""
        matcher, folded = column.matcher, {}
        if column.reading == "hashed":
            return cls({}, {}, {}, {float(label): code for code, label in enumerate(column.categories)})
        for text in sorted({*matcher.by_text, *MISSING_WORDS, *TRUTH_WORDS}):
            code = column.code_of(text, exactly=False)
            if len(text) <= MAX_FOLDED_LENGTH and (code != UNSEEN or text in matcher.by_text):
                folded[text] = MISSING if math.isnan(code) else int(code)
        exact: dict[str, int] = {}
        for code, label in enumerate(column.categories):
            if isinstance(label, str):
                is_simple = label.isascii() and label == label.strip()
                if not (is_simple and folded.get(fold(label)) == code):
                    exact[label] = code
            elif isinstance(label, int) and abs(label) > 2**53:  # a double cannot hold it, so it is passed as text
                exact[str(label)] = code
        by_number = {number: codes for number, codes in matcher.by_number.items() if _fits_double(number)}
        parsed = {float(number): codes[0] for number, codes in by_number.items() if len(codes) == 1}
        return cls(exact, folded, parsed, {float(number): codes[-1] for number, codes in by_number.items()})


def _fits_double(number: float) -> bool:
    return not isinstance(number, int) or abs(number) <= 2**53
