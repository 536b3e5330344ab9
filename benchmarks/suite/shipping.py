"""Serving a model of a raw table: its file, one request, and a cold start."""

import os

import numpy as np

import fastboost as fb

from .tables import dense

N_ROWS = 30_000


def raw_table():
    """Numbers, with a string, a large category and a datetime."""
    (X, y), random = dense(N_ROWS, 12), np.random.default_rng(0)
    shop, hours = random.integers(300, size=N_ROWS), random.integers(9000, size=N_ROWS)
    table = {f"x{index}": column for index, column in enumerate(X.T)}
    table |= {"shop": [f"shop {code}" for code in shop], "kind": ["abc"[code % 3] for code in hours]}
    return table | {"at": hours.astype("M8[h]")}, y ^ (shop % 7 == 0) ^ (hours % 24 < 3)


class Shipping:
    params, param_names, timeout = ["default", "plain", "little noise"], ["model"], 300

    def setup_cache(self):
        table, y = raw_table()
        for name, rounds in (("default", "auto"), ("plain", 100)):
            fb.FastBoostClassifier(n_estimators=rounds, verbose=False).fit(table, y).save(f"{name}.fb")
        smooth = np.sin(3 * table["x0"] * table["x1"]) + table["x2"]  # on which the default grows its largest forest
        fb.FastBoostRegressor(verbose=False).fit(table, smooth).save("little noise.fb")
        return [{name: np.asarray(values[row]).item() for name, values in table.items()} for row in range(100)]

    def setup(self, requests, name):
        self.model = fb.load(f"{name}.fb")

    def time_100_requests(self, requests, name):
        for request in requests:
            self.model.predict(request)

    def time_load_and_predict(self, requests, name):
        fb.load(f"{name}.fb").predict(requests[0])

    def track_bytes(self, requests, name):
        return os.path.getsize(f"{name}.fb")

    track_bytes.unit = "bytes"


class Review:
    """Judging a model on new rows."""

    timeout = 300

    def setup(self):
        self.table, self.y = raw_table()
        self.model = fb.FastBoostClassifier(effort="fast", verbose=False).fit(self.table, self.y)

    def time_report(self):
        fb.report(self.model, self.table, self.y)

    def time_drift(self):
        fb.drift(self.model, self.table)
