"""Matching a value to a category, whichever reader typed it: 7, 7.0 and "7" are one, as are True and "true".

The warnings here are about new values that match several categories or none.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.warn import warn
from fastboost.data.read.columns import Label, LabelColumn, object_seconds
from fastboost.data.read.strings import TRUTH_WORDS, fold, parse_datetime, parse_number, parse_time_of_day
from fastboost.data.read.tags import split_tags
from fastboost.warnings import ReadingWarning, UnseenCategoryWarning

if TYPE_CHECKING:
    from fastboost.data.schema.column import ColumnSpec

Key = TypeVar("Key", bound=Hashable)

MIN_NEW_ROWS = 10  # A warning about unseen categories needs this many rows with one in a batch.
MIN_NEW_SHARE = 0.9  # They must also be this fraction of the batch's non-missing rows.


class CategoryMatcher:
    """Finds a value's code among `categories`, which are in the order of their codes.

    The first of these that finds exactly one category decides: the value itself; its text without case or outer spaces;
    the number that it stands for. A number or boolean that fits several, as 7 fits "007" and "7", takes the last.
    """

    def __init__(self, categories: Sequence[Label]) -> None:
        self.categories = categories
        self.codes: dict[Label | None, int] = {category: code for code, category in enumerate(categories)}

    def find_loosely(self, label: Label) -> int | None:
        """Return the code of the category that `label`, which is none itself, stands for; None if there is none."""
        candidates = self.candidates(label)
        return candidates[-1] if len(candidates) == 1 or (candidates and not isinstance(label, str)) else None

    def candidates(self, label: Label) -> Sequence[int]:
        """Return the codes of all categories that `label` may stand for, if it is not a category itself."""
        if isinstance(label, str | bool) and (found := self.by_text.get(fold(str(label)))):
            return found
        if not isinstance(label, str):
            return self._numbered(label) or self._by_time.get(label, ())
        number = parse_number(label, words=True) if self.by_number else None
        if number is None:
            return ()
        # Text loses no digit of a huge integer, so that must match exactly.
        return self.by_number.get(number, ()) if abs(number) > 2**53 else self._numbered(number)

    def has_type_of(self, label: Label) -> bool:
        """Return whether any category is text, if `label` is, or else whether any stands for a number or a time."""
        if isinstance(label, str):
            return self._has_text or parse_number(label, words=True) is not None
        return bool(self.by_number or self._by_time)

    @cached_property
    def by_text(self) -> Mapping[str, list[int]]:
        """The codes of the text and boolean categories, by their text without case or outer spaces."""
        labels = enumerate(self.categories)
        return _grouped((fold(str(label)), code) for code, label in labels if isinstance(label, str | bool))

    @cached_property
    def by_number(self) -> Mapping[float, list[int]]:
        """The codes of the categories that stand for numbers. "true" and "false" serve 1 and 0 if nothing else does."""
        numbers = ((parse_number(label), code) for code, label in enumerate(self.categories))
        words = ((number, code) for word, number in TRUTH_WORDS.items() for code in self.by_text.get(word, ()))
        return _grouped(words) | _grouped((each, code) for each, code in numbers if each is not None and each == each)

    def _numbered(self, number: float) -> Sequence[int]:
        """Return the codes for `number`, or else for numbers that are the same once a float has rounded them."""
        is_exact = isinstance(number, int) and _rounded(number) != number  # No float can have held it.
        return self.by_number.get(number) or (() if is_exact else self._by_rounded.get(_rounded(number), ()))

    @cached_property
    def _by_rounded(self) -> Mapping[float, list[int]]:
        return _grouped((_rounded(number), code) for number, codes in self.by_number.items() for code in codes)

    @cached_property
    def _by_time(self) -> Mapping[float, list[int]]:
        """The codes of the categories that are ISO dates or times of day, by the seconds that they are typed as."""
        moments = (parse_datetime(label) or parse_time_of_day(label) for label in self.categories)
        return _grouped((object_seconds(moment), code) for code, moment in enumerate(moments) if moment)

    @cached_property
    def _has_text(self) -> bool:
        return any(isinstance(label, str) for label in self.categories)


def spelt_as_text(counts: Mapping[Label, int]) -> tuple[Mapping[Label, int], list[Label]]:
    """Merge the numbers and booleans among `counts` into the strings that spell them, if there are any strings.

    `counts` has the rows of each label. pandas leaves such a mix in a long file, whose chunks it types one by one. Also
    return the labels that fit several strings.
    """
    texts = [label for label in counts if isinstance(label, str)]
    if len(texts) in (0, len(counts)):
        return counts, []
    texts.sort()
    matcher, merged = CategoryMatcher(texts), Counter[Label]()
    for label, count in counts.items():
        code = None if isinstance(label, str) else matcher.find_loosely(label)
        merged[str(label) if code is None else texts[code]] += count
    return merged, [label for label in counts if not isinstance(label, str) and len(matcher.candidates(label)) > 1]


def spelling_groups(labels: Iterable[object]) -> list[list[int]]:
    """Return the indices of those distinct `labels` that differ only in case or outer spaces, in groups."""
    groups = _grouped((fold(label), index) for index, label in enumerate(labels) if isinstance(label, str))
    return [indices for text, indices in groups.items() if text and len(indices) > 1]


def _grouped(pairs: Iterable[tuple[Key, int]]) -> dict[Key, list[int]]:
    groups = defaultdict(list)
    for key, code in pairs:
        groups[key].append(code)
    return dict(groups)


def _rounded(number: float) -> float:
    """Return a fraction as a float32 would hold it, and a whole number as a float64 would."""
    if isinstance(number, int) or number % 1 == 0 or math.isinf(number):
        return float(max(min(number, 1e308), -1e308))
    return float(np.float32(number))


def warn_if_ambiguous(column: "ColumnSpec", raw: LabelColumn, title: str) -> None:
    """Warn if the reader of `raw` has lost a difference, as between "007" and "7". `title` names the column."""
    for label in raw.values:
        if type(label) is not str and label is not None and column.is_ambiguous(label):
            *_, other, chosen = (column.categories[code] for code in column.matcher.candidates(label))
            message = (
                f"{title} has the value {label!r}, which in training was either {other!r:.40} or {chosen!r:.40}, and "
                "is taken for the latter: read the column as text, as with dtype=str"
            )
            warn(ReadingWarning(message), private=[f"the value {label!r}"])
            return


def warn_if_unseen(column: "ColumnSpec", raw: LabelColumn, is_unseen: np.ndarray, title: str) -> None:
    """Warn if nearly all rows of `raw` are unseen, unless that is the column's nature, or if all are of another type.

    `is_unseen` has an item for each of `raw.values`, and a last one for missing values. `title` names the column.
    """
    if column.keeps_strings or not column.categories:
        return
    new = np.flatnonzero(is_unseen[raw.codes])
    if not len(new) or (example := raw.values[raw.codes[new[0]]]) is None:
        return
    n_present = np.count_nonzero(np.array([*(each is not None for each in raw.values), False])[raw.codes])
    is_mostly_new = not column.reading and len(new) >= max(MIN_NEW_ROWS, MIN_NEW_SHARE * n_present)
    if is_mostly_new or (len(new) == n_present and column.is_mistyped(example)):
        examples = f"{example!r:.40} where it had {column.categories[0]!r:.40}"
        message = f"in {title}, {len(new):,} of {len(raw.codes):,} rows have a category that training did not"
        message += f": they have {examples}. Check their type and spelling, or fit again"
        warn(UnseenCategoryWarning(message), private=[examples])


def warn_if_no_tags(column: "ColumnSpec", raw: LabelColumn, flags: np.ndarray, title: str) -> None:
    """Warn if nearly all rows of `raw` that have tags have none that training had. `flags` is their encoding."""
    has_tags = np.array([*(bool(split_tags(label)) for label in raw.values), False])[raw.codes]
    if (n_new := np.sum(has_tags & ~flags.any(axis=1))) >= max(MIN_NEW_ROWS, MIN_NEW_SHARE * has_tags.sum()):
        problem = f"in {title}, {n_new:,} rows have none of the {column.width:,} tags of training"
        warn(UnseenCategoryWarning(f"{problem}: pass lists, or join the tags by '|'"))
