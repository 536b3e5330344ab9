"""Finding a value's category in an ONNX graph, by the rules of `CategoryMatcher` as far as ONNX's operators reach."""

import string
from collections.abc import Mapping

import numpy as np

from fastboost.data.read.strings import fold
from fastboost.data.schema.column import UNSEEN, ColumnSpec
from fastboost.features.formulas import PORTABLE_NUMBER
from fastboost.interop.onnx.graph import Graph
from fastboost.interop.spellings import MISSING, NOT_FOUND, Spellings

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def takes_text(column: ColumnSpec) -> bool:
    """Return whether the graph's input for `column` is a string tensor."""
    labels = column.categories
    return column.has_categories and (not labels or any(isinstance(label, str) for label in labels))


def input_type(column: ColumnSpec) -> type:
    """Return the NumPy type of the graph's input for `column`: object for strings, or int64, or float64."""
    has_large_integers = any(type(label) is int and abs(label) > 2**53 for label in column.categories)
    return object if takes_text(column) else np.int64 if column.origin or has_large_integers else np.float64


def add_codes(graph: Graph, value: str, column: ColumnSpec) -> str:
    """Map the input tensor `value` to int64 codes. What the library encodes as NaN gets `column.n_codes`."""
    found = _find_text(graph, value, column) if takes_text(column) else _find_number(graph, value, column)
    missing, unseen = (
        column.n_codes if np.isnan(code) else int(code) for code in (column.missing_code, column.unseen_code)
    )
    special = graph.add("Where", graph.add("Equal", found, MISSING), missing, unseen)
    return graph.add("Where", graph.add("Less", found, 0), special, found)


def add_parsed(graph: Graph, text: str) -> str:
    """Parse the string tensor `text` as float64. Other strings are replaced by "nan", on which Cast does not fail."""
    is_number = graph.add("RegexFullMatch", text, pattern=PORTABLE_NUMBER)
    return graph.cast(graph.add("Where", is_number, text, np.array("nan", object)), np.float64)


def _find_text(graph: Graph, text: str, column: ColumnSpec) -> str:
    """Return each string's code, or `MISSING`, or another negative number if it is unseen. "" is missing."""
    spellings, can_strip = Spellings.of(column), graph.ml_opset == 5
    folded = _with_other_cases(spellings.folded)
    if not can_strip:  # the older operators can neither strip nor parse, so the usual forms are listed
        usual = {form: code for number, code in spellings.parsed.items() for form in (repr(number), f"{number:.17g}")}
        folded = {
            f"{left}{key}{right}": code
            for key, code in (usual | folded).items()
            for left in ("", " ")
            for right in ("", " ")
        }
    exact = {"": column.codes.get("", MISSING)} | {label: code for label, code in spellings.exact.items() if label}
    found = _look_up(graph, text, exact)
    if folded:
        lower = _add_lower_case(graph, text)
        found = _first_found(graph, found, _look_up(graph, _add_stripped(graph, lower) if can_strip else lower, folded))
    if can_strip and spellings.parsed:
        number = add_parsed(graph, text)
        number = graph.add("Where", graph.add("Equal", number, 0.0), 0.0, number)  # -0 becomes 0
        places = graph.places(number, np.array(list(spellings.parsed)) + 0.0, len(spellings.parsed))
        found = _first_found(graph, found, graph.add("Gather", [*spellings.parsed.values(), UNSEEN], places))
    return found


def _find_number(graph: Graph, value: str, column: ColumnSpec) -> str:
    """Return each number's code, or `MISSING` for NaN, or `UNSEEN`."""
    keys: np.ndarray = np.array(column.categories, input_type(column))
    value = graph.add("Add", value, np.zeros((), keys.dtype))  # -0 becomes 0
    if graph.ml_opset == 5 or keys.dtype.kind == "i":
        found = graph.places(value, keys, UNSEEN)
    elif np.any(keys != np.floor(keys)) or np.abs(keys).max() > 2**53:
        found = graph.places(graph.cast(value, np.float32), keys, UNSEEN)
    else:
        whole = graph.add("Where", graph.add("Equal", value, graph.add("Floor", value)), value, 2.0**54)
        whole = graph.cast(graph.add("Clip", whole, -(2.0**54), 2.0**54), np.int64)
        found = graph.places(whole, keys.astype(np.int64), UNSEEN)
    return graph.add("Where", graph.add("Equal", value, value), found, MISSING)


def _look_up(graph: Graph, text: str, codes: Mapping[str, int]) -> str:
    keys = [label.encode(errors="backslashreplace") for label in codes]
    return graph.add(
        "LabelEncoder", text, keys_strings=keys, values_int64s=list(codes.values()), default_int64=NOT_FOUND
    )


def _first_found(graph: Graph, first: str, second: str) -> str:
    return graph.add("Where", graph.add("Equal", first, NOT_FOUND), second, first)


def _with_other_cases(folded: Mapping[str, int]) -> dict[str, int]:
    """Add what the usual cases of each key become when only ASCII letters are lowered, which is all ONNX can do."""
    cases = (
        (form, key) for key in folded if not key.isascii() for form in (key.upper(), key.title(), key.capitalize())
    )
    return {form.translate(_ASCII_LOWER): folded[key] for form, key in cases if fold(form) == key} | dict(folded)


def _add_lower_case(graph: Graph, text: str) -> str:
    """Lower the ASCII letters of a tensor of shape (rows, 1). No other locale than "C" is sure to be installed."""
    padded = graph.add("Concat", np.array([""], object), graph.add("Squeeze", text, [1]), axis=0)  # it needs one row
    lower = graph.add("StringNormalizer", padded, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    return graph.add("Unsqueeze", graph.add("Slice", lower, [1], [2**62]), [1])


def _add_stripped(graph: Graph, text: str) -> str:
    """Strip the outer spaces of a tensor of shape (rows, 1), by splitting each string into at most one piece."""
    padded = graph.add("Concat", np.array([["x"]], object), text, axis=0)  # so that there is always a piece
    pieces = graph.add("StringSplit", graph.add("Squeeze", padded, [1]), n_outputs=2, maxsplit=0)
    return graph.add("Slice", pieces, [1, 0], [2**62, 1])
