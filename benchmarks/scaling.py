"""Training from Parquet files, and on Dask, beside the rivals. Needs Linux.

python -m benchmarks.scaling [stream] [dask] [small] [--folder FOLDER]
"""

import argparse
import logging.handlers
import multiprocessing
import operator
import re
import socket
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.suite.tables import dense

ISOLATED = "unshare --map-root-user --net sh -c 'ip link set lo up && python -m benchmarks.scaling dask'"
FILE_ROWS, STREAM_COLUMNS, DASK_COLUMNS, DEPTH = 100_000, 200, 32, 8
SINGLE_WORKER_BYTES = "fastboost.single-worker-bytes"
PLACEMENTS = {  # each kind of fit's options and numbers of rows
    "plain": ({"n_estimators": 100}, (300, 100_000, 1_000_000, 2_000_000)),
    "automatic": ({"learning_rate": 0.7, "early_stopping_rounds": 3}, (200_000, 1_000_000, 4_000_000)),
}
TWO_WORKERS = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": None,
    "worker_dashboard_address": "127.0.0.1:0",
    "memory_limit": 0,
}
XGBOOST = {
    "objective": "binary:logistic",
    "max_depth": DEPTH,
    "eta": 0.1,
    "max_bin": 255,
    "min_child_weight": 1e-3,
    "nthread": 1,
}


def log_loss(predict: Callable[[np.ndarray], np.ndarray], n_columns: int) -> float:
    X, y = dense(50_000, n_columns, seed=10**6)
    chances = predict(X)
    return float(-np.mean(np.log(np.where(y, chances, 1 - chances))))


def ours(rounds: int, **options: Any) -> Any:
    import fastboost as fb

    return fb.FastBoostClassifier(n_estimators=rounds, max_depth=DEPTH, verbose=False, **options)


def read_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow.parquet as pq

    table = pq.read_table(path, use_threads=False)
    return np.array([column.to_numpy() for column in table.columns[:-1]]).T, table["target"].to_numpy()


def fit_streamed(folder: Path, rounds: int) -> Callable[[np.ndarray], np.ndarray]:
    import fastboost as fb

    model = ours(rounds, n_jobs=1).fit(fb.Dataset.from_parquet(folder, "target", folder=folder, n_jobs=1))
    return lambda X: model.predict_proba(X)[:, 1]


def fit_in_memory(folder: Path, rounds: int) -> Callable[[np.ndarray], np.ndarray]:
    paths = sorted(folder.glob("*.parquet"))
    X, y = np.empty((len(paths) * FILE_ROWS, STREAM_COLUMNS), np.float32), np.empty(len(paths) * FILE_ROWS, np.int32)
    for start, path in zip(range(0, len(y), FILE_ROWS), paths, strict=True):
        X[start : start + FILE_ROWS], y[start : start + FILE_ROWS] = read_file(path)
    model = ours(rounds, n_jobs=1).fit(X, y)
    return lambda X: model.predict_proba(X)[:, 1]


def fit_external_xgboost(folder: Path, rounds: int) -> Callable[[np.ndarray], np.ndarray]:
    import xgboost

    class Files(xgboost.DataIter):
        def reset(self) -> None:
            self.paths = iter(sorted(folder.glob("*.parquet")))

        def next(self, input_data: Any) -> bool:
            if path := next(self.paths, None):
                input_data(**dict(zip(("data", "label"), read_file(path), strict=True)))
            return bool(path)

    files = Files(cache_prefix=str(folder / "cache"))
    files.reset()
    return xgboost.train(XGBOOST, xgboost.ExtMemQuantileDMatrix(files, max_bin=255, nthread=1), rounds).inplace_predict


def timed(fit: Callable[[Path, int], Any], folder: Path, rounds: int) -> list[str]:
    started = time.perf_counter()
    predict = fit(folder, rounds)
    seconds, peak = (
        time.perf_counter() - started,
        re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0],
    )
    return [f"{seconds:.0f} s", f"{int(peak) * 1024 / 1e6:,.0f} MB", f"{log_loss(predict, STREAM_COLUMNS):.4f}"]


