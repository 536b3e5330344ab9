"""What the C and ONNX exports share: a column's `CategoryMatcher` as lookup tables, and what neither can express."""

import math
import re
from dataclasses import dataclass

from fastboost.data.read.strings import MISSING_WORDS, TRUTH_WORDS, fold, parse_number
from fastboost.data.schema.column import UNSEEN, ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.model.model_data import ModelData

MISSING = -2  # A table may hold this beside category codes and `UNSEEN`.
NOT_FOUND = -3  # A table that lacks a value gives this, so that the next is tried. The exported C has it too.
# Python and both exports parse these strings to the same number.
PORTABLE_NUMBER = r"\s*[-+]?(\d{1,64}\.?\d{0,64}|\.\d{1,64})([eE][-+]?\d{1,2})?\s*"
MAX_FOLDED_LENGTH = 200  # A category of more characters is matched only exactly.


@dataclass(frozen=True)
class Spellings:
    """Tables from a value to its code, `MISSING` or `UNSEEN`. A value that none of them has is `UNSEEN`.

    A string is looked up in `exact`, then without case or outer spaces in `folded`, and then as a number in `parsed`.
    A value that is passed as a number is looked up in `numbers`.
    """

    exact: dict[str, int]  # It has only the categories that `folded` might not find.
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
            elif isinstance(label, int) and abs(label) > 2**53:  # A double cannot hold it, so it comes as text.
                exact[str(label)] = code
        by_number = {n: codes for n, codes in matcher.by_number.items() if not isinstance(n, int) or abs(n) <= 2**53}
        parsed = {float(number): codes[0] for number, codes in by_number.items() if len(codes) == 1}
        return cls(exact, folded, parsed, {float(number): codes[-1] for number, codes in by_number.items()})


def check_exportable(data: ModelData, export: str) -> None:
    """Raise ValueError if the model needs an offset or vectors, since the `export` takes one value for each column."""
    schema = data.schema
    if data.record.offset:
        raise ValueError(
            f"the model was fitted with an offset, which {export} cannot take: export model.with_offset(value), "
            "with 0 if you will add each row's own to the raw score"
        )
    if schema.vector_columns:
        what = "tags" if schema[index := schema.vector_columns[0]].tags else "vectors"
        raise ValueError(
            f"column {schema.name(index)!r} holds {what}, which {export} cannot take: fit with a column for each item"
        )


def check_digits(schema: Schema, index: int) -> None:
    """Raise `ValueError` if a category is a number that the exports cannot parse, such as one in non-ASCII digits."""
    for label in map(str, schema[index].categories):
        number = parse_number(label)
        if number is not None and number == number and not re.fullmatch(PORTABLE_NUMBER, label, re.ASCII):
            raise ValueError(
                f"an export cannot read {label!r} in column {schema.name(index)!r} as a number: convert "
                "the column to numbers, or list it in categorical_features"
            )
