"""A readable summary of a model."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboost.data.schema.column import READINGS
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord

MAX_ROWS = 30  # in one table
CONSTRAINTS = ("monotone_constraints", "interaction_constraints")
Section = tuple[str, list[list[str]]]


class Description(str):
    """Text, which a notebook shows as tables."""

    sections: Sequence[Section] = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        def row(cells: list[str]) -> str:
            return "<tr>" + "".join(f'<td style="text-align:left">{html.escape(cell)}</td>' for cell in cells) + "</tr>"

        tables = (f"<h4>{title}</h4><table>{''.join(map(row, rows))}</table>" for title, rows in self.sections)
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(tables)}</div>'


def describe(data: ModelData) -> Description:
    """Return the model's size, origin, settings and columns."""
    sections = [("Model", _overview(data)), ("Settings", _settings(data.record)), ("Columns", _columns(data))]
    sections = [(title, [list(map(_printable, row)) for row in rows]) for title, rows in sections if rows]
    lines = []
    for title, rows in sections:
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines += [title, *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), ""]
    description = Description("\n".join(lines).rstrip())
    description.sections = sections
    return description


def _overview(data: ModelData) -> list[list[str]]:
    forest, record = data.forest, data.record
    facts: dict[str, object] = {
        "source": record.source,
        "loss": record.loss,
        "effort": record.effort,
        "rows": record.n_rows,
    }
    facts |= {"link": data.link.name, "classes": None if data.classes is None else _some(data.classes.tolist())}
    facts |= {
        "trees": len(forest),
        "leaves": (len(forest.nodes) + len(forest)) // 2,
        "depth": int(forest.depths.max(initial=0)),
    }
    facts["offset"] = "used in the fit: pass one to predict" if record.offset else None
    facts |= {name: f"{getattr(record, name)!s:.200}" for name in CONSTRAINTS if getattr(record, name)}
    facts["derived"] = _some(data.feature_names[data.schema.n_columns :]) if data.derived else None
    if record.validation:
        facts[f"validation {record.validation.metric}"] = record.validation.score
        facts["validated on"] = record.validation.method or None
    elif not record.source:
        facts["validated on"] = "nothing"
    return [[name, _text(value)] for name, value in facts.items() if value is not None]


def _settings(record: TrainingRecord) -> list[list[str]]:
    sequences = record.sequences[:8]
    return [[name, *(_text(each.get(name)) for each in sequences)] for name in (sequences[0] if sequences else ())]


def _columns(data: ModelData) -> list[list[str]]:
    gains, schema = data.importances("gain"), data.schema
    rows = [["name", "share of gain", "read as"]]
    order = np.argsort(-gains, kind="stable").tolist()
    shown = order[:MAX_ROWS] + [
        index for index in order[MAX_ROWS:] if schema[index].reading in ("id", "text", "parsed")
    ]
    for index in shown:
        rows.append([schema.name(index), f"{gains[index] / (gains.sum() or 1):.1%}", _reading(data, index)])
    return rows + [[f"and {schema.n_columns - len(shown):,} more", "", ""]] * (schema.n_columns > len(shown))


def _reading(data: ModelData, index: int) -> str:
    column = data.schema[index]
    if column.reading == "id":
        return f"id: {READINGS['id']}"
    if words := data.record.telling_words.get(data.schema.name(index)):
        return f"text; telling words: {', '.join(word[:30] for word in words)}"
    if column.reading == "text":
        return "text, used only as categories: set derive_features=True to use its words"
    kind = " ".join(filter(None, ["ordered category" if column.kind == "ordinal" else column.kind, column.zone]))
    kind += f" ({READINGS[column.reading]})" if column.reading else ""
    return f"{kind}: {_some(column.categories)}" if column.has_categories else kind


def _some(items: Sequence[Any]) -> str:
    shown = items if len(items) <= 5 else items[:4]
    return ", ".join(f"{item!s:.30}" for item in shown) + f" and {len(items) - 4:,} more" * (len(items) > 5)


def _text(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]
