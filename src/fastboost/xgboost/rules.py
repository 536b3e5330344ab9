"""What XGBoost's settings mean: its objectives, its metrics, and its rules for growth and for missing values."""

import ast
import math
from functools import partial
from typing import Any

import numpy as np

from fastboost import losses
from fastboost._core.options import DartRule
from fastboost._core.vocabularies import XGBOOST
from fastboost.data.matrix import Matrix, is_sparse, to_dense
from fastboost.data.schema.schema import Schema
from fastboost.data.target import Target
from fastboost.interop.rivals.xgboost import link_name
from fastboost.links.base import portable_log
from fastboost.losses.base import require
from fastboost.losses.classification import LabelsLoss
from fastboost.metrics import scores
from fastboost.model.forest import Forest
from fastboost.switching import metrics, translation
from fastboost.switching.metrics import Metric
from fastboost.switching.objectives import Formula, Objective, Softmax, TopRanks, with_gains, with_positive_weight
from fastboost.switching.translation import Reading, Settings, Translation

MIN_DENSITY = 0.1  # A sparse matrix with this share of entries is made dense, so that missing values may go either way.
MAX_DENSE_CELLS = 2**27
POISSON_STEP = 0.7
DEFAULT_METRICS = {
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:logistic"), "rmse"),
    **dict.fromkeys(("binary:logistic", "binary:logitraw"), "logloss"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "mlogloss"),
    **dict.fromkeys(("rank:ndcg", "rank:pairwise"), "ndcg@{lambdarank_num_pair_per_sample}"),
    "rank:map": "map@{lambdarank_num_pair_per_sample}", "binary:hinge": "error", "reg:squaredlogerror": "rmsle",
    "reg:absoluteerror": "mae", "reg:quantileerror": "quantile", "reg:pseudohubererror": "mphe",
    "count:poisson": "poisson-nloglik", "reg:gamma": "gamma-deviance",
    "reg:tweedie": "tweedie-nloglik@{tweedie_variance_power:g}",
}  # fmt: skip
CHOICES: dict[str, dict[str, Any]] = {  # It has what each value of these settings means here.
    "booster": {"gbtree": False, "dart": True},
    "tree_method": {"auto": "hist", "hist": "hist", "approx": "hist", "exact": "exact"},
    "grow_policy": {"depthwise": "depthwise", "lossguide": "leafwise"},
    "sampling_method": {"uniform": "uniform", "gradient_based": "mvs"},
    "multi_strategy": {"one_output_per_tree": False, "multi_output_tree": True},
    "sample_type": {"uniform": False, "weighted": True},
    "normalize_type": {"tree": "tree", "forest": "forest"},
}


def literal(value: Any) -> Any:
    """Return a parameter that may have been given as text, such as "(1, -1)"."""
    return ast.literal_eval(value) if isinstance(value, str) else value


def objective_name(settings: Settings) -> str:
    """Return the name of the objective. Raise ValueError if it is not supported."""
    if (name := settings["objective"]) not in DEFAULT_METRICS:
        raise ValueError(f"XGBoost's objective {name!r} is not supported by fastboost.xgboost")
    return "multi:softmax" if name.startswith("reg:") and settings["num_class"] > 1 else name


def objective_of(settings: Settings, target: Target) -> Objective:
    """Return the built-in objective that `settings` ask for."""
    name, power = objective_name(settings), settings["tweedie_variance_power"]
    made = partial(Objective, name, link_name=link_name(name, len(target.y)), target=target)
    scaled = partial(with_positive_weight, target, settings["scale_pos_weight"])
    match name:
        case "binary:logistic" | "reg:logistic" | "binary:logitraw":
            return made(LabelsLoss(), target=scaled())
        case "binary:hinge":
            return made(Formula(_hinge))
        case "multi:softprob" | "multi:softmax":
            return made(Softmax(settings["num_class"], 2))
        case "reg:absoluteerror":
            return made(losses.AbsoluteError())
        case "reg:quantileerror":
            return made(losses.Quantile(literal(settings["quantile_alpha"])))
        case "reg:pseudohubererror":
            return made(Formula(partial(_pseudo_huber, settings["huber_slope"])))
        case "reg:squaredlogerror":
            require(target, target.y > -1, name, "above -1")
            return made(Formula(_squared_log))
        case "count:poisson":
            return made(losses.Poisson(), curvature=math.exp(_max_step(settings)))
        case "reg:gamma":
            return made(losses.Gamma(), target=scaled())
        case "reg:tweedie":
            return made(losses.Tweedie(power) if power != 1 else losses.Poisson())
        case "rank:pairwise":
            return made(losses.Pairwise())
        case "rank:ndcg" | "rank:map":
            depth = settings["lambdarank_num_pair_per_sample"] if settings["lambdarank_pair_method"] == "topk" else 32
            return made(TopRanks(depth), target=_graded(settings, target))
    return Objective("reg:squarederror", losses.SquaredError(), "identity", scaled())


