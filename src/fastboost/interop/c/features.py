"""A model's schema and derived features as C statements, which fill the array `x` from `numbers` and `strings`.

A value's category is found by the same rules as in `CategoryMatcher`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from fastboost.data.read.serials import SERIALS
from fastboost.data.read.strings import fold
from fastboost.data.schema.column import UNSEEN, ColumnSpec
from fastboost.data.schema.schema import Schema
from fastboost.features.base import Derived
from fastboost.features.directions import Directions
from fastboost.features.formulas import CALENDAR_PARTS, Arithmetic, Calendar, Digits
from fastboost.features.novelty import Novelty
from fastboost.features.statistics import Lookup
from fastboost.interop.c import source as c
from fastboost.interop.c.source import Source
from fastboost.interop.shared import MISSING, NOT_FOUND, Spellings, check_digits
from fastboost.model.model_data import ModelData

_OPERATORS = {"sum": "+", "difference": "-", "product": "*", "ratio": "/"}
_FORMS = {"Add": "({} + {})", "Sub": "({} - {})", "Mul": "({} * {})", "Div": "({} / {})"}
_FORMS |= {"Floor": "floor({})", "Clip": "fmin(fmax({}, {}), {})"}

_CODE_OF_NUMBER = """
/* The code of a number among ascending labels, or -1. */
static int32_t number_code(double value, const double *labels, const int32_t *codes, size_t count) {
    size_t place = 0;
    for (; count > 1; count -= count / 2) place += labels[place + count / 2] <= value ? count / 2 : 0;
    return labels[place] == value ? codes[place] : -1;
}
"""
_CODE_OF_STRING = """
/* The code of a string among ascending labels, or -3. */
static int32_t string_code(const char *value, const char *const *labels, const int32_t *codes, size_t count) {
    size_t place = 0;
    if (!value) return -3;
    for (; count > 1; count -= count / 2) place += strcmp(labels[place + count / 2], value) <= 0 ? count / 2 : 0;
    return strcmp(labels[place], value) == 0 ? codes[place] : -3;
}
"""
_FOLD = """
/* Writes text in lower case and without outer spaces to `out`, and returns that; or NULL if `size` bytes are too few.
 * `cases` has `count` pairs of a character beyond ASCII and its lower case. */
