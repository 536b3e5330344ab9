"""Whole fits of 20 rounds, binning included."""

import subprocess
import sys

import fastboost as fb

from .tables import dense, many_classes, mostly_noise, one_hot, scattered

LIGHTGBM_DEFAULTS = {"max_leaves": 31, "max_depth": None, "grow_policy": "leafwise", "min_samples_leaf": 20}
WORKLOADS = {
    "tall": (dense, (1_000_000, 32), {}),
    "tall, all threads": (dense, (1_000_000, 32), {"n_jobs": None}),
    "tall, leafwise": (dense, (1_000_000, 32), {"grow_policy": "leafwise", "max_leaves": 255, "max_depth": None}),
    "tall, grid": (dense, (1_000_000, 32), {"tree_method": "grid"}),
    "tall, 31 leaves": (dense, (1_000_000, 32), LIGHTGBM_DEFAULTS),
    "tall, MVS": (dense, (1_000_000, 32), {"sampling": "mvs", "subsample": 0.2}),
    "tall, reused MVS": (dense, (1_000_000, 32), {"sampling": "mvs", "subsample": 0.2, "subsample_freq": 10}),
    "100 classes, vector leaves": (many_classes, (20_000, 100), {"vector_leaves": True}),
    "small": (dense, (20_000, 32), {}),
    "small, exact": (dense, (20_000, 32), {"tree_method": "exact"}),
    "small, symmetric": (dense, (20_000, 32), {"grow_policy": "symmetric"}),
    "wide": (dense, (50_000, 500), {}),
    "small, grid": (dense, (20_000, 32), {"tree_method": "grid"}),
    "wide, grid": (dense, (50_000, 500), {"tree_method": "grid"}),
    "tiny": (dense, (1000, 10), {}),
    "sparse": (scattered, (200_000, 20_000, 0.001), {}),
    "one-hot": (one_hot, (200_000, 20, 50), {}),
}


class _Fit:
    timeout, repeat, rounds, warmup_time = 300, (2, 5, 5.0), 1, 0

    def prepare(self, table, **options):
        self.table = table
        self.model = fb.FastBoostClassifier(
            **{"n_estimators": 20, "max_depth": 8, "n_jobs": 1, "verbose": False} | options
        )

    def time_fit(self, *parameters):
        self.model.fit(*self.table)

    def peakmem_fit(self, *parameters):
        self.model.fit(*self.table)


class Workloads(_Fit):
    params, param_names = list(WORKLOADS), ["workload"]

    def setup(self, name):
        make, shape, options = WORKLOADS[name]
        self.prepare(make(*shape), **options)


class Defaults(_Fit):
    params, param_names = (
        [["fast", "balanced"], ["one thread", "two threads", "beside a busy process"]],
        ["effort", "cores"],
    )

    def setup(self, effort, cores):
        self.table, n_jobs = dense(20_000, 16), {"one thread": 1, "two threads": 2}.get(cores)
        self.model = fb.FastBoostClassifier(effort=effort, n_jobs=n_jobs, verbose=False)
        self.busy = None if n_jobs else subprocess.Popen([sys.executable, "-c", "while True: pass"])

    def teardown(self, effort, cores):
        if self.busy:
            self.busy.kill()
            self.busy.wait()


class LargeDefaults(_Fit):
    TABLES = {"tall": (dense, 600_000, 45), "wide": (mostly_noise, 18_000, 600)}
    params, param_names = [["fast", "balanced"], list(TABLES)], ["effort", "table"]

    def setup(self, effort, table):
        make, *shape = self.TABLES[table]
        self.table, self.model = make(*shape), fb.FastBoostClassifier(effort=effort, n_jobs=2, verbose=False)


class Learners(_Fit):
    """Default fits whose models are mostly not trees."""

    params, param_names = ["ridge", "network", "trend"], ["member"]

    def setup(self, member):
        X, _ = dense(500 if member == "ridge" else 10_000, 8)
        total = X[:, :4].sum(axis=1)
        y = {"ridge": total, "network": total / (1 + total**2), "trend": 2 ** X[:, 0] * (3 + abs(X[:, 1]))}[member]
        self.table = X, y
        self.arguments = {"time": X[:, 0]} if member == "trend" else {}
        self.model = fb.FastBoostRegressor(n_jobs=1, verbose=False)

    def time_fit(self, member):
        self.model.fit(*self.table, **self.arguments)

    peakmem_fit = time_fit


class Losses(_Fit):
    params, param_names = (
        ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"],
        ["loss"],
    )

    def setup(self, loss):
        X, _ = dense(100_000, 16)
        self.table = X, abs(X[:, :4].sum(axis=1)) + 0.1
        self.model = fb.FastBoostRegressor(n_estimators=20, loss=loss, n_jobs=1, verbose=False)


# The cost is O(features × rows × depth): each of these varies one of the three.


class GrowthInRows(_Fit):
    params, param_names = [100_000, 200_000, 400_000, 800_000], ["rows"]

    def setup(self, n_rows):
        self.prepare(dense(n_rows, 32))


class GrowthInFeatures(_Fit):
    params, param_names = [16, 32, 64, 128], ["features"]

    def setup(self, n_features):
        self.prepare(dense(200_000, n_features))


class GrowthInDepth(_Fit):
    params, param_names = [2, 4, 6, 8], ["depth"]

    def setup(self, depth):
        self.prepare(dense(400_000, 32), max_depth=depth)
