"""Attributing a model's terms to its input columns, by DeepLIFT's rescale rule from a typical row.

Each nonlinear step is replaced by its secant between the typical row and this one. The model is then linear for this
row, so its columns' values sum exactly to the term's change. For ridge regression they are exact SHAP values, with the
columns taken as independent; otherwise they approximate them.
"""

import numpy as np

from fastboost._kernels import layers
from fastboost.data.matrix import Matrix, dense_blocks
from fastboost.model.terms import Lines, Network

BLOCK_VALUES = 2**20  # rows times outputs times units, at a time


def typical_outputs(network: Network) -> np.ndarray:
    """Return the network's outputs, (outputs,), for the typical row, whose inputs are all 0."""
    *_, (_, outputs) = network.trace(np.zeros((1, len(network.inputs))))
    return outputs[0]


def add_network_values(network: Network, owners: np.ndarray, matrix: Matrix, values: np.ndarray) -> None:
    """Add the network's attributions for the rows of `matrix` to `values`: (rows, input columns, outputs).

    `owners` has the input column that each of the network's inputs comes from.
    """
    inputs, n_outputs = network.inputs, values.shape[2]
    typical = list(network.trace(np.zeros((1, len(inputs)))))
    backward = [np.pad(each[1:].T.copy(), ((1, 0), (0, 0))) for each in network.weights]  # with biases of 0
    order = np.argsort(owners, kind="stable")
    columns, firsts = np.unique(owners[order], return_index=True)
    size = max(BLOCK_VALUES // (n_outputs * max(map(len, network.weights))), 1)
    for rows, block in dense_blocks(matrix, inputs.used_columns, size):
        encoded = inputs.compact.encode(block)
        # For each row and output, the slope by each unit of one layer, from the last hidden one back to the inputs.
        slopes = np.broadcast_to(backward[-1][1:], (len(block), *backward[-1][1:].shape))
        hidden = list(zip(network.trace(encoded), typical, backward, strict=True))[:-1]
        for (sums, units), (typical_sums, typical_units), weights in reversed(hidden):
            slopes = slopes * secants(sums - typical_sums, units - typical_units)[:, None]
            slopes = layers.weighted_sums(np.ascontiguousarray(slopes).reshape(-1, len(weights) - 1), weights)
            slopes = slopes.reshape(len(block), n_outputs, weights.shape[1])
        by_input = (slopes * encoded[:, None])[..., order]
        values[rows, columns] += np.add.reduceat(by_input, firsts, axis=2).swapaxes(1, 2)


def typical_level(lines: Lines) -> np.ndarray:
    """Return the lines' values, (outputs,), for a typical series at a typical training time."""
    return lines.levels[:, -1] + lines.slopes[:, -1] * lines.typical_age


def add_line_values(lines: Lines, matrix: Matrix, values: np.ndarray) -> None:
    """Add the lines' attributions to `values`, (rows, input columns, outputs).

    The time and the series are two players of a Shapley game. The series' columns share its value equally.
    """
    places, ages = lines.locate(matrix)
    ahead = ages.clip(0)[:, None]
    ages = ages[:, None] / (1 + lines.damping * ahead)
    levels, slopes = lines.levels.T[places], lines.slopes.T[places]
    of_time = (slopes + lines.slopes[:, -1]) / 2 * (ages - lines.typical_age) + lines.widening.T[places] * (
        ahead / (1 + ahead)
    )
    of_series = levels - lines.levels[:, -1] + (slopes - lines.slopes[:, -1]) * (ages + lines.typical_age) / 2
    values[:, lines.time] += of_time
    sharers = lines.series or (lines.time,)
    values[:, sharers] += of_series[:, None] / len(sharers)


def secants(runs: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """Return rises / runs, and 0 where a run is 0."""
    return np.divide(rises, runs, out=np.zeros(rises.shape), where=runs != 0)
