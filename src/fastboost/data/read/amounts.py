"""Numbers as people write them: with separators, a unit or a currency, such as "1.200,5", "24977 km" or "$1,200"."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fastboost.data.read.columns import Label
from fastboost.data.read.strings import MAX_LENGTH, parse_number

Mark = Literal["", ".", ","]
DECIMAL_MARKS: tuple[Mark, ...] = (".", ",")

# Any letters may follow a number as its unit. Before it they more often make a code, such as "SKU 4711", so only a
# currency's sign or one of these counts there.
CURRENCY_NAMES = frozenset(
    "AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KES KRW MXN MYR NGN NOK NZD PHP "  # noqa: SIM905
    "PKR PLN RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR Fr. kr kr. RM Rp Rs Rs.".split()
)
POINT_CURRENCIES = ("$", "US$", "USD", "£", "GBP", "¥", "₩", "₹")  # Before a number, these go with a decimal point.

_AMOUNT = re.compile(
    r"""(?P<bracket>\()? (?P<sign>[-−+])? (?P<prefix>[^\d\s(+\-−.,]{1,4}\.??)? \s* (?(sign)|(?P<inner_sign>[-−+])?)
    (?P<digits>(?:(?<![^\W\d])[.,])? [0-9] (?:[0-9.,'’\s]*[0-9])?)
    (?: (?: (?<=[.,][0-9]) | (?<=[.,][0-9]{2}) ) (?P<last_sign>-) )? \s*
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
        sign = match["sign"] or match["inner_sign"]
        is_negative = bool(match["bracket"] or match["last_sign"]) or sign not in ("+", None)
        return cls(match["prefix"] or "", match["suffix"] or "", match["digits"], is_negative)

    @property
    def may_be_code(self) -> bool:
        """Whether the number follows something that is no currency, as in "INV-123"."""
        return bool(self.prefix) and not is_currency(self.prefix)

    def value(self, decimal_mark: str) -> float | None:
        """Return the number if `decimal_mark`, "." or ",", starts its fraction; None if the digits do not fit that."""
        if not (match := _NUMBER_WITH_DECIMAL_MARK[decimal_mark].fullmatch(self.digits)):
            return None
        whole = match["whole"].replace(match["group"], "") if match["group"] else match["whole"]
        number = float(f"{whole or 0}.{match['fraction'] or 0}")
        return -number if self.is_negative else number


def is_currency(text: str) -> bool:
    """Return whether `text` is a currency's sign or code."""
    return text in CURRENCY_NAMES or any(unicodedata.category(character) == "Sc" for character in text)


@dataclass(frozen=True)
class Unit:
    """How a column writes its numbers: the text before and after each, which may be none, and the separators.

    `decimal_mark` is "." or ",", or "" if training had no value that showed which. The other mark, a space or an
    apostrophe may group thousands, and so may the character `thousands`.
    """

    prefix: str
    suffix: str
    decimal_mark: Mark
    thousands: str = ""

    def __str__(self) -> str:
        return f"{self.prefix} {self.suffix}".strip()

    def parse(self, label: Label) -> float | None:
        """Return the number in `label`, or None if it has another unit or its separators leave doubt.

        Among amounts a bare number counts too, unless it reads otherwise by this column's marks than as a plain one.
        """
        if not isinstance(label, str):
            return label
        label = label.replace(self.thousands, " ") if self.thousands else label
        if not (self.prefix or self.suffix):
            return self._parse_bare(label)
        amount, plain = Amount.of(label), parse_number(label)
        if not amount or not any(amount[:2]):
            own = amount.value(self.decimal_mark) if amount and self.decimal_mark else None
            return plain if own is None else own if plain in (None, own) else None
        if amount[:2] != (self.prefix, self.suffix):  # Case matters, since it tells mW from MW.
            return plain
        values = {amount.value(mark) for mark in self.decimal_mark or ".,"} - {None}
        return values.pop() if len(values) == 1 else None

    def _parse_bare(self, label: str) -> float | None:
        is_grouped = ("." if self.decimal_mark == "," else ",") in label
        if not is_grouped and (number := parse_number(label.replace(",", "."))) is not None:
            return number
        amount = Amount.of(label)
        return amount.value(self.decimal_mark or ".") if amount and not any(amount[:2]) else None
