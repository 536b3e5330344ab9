"""Finding how a column of strings spells its numbers or times.

Every value is tried against a short list of spellings. If one fits, the column is read by it. If several fit and give
other values, the rest of the table may settle it, and otherwise it is an error.
"""

import datetime as dt
import heapq
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from fastboost.data.read.amounts import DECIMAL_MARKS, POINT_CURRENCIES, Amount, Mark, Unit, is_currency
from fastboost.data.read.columns import Label, UnreadableColumn
from fastboost.data.read.dates import Order, TimeStyle
from fastboost.data.read.strings import is_gap, parse_number

Counts = Mapping[Label, int]  # This has the number of rows with each distinct value.
Spelling = Unit | TimeStyle
Parser = Callable[[Label], Any]

MAX_CHOICES = 5  # So few values, such as "2", "3" and "5more", lose nothing by being categories.
MAX_STRAY_ROWS, MAX_STRAY_VALUES = 0.01, 0.1  # Up to these shares of a column may be typing errors and the like.
UNIT_SAMPLE = 50  # A column's unit is the commonest among so many of its values.
MIN_GROUPED_VALUES = 20

# The command puts its own options in the place of these.
CONVERT_NUMBERS = "convert it, as with read_csv's decimal and thousands"
CONVERT_DATES = "convert it with pandas.to_datetime and its format"

_DIGIT = re.compile(r"\d")
_SEASON = re.compile(r"([0-9]{4})[-/]([0-9]{2})")


@dataclass(frozen=True)
class Notation:
    """What is known of how a whole table is written, because the user said so or some of its columns show it.

    `missing` has further markers of missing numbers and times. The other fields are as in `Unit` and `TimeStyle`.
    """

    decimal: Mark = ""
    thousands: str = ""
    order: Order = ""
    date_formats: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    is_of_file: bool = False  # The table was all text, so this also holds for columns that did not show it.
    cast_decimal: Mark = ""  # Columns that are numbers already were text with this decimal mark.
    target_decimal: Mark = ""  # The target showed this decimal mark by itself.

    def shown_by(self, columns: Iterable["Spellings"], targets: Sequence["Spellings"] = ()) -> "Notation":
        """Return this notation, completed by what all agree on of the columns and targets that one spelling fits."""
        sure = [each.fitting[0] for each in (*columns, *targets) if len(each.fitting) == 1]
        marks = {self.cast_decimal, *(each.decimal_mark for each in sure if isinstance(each, Unit))} - {""}
        own = [each.fitting[0] for each in targets[:1] if len(each.fitting) == 1]
        orders: set[Order] = {each.order for each in sure if isinstance(each, TimeStyle) and len(each.order) == 3}
        return replace(
            self,
            decimal=self.decimal or (marks.pop() if len(marks) == 1 else ""),
            order=self.order or (orders.pop() if len(orders) == 1 else ""),
            cast_decimal="",
            target_decimal=own[0].decimal_mark if own and isinstance(own[0], Unit) else "",
        )

    def for_target(self) -> "Notation":
        """Return the notation by which a later target is read as that of training was."""
        return replace(self, decimal=self.target_decimal or self.decimal)

    def prefers(self, spelling: Spelling) -> bool:
        """Return whether `spelling` has this notation's decimal mark, or its order of day and month."""
        return spelling.decimal_mark == self.decimal if isinstance(spelling, Unit) else spelling.order == self.order


@dataclass(frozen=True)
class Spellings:
    """The spellings that fit all of a column's values, apart from the `markers` of missing ones and a few `strays`.

    `doubt` is an error's text, if several fit and give other values, or if each fits only some. `fallback` is then the
    one to take if nothing else decides. `n_values` is the number of distinct values.
    """

    fitting: Sequence[Spelling] = ()
    markers: tuple[str, ...] = ()
    strays: Sequence[Label] = ()
    doubt: str = ""
    fallback: Spelling | None = None
    n_values: int = 0

    def settle(self, notation: Notation, title: str, *, may_be_categories: bool = True) -> Spelling | None:
        """Return the column's spelling in a table of that `notation`, if it has one. Raise ValueError for a doubt."""
        if chosen := next(filter(notation.prefers, self.fitting), self.fallback):
            return chosen
        if not self.doubt:
            first = next(iter(self.fitting), None)
            if isinstance(first, Unit) and self.fitting[1:] and str(first) and first.prefix not in POINT_CURRENCIES:
                return replace(first, decimal_mark="")
            return first
        if may_be_categories and self.n_values <= MAX_CHOICES:
            return None
        raise UnreadableColumn(f"{title} {self.doubt}{'; or list it in categorical_features' * may_be_categories}")


