"""Helpers for writing C source: constant arrays, shared functions, and safely escaped string literals."""

import math
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from fastboost.model.forest import Forest

MAX_LITERAL = 4095  # Every C99 compiler must accept a string literal of this many bytes.
PER_LINE = 32  # Each line of an array has this many items.
_TYPES = {"f8": "double", "f4": "float", "i8": "int64_t", "i4": "int32_t", "u1": "uint8_t"}
_UNSAFE = re.compile(rb"[^A-Za-z0-9 _.,:;=+()<>!#$%&'@|~^{}\[\]-]")  # These might end a literal or a comment.

HASH_OF_CATEGORY = """
/* The hash of a string or, if there is none, of a whole number's digits. */
static double hash_of(const char *text, double number) {
    char digits[32];
    if (text) return category_hash(text, strlen(text));
    if (!(fabs(number) < 1e19) || number != floor(number)) return NAN;
    return category_hash(digits, (size_t)snprintf(digits, sizeof digits, "%.0f", number + 0.0));
}
"""
NUMBER_IN_STRING = """
/* A string as a decimal number, or NaN. */
static double parse_number(const char *text) {
    const char *spaces = " \\t\\n\\v\\f\\r", *digits = "0123456789";
    char plain[96], *end;
    size_t n_sign, n_whole, n_decimals = 0;
    long exponent = 0;
    if (!text || strlen(text) > 64) return NAN;
    text += strspn(text, spaces);
    n_sign = *text == '-' || *text == '+';
    n_whole = strspn(text + n_sign, digits);
    if ((text[n_sign] | 32) == 'i') {
        const double infinity = strtod(text, &end);
        return end > text && !end[strspn(end, spaces)] ? infinity : NAN;
    }
    /* strtod takes its decimal point from the locale, so 1.25e3 is passed to it as 125e1. */
    memcpy(plain, text, n_sign + n_whole);
    text += n_sign + n_whole;
    if (*text == '.') n_decimals = strspn(++text, digits);
    memcpy(plain + n_sign + n_whole, text, n_decimals);
    text += n_decimals;
    if ((*text | 32) == 'e' && strspn(text + 1 + (text[1] == '-' || text[1] == '+'), digits)) {
        exponent = strtol(text + 1, &end, 10);
        exponent = exponent < -9999 ? -9999 : exponent > 9999 ? 9999 : exponent;
        text = end;
    }
    if (!(n_whole + n_decimals) || text[strspn(text, spaces)]) return NAN;
    snprintf(plain + n_sign + n_whole + n_decimals, 24, "e%ld", exponent - (long)n_decimals);
    return strtod(plain, NULL);
}
"""
TIMES = """
/* A product that the compiler cannot fuse with an addition, which would round differently. */
static double TIMES(double a, double b) {
    volatile double product = a * b;
    return product;
}
"""
AS_FLOAT = """
/* Rounds to a float's precision. Without `volatile`, GCC 12's vectoriser drops the rounding of adjacent values. */
static double as_float(double value) {
    volatile float rounded = (float)value;
    return rounded;
}
"""


class Source:
    """Collects the helper functions in use, since compilers warn of others, and the constant arrays and forests."""

    def __init__(self) -> None:
        self.helpers: dict[str, None] = {}
        self.tables: list[str] = []
        self.forests: list[Forest] = []

    def use(self, *helpers: str) -> None:
        """Add `helpers`, each the C text of some functions, unless they are there already."""
        self.helpers |= dict.fromkeys(helpers)

    def add_trees(self, forest: Forest, scores: str) -> str:
        """Keep `forest`, and return the statement that adds its trees to the C array named `scores`."""
        first = sum(map(len, self.forests))
        self.forests.append(forest)
        return f"add_trees({first}, {first + len(forest)}, x, {scores});"

    def table(self, values: Any, dtype: str, name: str = "") -> str:
        """Define a C array of `values` with a `dtype` such as "f8" or "i4". Return its name: `name`, or a new one."""
        literal: Any = {"f8": number, "f4": "{:.8e}f".format}.get(dtype, str)  # Nine digits round-trip any float32.
        return self._define(_TYPES[dtype], list(map(literal, np.asarray(values, dtype).ravel().tolist())), name)

    def strings(self, values: Sequence[bytes]) -> str:
        """Add a constant C array of the strings `values` to the exported file, and return the array's name."""
        return self._define("char *const", list(map(_string, values)))

    def text(self) -> str:
        """Return the C text of all the helpers and arrays."""
        return "".join([*self.helpers, "\n", *self.tables])

    def _define(self, kind: str, items: list[str], name: str = "") -> str:
        name, lines = name or f"table_{len(self.tables)}", range(0, len(items), PER_LINE)
        body = ",\n".join(",".join(items[start : start + PER_LINE]) for start in lines)
        self.tables.append(f"static const {kind} {name}[] = {{\n{body or 0}}};\n")
        return name


def kernel(name: str) -> str:
    """Return the text of the header `_kernels/predict/portable/{name}.h`, which our own kernels are compiled from."""
    return "\n" + (files("fastboost._kernels") / "predict" / "portable" / f"{name}.h").read_text("ascii")


def number(value: float) -> str:
    """Return `value` as a C expression of type double, which may be NAN or INFINITY."""
    if math.isnan(value):
        return "NAN"
    return repr(float(value)) if math.isfinite(value) else "INFINITY" if value > 0 else "-INFINITY"


def as_bytes(label: Any) -> bytes:
    """Return a label as UTF-8."""
    return str(label).encode(errors="surrogatepass")


def quoted(text: bytes) -> str:
    """Return `text` as a C string literal that is also safe inside a comment: unsafe bytes are escaped in octal."""
    return '"' + _UNSAFE.sub(lambda match: b"\\%03o" % ord(match[0]), text).decode() + '"'


def _string(text: bytes) -> str:
    """Return a C expression for the string `text`: a literal, or an array of bytes if it is too long for one."""
    if len(text) <= MAX_LITERAL:
        return quoted(text)
    return "(const char *)(const unsigned char[]){" + ",".join(map(str, text)) + ",0}"