static const char *fold(const char *text, char *out, size_t size, const char *const *cases, size_t count) {
    const char *end = text + strlen(text), *spaces = " \\t\\n\\v\\f\\r", *no_break = "\\302\\240";
    size_t used = 0, i;
    while (text < end && (strchr(spaces, *text) || !strncmp(text, no_break, 2))) text += *text == *no_break ? 2 : 1;
    while (text < end && (strchr(spaces, end[-1]) || (end - text > 1 && !strncmp(end - 2, no_break, 2))))
        end -= strchr(spaces, end[-1]) ? 1 : 2;
    while (text < end) {
        char own[2] = {0, 0};
        const char *lower = own;
        own[0] = (char)(*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text);
        for (i = *text & 0x80 ? 0 : count; i < count && strncmp(text, cases[2 * i], strlen(cases[2 * i])); i++) {}
        if (i < count) lower = cases[2 * i + 1];
        text += i < count ? strlen(cases[2 * i]) : 1;
        if (used + strlen(lower) >= size) return NULL;
        while (*lower) out[used++] = *lower++;
    }
    out[used] = 0;
    return out;
}
"""


def how_to_pass(column: ColumnSpec) -> str:
    """Return the text that tells a C caller whether `column` goes in `numbers` or `strings`, and in what form."""
    if column.reading == "hashed":
        return "strings: a category; or where that is NULL, numbers: a whole number"
    if column.has_categories:
        if not column.matcher.by_number:
            return "strings: a category"
        return "strings: a category; or where that is NULL, numbers: a category's own value, with 1 for true"
    if column.serial:
        return f"numbers: a date as {column.serial}"
    if column.unit and str(column.unit):
        return f"numbers: without its unit, {c.quoted(c.as_bytes(column.unit))}"
    plain = "numbers: so large that a double may round them" if column.origin else "numbers"
    return {
        "datetime": "numbers: seconds since 1970-01-01 00:00" + (" UTC" if column.zone else ", by its own clock"),
        "duration": "numbers: seconds",
        "code": "numbers: a category's code",
    }.get(column.kind, plain)


def feature_statements(source: Source, data: ModelData) -> Iterator[str]:
    """Yield the C statements that encode the columns in `x`, a copy of `numbers`, and append the derived features."""
    schema = data.schema
    for index, column in sorted(schema.special.items()):
        if column.has_categories:
            yield from block(_category_statements(source, index, column))
        elif column.serial:
            yield f"x[{index}] = {SERIALS[column.serial].seconds(f'x[{index}]', _expression)};"
        elif column.origin:
            yield f"x[{index}] -= {column.origin}.0;"
    if schema.missing_range and (marked := sorted(set(range(schema.n_columns)) - set(schema.unmarked))):
        # In a table the ends are doubles. As literals, x87 arithmetic would read them with more digits.
        ends, value = source.table(schema.missing_range, "f8"), f"x[{source.table(marked, 'i4')}[i]]"
        low, high = f"{ends}[0]", f"{ends}[1]"
        yield f"for (int i = 0; i < {len(marked)}; i++) if ({low} <= {value} && {value} <= {high}) {value} = NAN;"
    yield from (f"x[{index}] = trunc(x[{index}]);" for index, each in schema.special.items() if each.kind == "code")
    for each, indices in data.layout.groups:
        setup, parts = _derived(source, each, schema)
        source.use(c.AS_FLOAT)
        storing = [f"x[{place}] = as_float({part});" for place, part in enumerate(parts, indices.start)]
        yield from block(setup + storing)


def _expression(operator: str, *operands: object) -> str:
    return _FORMS[operator].format(*operands)


def block(statements: list[str]) -> list[str]:
    """Return `statements` in braces, so that their variables are their own."""
    return ["{", *(f"    {line}" for line in statements), "}"]


def place_statement(
    source: Source, columns: Sequence[int], radices: Sequence[int], keys: np.ndarray, row: str = "x"
) -> str:
    """Return the C statement that defines `place`: the index in `keys` of the `row`'s combination of categories."""
    source.use(c.kernel("lookup"))
    key = f"lookup_key({row}, {source.table(columns, 'i8')}, {source.table(radices, 'i8')}, {len(columns)})"
    return f"const size_t place = lookup_place({key}, {source.table(keys, 'i8')}, {len(keys)});"


def _derived(source: Source, each: Derived, schema: Schema) -> tuple[list[str], list[str]]:
    """Return the C code for one group of derived features: setup statements, and an expression for each feature."""
    first, table, parts = each.columns[0], source.table, range(len(each.parts))
    if isinstance(each, Arithmetic):
        pair = f"const double a = x[{first}] + 0.0, b = x[{each.columns[1]}] + 0.0;"
        return [pair], [f"a {_OPERATORS[part]} b" for part in each.parts]
    if isinstance(each, Digits):
        check_digits(schema, first)
        source.use(c.NUMBER_IN_STRING)
        return [], [f"strings && strings[{first}] ? parse_number(strings[{first}]) : numbers ? numbers[{first}] : NAN"]
    if isinstance(each, Calendar):
        source.use(c.kernel("calendar"))
        zone = f"{table(each.changes, 'f8')}, {len(each.changes)}, {table(each.offsets, 'f8')}"
        setup = [f"double parts[{len(CALENDAR_PARTS)}];", f"calendar_parts(x[{first}], {zone}, parts);"]
        return setup, [f"parts[{CALENDAR_PARTS.index(part)}]" for part in each.parts]
    if isinstance(each, Lookup):
        place = place_statement(source, each.columns, each.radices, each.keys)
        return [place], [f"{table(values, 'f4')}[place]" for values in each.values]
    if isinstance(each, Novelty):
        source.use(c.kernel("novelty"))
        pairs, count = zip(each.columns, each.scales.tolist(), strict=True), len(each.columns)
        digits = ", ".join(f"novelty_digit(x[{index}], {scale.hex()}, {each.radix - 2}.0)" for index, scale in pairs)
        place = place_statement(source, range(count), [each.radix] * count, each.keys, "digits")
        return [f"const double digits[] = {{{digits}}};", place], [f"place == {len(each.keys)}"]
    if isinstance(each, Directions):
        source.use(c.TIMES, c.kernel("directions"))
        inputs = f"x, {table(each.columns, 'i8')}, {len(each.columns)}, 1, {table(each.scaling, 'f8')}"
        call = f"project({inputs}, {table(each.weights, 'f8')}, {len(parts)}, &scratch, sums);"
        return [f"double scratch, sums[{len(parts)}];", call], [f"sums[{part}]" for part in parts]
    raise ValueError(
        f"to_c cannot express the {each.kind} features of column {schema.name(first)!r}: fit without that column, or "
        "list it in categorical_features"
    )