def find_spellings(counts: Counts, stated: Notation) -> Spellings:
    """Return the spellings of numbers, or else of dates or of durations, that fit the values in `counts`."""
    if not counts:
        return Spellings()
    if style := _iso_style(counts, stated):
        return Spellings([style], stated.missing, n_values=len(counts))
    values = {label: n for label, n in counts.items() if not is_gap(label) and str(label).strip() not in stated.missing}
    words = (label for label in values if isinstance(label, str) and not _DIGIT.search(label))
    first, second = next(words := (word for word in words if parse_number(word) is None), None), next(words, None)
    markers, lone = stated.missing, list[Label]()
    if first is not None and second is None and len(values) > MAX_CHOICES + 1:
        # One word among many numbers loses nothing as a missing value. The model must not hold a single row's.
        markers, lone = ((*markers, first.strip()), []) if values.pop(first) > 1 else (markers, [first])
    for family in _families(values, stated) if values else ():
        parsers = {spelling: cache(parse) for spelling, parse in family.items()}
        if (strays := _find_strays(values, list(parsers.values()))) is not None:
            labels = sorted(values.keys() - strays, key=str)
            return replace(_choose(labels, parsers, stated), markers=markers, strays=[*lone, *strays])
    return Spellings()


def _iso_style(values: Counts, stated: Notation) -> Spelling | None:
    """Return the style of a column in which every value is a whole ISO 8601 date or time, as most such columns are."""
    try:
        moments = list(map(dt.datetime.fromisoformat, values))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    has_dashes = all(str(label)[4:8:3] == "--" for label in values)
    return TimeStyle().with_century_of(moments) if has_dashes and not stated.date_formats else None


def _families(values: Counts, stated: Notation) -> Iterator[dict[Spelling, Parser]]:
    """Yield the groups of spellings that compete for a column, each with the test that a value must pass."""
    if stated.date_formats:
        style = TimeStyle(stated.order, formats=stated.date_formats)
        yield {style: style.parse_by_format}
    yield {unit: unit.parse for unit in (Unit("", "", mark, stated.thousands) for mark in DECIMAL_MARKS)}
    if not _are_seasons(values):
        others = itertools.islice(itertools.filterfalse(TimeStyle().parse, values), UNIT_SAMPLE)
        ordered = _styles("dmy", "mdy", "ymd")
        yield ordered if any(parse(label) for label in others for parse in ordered.values()) else _styles("")
    yield _styles("hm")
    yield _styles("ms")
    sample = heapq.nsmallest(UNIT_SAMPLE, map(str, values), key=lambda text: zlib.crc32(ascii(text).encode()))
    units = Counter(each[:2] for each in map(Amount.of, sample) if each and any(each[:2]) and not each.may_be_code)
    for (prefix, suffix), _ in units.most_common(1):
        yield {unit: partial(_parse_amount, unit) for unit in (Unit(prefix, suffix, mark) for mark in DECIMAL_MARKS)}


def _styles(*orders: Order) -> dict[Spelling, Parser]:
    return {style: style.parse for style in map(TimeStyle, orders)}


def _are_seasons(values: Counts) -> bool:
    """Return whether the values are such as "2009-10" and "2010-11", which are no months."""
    matches = (_SEASON.fullmatch(str(label)) for label in values)
    return len(values) > 1 and all(match and (int(match[1]) + 1) % 100 == int(match[2]) for match in matches)


def _parse_amount(unit: Unit, label: Label) -> float | None:
    """Do as `unit.parse`, but take a bare number only if it is 0 or money. Beside "10k", a 500 is in another unit."""
    number, amount = unit.parse(label), Amount.of(str(label))
    return number if not number or (amount and any(amount[:2])) or is_currency(str(unit)) else None


