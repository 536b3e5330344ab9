"""A model's column encoding and derived features as ONNX nodes.

Tensors are passed by name, and have shape (rows, 1) unless stated otherwise. A value's category is found by the rules
of `CategoryMatcher`, as far as ONNX's operators reach.
"""

import string
from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np

from fastboost.data.read.serials import SERIALS
from fastboost.data.read.strings import fold
from fastboost.data.read.zones import DAY
from fastboost.data.schema.column import UNSEEN, ColumnSpec
from fastboost.features.directions import Directions
from fastboost.features.formulas import CALENDAR_SPAN, DAYS_OF_THE_YEAR, Arithmetic, Calendar, Digits
from fastboost.features.novelty import Novelty
from fastboost.features.statistics import Lookup
from fastboost.interop.onnx.graph import Graph
from fastboost.interop.shared import MISSING, NOT_FOUND, PORTABLE_NUMBER, Spellings, check_digits
from fastboost.model.model_data import ModelData

_OPERATORS = {"sum": "Add", "difference": "Sub", "product": "Mul", "ratio": "Div"}
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_SPACINGS = "{}", "{} ", " {}", " {} "


def add_features(graph: Graph, data: ModelData) -> str:
    """Declare the graph's inputs, and return the name of the features that they give: (rows, features) of float64."""
    schema, columns = data.schema, [data.schema[index] for index in range(data.schema.n_columns)]
    for index, column in schema.special.items():
        if column.reading == "hashed":
            raise ValueError(f"ONNX cannot hash column {schema.name(index)!r} as CatBoost does: use to_c")
        integers = [column.origin, *(label for label in column.categories if isinstance(label, int))]
        if not takes_text(column) and not -(2**63) <= min(integers) <= max(integers) < 2**63:
            raise ValueError(f"column {schema.name(index)!r} has integers beyond ONNX's int64: fit on smaller ones")
    if schema.names is None and not any(map(takes_text, schema.special.values())):
        matrix = graph.input("X", np.float64, schema.n_columns)
        if not schema.special and not schema.missing_range and not data.derived:
            return matrix
        inputs = [graph.add("Gather", matrix, [index], axis=1) for index in range(schema.n_columns)]
    else:
        inputs = [graph.input(schema.name(i) or f"x{i}", input_type(column), 1) for i, column in enumerate(columns)]

    codes, features = {}, []
    for index, (value, column) in enumerate(zip(inputs, columns, strict=True)):
        if column.has_categories:
            codes[index] = add_codes(graph, value, column)
            value = graph.add("Gather", np.append(np.arange(column.n_codes), np.nan), codes[index])
        if schema.missing_range and index not in schema.unmarked:
            is_missing = graph.add("Equal", value, graph.add("Clip", value, *schema.missing_range))
            value = graph.add("Where", is_missing, np.nan, value)
        if column.kind == "code":
            value = graph.add("Mul", graph.add("Sign", value), graph.add("Floor", graph.add("Abs", value)))
        elif column.serial:
            value = SERIALS[column.serial].seconds(value, graph.add)
        elif column.origin:
            origin: np.ndarray = np.array(column.origin, input_type(column) if schema.names else float)
            value = graph.cast(graph.add("Sub", value, origin), np.float64)
        features.append(value)
    for each in data.derived:
        own = [features[index] for index in each.columns]
        if isinstance(each, Lookup):
            pairs = zip(each.columns, each.radices, strict=True)
            digits = [codes.get(index) or add_own_code(graph, features[index], radix) for index, radix in pairs]
            place = add_place(graph, digits, each.radices, each.keys)
            features.append(graph.add("Gather", each.values.T.astype(np.float64), place))
        elif isinstance(each, Novelty):
            features.append(_add_novelty(graph, each, own))
        elif isinstance(each, Calendar):
            features += _add_calendar(graph, each, own[0])
        elif isinstance(each, Arithmetic):
            pair = [_without_minus_zero(graph, value) for value in own]
            features += [_as_float32(graph, graph.add(_OPERATORS[part], *pair)) for part in each.parts]
        elif isinstance(each, Directions):
            features.append(_add_directions(graph, each, own))
        elif isinstance(each, Digits):
            check_digits(schema, each.columns[0])
            features.append(_as_float32(graph, add_parsed(graph, inputs[each.columns[0]])))
        else:
            raise ValueError(
                f"ONNX cannot express the {each.kind} features of column {schema.name(each.columns[0])!r}: fit without "
                "that column, or list it in categorical_features"
            )
    return graph.add("Concat", *features, axis=1)


def _without_minus_zero(graph: Graph, value: str) -> str:
    """Turn -0 into 0, so that a ratio keeps its sign. Adding 0 would do that too, but onnxruntime removes it."""
    return graph.add("Where", graph.add("Equal", value, 0.0), 0.0, value)


def _as_float32(graph: Graph, value: str) -> str:
    """Round a float64 tensor to float32's precision, as all derived features are rounded."""
    return graph.cast(graph.cast(value, np.float32), np.float64)


