"""Parsing strings as numbers, dates, or amounts with a unit or a currency, such as "24977 km" or "$1,200.50"."""

import datetime as dt
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastboost.data.read.columns import Label, LabelColumn, NumberColumn, RawColumn, read_distinct, read_numbers

MAX_LENGTH = 64  # No longer string is taken for a number or a date.
SPACES = " \t\n\v\f\r\xa0"  # `fold` strips these.
TRUTH_WORDS = {"true": 1, "false": 0}
# pandas reads these words as missing. They are compared after `fold`.
MISSING_WORDS = frozenset({"", "na", "n/a", "nan", "null", "none", "<na>", "#n/a"})
# Programs write these for a missing number or time.
MISSING_MARKERS = frozenset({"NA", "NaN", "nan", "NaT", "None", "NULL", "null", "<NA>", "#N/A"})
_YEAR_AND_MONTH = re.compile(r"(19|20)[0-9][0-9]-[01][0-9]")

# Any letters may follow a number as its unit. Before it they more often make a code, such as "SKU 4711", so only a
# currency's sign or one of these counts there.
CURRENCY_NAMES = frozenset(
    "AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KES KRW MXN MYR NGN NOK NZD PHP "  # noqa: SIM905
    "PKR PLN RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR Fr. kr kr. RM Rp Rs Rs.".split()
)
POINT_CURRENCIES = ("$", "US$", "USD", "£", "GBP", "¥", "₩", "₹")  # Before a number, these go with a decimal point.
# A mark groups thousands if this many values have it, always before three last digits, and other values have none.
MIN_GROUPED_VALUES = 20

_AMOUNT = re.compile(
    r"""(?P<bracket>\()? (?P<sign>[-−+])? (?P<prefix>[^\d\s(+\-−.,]{1,4}\.??)? \s* (?(sign)|(?P<inner_sign>[-−+])?)
    (?P<digits>(?:(?<![^\W\d])[.,])? [0-9] (?:[0-9.,'’\s]*[0-9])?) \s*
    (?P<suffix>[^\d\s.,:;+\-−()/_@#] [^\d\s()]{0,11} [23]? (?:\ [^\d\s()]{1,8})?)? (?(bracket)\))""",
    re.VERBOSE,
)
_NUMBER_WITH_DECIMAL_MARK = {
    mark: re.compile(
        rf"(?P<whole>0?|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other}'’\s])(?:[0-9]{{2,3}}(?P=group))*[0-9]{{3}})"
        rf"(?:[{mark}](?P<fraction>[0-9]+))?"
    )
    for mark, other in (".,", ",.")
}


def fold(text: str) -> str:
    """Return `text` without case or outer spaces. Each character maps to one, so that exports can do the same."""
    text = text.strip(SPACES)
    folded = text.casefold()
    return folded if len(folded) == len(text) else "".join(map(_fold_character, text))


def _fold_character(character: str) -> str:
    return next(each for each in (character.casefold(), character.lower(), character) if len(each) == 1)


def is_blank_label(label: Label | None) -> bool:
    """Return whether a value is missing, or a string of nothing but spaces."""
    return label is None or (isinstance(label, str) and (not label or label.isspace()))


def means_missing(label: Label | None) -> bool:
    """Return whether a value is missing in a column of numbers or times: it is blank, or a marker such as "NA"."""
    return label in MISSING_MARKERS or is_blank_label(label)


def parse_number(label: Label, *, words: bool = False) -> int | float | None:
    """Return `label` as a number, or None if it is not one. With `words`, "true" and "false" in any case are 1 and 0.

    Underscores, which only Python allows, are rejected.
    """
    if not isinstance(label, str):
        return label
    try:
        number = float(label) if len(label) <= MAX_LENGTH and "_" not in label else None
        return int(label) if number and abs(number) >= 2**53 and label.strip().lstrip("+-").isdecimal() else number
    except ValueError:
        return TRUTH_WORDS.get(fold(label)) if words else None


def parse_datetime(label: Label) -> dt.datetime | None:
    """Return an ISO 8601 date or datetime, or None if the value is not one. A year and month is its first day."""
    if not isinstance(label, str):
        return None
    text = label.strip()
    try:
        return dt.datetime.fromisoformat(f"{text}-01" if len(text) == 7 and _YEAR_AND_MONTH.fullmatch(text) else text)
    except ValueError:
        return None


def parse_time_of_day(label: Label) -> dt.time | None:
    """Return an ISO 8601 time of day with its colons, such as "11:00:00", or None if the value is not one."""
    try:
        return dt.time.fromisoformat(label.strip()) if isinstance(label, str) and ":" in label else None
    except ValueError:
        return None


def parse_times(raw: LabelColumn, parse: Callable[[Label], Any] = parse_datetime) -> tuple[RawColumn, list[Label]]:
    """Turn each label into a time by `parse`. Return the column, and the labels that failed and so are missing."""
    parsed, failed = _parse_each(raw, parse)
    return read_distinct(raw.codes, parsed), failed