def _category_statements(source: Source, index: int, column: ColumnSpec) -> list[str]:
    """Return the C statements that turn `x[index]` into a category's code, from `strings[index]` if it is set."""
    spellings, own = Spellings.of(column), f"x[{index}]"
    lines = [f"const char *text = strings ? strings[{index}] : NULL;"]
    if column.reading == "hashed":
        source.use(c.kernel("city_hash"), c.HASH_OF_CATEGORY)
        lines += [f"const int32_t code = {_number_code(source, f'hash_of(text, {own})', spellings.numbers)};"]
        return [*lines, f"{own} = code < 0 ? NAN : (double)code;"]

    # Where no category is a number, `numbers[index]` is not read, and so need not be NaN.
    by_number = f"{own} != {own} ? {MISSING} : {_number_code(source, own, spellings.numbers)}"
    lines += [f"int32_t code = text ? {NOT_FOUND} : {by_number if spellings.numbers else MISSING};"]
    if exact := _in_bytes(spellings.exact):
        lines += [f"if (text) code = {_string_code(source, 'text', exact)};"]
    if folded := _in_bytes(spellings.folded):
        source.use(_FOLD)
        cases = _other_cases(spellings.folded)
        text = f"fold(text, folded, sizeof folded, {source.strings(cases)}, {len(cases) // 2})"
        lines.insert(0, f"char folded[{max(map(len, folded)) + 1}];")
        lines += [f"if (code == {NOT_FOUND}) code = {_string_code(source, text, folded)};"]
    if spellings.parsed:
        source.use(c.NUMBER_IN_STRING)
        lines += [f"if (code == {NOT_FOUND}) code = {_number_code(source, 'parse_number(text)', spellings.parsed)};"]
    missing, unseen = c.number(column.missing_code), c.number(column.unseen_code)
    return [*lines, f"{own} = code >= 0 ? (double)code : code == {MISSING} ? {missing} : {unseen};"]


def _number_code(source: Source, value: str, codes: Mapping[float, int]) -> str:
    """Return the C expression that looks the expression `value` up in `codes`, and gives `UNSEEN` otherwise."""
    if not codes:
        return f"((void){value}, {UNSEEN})"
    source.use(_CODE_OF_NUMBER)
    labels = sorted(codes)
    tables = f"{source.table(labels, 'f8')}, {source.table([codes[label] for label in labels], 'i4')}"
    return f"number_code({value}, {tables}, {len(labels)})"


def _string_code(source: Source, value: str, codes: Mapping[bytes, int]) -> str:
    """Return the C expression that looks the expression `value` up in `codes`, and gives `NOT_FOUND` otherwise."""
    source.use(_CODE_OF_STRING)
    labels = sorted(codes)
    tables = f"{source.strings(labels)}, {source.table([codes[label] for label in labels], 'i4')}"
    return f"string_code({value}, {tables}, {len(labels)})"


def _in_bytes(codes: Mapping[str, int]) -> dict[bytes, int]:
    return {c.as_bytes(text): code for text, code in codes.items() if "\0" not in text}  # No C string can hold that.


def _other_cases(texts: Iterable[str]) -> list[bytes]:
    """Return the characters beyond ASCII that fold to a character of `texts`, each followed by that character."""
    used = set("".join(texts))
    return [c.as_bytes(each) for upper, lower in _case_pairs() if lower in used for each in (upper, lower)]


@cache
def _case_pairs() -> list[tuple[str, str]]:
    """Return every character beyond ASCII that `fold` changes, with what it becomes."""
    cased = (each for each in map(chr, range(128, 0x1FFFF)) if each.casefold() != each)
    return [(each, fold(each)) for each in cased if fold(each) != each]
