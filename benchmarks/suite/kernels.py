"""One kernel at a time. The grower's have no Python face, so each gets a tree whose cost is nearly all its own."""

import numpy as np

import fastboost as fb
from fastboost._core.options import Options
from fastboost._core.rows import WeightedRows
from fastboost._kernels import gradients
from fastboost.boosting.builder import HistogramMemory, TreeBuilder
from fastboost.boosting.constraints import Constraints
from fastboost.data.bins import bin_matrix
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target

from .tables import dense


def one_tree(n_rows, n_columns, depth):
    """One compiled round, and nothing else."""
    X, rows = dense(n_rows, n_columns)[0], WeightedRows.of(n_rows)
    free, params = Constraints.read(Schema(n_columns), None, None), Options(n_estimators=1, max_depth=depth).resolved()
    target, loss = Target(X.sum(axis=1, dtype=float)[None], rows), fb.losses.SquaredError()
    builder = TreeBuilder(bin_matrix(X, {}, rows, 255), target, loss, free, params, HistogramMemory())
    return lambda: builder.boost(np.zeros((1, n_rows)), range(1), np.empty(0, np.intp))


class Grower:
    params = ["histogram", "scan", "partition"]
    param_names = ["kernel"]

    def setup(self, kernel):
        self.grow = one_tree(
            *{"histogram": (500_000, 128, 1), "scan": (1000, 200, 8), "partition": (500_000, 1, 7)}[kernel]
        )

    def time_tree(self, kernel):
        self.grow()


class PerRow:
    def setup(self):
        self.X, y = dense(500_000, 32)
        self.y, self.rows = y.astype(float), WeightedRows.of(len(y))
        self.raw, self.gradients, self.hessians = np.random.default_rng(0).random((3, 1, len(y)))

    def time_binning(self):
        bin_matrix(self.X, {}, self.rows, 255)

    def time_gradients(self):
        gradients.fill_gradients(gradients.Formula.LOGISTIC, 0, self.y, self.raw, self.gradients, self.hessians, 1)

    def time_fixed_point(self):
        self.rows.total(self.gradients[0])


class Serving:
    params = ["depthwise", "leafwise", "symmetric"]
    param_names = ["grow_policy"]

    def setup(self, policy):
        self.X, y = dense(20_000, 32)
        self.model = fb.FastBoostClassifier(n_estimators=100, grow_policy=policy, n_jobs=1).fit(self.X, y).model_
        self.row = self.X[:1]

    def time_predict(self, policy):
        self.model.predict_proba(self.X, n_jobs=1)

    def time_predict_one_row(self, policy):
        self.model.predict(self.row)

    def time_shap(self, policy):
        fb.shap_values(self.model, self.X[:2000], n_jobs=1)