def _hinge(y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_short = (2 * y - 1) * raw < 1
    return (1 - 2 * y) * is_short, 1.0 * is_short


def _pseudo_huber(slope: float, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    root = np.sqrt(square := 1 + ((raw - y) / slope) ** 2)
    return (raw - y) / root, 1 / (square * root)


def _squared_log(y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = (1 + raw).clip(1e-6)
    error = portable_log(size / (1 + y))
    return error / size, ((1 - error) / size**2).clip(1e-6)


def _graded(settings: Settings, target: Target) -> Target:
    return target if settings["ndcg_exp_gain"] else with_gains(target, target.y)


def _max_step(settings: Settings) -> float:
    is_unset = settings["max_delta_step"] < 0
    return POISSON_STEP * (settings["objective"] == "count:poisson") if is_unset else settings["max_delta_step"]


def metrics_of(settings: Settings) -> list[Metric]:
    """Return the built-in metrics that `settings` ask for: by default the objective's."""
    wanted = settings["eval_metric"] or []
    if not wanted and not settings["disable_default_eval_metric"]:
        wanted = DEFAULT_METRICS[objective_name(settings)].format_map(settings)
    return [_metric_named(name, settings) for name in dict.fromkeys([wanted] if isinstance(wanted, str) else wanted)]


def _metric_named(name: str, settings: Settings) -> Metric:
    (kind, _, argument), slope, mean_of = name.partition("@"), settings["huber_slope"], metrics.mean_of
    depth = int(argument) if argument.isdecimal() else 2**31 - 1
    make: Any = {
        "rmse": lambda: metrics.rmse,
        "rmsle": lambda: mean_of(lambda y, p: (np.log1p(y) - np.log1p(p)) ** 2, 0.5),
        "mae": lambda: metrics.absolute_error,
        "mape": lambda: mean_of(lambda y, p: abs((y - p) / y)),
        "mphe": lambda: mean_of(lambda y, p: slope**2 * (np.sqrt(1 + ((y - p) / slope) ** 2) - 1)),
        "quantile": lambda: metrics.pinball(literal(settings["quantile_alpha"])),
        "logloss": lambda: metrics.log_loss,
        "error": lambda: metrics.error(float(argument or 0.5)),
        "mlogloss": lambda: metrics.class_log_loss,
        "merror": lambda: mean_of(lambda y, p: p.argmax(axis=0) != y),
        "auc": lambda: partial(_without_queries, metrics.area(scores.auc, math.nan)),
        "aucpr": lambda: partial(_without_queries, metrics.area(scores.average_precision, math.nan)),
        "ndcg": lambda: metrics.ndcg(depth, partial(_graded, settings)),
        "map": lambda: metrics.mean_average_precision(depth),
        "poisson-nloglik": lambda: metrics.poisson_likelihood,
        "gamma-nloglik": lambda: metrics.gamma_likelihood,
        "gamma-deviance": lambda: metrics.gamma_deviance,
        "tweedie-nloglik": lambda: metrics.tweedie_likelihood(float(argument)),
    }.get(kind)
    if not make or name.endswith("-"):
        raise ValueError(f"XGBoost's metric {name!r} is not supported by fastboost: pass a function for it")
    return Metric(name, make())


def _without_queries(score: metrics.Score, target: Target, predicted: np.ndarray) -> float:
    if target.queries:
        raise ValueError("XGBoost's auc and aucpr by query are not supported by fastboost: use ndcg or map")
    return score(target, predicted)


def translate(settings: Settings, schema: Schema) -> Translation:
    """Return the options of a plain fit that `settings` amount to."""
    for name, meanings in CHOICES.items():
        if (given := settings[name]) not in meanings:
            raise ValueError(f"XGBoost's {name}={given!r} is not supported by fastboost: use one of {[*meanings]}")
    chosen = {name: meanings[settings[name]] for name, meanings in CHOICES.items()}
    options = XGBOOST.options(settings)
    if not isinstance(directions := literal(options["monotone_constraints"]), dict):
        directions = dict(enumerate(np.ravel(() if directions is None else directions).tolist()))
    options |= {
        "max_depth": options["max_depth"] or None,
        "max_leaves": options["max_leaves"] or None,
        "max_bins": "auto" if chosen["tree_method"] == "exact" else options["max_bins"] - (options["max_bins"] == 256),
        "max_step": _max_step(settings),
        "dropout": options["dropout"] * chosen["booster"],
        "sampling": chosen["sampling_method"] if options["subsample"] < 1 else "uniform",
        "vector_leaves": chosen["multi_strategy"],
        "monotone_constraints": directions,
        "interaction_constraints": literal(options["interaction_constraints"] or None) or None,
        **{name: chosen[name] for name in ("tree_method", "grow_policy")},
    }
    one_drop = settings["one_drop"] and chosen["booster"]
    dart = DartRule(math.inf, settings["skip_drop"], chosen["sample_type"], one_drop, chosen["normalize_type"])
    return Translation(options, dart, [])


def read(settings: Settings, matrix: Matrix, schema: Schema) -> Reading:
    """Return how to train on `matrix`. In a very sparse one, the entries that are not stored always go where 0 does."""
    is_thin = is_sparse(matrix) and len(matrix.data) < MIN_DENSITY * math.prod(matrix.shape)
    # Where all stored values are positive, 0 is a value that only the missing have, and little is lost.
    is_alike = is_thin and (not np.any(matrix.data <= 0) or math.prod(matrix.shape) > MAX_DENSE_CELLS)  # type: ignore[operator]
    if is_alike and settings["tree_method"] != "exact":
        as_zero = partial(translation.with_missing_as_zero, is_chosen=np.ones(schema.n_columns, bool))
        return Reading(translation.without_stored_nan(matrix), lambda forest: as_zero(forest.rounded()))
    return Reading(translation.with_negative_codes_missing(to_dense(matrix, np.nan), schema), Forest.rounded)
