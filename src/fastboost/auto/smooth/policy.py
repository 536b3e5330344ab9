"""The automatic mode's policy for smooth members: which are tried, on which columns, and at what size."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import RowSample
from fastboost._kernels import adam
from fastboost.auto.folds import effective_rows
from fastboost.auto.presets import Effort
from fastboost.auto.smooth.learner import SmoothLearner
from fastboost.auto.smooth.network import NetworkConfig, NetworkLearner
from fastboost.auto.smooth.ridge import RidgeConfig, RidgeLearner
from fastboost.auto.smooth.table import MAX_LEVELS, SmoothTable
from fastboost.boosting.training_data import TrainingData
from fastboost.data.matrix import is_sparse
from fastboost.fit.clock import Clock
from fastboost.losses import Gamma, LogLoss, Ordinal, Pairwise, Poisson, SquaredError, Tweedie
from fastboost.losses.classification import LabelsLoss
from fastboost.losses.robust import LineSearched
from fastboost.model.terms import Inputs

LOSSES = (SquaredError, LogLoss, LabelsLoss, Ordinal, Poisson, Gamma, Tweedie, LineSearched, Pairwise)
MAX_OUTPUTS = 1000
MAX_COLUMNS, MAX_SPARSE_COLUMNS = 1600, 256  # The columns in which the trees gained most are read.
MAX_INPUTS = 1600  # Those columns may give so many inputs, counting each category.
MAX_NETWORK_INPUTS = 600
MAX_SAMPLED_VALUES = 15_000_000  # This limits the sampled rows times the columns, or times the outputs.
MIN_RELEVANCE = 1e-3
MIN_ROWS = 30  # With fewer rows, the held-out ones cannot weigh another member.

PENALTIES = (30, 5, 1, 0.2, 0.04, 0.008, 1e-3, 1e-4, 1e-5, 1e-6)
RIDGE_WORK = 2e6  # This limits the sampled rows times the solver's work for one row.
MIN_RIDGE_ROWS, MAX_RIDGE_ROWS = 2000, 8000
RIDGE_ROWS_PER_INPUT = 15  # A wide regression gains much from each row, so it gets these whatever the work.
ROWS_TO_SKIP_PENALTIES = 50  # With so many rows for each input, only a small penalty can be the best.
MAX_RANDOM_FEATURE_VALUES = 3000  # Random features are tried up to so many rows times outputs.
N_RANDOM_FEATURES = 256

MAX_NETWORK_ROWS = 50_000
SMALL_NETWORK_ROWS = 1200  # With fewer effective rows, a network is so small and quick that it needs no trial.
LARGE_NETWORK_ROWS = 8000  # With more, a network overfits less, and takes larger steps with less dropout.
MIN_TRIAL_STEPS = 400
EPOCHS = 30
MIN_STEPS, MAX_STEPS = 600, 3500


def obstacle_to_smooth(data: TrainingData) -> str | None:
    """Return why no smooth member can be fitted, in words that follow "but"; or None."""
    if not isinstance(data.loss, LOSSES):
        return f'it cannot be fitted with loss="{data.loss.name}"'
    if data.loss.n_outputs(data.target) > MAX_OUTPUTS:
        return f"it takes up to {MAX_OUTPUTS} classes or targets"
    if data.schema.has_foreign_rules or data.schema.absent_is_missing:
        return "it cannot be added to this imported model"
    if data.constraints.direction.any() or data.constraints.has_groups:
        return "it could not keep monotone_constraints or interaction_constraints"
    return None


def choose_columns(data: TrainingData, gains: np.ndarray, hidden: Sequence[int]) -> dict[int, float]:
    """Return the columns that smooth members read, each with its relevance: its share of the trees' highest gain."""
    order, chosen, n_inputs = np.argsort(-gains, kind="stable")[: 2 * MAX_COLUMNS].tolist(), list[int](), 0
    left_out = {*hidden, *data.ignored}
    max_columns = MAX_SPARSE_COLUMNS if is_sparse(data.matrix) else MAX_COLUMNS
    max_width = MAX_INPUTS // max(len(data.vector_widths), 1)  # A longer vector's other numbers are not read.
    for index in order:
        column = data.schema[index]
        if index not in left_out and column.reading not in ("id", "text"):
            n_inputs += min(column.width, max_width) or 1 + min(column.n_codes, MAX_LEVELS)
            if n_inputs > MAX_INPUTS or len(chosen) == max_columns:
                break
            chosen.append(index)
    relevance = {index: max(gains[index] / (gains[chosen[0]] or 1), MIN_RELEVANCE) for index in sorted(chosen)}
    # A vector is read through its coordinates, which are the first derived features.
    first = data.schema.n_columns
    for index, width in data.vector_widths.items():
        if share := relevance.pop(index, 0):
            relevance |= dict.fromkeys(range(first, first + min(width, max_width)), share)
        first += width
    return relevance


