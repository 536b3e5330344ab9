"""Warnings about a column of strings that is read as categories, but may mean something else."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from fastboost._core.warn import warn
from fastboost._kernels.runtime.constants import MAX_SET_SIZE
from fastboost.data.read.columns import Label
from fastboost.data.read.strings import MAX_LENGTH, Amount, fold, parse_datetime, parse_number
from fastboost.warnings import ReadingWarning

MAX_SAMPLE = 1000  # distinct values that are looked at
MIN_SHARE = 0.9  # of the rows, or of the distinct values, that must be mostly digits
MAX_CHOICES = 5  # so few values are plain choices, such as "2", "3" and "5more", unless they move on with time
MIN_SPARSENESS = 100  # the largest number over the count of numbers, above which they are no running ids
MAX_WORDS = 30  # distinct runs of letters: enough for months, weekdays and units, and too few for names or hashes

_FIELD = re.compile(r"\d+|[^\W\d_]+")  # a run of digits or of letters
_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")
_SERIAL = re.compile(r"(?<![\d.,:])(?!(19|20)\d\d(?!\d))\d{4,}(?![\d.,:])|\d{3}-\d{3}")  # a long run that is no year
_TIME_OF_DAY = re.compile(r"\d:\d\d")
_VECTOR = re.compile(r"[\[({]\s*(?:[-+]?\d++\.?\d*+(?:[eE][-+]?\d++)?[,\s]++){3}")  # how four or more numbers start
_CODE = re.compile(
    r"""[^\W\d_]+ [-_ ]? \d .*  # letters first, as in a postcode or a part number
    | \d+ (\.\d+){3} (/\d+)?  # an IP address
    | \d+ \. (\d+\.\d | \d\.\d+)  # a version: a date has two digits there
    | .* \.[a-z]{2,4}  # a file
    | (\d+[- ])* \d{3} ([- ]\d+)* | \d+ (\ \d+){4,}  # groups of digits that are too long, or too many, for a date
    """,
    re.VERBOSE,
)


def warn_if_mostly_digits(labels: Sequence[str], counts: Mapping[Label, int], title: str) -> bool:
    """Warn, and return True, if a column that was not read as numbers or times is mostly digits, and no clear id.

    `labels` are its distinct values in order, `counts` their rows, and `title` names it. No spelling is presumed: a
    value is mostly digits if at least half of its runs of digits and letters are digits.
    """
    sample = labels[:: 1 + len(labels) // MAX_SAMPLE]
    fields = {label: _FIELD.findall(label) for label in sample if len(label) <= MAX_LENGTH}
    numeric = [label for label, runs in fields.items() if runs and 2 * sum(map(str.isdigit, runs)) >= len(runs)]
    words = {run for label in numeric for run in fields[label] if not run.isdigit()}
    if len(labels) <= MAX_SET_SIZE:  # the trees learn each of a few values, such as "18-25", as well as a number
        numeric = [label for label in numeric if _is_measurement(label) or _is_number(label)]
        numeric = numeric if 2 * sum(map(_is_measurement, numeric)) >= len(numeric) else []
    if len(labels) <= MAX_CHOICES and not any(_YEAR.search(label) or _has_unit_and_mark(label) for label in numeric):
        return False
    is_lettered = len(words) > 3 and all(len(word) == 1 for word in words)  # as seats are
    if len(numeric) < 2 or len(words) > MAX_WORDS or is_lettered:
        return False
    if 2 * sum(map(_is_id, numeric)) >= len(numeric) and not _are_amounts(numeric):
        return False
    by_rows = sum(counts[label] for label in numeric) / sum(counts[label] for label in sample)
    if max(by_rows, len(numeric) / len(sample)) < MIN_SHARE:
        return False

    if 2 * sum(map(_is_number, numeric)) >= len(numeric) or _are_amounts(numeric):
        what, cure = "numbers", "pandas.to_numeric, or read_csv's na_values, decimal and thousands"
    else:
        what, cure = "times or measurements", "pandas.to_datetime and its format, or split it into numbers"
    odd = next((label for label in labels if parse_number(label) is None and not parse_datetime(label)), labels[0])
    warn(
        ReadingWarning(
            f"{title} looks like {what}, but is read as categories because of values such as {odd[:MAX_LENGTH]!r}: "
            f"convert it with {cure}; or list it in categorical_features"
        )
    )
    return True


def warn_if_vectors(labels: Sequence[str], title: str) -> bool:
    """Warn, and return True, if the distinct `labels` are many, and are lists of numbers that were written as text."""
    if len(labels) <= MAX_SET_SIZE or sum(map(bool, map(_VECTOR.match, labels))) < MIN_SHARE * len(labels):
        return False
    warn(
        ReadingWarning(
            f"{title} looks like vectors, but holds text such as {labels[0]!r:.40}, whose numbers are not read: parse "
            "it into lists, or on Dask set dataframe.convert-string to False; or list it in categorical_features"
        )
    )
    return True


def warn_if_spelt_twice(labels: Iterable[object], title: str, what: str) -> None:
    """Warn if two of the distinct `labels` differ only in case or outer spaces. `what` is "categories" or "classes"."""
    firsts: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str) and (first := firsts.setdefault(fold(label), label)) != label:
            warn(
                ReadingWarning(
                    f"{title} has the {what} {first!r:.40} and {label!r:.40}, which differ only in case or spaces, "
                    "and are kept apart: if they mean the same, strip them and put them in one case"
                )
            )
            return


def _is_number(label: str) -> bool:
    """Return whether `label` is a number in any notation, with or without a unit."""
    amount = Amount.of(label)
    is_amount = amount and not amount.may_be_code and any(amount.value(mark) is not None for mark in ".,")
    return bool(is_amount) or parse_number(label) is not None


def _is_measurement(label: str) -> bool:
    """Return whether `label` is a plain number, or has a year, a time of day, three numbers or a decimal mark."""
    if parse_number(label) is not None or _YEAR.search(label) or re.search(r"\d:\d\d|\d([-/.])\d\d?\1\d", label):
        return True
    amount = Amount.of(label)
    return bool(amount and not amount.may_be_code and (amount.prefix or not amount.digits.isdigit()))


def _has_unit_and_mark(label: str) -> bool:
    """Return whether `label` is like "1,234 kg"."""
    amount = Amount.of(label)
    return bool(amount and any(amount[:2]) and not amount.digits.isdigit())


def _is_id(label: str) -> bool:
    """Return whether `label` is a code such as "shop 12", or has a serial number such as "2019-000123"."""
    if _is_number(label) or _TIME_OF_DAY.search(label):
        return False
    return bool(_SERIAL.search(label) or (_CODE.fullmatch(label) and not _YEAR.search(label)))


def _are_amounts(labels: Sequence[str]) -> bool:
    """Return whether `labels`, such as "Ksh 250890", are amounts in a currency that has no known sign, and not codes.

    The numbers in codes have one width, or else run through most of their range.
    """
    amounts = [Amount.of(label) for label in labels if not re.match(r"[^\W\d]+[-_]?\d", label)]
    digits = [amount.digits for amount in amounts if amount and amount.digits.isdigit()]
    if len(digits) < MIN_SHARE * len(labels):
        return False
    widths = Counter(map(len, digits))
    return max(widths.values()) < MIN_SHARE * len(digits) and max(map(int, digits)) > MIN_SPARSENESS * len(digits)
