"""A model's networks and trends as ONNX nodes in float64. Tensors are passed by name, and have the rows first."""

import math
from functools import partial

import numpy as np

from fastboost._kernels.predict.lines import MAX_AGE
from fastboost.interop.onnx.graph import Graph
from fastboost.interop.onnx.trees import add_forest
from fastboost.model.terms import Inputs, Lines, Network, Term
from fastboost.model.terms.network import IS_MISSING, IS_NUMBER, Activation
from fastboost.model.terms.trend import MAX_EXPONENT


def add_term(graph: Graph, term: Term, features: str) -> str:
    """Add the nodes of `term` on the tensor `features`, and return the name of its values: (rows, outputs)."""
    if isinstance(term, Network):
        return _add_network(graph, term, features)
    values = _add_lines(graph, term.lines, features)
    if term.forest is None:
        return values
    exponents = graph.add("Min", graph.add("Add", values, add_forest(graph, term.forest, features)), MAX_EXPONENT)
    return _times(graph, graph.add("Exp", exponents), term.weight)


def _add_network(graph: Graph, network: Network, features: str) -> str:
    values = _add_inputs(graph, network.inputs, features)
    for weights, activation in zip(network.weights, network.activations, strict=True):
        values = graph.add("Add", graph.add("MatMul", values, weights[1:]), weights[0])
        if activation == Activation.GATED:
            gate = graph.add("Add", _softened(graph, values, np.ones(1)), 1.0)
            values = graph.add("Mul", values, graph.add("Div", gate, np.full(weights.shape[1], 2.0)))
        elif activation == Activation.COSINE:
            values = _cosine_of_turns(graph, values)
    return values


def _add_inputs(graph: Graph, inputs: Inputs, features: str) -> str:
    test, centre, factor, low, high, softness = np.ascontiguousarray(inputs.rules.T)
    columns, where = graph.add("Gather", features, inputs.columns, axis=1), partial(graph.add, "Where")
    is_known = graph.add("Equal", columns, columns)
    is_missing = graph.add("And", graph.add("Not", is_known), test == IS_MISSING)
    has_code = graph.add("And", graph.add("Equal", columns, test), test >= 0)
    flags = graph.cast(graph.add("Or", is_missing, has_code), np.float64)
    values = where(test == IS_NUMBER, where(is_known, columns, centre), flags)
    values = graph.add("Mul", graph.add("Sub", values, centre), factor)
    return _softened(graph, graph.add("Min", graph.add("Max", values, low), high), softness)


def _softened(graph: Graph, values: str, softness: np.ndarray) -> str:
    """Return values / √(1 + softness * values²)."""
    squares = graph.add("Mul", graph.add("Mul", values, values), softness)
    return graph.add("Div", values, graph.add("Sqrt", graph.add("Add", squares, 1.0)))


def _cosine_of_turns(graph: Graph, turns: str) -> str:
    """Return `cosine_of_turns` of `layers.h`. Older runtimes have no cosine in float64."""
    nearest = graph.add("Floor", graph.add("Add", turns, 0.5))
    angle = graph.add("Mul", graph.add("Sub", 0.25, graph.add("Abs", graph.add("Sub", turns, nearest))), 2 * math.pi)
    square, total = graph.add("Mul", angle, angle), graph.add("Constant", value=np.asarray(1 / math.factorial(13)))
    for power in range(11, 0, -2):
        total = graph.add("Add", graph.add("Mul", square, total), (-1) ** (power // 2) / math.factorial(power))
    return graph.add("Mul", angle, total)


def _add_lines(graph: Graph, lines: Lines, features: str) -> str:
    def column(index: int, if_missing: float) -> str:
        values = graph.add("Gather", features, [index], axis=1)
        return graph.add("Where", graph.add("Equal", values, values), values, float(if_missing))

    ages = _times(graph, graph.add("Sub", column(lines.time, lines.end), lines.end), lines.scale)
    ages = graph.add("Clip", ages, -float(MAX_AGE), float(MAX_AGE))
    ahead = graph.add("Max", ages, 0.0)
    ages = graph.add("Div", ages, graph.add("Add", _times(graph, ahead, lines.damping), 1.0))
    tables = [np.ascontiguousarray(each.T) for each in (lines.levels, lines.slopes, lines.widening)]
    place: str | list[int] = [0]
    if lines.series:
        key = graph.add("Constant", value=np.zeros((), np.int64))
        for index, radix in zip(lines.series, lines.radices, strict=True):
            key = graph.add("Add", graph.add("Mul", key, radix), graph.cast(column(index, radix - 1), np.int64))
        place = graph.add("Squeeze", graph.places(key, lines.keys, len(lines.keys)), [1])
    level, slope, widening = (graph.add("Gather", table, place) for table in tables)
    values = graph.add("Add", level, graph.add("Mul", slope, ages))
    return graph.add("Add", values, graph.add("Mul", widening, graph.add("Div", ahead, graph.add("Add", ahead, 1.0))))


def _times(graph: Graph, values: str, factor: float) -> str:
    return graph.add("Mul", values, float(factor))
