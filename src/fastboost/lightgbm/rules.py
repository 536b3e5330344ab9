"""What LightGBM's settings mean: its objectives, its metrics, and its rules for sampling and for missing values."""

import json
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastboost import losses
from fastboost._core.options import DartRule
from fastboost._core.random import key_for
from fastboost._core.vocabularies import LIGHTGBM
from fastboost.data.matrix import Matrix, column_of, is_sparse, to_dense
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target
from fastboost.interop.rivals.shapes import with_missing_unlisted
from fastboost.losses.classification import LabelsLoss
from fastboost.metrics import scores
from fastboost.model.forest import Forest
from fastboost.switching import metrics, translation
from fastboost.switching.metrics import Metric
from fastboost.switching.objectives import Formula, Objective, Softmax, TopRanks, with_gains, with_positive_weight
from fastboost.switching.rows import weighted
from fastboost.switching.translation import Reading, Settings, Translation

_SYNONYMS = (  # An objective's names also name its metric.
    "regression regression_l2 l2 mean_squared_error mse",
    "rmse l2_root root_mean_squared_error",
    "regression_l1 l1 mean_absolute_error mae",
    "mape mean_absolute_percentage_error",
    "binary binary_logloss",
    "multiclass softmax multi_logloss",
    "multiclassova multiclass_ova ova ovr",
    "cross_entropy xentropy",
    "lambdarank ndcg",
    "rank_xendcg xendcg xe_ndcg xe_ndcg_mart xendcg_mart",
    "map mean_average_precision",
    "custom none null na",
)
_MAIN_NAMES = {name: names.split()[0] for names in _SYNONYMS for name in names.split()}


def main_name(name: Any) -> str:
    """Return the main name of an objective or a metric."""
    return "custom" if callable(name) else _MAIN_NAMES.get(str(name).strip().lower(), str(name).strip().lower())


def as_list(value: Any) -> list[Any]:
    """Return a parameter that takes several values, which text joins by commas, as a list."""
    if isinstance(value, str):
        return [item for item in value.split(",") if item.strip()]
    return [] if value is None else sorted(value) if isinstance(value, set) else list(np.ravel(np.array(value, object)))


def objective_of(settings: Settings, target: Target) -> Objective:
    """Return the built-in objective that `settings` ask for."""
    name, n_classes, y = main_name(settings["objective"]), settings["num_class"], target.y
    if len(y) > 1:
        raise ValueError("label must have one value for each row")
    if n_classes != 1 and not name.startswith("multiclass"):
        raise ValueError("num_class must be 1 unless the objective is a multiclass one")
    made = partial(Objective, name, link_name="identity", target=target)
    mean, alpha, c = lambda rows: rows.means(rows.y), settings["alpha"], settings["fair_c"]
    match name:
        case "regression" | "rmse":
            return Objective("regression", losses.SquaredError(), "identity", target)
        case "regression_l1":
            return made(losses.AbsoluteError())
        case "mape":
            weights = target.rows.dense_weights / np.abs(y[0]).clip(1)
            return made(losses.AbsoluteError(), target=weighted(target, weights / weights.mean()))
        case "quantile":
            return made(losses.Quantile(alpha))
        case "huber":
            return made(Formula(lambda y, raw: ((raw - y).clip(-alpha, alpha), 1), mean))
        case "fair":
            return made(Formula(lambda y, raw: (c * (raw - y) / (size := abs(raw - y) + c), (c / size) ** 2), mean))
        case "poisson":
            return made(losses.Poisson(), link_name="exp", curvature=math.exp(settings["poisson_max_delta_step"]))
        case "gamma":
            return made(losses.Gamma(), link_name="exp")
        case "tweedie":
            power = settings["tweedie_variance_power"]
            return made(losses.Tweedie(power) if power != 1 else losses.Poisson(), link_name="exp")
        case "binary":
            return Objective(name, LabelsLoss(), "logistic", _balanced(settings, replace(target, y=1.0 * (y > 0))))
        case "cross_entropy":
            return made(losses.CrossEntropy(), link_name="sigmoid")
        case "multiclass":
            return made(Softmax(n_classes, n_classes / max(n_classes - 1, 1)), link_name="softmax")
        case "multiclassova":
            Softmax(n_classes, 1).bind(target)
            labels = replace(target, y=1.0 * (y == np.arange(n_classes)[:, None]))
            return Objective(name, LabelsLoss(), "sigmoid", _balanced(settings, labels))
        case "lambdarank" | "rank_xendcg":
            return made(TopRanks(settings["lambdarank_truncation_level"]), target=_graded(settings, target))
    raise ValueError(f"LightGBM's objective {name!r} is not supported by fastboost")


def _balanced(settings: Settings, target: Target) -> Target:
    if not settings["is_unbalance"]:
        return with_positive_weight(target, settings["scale_pos_weight"])
    if settings["scale_pos_weight"] != 1 or len(target.y) > 1:
        raise ValueError("is_unbalance cannot be used with scale_pos_weight, or with multiclassova")
    odds = max(target.y.sum(), 1) / max((1 - target.y).sum(), 1)
    return with_positive_weight(target, max(1 / odds, 1), max(odds, 1))


def _graded(settings: Settings, target: Target) -> Target:
    if not (gains := as_list(settings["label_gain"])):
        return target
    if not np.isin(target.y, np.arange(len(gains))).all():
        raise ValueError(f"label_gain has {len(gains)} gains, so the labels must be whole numbers below that")
    return with_gains(target, np.array(gains, float)[target.y.astype(np.intp)])


def metrics_of(settings: Settings) -> list[Metric]:
    """Return the built-in metrics that `settings` ask for: by default the objective's."""
    names = map(main_name, as_list(settings["metric"]) or [settings["objective"]])
    found = (metric for name in names for metric in _metrics_named(name, settings))
    return list({metric.name: metric for metric in found}.values())