def parse_numbers(
    raw: LabelColumn, parse: Callable[[Label], float | None] = parse_number
) -> tuple[NumberColumn, list[Label]]:
    """Turn each label into a number by `parse`. Return the column, and the labels that failed and so are missing."""
    parsed, failed = _parse_each(raw, parse)
    numbers = read_numbers([*parsed, None])
    return NumberColumn(numbers.values[raw.codes], np.asarray(numbers.missing)[raw.codes]), failed


def _parse_each(raw: LabelColumn, parse: Callable[[Label], Any]) -> tuple[list[Any], list[Label]]:
    present = [None if means_missing(label) else label for label in raw.values]
    parsed = [None if label is None else parse(label) for label in present]
    return parsed, [label for label, value in zip(present, parsed, strict=True) if label is not None and value is None]


class Amount(NamedTuple):
    """The parts of a string such as "-$1,200.50". `digits` keeps its separators. `prefix` or `suffix` may be ""."""

    prefix: str
    suffix: str
    digits: str
    is_negative: bool

    @classmethod
    def of(cls, label: str) -> "Amount | None":
        """Split `label`, or return None if it is not one number with at most a short word on each side."""
        if len(label) > MAX_LENGTH or not (match := _AMOUNT.fullmatch(label.strip())):
            return None
        is_negative = bool(match["bracket"]) or (match["sign"] or match["inner_sign"] or "+") != "+"
        return cls(match["prefix"] or "", match["suffix"] or "", match["digits"], is_negative)

    @property
    def may_be_code(self) -> bool:
        """Whether the number follows something that is no currency, as in "INV-123"."""
        has_sign = any(unicodedata.category(character) == "Sc" for character in self.prefix)
        return bool(self.prefix) and not has_sign and self.prefix not in CURRENCY_NAMES

    def value(self, decimal_mark: str) -> float | None:
        """Return the number if `decimal_mark`, "." or ",", starts its fraction; None if the digits do not fit that."""
        if not (match := _NUMBER_WITH_DECIMAL_MARK[decimal_mark].fullmatch(self.digits)):
            return None
        whole = match["whole"].replace(match["group"], "") if match["group"] else match["whole"]
        number = float(f"{whole or 0}.{match['fraction'] or 0}")
        return -number if self.is_negative else number


@dataclass(frozen=True)
class Unit:
    """How a column writes its amounts: the text before and after each number, and the decimal mark.

    `decimal_mark` is "." or ",", or "" if training had no value that showed which.
    """

    prefix: str
    suffix: str
    decimal_mark: str

    def __str__(self) -> str:
        return f"{self.prefix} {self.suffix}".strip()

    def parse(self, label: str) -> float | None:
        """Return the number in `label`, or None if it has another unit or its separators leave doubt.

        A bare number counts too, unless it reads otherwise by this column's marks than as a plain number.
        """
        amount, plain = Amount.of(label), parse_number(label)
        if not amount or not any(amount[:2]):
            own = amount.value(self.decimal_mark) if amount and self.decimal_mark else None
            return plain if own is None else own if plain in (None, own) else None
        if amount[:2] != (self.prefix, self.suffix):  # Case matters, since it tells mW from MW.
            return plain
        values = {amount.value(mark) for mark in self.decimal_mark or ".,"} - {None}
        return values.pop() if len(values) == 1 else None


def find_unit(labels: Sequence[str]) -> tuple[Unit | None, bool]:
    """Return the one unit that all the distinct `labels` have, and whether its decimal mark is a guess.

    A guess is made only if both marks give the same order, as where every value is like "1,234 kg". The unit is None if
    the labels are not all amounts in one unit, or their order is in doubt.
    """
    amounts: list[Amount] = []
    for label in labels:
        amount = Amount.of(label)
        if not amount or amount.may_be_code or (amounts and amount[:2] != amounts[0][:2]):
            return None, False
        amounts.append(amount)
    if not amounts or not any(amounts[0][:2]):
        return None, False
    prefix, suffix = amounts[0][:2]
    marks = [mark for mark in ".," if all(amount.value(mark) is not None for amount in amounts)]
    if len(marks) < 2:
        return (Unit(prefix, suffix, marks[0]) if marks else None), False

    # Both marks fit, so a value has at most one, and three digits after it.
    marked = [amount.digits[-4] for amount in amounts if amount.value(".") != amount.value(",")]
    if not marked:
        return Unit(prefix, suffix, "." if prefix in POINT_CURRENCIES else ""), False
    if len(set(marked)) > 1:
        return None, False
    has_unmarked = sum(bool(amount.value(".")) for amount in amounts) > len(marked)
    is_money = prefix in POINT_CURRENCIES and marked[0] == ","
    if is_money or (has_unmarked and len(marked) >= MIN_GROUPED_VALUES):
        return Unit(prefix, suffix, "." if marked[0] == "," else ","), False
    return (None, False) if has_unmarked else (Unit(prefix, suffix, "."), True)