def _add_directions(graph: Graph, directions: Directions, columns: list[str]) -> str:
    """Return the linear projections of `columns`, (rows, parts), summed column by column to round as in training."""
    products, scaling = [], directions.scaling.T
    for column, (low, high, mean, factor), weights in zip(columns, scaling, directions.weights.T, strict=True):
        clipped = graph.add("Clip", graph.add("Where", graph.add("Equal", column, column), column, mean), low, high)
        products.append(graph.add("Mul", graph.add("Mul", graph.add("Sub", clipped, mean), factor), weights))
    return _as_float32(graph, reduce(partial(graph.add, "Add"), products))


def add_own_code(graph: Graph, value: str, radix: int) -> str:
    """Return a numeric column's digit in a lookup's key: its size, or the last digit if it is too large or missing."""
    size, last = graph.add("Abs", value), float(radix - 1)
    return graph.cast(graph.add("Where", graph.add("Less", size, last), size, last), np.int64)


def add_place(graph: Graph, digits: Sequence[str], radices: Sequence[int], keys: np.ndarray) -> str:
    """Return the index in `keys`, (rows,), of the number with those `digits`; their count if it is absent."""
    key = digits[0]
    for digit, radix in zip(digits[1:], radices[1:], strict=True):
        key = graph.add("Add", graph.add("Mul", key, radix), digit)
    return graph.add("Squeeze", graph.places(key, keys, len(keys)), [1])


def _add_novelty(graph: Graph, novelty: Novelty, columns: list[str]) -> str:
    digits, highest = [], novelty.radix - 2.0
    for value, scale in zip(columns, novelty.scales, strict=True):
        is_whole = graph.add("Equal", value, graph.add("Floor", value))
        size = graph.add("Mul", graph.add("Abs", graph.add("Where", is_whole, value, _as_float32(graph, value))), scale)
        size = graph.add("Where", graph.add("Greater", size, highest), highest, size)
        digits.append(add_own_code(graph, size, novelty.radix))
    place = add_place(graph, digits, [novelty.radix] * len(digits), novelty.keys)
    return graph.add("Unsqueeze", graph.cast(graph.add("Equal", place, len(novelty.keys)), np.float64), [1])


def _add_calendar(graph: Graph, calendar: Calendar, seconds: str) -> list[str]:
    """Return a tensor for each part of `calendar`, such as the hour, from times in `seconds` since 1970.

    The integer arithmetic is done in float64, so that a missing time stays NaN throughout.
    """
    plus, minus, times = (partial(graph.add, name) for name in ("Add", "Sub", "Mul"))

    def floor_div(value: str, divisor: float) -> str:
        return graph.add("Floor", graph.add("Div", value, float(divisor)))

    def modulo(value: str, divisor: float) -> str:
        return minus(value, times(floor_div(value, divisor), float(divisor)))

    seconds = graph.add("Where", graph.add("Less", graph.add("Abs", seconds), CALENDAR_SPAN), seconds, np.nan)
    has_passed = graph.cast(graph.add("GreaterOrEqual", seconds, np.append(-np.inf, calendar.changes)), np.float64)
    local = floor_div(plus(seconds, graph.add("MatMul", has_passed, np.diff(calendar.offsets, prepend=0)[:, None])), 1)
    days = floor_div(local, DAY)

    # Counted from 1 March 2000, a leap day is the last day of its year, of its 4-year and of its 400-year cycle.
    day = modulo(minus(days, 11_017.0), 146_097)
    for span, most in ((36_524, 3.0), (1461, 24.0), (365, 3.0)):
        day = minus(day, times(graph.add("Min", floor_div(day, span), most), float(span)))
    month = floor_div(plus(times(day, 5.0), 2.0), 153)  # From March on, five months have 153 days.
    of_year = plus(modulo(plus(day, 60.0), 366), 1.0)
    found = {
        "hour": floor_div(modulo(local, DAY), 3600),
        "weekday": modulo(plus(days, 3.0), 7),
        "day": plus(minus(day, floor_div(plus(times(month, 153.0), 2.0), 5)), 1.0),
        "month": plus(modulo(plus(month, 2.0), 12), 1.0),
        "minute of the day": floor_div(modulo(local, DAY), 60),
        DAYS_OF_THE_YEAR[0]: graph.add("Where", graph.add("Greater", of_year, 183.0), 183.0, of_year),
        DAYS_OF_THE_YEAR[1]: graph.add("Where", graph.add("Less", of_year, 182.0), 182.0, of_year),
    }
    return [found[part] for part in calendar.parts]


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
    missing, unseen = np.nan_to_num([column.missing_code, column.unseen_code], nan=column.n_codes).astype(np.int64)
    special = graph.add("Where", graph.add("Equal", found, MISSING), missing, unseen)
    return graph.add("Where", graph.add("Less", found, 0), special, found)