def _find_strays(values: Counts, parsers: Sequence[Parser]) -> list[Label] | None:
    """Return the values that none of `parsers` reads; None if they are more than a few, or none is a finite value."""
    strays, n_rows_left = [], MAX_STRAY_ROWS * sum(values.values())
    first, *others = parsers
    for label, count in values.items():
        if first(label) is None and all(parse(label) is None for parse in others):
            strays.append(label)
            if (n_rows_left := n_rows_left - count) < 0 or len(strays) > MAX_STRAY_VALUES * len(values):
                return None
    return sorted(strays, key=str) if any(_DIGIT.search(str(label)) for label in values) else None


def _choose(labels: Sequence[Label], parsers: Mapping[Spelling, Parser], stated: Notation) -> Spellings:
    """Return which of the spellings in `parsers` fit all `labels`, each of which at least one of them reads."""
    misfits = {each: next((x for x in labels if parse(x) is None), None) for each, parse in parsers.items()}
    fitting = [each for each in parsers if misfits[each] is None]
    is_number = isinstance(next(iter(parsers)), Unit)
    what, cure = ("decimal marks", CONVERT_NUMBERS) if is_number else ("orders of day and month", CONVERT_DATES)
    if not fitting:
        one, other, *_ = (f"{label!r:.40}" for label in misfits.values())
        return Spellings(doubt=f"mixes two {what}, as in {one} and {other}: write it in one way", n_values=len(labels))
    if len(fitting) > 1 and fitting[-1] == TimeStyle("ymd") and not _may_start_with_year(labels, parsers[fitting[-1]]):
        fitting.pop()
    disputed = (label for label in labels if len({parsers[each](label) for each in fitting}) > 1)
    fallback, doubt = None, ""
    if fitting[1:] and (example := next(disputed, None)) is not None:
        one, other, *_ = dict.fromkeys(_show(parsers[each](example)) for each in fitting)
        doubt = f"has values such as {example!r}, which may be {one} or {other}: {cure}"
        if preferred := list(filter(stated.prefers, fitting)):
            fitting, doubt = preferred, ""
        elif isinstance(point := fitting[0], Unit):
            marked = list(map(str, [example, *disputed]))
            if mark := _shown_decimal_mark(marked, sum(bool(parsers[point](x)) for x in labels) - len(marked), point):
                fitting, doubt = [replace(point, decimal_mark=mark)], ""
            elif not any("," in label for label in marked):
                fallback = point
    if not is_number:
        fitting = [each.with_century_of(map(parsers[each], labels)) for each in fitting if isinstance(each, TimeStyle)]
    return Spellings(fitting, doubt=doubt, fallback=fallback, n_values=len(labels))


def _may_start_with_year(labels: Sequence[Label], parse: Parser) -> bool:
    """Return whether dates such as "18/12/31" may have the year first: they would have fewer years than days.

    Monthly dates all have the first day.
    """
    dates = list(map(parse, labels))
    days = {each.day for each in dates}
    return len({each.year for each in dates}) < len(days) or days == {1}


def _shown_decimal_mark(marked: Sequence[str], n_unmarked: int, unit: Unit) -> Mark:
    """Return the decimal mark of a column whose `marked` values are all like "1,234", or "" if it does not show one.

    The mark groups thousands if other nonzero values have none. A program that drops the zeros of 12.000 would also
    drop that of 1.230, and would leave some of many values with fewer than three decimals.
    """
    digits = [amount.digits for amount in map(Amount.of, marked) if amount]
    marks = {each[-4:-3] for each in digits}
    if marks == {","} and unit.prefix in POINT_CURRENCIES:
        return "."
    has_unmarked = n_unmarked >= (1 if str(unit) or marks == {","} else 3)  # Plain decimals may have a code or two.
    is_grouped = has_unmarked and (len(digits) >= MIN_GROUPED_VALUES or any(each[-1] == "0" for each in digits))
    return "" if len(marks) != 1 or not is_grouped else "." if marks == {","} else ","


def _show(value: Any) -> str:
    return f"{value:%Y-%m-%d}" if isinstance(value, dt.datetime) else f"{value:.15g}"


def other_spellings(spelling: Spelling | None) -> list[Spelling]:
    """Return the spellings that could be mistaken for this one, because some values fit both."""
    if isinstance(spelling, Unit):
        return [] if str(spelling) else [replace(spelling, decimal_mark=mark) for mark in DECIMAL_MARKS]
    return list(_styles("dmy", "mdy")) if spelling else []
