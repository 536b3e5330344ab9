"""A model's raw scores in C: its trees as tables, and its terms as statements that round as the kernels do."""

from collections.abc import Callable

import numpy as np

from fastboost.interop.c.features import block, place_statement
from fastboost.interop.c.source import TIMES, Source, kernel, number
from fastboost.model.branches import Branch, Gate
from fastboost.model.forest import ALL_OUTPUTS, Forest
from fastboost.model.terms import MAX_EXPONENT, Activation, Lines, LogTrend, Network

_DENSE_LAYER = """
/* `weights` is (1 + n_inputs, n_units), with the biases first. */
static void dense_layer(const double *inputs, int n_inputs, const double *weights, int n_units, double *sums) {
    memcpy(sums, weights, n_units * sizeof *sums);
    for (int i = 0; i < n_inputs; i++)
        for (int k = 0; k < n_units; k++) sums[k] += TIMES(inputs[i], weights[(size_t)(1 + i) * n_units + k]);
}
"""
# These are the steps of `exp` in `_kernels/runtime/maths.pxd`. The C library's own would differ in the last bit.
_EXPONENTIAL = """
/* e^x = 2^k e^r, with Taylor's series for r. */
static double exponential(double x) {
    const double clipped = x < -700 ? -700 : x;
    const double k = rint(TIMES(clipped, 1.4426950408889634));
    const double r = clipped - TIMES(k, 0.6931471803691238) - TIMES(k, 1.9082149292705877e-10);
    const double r2 = r * r, r4 = r2 * r2;
    const double low = (1.0 / 2 + TIMES(r, 1.0 / 6)) + TIMES(r2, 1.0 / 24 + TIMES(r, 1.0 / 120));
    const double middle = (1.0 / 720 + TIMES(r, 1.0 / 5040)) + TIMES(r2, 1.0 / 40320 + TIMES(r, 1.0 / 362880));
    const double high = (1.0 / 3628800 + TIMES(r, 1.0 / 39916800)) + TIMES(r2, 1.0 / 479001600);
    return ldexp(1 + (r + TIMES(r2, low + TIMES(r4, middle + TIMES(r4, high)))), (int)k);
}
"""
_FUNCTIONS = {int(Activation.GATED): "gated", int(Activation.COSINE): "cosine_of_turns"}


def score_statements(branch: Branch, source: Source, scores: str) -> list[str]:
    """Return the C statements that add the terms and then the trees to the array named `scores`."""
    terms = [line for term in branch.terms for line in block(_FORMS[type(term)](term, source, scores))]
    return [*terms, source.add_trees(branch.forest, scores)]


def _starting_at(forest: Forest, scores: str) -> str:
    return f"double {scores}[N_OUTPUTS] = {{{', '.join(map(number, forest.baseline.tolist()))}}};"


def _gate(gate: Gate, source: Source, scores: str) -> list[str]:
    def side(branch: Branch, own: str = f"{scores}_part") -> list[str]:
        adding = f"for (int k = 0; k < N_OUTPUTS; k++) {scores}[k] += {own}[k];"
        return block([_starting_at(branch.forest, own), *score_statements(branch, source, own), adding])

    return [f"if (x[{gate.feature}] > {gate.threshold.hex()})", *side(gate.other), "else", *side(gate.usual)]


def _log_trend(trend: LogTrend, source: Source, scores: str) -> list[str]:
    source.use(TIMES, _EXPONENTIAL)
    exponent = f"exponents[k] < {MAX_EXPONENT} ? exponents[k] : {MAX_EXPONENT}"
    return [
        _starting_at(trend.forest, "exponents"),
        *_lines(trend.lines, source, "exponents"),
        source.add_trees(trend.forest, "exponents"),
        f"for (int k = 0; k < N_OUTPUTS; k++) {scores}[k] += TIMES({number(trend.weight)}, exponential({exponent}));",
    ]