def compare_streams(parent: Path | None, n_rows: int, rounds: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    print(f"\n{n_rows:,} × {STREAM_COLUMNS} float32 is {n_rows * STREAM_COLUMNS * 4e-6:,.0f} MB; {rounds} rounds")
    report.table(["from Parquet", "time, reading included", "peak of the whole process", "test loss"], [])
    with tempfile.TemporaryDirectory(dir=parent) as name:
        for index in range(n_rows // FILE_ROWS):
            X, y = dense(FILE_ROWS, STREAM_COLUMNS, seed=index)
            table = pa.table({**{f"x{column}": X[:, column] for column in range(STREAM_COLUMNS)}, "target": y})
            pq.write_table(
                table, f"{name}/{index:05}.parquet", use_dictionary=False, compression="none", max_rows_per_page=20_000
            )
        fits = {
            "fastboost, streamed": fit_streamed,
            "fastboost, in memory": fit_in_memory,
            "XGBoost, external memory": fit_external_xgboost,
        }
        for title, fit in fits.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                report.row([title, *process.submit(timed, fit, Path(name), rounds).result()])


def compare_clusters(n_rows: int, rounds: int) -> None:
    import dask
    import dask.array as da
    import lightgbm
    import xgboost.dask
    from distributed import Client, LocalCluster

    with LocalCluster(**TWO_WORKERS) as cluster, Client(cluster) as client, dask.config.set({SINGLE_WORKER_BYTES: 0}):
        parts = [
            client.submit(dense, n_rows // 2, DASK_COLUMNS, seed, workers=[worker])
            for seed, worker in enumerate(client.nthreads())
        ]
        X, y = client.persist(
            [
                da.concatenate(
                    [da.from_delayed(client.submit(operator.getitem, part, place), shape, dtype) for part in parts]
                )
                for place, (shape, dtype) in enumerate(
                    [((n_rows // 2, DASK_COLUMNS), np.float32), ((n_rows // 2,), np.int32)]
                )
            ]
        )
        y.sum().compute()
        client.run(_keep_log)
        shared = {
            "n_estimators": rounds,
            "max_depth": DEPTH,
            "num_leaves": 2**DEPTH,
            "reg_lambda": 1,
            "min_child_samples": 1,
            "verbose": -1,
        }
        fits = {
            "fastboost": lambda: ours(rounds).fit(X, y).predict_proba,
            "xgboost.dask": lambda: (
                xgboost.dask.train(
                    client, XGBOOST, xgboost.dask.DaskQuantileDMatrix(client, X, y, max_bin=255), rounds
                )["booster"].inplace_predict
            ),
            "lightgbm.dask": lambda: lightgbm.DaskLGBMClassifier(**shared).fit(X, y).booster_.predict,
        }
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            print(f"\nThe rivals listen on every interface, so they run only where there is no other:\n  {ISOLATED}")
            fits = {"fastboost": fits["fastboost"]}
        print(f"\n{n_rows:,} × {DASK_COLUMNS}; {rounds} rounds, two workers of one thread")
        report.table(["on Dask", "time", "test loss"], [])
        for title, fit in fits.items():
            started = time.perf_counter()
            predict = fit()
            seconds = time.perf_counter() - started
            loss = log_loss(lambda X, predict=predict: predict(X).reshape(len(X), -1)[:, -1], DASK_COLUMNS)
            report.row([title, f"{seconds:.0f} s", f"{loss:.4f}"])
        print(
            "\nEach fastboost worker", *{line for lines in client.run(_read_log).values() for line in lines}, sep="\n  "
        )


def compare_placements() -> None:
    """Time fits in memory, moved to one worker and left on two, to find the size at which two draw level."""
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    import fastboost as fb

    def clocks() -> np.ndarray:
        return np.array([time.process_time(), *client.run(_cpu_seconds).values()])

    def seconds(options: dict[str, Any], X: Any, y: Any, limit: int = 0) -> str:
        started = clocks()
        with dask.config.set({SINGLE_WORKER_BYTES: limit}):
            fb.FastBoostClassifier(n_jobs=1, verbose=False, **options).fit(X, y)
        return f"{max(clocks() - started):.2f} s"

    def in_halves(array: np.ndarray) -> Any:
        halves = zip(np.array_split(array, 2), client.nthreads(), strict=True)
        held = [(client.scatter(half, workers=[worker], hash=False), half.shape) for half, worker in halves]
        return da.concatenate([da.from_delayed(future, shape, array.dtype) for future, shape in held])

    print(f"\n{DASK_COLUMNS} columns of float32, workers of one thread; CPU time of the busiest process")
    report.table(["fit", "rows", "size", "in memory", "on one worker", "on two workers"], [])
    with LocalCluster(**TWO_WORKERS) as cluster, Client(cluster) as client:
        seconds({"n_estimators": 1}, *map(in_halves, dense(100, DASK_COLUMNS, seed=0)))  # not to time the imports
        cases = [(name, options, n_rows) for name, (options, sizes) in PLACEMENTS.items() for n_rows in sizes]
        for name, options, n_rows in cases:
            X, y = dense(n_rows, DASK_COLUMNS, seed=0)
            lazy = client.persist([in_halves(X), in_halves(y)])
            wait(lazy)
            times = [seconds(options, X, y), seconds(options, *lazy, limit=2**40), seconds(options, *lazy)]
            report.row([name, f"{n_rows:,}", f"{(X.nbytes + y.nbytes) / 1e6:,.2f} MB", *times])


def _cpu_seconds() -> float:
    return time.process_time()


def _keep_log() -> None:
    logging.getLogger("fastboost").addHandler(logging.handlers.BufferingHandler(100))
    logging.getLogger("fastboost").setLevel(logging.INFO)


def _read_log() -> list[str]:
    return [record.getMessage() for record in logging.getLogger("fastboost").handlers[-1].buffer]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=["stream", "dask"])
    parser.add_argument("--folder", type=Path, help="for the files, which take 1.2 kB a row")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    given = parser.parse_args()
    if "stream" in given.sections:
        compare_streams(given.folder, given.rows, given.rounds)
    if "dask" in given.sections:
        compare_clusters(given.rows, given.rounds)
    if "small" in given.sections:
        compare_placements()


if __name__ == "__main__":
    main()
