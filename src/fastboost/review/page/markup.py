"""HTML in which all text is escaped, unless one of these functions made it."""

import html
import math
from collections.abc import Iterable, Sequence

from fastboost._core.wording import format_number, printable, shortened

MAX_NAME = 120  # characters of a column's name or a category


class Html(str):
    """Markup that is safe to put in the page as it is."""


def tag(name: str, *children: str, **attributes: object) -> Html:
    """Return an element. In an attribute's name, "_" stands for "-", and is dropped from the end of `class_`."""
    pairs = (f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"' for key, value in attributes.items())
    return Html(f"<{name}{''.join(pairs)}>{joined(children)}</{name}>")


def joined(parts: Iterable[str]) -> Html:
    """Return `parts` one after another, with those that are not `Html` escaped."""
    return Html("".join(part if isinstance(part, Html) else html.escape(printable(part)) for part in parts))


def name_of(label: object) -> str:
    """Return a column's name or a category as text of a length that a table can hold."""
    return shortened(label, MAX_NAME)


def quoted(label: object) -> str:
    """Return a class's label as it stands in a sentence."""
    return f"“{name_of(label)}”"


def table(head: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "figures") -> Html:
    """Return a table of the style `kind`: "figures" aligns all but the first column to the right, and "words" none."""
    heading = tag("thead", tag("tr", *(tag("th", cell) for cell in head))) if head else ""
    return tag(
        "table", heading, tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows)), class_=kind
    )


def section(title: str, *parts: str) -> Html:
    """Return a titled section, or nothing if all its `parts` are empty."""
    return tag("section", tag("h2", title), *parts) if any(parts) else Html()


def figure(title: str, content: Html, caption: str = "") -> Html:
    """Return a chart or a table with its title, and a `caption` that says how to read it."""
    return tag("figure", tag("h3", title), content, tag("figcaption", caption) if caption else "")


def side_by_side(*figures: Html) -> Html:
    """Return `figures` in a grid of two columns."""
    return tag("div", *figures, class_="grid") if figures else Html()


def bar(start: float, end: float) -> Html:
    """Return a bar for a table's cell, from `start` to `end`, which are shares of the cell's width."""
    start, end = sorted(min(max(each, 0), 1) if math.isfinite(each) else 0 for each in (start, end))
    return tag("div", tag("div", style=f"margin-left:{99 * start:.1f}%;width:{99 * (end - start):.1f}%"), class_="bar")


def number(value: float, digits: int = 4) -> str:
    """Return `value` for a table, with a dash for what could not be computed."""
    return format_number(value, digits) if math.isfinite(value) else "–"


def count(value: float) -> str:
    """Return a number of rows, or a total weight."""
    return f"{value:,.0f}" if value >= 100 else number(value, 3)


def percent(share: float) -> str:
    """Return `share` as a percentage."""
    if not math.isfinite(share):
        return "–"
    return f"{number(100 * share, 2)}%" if 0 < share < 0.001 else f"{share:.1%}"


def ratio(part: float, whole: float) -> float:
    """Return `part` over `whole`, or NaN if that is 0."""
    return float(part) / float(whole) if whole else math.nan
