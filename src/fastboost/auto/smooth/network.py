"""A small neural network as a `Learner`.

A round is a *cycle* of training, in which the learning rate rises and then falls to 0. Only then is a network at its
best, so a short first cycle can tell whether the longer ones are worth their time.
"""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.random import key_for, normals
from fastboost._kernels import adam
from fastboost.auto.smooth.learner import SmoothLearner, gradient_sizes, relative_weights
from fastboost.auto.smooth.table import SmoothTable
from fastboost.data.target import Target
from fastboost.fit.clock import Clock
from fastboost.fit.learner import RefitPlan
from fastboost.losses.base import Loss
from fastboost.model.terms import Activation, Inputs, Network

WARM_UP = 0.1  # The learning rate rises during this share of a cycle.
STRIDE_WEIGHTS = 4e6  # One compiled call covers so many steps times weights, which takes about 50 ms.
REFIT_STEPS = 0.4  # A refit takes this share of the steps of the best cycle.


@dataclass(frozen=True, eq=False)
class NetworkConfig:
    """One network's shape and schedule."""

    inputs: Inputs
    widths: Sequence[int]  # Each hidden layer has so many units.
    cycles: Sequence[int]  # Each cycle has so many steps.
    key: int
    rate: float  # This is the learning rate at a cycle's peak.
    decay: float  # Each step shrinks the weights by this share, times the learning rate.
    dropout: float  # It holds in the first half of a cycle, and then fades.


class Weights(NamedTuple):
    """A network as it is trained, in float32, with what turns its outputs into raw scores."""

    layers: list[np.ndarray]
    scales: np.ndarray  # Each input has a learned factor, by which a column of noise can be shut off.
    baseline: np.ndarray  # (outputs,)
    units: np.ndarray  # (outputs,). An output of 1 adds this to the raw score.


class NetworkLearner(SmoothLearner):
    """Trains `config` on each fold of `table`, from random weights or from `start`."""

    def __init__(self, config: NetworkConfig, table: SmoothTable, clock: Clock, start: Weights | None = None) -> None:
        super().__init__(table, f"network of {len(config.widths)} × {config.widths[0]}", len(config.cycles), clock)
        self.config, self.start = config, start
        self._after_round: list[Weights] = []  # They are the first fold's.

    def refit_plans(self) -> list[RefitPlan]:
        """Return the refit that gives the first fold's best network one more, shorter cycle on the whole sample."""
        config, best = self.config, self.evaluation.best_round
        n_steps = math.ceil(REFIT_STEPS * config.cycles[best - 1])
        seconds = self.seconds_per_round() * self.n_rounds * n_steps / sum(config.cycles[: self.n_rounds])
        table, clock, weights = self.table.whole(), self.clock, self._after_round[best - 1]

        def start(repeat: int, memory_share: float) -> NetworkLearner:
            own = replace(config, cycles=[n_steps], key=key_for(config.key, 1, repeat))
            return NetworkLearner(own, table, clock, weights)

        return [RefitPlan(seconds, start)]

    @cached_property
    def _folds(self) -> list[tuple[Weights, adam.NetworkTrainer]]:
        table, loss, folds = self.table, self.table.loss, []
        values = self.config.inputs.encode(table.sample.matrix).astype(np.float32)
        for number, rows in enumerate(table.trained):
            target, key = table.sample.target.take(rows), key_for(self.config.key, number)
            own = deepcopy(self.start) if self.start else self._draw_weights(target, loss, key)
            start, formulas = target.start_scores(own.baseline), loss.formulas(target)
            assert formulas is not None
            gradients = np.empty_like(start)
            loss.fill(target, start, gradients, None)
            sizes = gradient_sizes(target, gradients)
            sizes = np.full(len(sizes), sizes.max()) if target.n_classes else sizes
            trainer = adam.NetworkTrainer(
                own.layers, own.scales, values[rows], relative_weights(target), start, formulas, own.units, 1 / sizes,
                key, table.data.target.rows.n_threads,
            )  # fmt: skip
            folds.append((own, trainer))
        return folds

    def _draw_weights(self, target: Target, loss: Loss, key: int) -> Weights:
        """Return random weights whose outputs are all 0, so that the raw scores start at the loss's baseline."""
        config, baseline = self.config, loss.baseline(target)
        sizes, layers = [len(config.inputs), *config.widths], []
        for number, (n_inputs, n_units) in enumerate(pairwise(sizes)):
            layers.append(normals(key_for(key, 0, number), (1 + n_inputs, n_units)) / math.sqrt(n_inputs))
        layers.append(np.zeros((1 + sizes[-1], len(baseline))))
        units = np.ones(len(baseline))
        if loss.constant_hessian:  # The raw scores are in the target's own units.
            units *= gradient_sizes(target, target.y - target.start_scores(baseline))
        scales = self.table.emphasis(config.inputs)
        scales /= math.sqrt(math.fsum(scales**2) / len(scales))
        return Weights([each.astype(np.float32) for each in layers], scales.astype(np.float32), baseline, units)

    def _fit_round(self, goes_on: Callable[[], bool]) -> list[list[Network]] | None:
        rates, dropouts = _schedule(self.config, self.config.cycles[self.n_rounds])
        for own, trainer in self._folds:
            stride = math.ceil(STRIDE_WEIGHTS / sum(each.size for each in own.layers))
            for first in range(0, len(rates), stride):
                trainer.run(rates[first : first + stride], dropouts[first : first + stride], self.config.decay)
                if not goes_on():
                    return None
        self._after_round.append(deepcopy(self._folds[0][0]))
        return [[_as_network(self.config.inputs, own)] for own, _ in self._folds]


def _schedule(config: NetworkConfig, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the learning rate and the dropout of each step of a cycle. The rate falls along a cubic, like a cosine."""
    done = (np.arange(n_steps) + 0.5) / n_steps
    left = (1 - done) / (1 - WARM_UP)
    rates = np.where(done < WARM_UP, done / WARM_UP, left * left * (3 - 2 * left))
    return config.rate * rates, config.dropout * np.minimum(2 * (1 - done), 1)


def _as_network(inputs: Inputs, trained: Weights) -> Network:
    first = trained.layers[0] * np.append(np.float32(1), trained.scales)[:, None]
    weights = [each.astype(np.float64) for each in (first, *trained.layers[1:])]
    weights[-1] *= trained.units
    weights[-1][0] += trained.baseline
    return Network(inputs, tuple(weights), (*[Activation.GATED] * (len(weights) - 1), Activation.LINEAR))
