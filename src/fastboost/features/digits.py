"""The value of a number that is held as text and read as a category, since it may be a code."""

import re
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastboost.data.encoded import EncodedRows
from fastboost.data.read.strings import parse_column, parse_number
from fastboost.data.schema.column import PLAIN
from fastboost.data.schema.schema import Schema
from fastboost.features.base import NextArray, Source, expect

# What Python, C and ONNX all read as the same number.
PORTABLE_NUMBER = r"\s*[-+]?(\d{1,64}\.?\d{0,64}|\.\d{1,64})([eE][-+]?\d{1,2})?\s*"


@dataclass(frozen=True, eq=False)
class Digits:
    """A column's strings as numbers, also those that training did not see."""

    kind: ClassVar[str] = "digits"
    columns: tuple[int, ...]
    parts: tuple[str, ...] = ("number",)

    def sources(self) -> list[Source]:
        """Return equal shares of its columns, for each part."""
        return [Source.equally(self.columns)] * len(self.parts)

    def compute(self, rows: EncodedRows) -> np.ndarray:
        """Return (1, rows) of float32, with NaN for what is not a number."""
        numbers, _ = parse_column(rows.strings[self.columns[0]], "number")
        with np.errstate(over="ignore"):
            return PLAIN.encode(numbers).astype(np.float32)[None]

    def check_portable(self, schema: Schema) -> None:
        """Refuse an export if training read numbers that it would not, such as those in other scripts' digits."""
        for label in map(str, schema[self.columns[0]].categories):
            number = parse_number(label)
            if number is not None and number == number and not re.fullmatch(PORTABLE_NUMBER, label, re.ASCII):
                raise ValueError(
                    f"an export cannot read {label!r} in column {schema.name(self.columns[0])!r} as a number: convert "
                    "the column to numbers, or list it in categorical_features"
                )

    def row_step(self) -> None:
        """Return no kernel, since it reads strings."""

    def only(self, kept: np.ndarray) -> Self:
        """Return it whole, as it has one part."""
        return self

    def arrays(self) -> list[np.ndarray]:
        """Return none."""
        return []

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Read it from a model file."""
        expect([schema[index].reading for index in columns] == ["digits"] and len(parts) == 1, "digits are misplaced")
        return cls(columns, parts)
