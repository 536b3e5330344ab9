"""A model as one C file: its trees as tables, and a short loop that walks them."""

import re
from string import Template
from typing import Any

from fastboost.interop.c.features import feature_statements, how_to_pass
from fastboost.interop.c.scores import forest_tables, score_statements
from fastboost.interop.c.source import Source, as_bytes, quoted
from fastboost.interop.shared import check_exportable
from fastboost.links import AmountLink, LogisticLink
from fastboost.model.model import model_data
from fastboost.model.model_data import ModelData

MAX_FEATURES = 100_000  # The exported code keeps a row's features on the stack.

_FILE = Template("""\
/* A model of $n_trees trees, written by fastboost. It is C99, and needs only the C library and libm.
 * Do not compile it with -ffast-math, which ignores NaN.
 *
 * ${prefix}_predict_raw writes $n_outputs raw score(s) to `out`, and ${prefix}_predict writes
 * $meaning.
 * Both are safe to call from several threads. `numbers` and `strings` each have $n_columns items, indexed by column.
 * NaN and NULL are missing, and strings are UTF-8. `strings` may be NULL if no column uses it.
 *
$columns
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N_OUTPUTS = $n_outputs };

void ${prefix}_predict_raw(const double *numbers, const char *const *strings, double *out);
void ${prefix}_predict(const double *numbers, const char *const *strings, double *out);
$definitions
static int goes_left(int32_t test, const double *x) {
    const double value = x[$features[test]];
    const int32_t *codes = $categories + $first_categories[test];
    int32_t count = $set_sizes[test];
    if (value != value) return $missing_left[test];
    if (count < 0) return value <= $thresholds[test];
    for (; count > 1; count -= count / 2) codes += codes[count / 2] <= value ? count / 2 : 0;
    return count && *codes == value;
}

/* Adds the trees from `first` to `end` to `out`. Up to 64 step down together, so that their loads overlap. */
static void add_trees(int32_t first, int32_t end, const double *x, double *out) {
    for (; first < end; first += 64) {
        /* A split leads to its left child, and a leaf, whose test is -1, to its first value. */
        const int count = end - first < 64 ? end - first : 64;
        int32_t nodes[64], moving[64], n_moving = 0;
        for (int lane = 0; lane < count; lane++) {
            nodes[lane] = $roots[first + lane];
            moving[n_moving] = lane;
            n_moving += $tests[nodes[lane]] >= 0;
        }
        for (int n_before; (n_before = n_moving) > 0;) {
            n_moving = 0;
            for (int turn = 0; turn < n_before; turn++) {
                const int32_t lane = moving[turn];
                nodes[lane] = $next[nodes[lane]] + !goes_left($tests[nodes[lane]], x);
                moving[n_moving] = lane;
                n_moving += $tests[nodes[lane]] >= 0;
            }
        }
        for (int lane = 0; lane < count; lane++) {
            const int32_t output = $outputs[first + lane], place = $next[nodes[lane]];
            if (output >= 0) out[output] += $values[place];
            else for (int k = 0; k < N_OUTPUTS; k++) out[k] += $values[place + k];
        }
    }
}

void ${prefix}_predict_raw(const double *numbers, const char *const *strings, double *out) {
$statements
    (void)strings;
    memcpy(out, $baseline, N_OUTPUTS * sizeof *out);
$scores
}

void ${prefix}_predict(const double *numbers, const char *const *strings, double *out) {
    ${prefix}_predict_raw(numbers, strings, out);
$link}
$decision""")
_DECISION = Template("""
/* The decision of a classifier of two classes: 1 for the second, if its probability is above $threshold. */
int ${prefix}_predict_class(const double *numbers, const char *const *strings);
int ${prefix}_predict_class(const double *numbers, const char *const *strings) {
    double raw;
    ${prefix}_predict_raw(numbers, strings, &raw);
    return raw > $cutoff;
}
""")


def to_c(model: Any, *, prefix: str = "fastboost") -> str:
    """Export a model as one C99 source file, which needs only the C library and libm.

    It defines `void fastboost_predict_raw(const double *numbers, const char *const *strings, double *out)`, and
    `fastboost_predict`, which applies the link. For two classes, `int fastboost_predict_class(numbers, strings)`
    applies the model's threshold too. The file's opening comment says how each column is passed.

    Parameters
    ----------
    model : Model or fitted estimator
        The model. A model with features derived from the words of a text column cannot be exported.
    prefix : str, default="fastboost"
        The prefix of the functions' names.

    Returns
    -------
    str
        The file's text, in ASCII.

    Examples
    --------
    >>> import fastboost as fb
    >>> X, y = {"size": [1, 2, 3, 4], "city": ["a", "b", "a", "b"]}, [1.0, 2.0, 3.0, 4.0]
    >>> model = fb.FastBoostRegressor(n_estimators=50).fit(X, y)
    >>> "void price_predict(" in fb.to_c(model, prefix="price")
    True
    """
    if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", prefix):
        raise ValueError(f"prefix must be a C identifier, such as 'price'; got {prefix!r}")
    data, source = model_data(model), Source()
    check_exportable(data, "to_c")
    link, decision = data.link, ""
    if isinstance(link, LogisticLink):
        decision = _DECISION.substitute(prefix=prefix, threshold=link.threshold, cutoff=link.cutoff.hex())
    counts = link.nonnegative if isinstance(link, AmountLink) else ()
    return _FILE.substitute(
        prefix=prefix,
        n_trees=sum(map(len, data.forests)),
        n_outputs=len(data.forest.baseline),
        n_columns=data.schema.n_columns,
        meaning=link.c_meaning + ", with no count below 0" * bool(counts),
        link="".join(f"    if (out[{output}] < 0) out[{output}] = 0;\n" for output in counts) + link.c_statements,
        decision=decision,
        columns="\n".join(f" * {line}".rstrip() for line in _legend(data)),
        statements="\n".join(f"    {line}" for line in _statements(source, data)),
        scores="\n".join(f"    {line}" for line in score_statements(data.root, source, "out")),
        baseline=source.table(data.forest.baseline, "f8", "forest_baseline"),
        **forest_tables(source),
        definitions=source.text(),
    )


def _legend(data: ModelData) -> list[str]:
    """Return the lines of the C file's opening comment that say how to pass each column, and list the classes."""
    schema = data.schema
    shown = range(schema.n_columns) if schema.names else sorted(schema.special)
    lines = [f"{index:4}  {quoted(as_bytes(schema.name(index)))} in {how_to_pass(schema[index])}" for index in shown]
    if len(lines) < schema.n_columns:
        lines.append("Any column that is not listed is in numbers.")
    if data.classes is not None:
        lines += ["", "The classes:", *(f"{place:4}  {quoted(as_bytes(c))}" for place, c in enumerate(data.classes))]
    return lines


def _statements(source: Source, data: ModelData) -> list[str]:
    """Return the C statements that define `x`, a row's features, from the arguments `numbers` and `strings`."""
    statements = list(feature_statements(source, data))
    if not statements:
        return ["const double *x = numbers;"]
    if data.n_features > MAX_FEATURES:
        raise ValueError(f"to_c takes up to {MAX_FEATURES:,} columns if some are not plain numbers: drop some")
    copy = f"for (size_t i = 0; i < {data.schema.n_columns}; i++) x[i] = numbers ? numbers[i] : NAN;"
    return [f"double x[{data.n_features}];", copy, *statements]