def _metrics_named(name: str, settings: Settings) -> list[Metric]:
    alpha, c, n_best = settings["alpha"], settings["fair_c"], settings["multi_error_top_k"]
    depths, mean_of = sorted(map(int, as_list(settings["eval_at"]))), metrics.mean_of
    if name in ("lambdarank", "rank_xendcg"):
        return [Metric(f"ndcg@{k}", metrics.ndcg(k, partial(_graded, settings)), True) for k in depths]
    if name == "map":
        return [Metric(f"map@{k}", metrics.mean_average_precision(k), True) for k in depths]
    score = {
        "regression": metrics.squared_error,
        "rmse": metrics.rmse,
        "regression_l1": metrics.absolute_error,
        "mape": mean_of(lambda y, p: abs(y - p) / abs(y).clip(1)),
        "quantile": metrics.pinball(alpha),
        "huber": mean_of(lambda y, p: (near := abs(y - p).clip(max=alpha)) * (abs(y - p) - near / 2)),
        "fair": mean_of(lambda y, p: c * abs(y - p) - c * c * np.log1p(abs(y - p) / c)),
        "poisson": mean_of(lambda y, p: p - y * np.log(p.clip(1e-10))),
        "gamma": metrics.gamma_likelihood,
        "gamma_deviance": lambda target, p: metrics.gamma_deviance(target, p) * target.rows.total_weight,
        "tweedie": metrics.tweedie_likelihood(settings["tweedie_variance_power"]),
        "r2": lambda rows, p: 1 - metrics.squared_error(rows, p) / metrics.squared_error(rows, rows.means(rows.y)),
        "binary": lambda target, p: metrics.log_loss(replace(target, y=1.0 * (target.y > 0)), p),
        "cross_entropy": metrics.log_loss,
        "binary_error": mean_of(lambda y, p: (p > 0.5) != (y > 0)),
        "auc": metrics.area(scores.auc, 1),
        "average_precision": metrics.area(scores.average_precision, 1),
        "multiclass": metrics.class_log_loss,
        "multiclassova": metrics.class_log_loss,
        "multi_error": metrics.class_error(n_best),
    }.get(name)
    if not score and name != "custom":
        raise ValueError(f"LightGBM's metric {name!r} is not supported by fastboost: pass a function for it")
    shown = {"regression": "l2", "regression_l1": "l1", "binary": "binary_logloss"}.get(name, name)
    shown = "multi_logloss" if name.startswith("multiclass") else shown
    shown += f"@{n_best}" if name == "multi_error" and n_best > 1 else ""
    return [Metric(shown, score, name in ("auc", "average_precision", "r2"))] if score else []


def translate(settings: Settings, schema: Schema) -> Translation:
    """Return the options of a plain fit that `settings` amount to."""
    options, boosting = LIGHTGBM.options(settings), {"gbrt": "gbdt"}.get(settings["boosting"], settings["boosting"])
    if boosting not in ("gbdt", "goss", "dart"):
        raise ValueError(f"LightGBM's boosting={boosting!r} is not supported by fastboost: use gbdt, goss or dart")
    if "goss" in (boosting, settings["data_sample_strategy"]):
        share = min(settings["top_rate"] + settings["other_rate"], 1)
        options |= {"subsample": share, "subsample_freq": 1, "sampling": "goss" if share < 1 else "uniform"}
    elif options["subsample_freq"] <= 0 or options["subsample"] == 1:  # Bagging needs both of its parameters.
        options |= {"subsample": 1.0, "subsample_freq": 1}
    seeds = (settings[f"{name}_seed"] % 2**32 for name in ("bagging", "feature_fraction", "extra", "drop"))
    groups = options["interaction_constraints"] or None
    groups = json.loads(f"[{groups}]") if isinstance(groups, str) else groups and [list(each) for each in groups]
    options |= {
        "grow_policy": "leafwise",
        "max_depth": options["max_depth"] if options["max_depth"] > 0 else None,
        "min_samples_leaf": max(options["min_samples_leaf"], 1),
        "dropout": options["dropout"] * (boosting == "dart"),
        "random_state": key_for(options["random_state"] % 2**64, *seeds),
        "monotone_constraints": list(map(int, as_list(options["monotone_constraints"]))) or None,
        "interaction_constraints": groups,
    }
    most, sharing = settings["max_drop"], "tree" if settings["xgboost_dart_mode"] else "equal"
    dart = DartRule(most if most > 0 else math.inf, settings["skip_drop"], not settings["uniform_drop"], False, sharing)
    return Translation(options, dart, sorted(set(range(schema.n_columns)).difference(*groups)) if groups else [])


def read(settings: Settings, matrix: Matrix, schema: Schema) -> Reading:
    """Return how to train on `matrix`. In a column that had no missing value, a missing one is later taken for 0."""
    matrix = to_dense(matrix, np.nan) if schema.missing_range else matrix
    matrix = translation.with_negative_codes_missing(matrix, schema)
    if not settings["use_missing"]:
        matrix = translation.without_stored_nan(matrix)
    if is_sparse(matrix):
        has_missing = np.bincount(matrix.indices, np.isnan(matrix.data), schema.n_columns) > 0
    else:
        has_missing = np.isnan(matrix.min(axis=0))  # type: ignore[union-attr]
    columns = {index: column_of(matrix, index) for index in schema.n_categories()}
    known = {index: np.unique(codes[codes >= 0]).astype(np.int64) for index, codes in columns.items()}

    def finish(forest: Forest) -> Forest:
        forest = translation.with_missing_as_zero(forest, ~has_missing)
        return with_missing_unlisted(forest, known, schema) if known else forest

    return Reading(matrix, finish)
