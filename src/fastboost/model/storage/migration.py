"""Opening the files of earlier releases. No other module knows what an old format holds or lacks."""

import math
from typing import Any

import numpy as np

from fastboost._kernels.runtime.nodes import NODE
from fastboost.data.read.dates import order_of
from fastboost.features.base import as_type, expect
from fastboost.model.forest import Forest
from fastboost.model.storage import packing

Json = dict[str, Any]
LOSSES_WITH_PARAMETERS = ("aft", "huber", "tweedie")  # These had one in formats 1 and 2, which did not record it.
FORMAT_1_ARRAYS = {"calendar": ("f8", "f8"), "lookup": ("i8", "f4")}  # The dtypes, by kind of derived feature.


def migrate(parsed: Any, body: memoryview, version: int) -> tuple[Json, memoryview]:
    """Return the JSON header and the arrays' bytes of a file of format `version`, as the present format has them.

    A release saves an old model in its own format, with nothing added to what the old file said. So the last two steps
    go by the contents, not by the version. They also restore, after every save, values that files have no place for.
    """
    header = as_type(parsed, Json)
    header.update(columns=as_type(header["columns"], list[Json]), record=as_type(header["record"], Json))
    if version == 1:
        body = _from_format_1(header, body)
    if version <= 2:
        header.update(empty=[], terms=[], horizon=None, threshold=None, ordinal=None, profile=None)
        for column in header["columns"]:
            column.update(unseen=None, unit=None, offsets=None, width=0)
    if version <= 3:
        # A trend's series were all categories, and its lines had almost no end.
        header["terms"] = [term | {"radices": [], "max_age": 1e6} for term in as_type(header["terms"], list[Json])]
        notation = as_type(header["record"].get("notation", {}), dict[str, str])
        header["record"]["notation"] = _notation_of_format_3(notation)
    _find_missing_ids(header["columns"])
    _mark_unknown(header["record"])
    return header, body


def _from_format_1(header: Json, body: memoryview) -> memoryview:
    """Give each column of `header` its "reading", and return the arrays packed. Format 1 has them as in memory."""
    n_rows = header["record"].get("n_rows", math.inf)
    for column in header["columns"]:
        column["reading"] = "unique" if 2 * len(column["categories"]) >= n_rows else ""
        if column["kind"] == "code" and header["absent_is_missing"]:  # The model came from XGBoost.
            column["reading"] = "positions"
    of_derived = [dtype for entry in header["derived"] for dtype in FORMAT_1_ARRAYS[entry["kind"]]]
    dtypes: list[str | np.dtype] = ["f8", NODE, "i4", "i4", "i4", *of_derived]
    arrays = []
    for dtype, length in zip(dtypes, header["lengths"], strict=True):
        stored = np.dtype(dtype).newbyteorder("<")
        expect(0 <= (size := as_type(length, int) * stored.itemsize) <= len(body), "an array runs past the end")
        arrays.append(np.frombuffer(body[:size], stored).astype(dtype))
        body = body[size:]
    expect(not body, "it has more arrays than a model")
    baseline, nodes, sizes, outputs, categories, *derived = arrays
    forest = Forest(baseline, nodes, sizes, outputs, categories, np.empty((0, len(baseline))))
    no_hazard_curve = np.empty((2, 0))
    header["arrays"], packed = packing.write_arrays([*packing.pack(forest), *derived, *no_hazard_curve])
    return memoryview(packed)


def _notation_of_format_3(old: dict[str, str]) -> Json:
    """Convert the record of how the command's CSV file was written. It had a format for dates, and one with times."""
    formats = [old[key] for key in ("DATE", "TIMESTAMP") if key in old]
    return {
        "is_of_file": bool(old),
        "decimal": old.get("decimal", "." if old.get("thousands") else ""),
        "thousands": old.get("thousands", "").strip(".,"),
        "order": order_of(formats),
        "date_formats": formats,
        "missing": old.get("missing", "").splitlines(),
    }


def _find_missing_ids(columns: list[Json]) -> None:
    """Set each column's code for missing values. In an id column of format 2, they have the category ""."""
    for column in columns:
        labels = list(column["categories"]) if column["reading"] == "id" else []
        column["missing"] = labels.index("") if "" in labels else None


def _mark_unknown(record: Json) -> None:
    """Set to None what the record of a model that was fitted before format 3 does not say."""
    if record.get("members") or record.get("source"):  # Every fit since then lists its members.
        return
    if record.get("loss") in LOSSES_WITH_PARAMETERS:
        record.setdefault("loss_parameters", None)
    # Format 1 also lacks the quantile levels, the method of validation and the seed. Format 2 leaves out a seed of 0,
    # which only the method beside it tells apart from none.
    if record.get("loss") == "quantile":
        record.setdefault("quantiles", None)
    validation = as_type(record.get("validation") or {}, Json)
    if not validation.get("method"):
        record.setdefault("seed", None)
        record["validation"] = validation | {"method": None} if validation else None
