"""The numeric value of strings such as "0042", in a column that is read as categorical because they may be codes."""

import re
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastboost.data.matrix import EncodedRows
from fastboost.data.read.strings import parse_number, parse_numbers
from fastboost.data.schema.column import PLAIN
from fastboost.data.schema.schema import Schema
from fastboost.features.base import NextArray, Source, expect

# The strings that Python and the C and ONNX exports all parse to the same number.
PORTABLE_NUMBER = r"\s*[-+]?(\d{1,64}\.?\d{0,64}|\.\d{1,64})([eE][-+]?\d{1,2})?\s*"


@dataclass(frozen=True, eq=False)
class Digits:
    """One feature: a categorical column's strings parsed as numbers, including strings unseen in training."""

    kind: ClassVar[str] = "digits"
    columns: tuple[int, ...]
    parts: tuple[str, ...] = ("number",)

    def sources(self) -> list[Source]:
        """Attribute the feature wholly to its input column."""
        return [Source.equally(self.columns)] * len(self.parts)

    def compute(self, rows: EncodedRows, n_threads: int = 1) -> np.ndarray:
        """Return the parsed numbers as (1, rows) of float32, with NaN where a string is not a number."""
        numbers, _ = parse_numbers(rows.strings[self.columns[0]])
        with np.errstate(over="ignore"):
            return PLAIN.encode(numbers).astype(np.float32)[None]

    def check_portable(self, schema: Schema) -> None:
        """Raise `ValueError` if a training category is a number that the C and ONNX exports cannot parse.

        An example is a number written in non-ASCII digits.
        """
        for label in map(str, schema[self.columns[0]].categories):
            number = parse_number(label)
            if number is not None and number == number and not re.fullmatch(PORTABLE_NUMBER, label, re.ASCII):
                raise ValueError(
                    f"an export cannot read {label!r} in column {schema.name(self.columns[0])!r} as a number: convert "
                    "the column to numbers, or list it in categorical_features"
                )

    def row_step(self) -> None:
        """Return None: features of strings have no compiled single-row kernel."""

    def only(self, kept: np.ndarray) -> Self:
        """Return `self`, as there is only one feature to keep."""
        return self

    def arrays(self) -> list[np.ndarray]:
        """Return no arrays for the model file, as nothing is fitted."""
        return []

    @classmethod
    def load(cls, columns: tuple[int, ...], parts: tuple[str, ...], schema: Schema, next_array: NextArray) -> Self:
        """Rebuild and validate a model file's feature that parses the strings of `columns[0]` as numbers."""
        expect([schema[index].reading for index in columns] == ["digits"] and len(parts) == 1, "digits are misplaced")
        return cls(columns, parts)