def add_parsed(graph: Graph, text: str) -> str:
    """Parse the string tensor `text` as float64. What is no number gives NaN.

    Cast takes its decimal point from the locale, so 1.25e3 is passed to it as 125e1.
    """
    is_number, join = graph.add("RegexFullMatch", text, pattern=PORTABLE_NUMBER), partial(graph.add, "StringConcat")
    zero, one, letter = (np.array(each, object) for each in "01e")
    number = _add_lower_case(graph, graph.add("Where", is_number, text, zero))
    mantissa, exponent = _add_halves(graph, number, "e")
    whole, decimals = _add_halves(graph, mantissa, ".")
    for space in " \t\n\f\r":  # Cast skips outer spaces, but these would come before the exponent.
        decimals = _add_halves(graph, decimals, space)[0]
    # No operator gives a string's length. With a 1 before them, n digits are a number from 10^n to twice that.
    logarithm = graph.add("Log", graph.cast(join(one, decimals), np.float64))
    n_decimals = graph.cast(graph.add("Add", graph.add("Div", logarithm, np.log(10)), 0.25), np.int64)
    exponent = graph.add("Where", graph.add("RegexFullMatch", exponent, pattern=".+"), exponent, zero)
    power = graph.cast(graph.add("Sub", graph.cast(exponent, np.int64), n_decimals), object)
    plain = join(join(whole, decimals), join(letter, power))
    return graph.add("Where", is_number, graph.cast(plain, np.float64), np.nan)


def _add_halves(graph: Graph, text: str, mark: str) -> list[str]:
    """Return what comes before the first `mark` in each string of `text`, and what follows it, which may be ""."""
    padded = graph.add("Concat", np.array([f"0{mark}0"], object), graph.add("Squeeze", text, [1]), axis=0)
    pieces = graph.add("StringSplit", padded, n_outputs=2, delimiter=mark, maxsplit=1)  # The padding has both halves.
    return [graph.add("Slice", pieces, [1, half], [2**62, half + 1]) for half in (0, 1)]


def _find_text(graph: Graph, text: str, column: ColumnSpec) -> str:
    """Return each string's code, or `MISSING`, or another negative number if it is unseen. "" is missing."""
    spellings, can_strip = Spellings.of(column), graph.ml_opset == 5
    folded = _with_other_cases(spellings.folded)
    if not can_strip:  # The older operators can neither strip nor parse, so the usual forms are listed.
        usual = {form: code for number, code in spellings.parsed.items() for form in (repr(number), f"{number:.17g}")}
        folded = {form.format(key): code for key, code in (usual | folded).items() for form in _SPACINGS}
    exact = {"": column.codes.get("", MISSING)} | {label: code for label, code in spellings.exact.items() if label}

    def by_folding(rows: str) -> str:
        lower = _add_lower_case(graph, graph.add("Gather", text, rows))
        return _look_up(graph, _add_stripped(graph, lower) if can_strip else lower, folded)

    def by_parsing(rows: str) -> str:
        number = _without_minus_zero(graph, add_parsed(graph, graph.add("Gather", text, rows)))
        places = graph.places(number, np.array(list(spellings.parsed)) + 0.0, len(spellings.parsed))
        return graph.add("Gather", [*spellings.parsed.values(), UNSEEN], places)

    found = _look_up(graph, text, exact)
    for find, may_help in ((by_folding, folded), (by_parsing, can_strip and spellings.parsed)):
        found = graph.amended(found, graph.add("Equal", found, NOT_FOUND), find) if may_help else found
    return found


def _find_number(graph: Graph, value: str, column: ColumnSpec) -> str:
    """Return each number's code, or `MISSING` for NaN, or `UNSEEN`."""
    keys: np.ndarray = np.array(column.categories, input_type(column))
    value = graph.add("Add", value, np.zeros((), keys.dtype))  # This turns -0 into 0.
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
    keys, values = [label.encode(errors="backslashreplace") for label in codes], list(codes.values())
    return graph.add("LabelEncoder", text, keys_strings=keys, values_int64s=values, default_int64=NOT_FOUND)


def _with_other_cases(folded: Mapping[str, int]) -> dict[str, int]:
    """Add what the usual cases of each key become when only ASCII letters are lowered, which is all ONNX can do."""
    beyond_ascii = [key for key in folded if not key.isascii()]
    cases = ((form, key) for key in beyond_ascii for form in (key.upper(), key.title(), key.capitalize()))
    return {form.translate(_ASCII_LOWER): folded[key] for form, key in cases if fold(form) == key} | dict(folded)


def _add_lower_case(graph: Graph, text: str) -> str:
    """Lower the ASCII letters of a tensor of shape (rows, 1). No other locale than "C" is sure to be installed."""
    padded = graph.add("Concat", np.array([""], object), graph.add("Squeeze", text, [1]), axis=0)  # It needs a row.
    lower = graph.add("StringNormalizer", padded, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    return graph.add("Unsqueeze", graph.add("Slice", lower, [1], [2**62]), [1])


def _add_stripped(graph: Graph, text: str) -> str:
    """Strip the outer spaces of a tensor of shape (rows, 1), by splitting each string into at most one piece."""
    padded = graph.add("Concat", np.array([["x"]], object), text, axis=0)  # So there is always a piece.
    pieces = graph.add("StringSplit", graph.add("Squeeze", padded, [1]), n_outputs=2, maxsplit=0)
    return graph.add("Slice", pieces, [1, 0], [2**62, 1])