def draw_rows(data: TrainingData, effort: Effort, columns: Collection[int], seed: int) -> RowSample:
    """Return the sample of all the rows that any smooth member of `effort` learns from, if it reads these `columns`."""
    width = max(len(columns), data.loss.n_outputs(data.target))
    n_rows = min(MAX_NETWORK_ROWS if effort.network_width else MAX_RIDGE_ROWS, MAX_SAMPLED_VALUES // width)
    return data.target.rows.sample(n_rows, key_for(seed, Purpose.SMOOTH))


def start_ridges(table: SmoothTable, effort: Effort, seed: int, clock: Clock) -> list[SmoothLearner]:
    """Return ridge regression on the columns and, on a small table, one that also has random features."""
    if not len(inputs := table.choose_inputs(is_soft=False)):
        return []
    loss, target = table.loss, table.sample.target
    n_outputs = loss.n_outputs(target)
    row_work = len(inputs) * (len(inputs) + (2 if loss.has_unit_hessians(target) else 40) * n_outputs)
    n_rows = max(RIDGE_WORK / row_work, RIDGE_ROWS_PER_INPUT * len(inputs))
    table = table.thinned(int(np.clip(n_rows, MIN_RIDGE_ROWS, MAX_RIDGE_ROWS)))
    if not table.can_train:
        return []
    is_ample = min(len(table.sample.matrix), effective_rows(table.data)) > ROWS_TO_SKIP_PENALTIES * len(inputs)
    configs = [RidgeConfig(inputs, PENALTIES[3::2] if is_ample else PENALTIES)]
    if effort.network_width and target.rows.count * n_outputs <= MAX_RANDOM_FEATURE_VALUES:
        configs.append(RidgeConfig(inputs, PENALTIES, N_RANDOM_FEATURES, key_for(seed, Purpose.SMOOTH, 1)))
    return [RidgeLearner(config, table, clock) for config in configs]


def start_network(
    table: SmoothTable, effort: Effort, tree_rounds: int, seed: int, clock: Clock
) -> SmoothLearner | None:
    """Return the network for this table, if `effort` has one. Unless the table is small, its first round is a trial.

    Where the trees needed many `tree_rounds`, the target has much detail, and the trial is given as many steps.
    """
    if not effort.network_width or not table.can_train:
        return None
    n_rows, key = min(effective_rows(table.data), MAX_NETWORK_ROWS), key_for(seed, Purpose.SMOOTH, 2)
    if not len(inputs := table.choose_inputs(is_soft=True)):
        return None
    if len(inputs) > MAX_NETWORK_INPUTS:
        kept = np.sort(np.argsort(-table.emphasis(inputs), kind="stable")[:MAX_NETWORK_INPUTS])
        inputs = Inputs(inputs.columns[kept], inputs.rules[kept])
    if n_rows < SMALL_NETWORK_ROWS:
        widths = (effort.network_width // 2,) * 2
        config = NetworkConfig(inputs, widths, [400], key, rate=0.12, decay=0.04, dropout=0.1)
        return NetworkLearner(config, table, clock)
    n_steps = min(max(math.ceil(EPOCHS * n_rows / adam.BATCH), MIN_STEPS), MAX_STEPS)
    cycles = [min(max(MIN_TRIAL_STEPS, tree_rounds), n_steps), effort.network_length * n_steps]
    rate, dropout = (0.1, 0.05) if n_rows >= LARGE_NETWORK_ROWS else (0.06, 0.15)
    decay = min(max(120 / n_rows, 0.004), 0.04)
    config = NetworkConfig(inputs, (effort.network_width,) * 3, cycles, key, rate, decay, dropout)
    return NetworkLearner(config, table, clock)