def _network(network: Network, source: Source, scores: str) -> list[str]:
    source.use(TIMES, kernel("layers"), _DENSE_LAYER)
    inputs, widths = network.inputs, [len(network.inputs), *(each.shape[1] for each in network.weights)]
    column, rule = f"{source.table(inputs.columns, 'i4')}[i]", f"{source.table(inputs.rules, 'f8')} + 6 * i"
    statements = [
        f"double {', '.join(f'layer_{index}[{width}]' for index, width in enumerate(widths))};",
        "(void)gated, (void)cosine_of_turns;",
        f"for (int i = 0; i < {widths[0]}; i++) layer_0[i] = network_input(x[{column}], {rule});",
    ]
    for index, (weights, activation) in enumerate(zip(network.weights, network.activations, strict=True)):
        units, width = f"layer_{index + 1}", widths[index + 1]
        table = source.table(weights, "f8")
        statements.append(f"dense_layer(layer_{index}, {widths[index]}, {table}, {width}, {units});")
        if function := _FUNCTIONS.get(activation):
            statements.append(f"for (int k = 0; k < {width}; k++) {units}[k] = {function}({units}[k]);")
    return [*statements, f"for (int k = 0; k < N_OUTPUTS; k++) {scores}[k] += layer_{len(widths) - 1}[k];"]


def _lines(lines: Lines, source: Source, scores: str) -> list[str]:
    source.use(TIMES)
    table, time = source.table, f"x[{lines.time}]"
    tables = lines.levels, lines.slopes, lines.widening
    level, slope, widening = (f"{table(each.T, 'f8')}[place * N_OUTPUTS + k]" for each in tables)
    return [
        place_statement(source, lines.series, lines.radices, lines.keys),
        f"const double since = {time} == {time} ? ({time} - {number(lines.end)}) * {number(lines.scale)} : 0;",
        f"const double age = fmax(fmin(since, {lines.max_age}), -{lines.max_age}), ahead = age > 0 ? age : 0;",
        f"const double damped = age / (1 + TIMES({number(lines.damping)}, ahead));",
        "for (int k = 0; k < N_OUTPUTS; k++)",
        f"    {scores}[k] += {level} + TIMES({slope}, damped) + TIMES({widening}, ahead / (1 + ahead));",
    ]


# Each kind of term has a function that returns the statements which add it to the array named `scores`.
_FORMS: dict[type, Callable[..., list[str]]] = {Gate: _gate, LogTrend: _log_trend, Network: _network, Lines: _lines}


def forest_tables(source: Source) -> dict[str, str]:
    """Define the C arrays of all the forests in `source`, and return their names by their placeholders in the C file.

    Splits with the same condition share one entry in the tables of tests, which keeps the file quick to compile.
    """
    forest = Forest.concatenate(source.forests)
    nodes, is_split = forest.nodes, forest.nodes["feature"] >= 0
    splits = nodes[is_split]
    first_categories = np.where(splits["set_size"] > 0, forest.category_starts[:-1][is_split], 0)
    fields = [splits["feature"], splits["threshold"], splits["missing_left"], splits["set_size"], first_categories]
    conditions, test_of_split = np.unique(np.column_stack(fields), axis=0, return_inverse=True)

    has_vector = (forest.outputs == ALL_OUTPUTS)[forest.tree_of_node] & ~is_split
    has_value = ~has_vector & ~is_split
    values = np.append(nodes["value"][has_value], forest.vectors)
    if len(values) >= 2**31:
        raise ValueError(f"to_c takes up to {2**31 - 1:,} leaf values: fit a smaller model")
    tests, following = np.full(len(nodes), -1), forest.left_children.copy()
    tests[is_split] = test_of_split.ravel()
    following[has_value] = np.arange(np.count_nonzero(has_value))
    following[has_vector] = np.count_nonzero(has_value) + len(forest.baseline) * np.arange(len(forest.vectors))
    with np.errstate(over="ignore"):
        is_narrow = np.array_equal(values.astype(np.float32), values)
    tables = {
        "features": (conditions[:, 0], "i4"),
        "thresholds": (conditions[:, 1], "f8"),
        "missing_left": (conditions[:, 2], "u1"),
        "set_sizes": (conditions[:, 3], "i4"),
        "first_categories": (conditions[:, 4], "i4"),
        "categories": (forest.categories, "i4"),
        "roots": (forest.starts[:-1], "i4"),
        "outputs": (forest.outputs, "i4"),
        "tests": (tests, "i4"),
        "next": (following, "i4"),
        "values": (values, "f4" if is_narrow else "f8"),
    }
    return {name: source.table(*table, name=f"forest_{name}") for name, table in tables.items()}
