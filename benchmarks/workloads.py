"""What the contestants are asked to fit."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.contestants import FITS, Task
from benchmarks.suite.tables import Split, dense, one_hot, real, scattered, synthetic

EQUALS = ("fastboost", "XGBoost", "LightGBM", "LightGBM quantized")  # These have all losses and take sparse tables.
NOT_BONSAI = tuple(name for name in FITS if name != "bonsai")
LIGHTGBM_DEFAULTS = {"depth": None, "leaves": 31, "reg_lambda": 0, "min_rows": 20}
TALL = {"nba_shots": "log_loss", "french_motor_claims": "poisson"}


@dataclass(frozen=True)
class Workload:
    task: Task
    load: Callable[[], Split]
    contestants: tuple[str, ...] = tuple(FITS)


def find_workloads(folder: Path | None) -> dict[str, Workload]:
    """The synthetic ones, and the real ones if there is a folder of them."""
    binary, tall = Task("log_loss"), partial(synthetic, dense, 1_000_000, 32)
    workloads = {
        "tall": Workload(binary, tall),
        "tall, leafwise": Workload(Task("log_loss", depth=None, leaves=255), tall),
        "small": Workload(binary, partial(synthetic, dense, 20_000, 32)),
        "wide": Workload(binary, partial(synthetic, dense, 50_000, 500)),
        "tiny": Workload(binary, partial(synthetic, dense, 1_000, 10)),
        "sparse": Workload(binary, partial(synthetic, scattered, 200_000, 20_000, 0.001), NOT_BONSAI),
    }
    if folder is not None:
        for name in ("flights_delay", "adult", "letter", "sms_spam"):
            workloads[name] = Workload(binary, partial(real, folder, name))
        workloads["diamonds"] = Workload(Task("squared_error"), partial(real, folder, "diamonds"))
    return workloads


def find_usual(folder: Path | None) -> dict[str, Workload]:
    """LightGBM's default settings, on a synthetic table and on the real ones in the folder's `tall`."""
    loads = {"tall, 31 leaves": ("log_loss", partial(synthetic, dense, 1_000_000, 32))}
    if folder is not None:
        loads |= {name: (loss, partial(real, folder / "tall", name)) for name, loss in TALL.items()}
    names = tuple(name for name in FITS if name not in ("XGBoost", "CatBoost"))  # They cannot limit a leaf's rows.
    return {name: Workload(Task(loss, **LIGHTGBM_DEFAULTS), load, names) for name, (loss, load) in loads.items()}


def find_techniques() -> dict[str, Workload]:
    """Ways of training, each beside the plain tall or small fit."""
    binary, tall = Task("log_loss"), partial(synthetic, dense, 1_000_000, 32)
    ours = {
        "tall, MVS 0.2": {"sampling": "mvs", "subsample": 0.2},
        "tall, reused MVS 0.2": {"sampling": "mvs", "subsample": 0.2, "subsample_freq": 10},
        "tall, reused MVS 0.1": {"sampling": "mvs", "subsample": 0.1, "subsample_freq": 10},
        "tall, GOSS 0.2": {"sampling": "goss", "subsample": 0.2},
        "tall, symmetric": {"grow_policy": "symmetric"},
    }
    plain = {"tall": Workload(binary, tall, ("fastboost", "LightGBM quantized"))}
    return (
        plain
        | {name: Workload(replace(binary, ours=options), tall, ("fastboost",)) for name, options in ours.items()}
        | {
            "10M rows": Workload(binary, partial(synthetic, dense, 10_000_000, 32), ("fastboost",)),
            "small, exact": Workload(
                replace(binary, exact=True), partial(synthetic, dense, 20_000, 32), ("fastboost", "XGBoost")
            ),
            "one-hot": Workload(binary, partial(synthetic, one_hot, 200_000, 20, 50), EQUALS),
        }
    )


def find_losses(folder: Path | None) -> dict[str, Workload]:
    """The other losses, on the real sets that suit them."""
    sets = {
        "poisson": ("bikeshare", "belgian_motor_claims"),
        "tweedie": ("bikeshare", "belgian_motor_claims"),
        "gamma": ("bikeshare", "diamonds"),
        "quantile": ("bikeshare", "diamonds"),
        "absolute_error": ("bikeshare", "diamonds"),
        "huber": ("bikeshare", "diamonds"),
        "lambdarank": ("lambdarank",),
    }
    return {
        f"{loss}, {name}": Workload(Task(loss, depth=6), partial(real, folder, name), EQUALS)
        for loss, names in (sets.items() if folder else ())
        for name in names
    } | (
        {
            "pairwise, lambdarank": Workload(
                Task("pairwise", depth=6), partial(real, folder, "lambdarank"), ("fastboost", "XGBoost")
            )
        }
        if folder
        else {}
    )


def find_parity(folder: Path | None) -> dict[str, Workload]:
    """Every regression and classification set in the folder's index, beside LightGBM."""
    losses = {"regression": "squared_error", "binary": "log_loss", "multiclass": "log_loss"}
    return {
        entry["name"]: Workload(
            Task(losses[entry["task"]], depth=6), partial(real, folder, entry["name"]), ("fastboost", "LightGBM")
        )
        for entry in (json.loads((folder / "index.json").read_text()) if folder else ())
        if entry["task"] in losses
    }
