"""Writing a C file: constants as tables, and users' text as literals that stay text."""

import math
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

MAX_LITERAL = 4095  # bytes of a string literal that C99 promises
PER_LINE = 32
_TYPES = {"f8": "double", "f4": "float", "i8": "int64_t", "i4": "int32_t", "u1": "uint8_t"}
_UNSAFE = re.compile(rb"[^A-Za-z0-9 _.,:;=+()<>!#$%&'@|~^{}\[\]-]")  # all that could end a literal or a comment

CATEGORY_OF_NUMBER = """
/* The code of a number among ascending labels, or NaN. */
static double number_code(double value, const double *labels, const int32_t *codes, size_t count) {
    size_t place = 0;
    for (; count > 1; count -= count / 2) place += labels[place + count / 2] <= value ? count / 2 : 0;
    return labels[place] == value ? (double)codes[place] : NAN;
}
"""
CATEGORY_OF_STRING = """
/* The code of a string among ascending labels, or NaN. */
static double string_code(const char *value, const char *const *labels, const int32_t *codes, size_t count) {
    size_t place = 0;
    for (; count > 1; count -= count / 2) place += strcmp(labels[place + count / 2], value) <= 0 ? count / 2 : 0;
    return strcmp(labels[place], value) == 0 ? (double)codes[place] : NAN;
}
"""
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
    char *end;
    double number;
    if (!text || strlen(text) > 64 || strpbrk(text, "xX(")) return NAN;
    number = strtod(text, &end);
    return end > text && !end[strspn(end, " \\t\\n\\v\\f\\r")] ? number : NAN;
}
"""


class Source:
    """The definitions that come before a file's functions. Only what is used is there, or compilers would warn."""

    def __init__(self) -> None:
        self.helpers: dict[str, None] = {}
        self.tables: list[str] = []

    def use(self, helper: str) -> None:
        """Add some functions, once."""
        self.helpers[helper] = None

    def use_kernel(self, name: str) -> None:
        """Add the functions of one of the headers that the library's own kernels are built from."""
        self.use("\n" + (files("fastboost._kernels") / "predict" / "portable" / f"{name}.h").read_text("ascii"))

    def table(self, values: Any, dtype: str, name: str = "") -> str:
        """Define an array of numbers, and return its name."""
        literal: Any = {"f8": number, "f4": "{:.8e}f".format}.get(dtype, str)  # nine digits give back every float
        return self._define(_TYPES[dtype], list(map(literal, np.asarray(values, dtype).ravel().tolist())), name)

    def strings(self, values: Sequence[bytes]) -> str:
        """Define an array of strings, and return its name."""
        return self._define("char *const", list(map(_string, values)))

    def text(self) -> str:
        """Return all of the definitions."""
        return "".join([*self.helpers, "\n", *self.tables])

    def _define(self, kind: str, items: list[str], name: str = "") -> str:
        name, lines = name or f"table_{len(self.tables)}", range(0, len(items), PER_LINE)
        body = ",\n".join(",".join(items[start : start + PER_LINE]) for start in lines)
        self.tables.append(f"static const {kind} {name}[] = {{\n{body or 0}}};\n")
        return name


def number(value: float) -> str:
    """Return the literal of a double."""
    if math.isnan(value):
        return "NAN"
    return repr(float(value)) if math.isfinite(value) else "INFINITY" if value > 0 else "-INFINITY"


def as_bytes(label: Any) -> bytes:
    """Return a label as UTF-8."""
    return str(label).encode(errors="surrogatepass")


def quoted(text: bytes) -> str:
    """Return text in quotes, for code or a comment, with every byte that could mean more written in octal."""
    return '"' + _UNSAFE.sub(lambda match: b"\\%03o" % ord(match[0]), text).decode() + '"'


def _string(text: bytes) -> str:
    if len(text) <= MAX_LITERAL:
        return quoted(text)
    return "(const char *)(const unsigned char[]){" + ",".join(map(str, text)) + ",0}"
