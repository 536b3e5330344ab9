"""A model's networks and trends as C statements that add to `out`, with the same roundings as the kernels."""

from collections.abc import Callable

from fastboost._kernels.predict.lines import MAX_AGE
from fastboost.interop.c.features import place_statement
from fastboost.interop.c.source import TIMES, Source, number
from fastboost.model.forest import Forest
from fastboost.model.terms import Lines, Network, Term
from fastboost.model.terms.network import Activation
from fastboost.model.terms.trend import MAX_EXPONENT

_DENSE_LAYER = """
/* `weights` is (1 + n_inputs, n_units), with the biases first. */
static void dense_layer(const double *inputs, int n_inputs, const double *weights, int n_units, double *sums) {
    memcpy(sums, weights, n_units * sizeof *sums);
    for (int i = 0; i < n_inputs; i++)
        for (int k = 0; k < n_units; k++) sums[k] += TIMES(inputs[i], weights[(size_t)(1 + i) * n_units + k]);
}
"""
# The steps of `exp` in `_kernels/runtime/maths.pxd`. The C library's own would differ in the last bit.
_EXPONENTIAL = """
/* e^x = 2^k e^r, with Taylor's series for r. */
static double exponential(double x) {
    const double rounder = 6755399441055744.0, clipped = x < -700 ? -700 : x;
    const double k = TIMES(clipped, 1.4426950408889634) + rounder - rounder;
    const double r = clipped - TIMES(k, 0.6931471803691238) - TIMES(k, 1.9082149292705877e-10);
    const double r2 = r * r, r4 = r2 * r2;
    const double low = (1.0 / 2 + TIMES(r, 1.0 / 6)) + TIMES(r2, 1.0 / 24 + TIMES(r, 1.0 / 120));
    const double middle = (1.0 / 720 + TIMES(r, 1.0 / 5040)) + TIMES(r2, 1.0 / 40320 + TIMES(r, 1.0 / 362880));
    const double high = (1.0 / 3628800 + TIMES(r, 1.0 / 39916800)) + TIMES(r2, 1.0 / 479001600);
    return ldexp(1 + (r + TIMES(r2, low + TIMES(r4, middle + TIMES(r4, high)))), (int)k);
}
"""
_FUNCTIONS = {int(Activation.GATED): "gated", int(Activation.COSINE): "cosine_of_turns"}


def term_statements(source: Source, term: Term, add_forest: Callable[[Forest, str], list[str]]) -> list[str]:
    """Return statements that add `term` to `out`. `add_forest` returns those that add trees to a named array."""
    source.use(TIMES)
    if isinstance(term, Network):
        return _network(source, term)
    if term.forest is None:
        return _lines(source, term.lines, "out")
    source.use(_EXPONENTIAL)
    exponent = f"exponents[k] < {MAX_EXPONENT} ? exponents[k] : {MAX_EXPONENT}"
    return [
        f"double exponents[N_OUTPUTS] = {{{', '.join(map(number, term.forest.baseline.tolist()))}}};",
        *_lines(source, term.lines, "exponents"),
        *add_forest(term.forest, "exponents"),
        f"for (int k = 0; k < N_OUTPUTS; k++) out[k] += TIMES({number(term.weight)}, exponential({exponent}));",
    ]


def _network(source: Source, network: Network) -> list[str]:
    source.use_kernel("layers")
    source.use(_DENSE_LAYER)
    inputs, widths = network.inputs, [len(network.inputs), *(each.shape[1] for each in network.weights)]
    column, rule = f"{source.table(inputs.columns, 'i4')}[i]", f"{source.table(inputs.rules, 'f8')} + 6 * i"
    statements = [
        f"double {', '.join(f'layer_{index}[{width}]' for index, width in enumerate(widths))};",
        "(void)gated, (void)cosine_of_turns;",
        f"for (int i = 0; i < {widths[0]}; i++) layer_0[i] = network_input(x[{column}], {rule});",
    ]
    for index, (weights, activation) in enumerate(zip(network.weights, network.activations, strict=True)):
        units, width = f"layer_{index + 1}", widths[index + 1]
        statements.append(
            f"dense_layer(layer_{index}, {widths[index]}, {source.table(weights, 'f8')}, {width}, {units});"
        )
        if function := _FUNCTIONS.get(activation):
            statements.append(f"for (int k = 0; k < {width}; k++) {units}[k] = {function}({units}[k]);")
    return [*statements, f"for (int k = 0; k < N_OUTPUTS; k++) out[k] += layer_{len(widths) - 1}[k];"]


def _lines(source: Source, lines: Lines, scores: str) -> list[str]:
    """Return statements that add the values of `lines` to the array named `scores`."""
    table, time = source.table, f"x[{lines.time}]"
    tables = lines.levels, lines.slopes, lines.widening
    level, slope, widening = (f"{table(each.T, 'f8')}[place * N_OUTPUTS + k]" for each in tables)
    return [
        place_statement(source, lines.series, lines.radices, lines.keys),
        f"const double since = {time} == {time} ? ({time} - {number(lines.end)}) * {number(lines.scale)} : 0;",
        f"const double age = fmax(fmin(since, {MAX_AGE}), -{MAX_AGE}), ahead = age > 0 ? age : 0;",
        f"const double damped = age / (1 + TIMES({number(lines.damping)}, ahead));",
        "for (int k = 0; k < N_OUTPUTS; k++)",
        f"    {scores}[k] += {level} + TIMES({slope}, damped) + TIMES({widening}, ahead / (1 + ahead));",
    ]
