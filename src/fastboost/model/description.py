"""The summary of a model that `describe()` returns."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboost._core.wording import printable, shortened
from fastboost.data.schema.column import Reading
from fastboost.links import OrdinalLink
from fastboost.model.forest import Forest
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord

MAX_ROWS = 30  # The "Columns" table lists this many by gain, and also any other id, text or parsed column.
READINGS: dict[Reading, str] = {
    "parsed": "from text",
    "digits": "may be numbers",
    "id": "nearly all unique, so ignored but for missing and common values",
    "unique": "mostly unique",
    "positions": "or a pandas category's position",
    "hashed": "known by their hashes",
}
CONSTRAINTS = ("monotone_constraints", "interaction_constraints")
Section = tuple[str, list[list[str]]]  # A section has a title, and the rows of its table.


class Description(str):
    """A plain-text summary that a notebook displays as HTML tables."""

    sections: Sequence[Section] = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        def row(cells: list[str]) -> str:
            return "<tr>" + "".join(f'<td style="text-align:left">{html.escape(cell)}</td>' for cell in cells) + "</tr>"

        tables = (f"<h4>{title}</h4><table>{''.join(map(row, rows))}</table>" for title, rows in self.sections)
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(tables)}</div>'


def describe(data: ModelData) -> Description:
    """Return a summary of the model in tables: its size and origin, warnings, members, settings and columns."""
    sections = [
        ("Model", _overview(data)),
        ("Warnings of the fit", [[finding] for finding in data.record.findings]),
        ("Members", _members(data.record)),
        ("Settings", _settings(data.record)),
        ("Columns", _columns(data)),
    ]
    sections = [(title, [list(map(printable, row)) for row in rows]) for title, rows in sections if rows]
    lines = []
    for title, rows in sections:
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines += [title, *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), ""]
    description = Description("\n".join(lines).rstrip())
    description.sections = sections
    return description


def _overview(data: ModelData) -> list[list[str]]:
    forest, record, link = Forest.concatenate(data.forests), data.record, data.link
    parameters = [f"{name} {value:.5g}" for name, value in (record.loss_parameters or {}).items()]
    cutpoints = [f"{each / link.scale:.3g}" for each in link.cuts] if isinstance(link, OrdinalLink) else []
    facts: dict[str, object] = {
        "source": record.source,
        "loss": ", ".join([record.loss, *parameters]),
        "effort": record.effort,
        "rows": record.n_rows,
        "link": link.name,
        "classes": None if data.classes is None else _short_list(data.classes.tolist()),
        "threshold": link.threshold,
        "class_weight": _class_weights(data),
        "cutpoints of the raw score": shortened(", ".join(cutpoints), 200) or None,
        "trees": len(forest),
        "leaves": (len(forest.nodes) + len(forest)) // 2,
        "depth": int(forest.depths.max(initial=0)),
    }
    facts["offset"] = "used in the fit: pass one to predict" if record.offset else None
    facts |= {name: shortened(getattr(record, name), 200) for name in CONSTRAINTS if getattr(record, name)}
    facts["derived"] = _short_list(data.feature_names[data.schema.n_columns :]) if data.derived else None
    facts["ignored as a row number"] = _short_list(record.row_numbers) if record.row_numbers else None
    facts["left out as unusual"] = f"{record.n_unusual_rows:,} rows, for their time" if record.n_unusual_rows else None
    facts["taken for noise"] = _short_list(record.noise) if record.noise else None
    if record.validation:
        facts[f"validation {record.validation.metric}"] = record.validation.score
        facts["validated on"] = record.validation.method
        for branch in record.branches:
            own = branch.validation
            score = f": {own.metric} {_text(own.score)} on {own.method}" if own else ""
            facts[f"{branch.rows} in {', '.join(branch.columns)}"] = f"a branch of their own{score}"
    elif not record.source:
        facts["validated on"] = "nothing"
    return [[name, _text(value)] for name, value in facts.items() if value is not None]


def _class_weights(data: ModelData) -> str | None:
    """Return the class weights of the fit in words, with their effect on the probabilities; None if there were none."""
    if data.classes is None or not data.record.class_weights:
        return None
    pairs = zip(data.classes, data.record.class_weights, strict=False)
    weights = [f"{shortened(label, 40)}: {weight:.4g}" for label, weight in pairs]
    return f"{_short_list(weights)} (the probabilities are those of the weighted rows)"


def _members(record: TrainingRecord) -> list[list[str]]:
    """Return the "Members" table, unless the model is one plain sequence of trees."""
    if not record.effort and len(record.members) < 2:
        return []
    rows = [[each.learner, _text(each.weight), each.method] for each in record.members]
    for branch in record.branches:
        rows += [[each.learner, _text(each.weight), f"for {branch.rows}: {each.method}"] for each in branch.members]
    return [["learner", "weight", "method"], *rows] if rows else []


def _settings(record: TrainingRecord) -> list[list[str]]:
    """Return the "Settings" table: a row for each option, and a column for each of the first eight members of trees."""
    sequences = record.sequences[:8]
    return [[name, *(_text(each.get(name)) for each in sequences)] for name in (sequences[0] if sequences else ())]


def _columns(data: ModelData) -> list[list[str]]:
    gains, schema = data.gain_shares(), data.schema
    by_gain = enumerate(np.argsort(-gains, kind="stable").tolist())
    shown = [index for rank, index in by_gain if rank < MAX_ROWS or schema[index].reading in ("id", "text", "parsed")]
    rows = [[schema.name(index), f"{gains[index]:.1%}", describe_reading(data, index)] for index in shown]
    if schema.n_columns > len(shown):
        rows.append([f"and {schema.n_columns - len(shown):,} more", "", ""])
    return [["name", "share of gain", "read as"], *rows]


def describe_reading(data: ModelData, index: int) -> str:
    """Describe how the input column `index` is interpreted, such as "category: a, b, c"."""
    column = data.schema[index]
    if index in data.schema.ignored:
        return "ignored"
    if column.kind == "vector":
        return f"tags: {_short_list(column.tags)}" if column.tags else f"vector of {column.width:,} numbers"
    if column.reading == "id":
        return f"id: {READINGS['id']}"
    if words := data.record.telling_words.get(data.schema.name(index)):
        return f"text; telling words: {', '.join(map(shortened, words))}"
    if column.reading == "text":
        return "text, used only as categories: set derive_features=True to use its words"
    kind = " ".join(filter(None, ["ordered category" if column.kind == "ordinal" else column.kind, column.zone]))
    kind += ", with mixed offsets" if column.offsets else f" in {column.unit}" if str(column.unit or "") else ""
    kind += ", with a decimal comma" if column.unit and column.unit.decimal_mark == "," else ""
    kind += f", {column.style}" if str(column.style or "") else ""
    kind += f", as {column.serial}" if column.serial else ""
    kind += f" ({READINGS[column.reading]})" if column.reading else ""
    return f"{kind}: {_short_list(column.categories)}" if column.categories else kind


def _short_list(items: Sequence[Any]) -> str:
    """Join up to five `items` with commas. Of more than five, list four and count the rest."""
    if len(items) > 5:
        return f"{_short_list(items[:4])} and {len(items) - 4:,} more"
    return ", ".join(map(shortened, items))


def _text(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)
