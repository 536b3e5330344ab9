"""fastboost and its rivals, each set to grow the same trees as fast as it can."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import special
from sklearn import metrics

from benchmarks.suite.tables import Split

Predict = Callable[[Any], np.ndarray]  # for classes, their probabilities


@dataclass(frozen=True)
class Task:
    loss: str  # fastboost's name for it
    depth: int | None = 8
    leaves: int | None = None
    exact: bool = False
    rounds: int = 100
    reg_lambda: float = 1
    min_rows: int = 1  # in a leaf; XGBoost has no such limit
    ours: dict[str, Any] = field(default_factory=dict)  # options that the rivals don't get


QUANTILE = 0.9


def test_loss(loss: str, data: Split, predicted: np.ndarray) -> float:
    y = data.y_test
    if loss in ("lambdarank", "pairwise"):
        groups = [data.qid_test == query for query in np.unique(data.qid_test)]
        scores = [
            metrics.ndcg_score([2.0 ** y[rows] - 1], [predicted[rows]], k=10)
            for rows in groups
            if y[rows].any() and rows.sum() > 1
        ]
        return 1 - float(np.mean(scores))
    return {
        "log_loss": lambda: metrics.log_loss(
            y, predicted / predicted.sum(axis=1, keepdims=True), labels=np.unique(data.y)
        ),
        "squared_error": lambda: metrics.root_mean_squared_error(y, predicted),
        "absolute_error": lambda: metrics.mean_absolute_error(y, predicted),
        "huber": lambda: special.huber(huber_delta(data), y - predicted).mean(),
        "quantile": lambda: metrics.mean_pinball_loss(y, predicted, alpha=QUANTILE),
        "poisson": lambda: metrics.mean_poisson_deviance(y, predicted),
        "gamma": lambda: metrics.mean_gamma_deviance(y, predicted),
        "tweedie": lambda: metrics.mean_tweedie_deviance(y, predicted, power=1.5),
    }[loss]()


def huber_delta(data: Split) -> float:
    """What fastboost takes by default."""
    return float(1.345 * 1.4826 * np.median(np.abs(data.y - np.median(data.y))))


def predictor(model: Any) -> Predict:
    return getattr(model, "predict_proba", model.predict)


def _pick(task: Task, regressor: Any, classifier: Any, ranker: Any) -> Any:
    return {"log_loss": classifier, "lambdarank": ranker, "pairwise": ranker}.get(task.loss, regressor)


def fastboost(task: Task, data: Split, threads: int) -> Any:
    import fastboost as fb

    options = {"grow_policy": "leafwise"} if task.leaves else {}
    options |= {"tree_method": "exact"} if task.exact else {}
    options |= {"quantile": QUANTILE} if task.loss == "quantile" else {}
    options |= {"min_samples_leaf": task.min_rows}
    model = _pick(task, fb.FastBoostRegressor, fb.FastBoostClassifier, fb.FastBoostRanker)(
        n_estimators=task.rounds,
        loss=task.loss,
        max_depth=task.depth,
        max_leaves=task.leaves,
        reg_lambda=task.reg_lambda,
        n_jobs=threads,
        verbose=False,
        **options | task.ours,
    )
    return model.fit(data.X, data.y, **({} if data.qid is None else {"qid": data.qid}))


def fastboost_grid(task: Task, data: Split, threads: int) -> Any:
    return fastboost(replace(task, ours=task.ours | {"tree_method": "grid"}), data, threads)


def xgboost(task: Task, data: Split, threads: int) -> Any:
    import xgboost as xgb

    objective = {
        "squared_error": "reg:squarederror",
        "absolute_error": "reg:absoluteerror",
        "huber": "reg:pseudohubererror",
        "quantile": "reg:quantileerror",
        "poisson": "count:poisson",
        "gamma": "reg:gamma",
        "tweedie": "reg:tweedie",
        "lambdarank": "rank:ndcg",
        "pairwise": "rank:pairwise",
    }
    options = {"objective": objective[task.loss]} if task.loss in objective else {}
    options |= {"huber_slope": huber_delta(data)} if task.loss == "huber" else {}
    options |= {"quantile_alpha": QUANTILE} if task.loss == "quantile" else {}
    options |= {"tree_method": "exact"} if task.exact else {"enable_categorical": True, "max_bin": 255}
    model = _pick(task, xgb.XGBRegressor, xgb.XGBClassifier, xgb.XGBRanker)(
        n_estimators=task.rounds,
        learning_rate=0.1,
        max_depth=task.depth or 0,
        max_leaves=task.leaves or 0,
        grow_policy="lossguide" if task.leaves else "depthwise",
        reg_lambda=task.reg_lambda,
        min_child_weight=1e-3,
        n_jobs=threads,
        **options,
    )
    return model.fit(
        data.X, data.y, **({} if data.qid is None else {"qid": np.cumsum(np.diff(data.qid, prepend=-1) != 0)})
    )


def lightgbm(task: Task, data: Split, threads: int, **extra: Any) -> Any:
    import lightgbm as lgb

    objective = {"squared_error": "l2", "absolute_error": "l1", "log_loss": None}.get(task.loss, task.loss)
    extra |= {"alpha": huber_delta(data)} if task.loss == "huber" else {}
    extra |= {"alpha": QUANTILE} if task.loss == "quantile" else {}
    model = _pick(task, lgb.LGBMRegressor, lgb.LGBMClassifier, lgb.LGBMRanker)(
        n_estimators=task.rounds,
        objective=objective,
        learning_rate=0.1,
        max_depth=task.depth or -1,
        num_leaves=task.leaves or 2 ** (task.depth or 0),
        reg_lambda=task.reg_lambda,
        min_child_weight=1e-3,
        min_child_samples=task.min_rows,
        n_jobs=threads,
        verbose=-1,
        **extra,
    )
    groups = {} if data.qid is None else {"group": np.diff(np.flatnonzero(np.diff(data.qid, prepend=-1, append=-1)))}
    return model.fit(data.X, data.y, **groups)


def lightgbm_quantized(task: Task, data: Split, threads: int) -> Any:
    return lightgbm(task, data, threads, use_quantized_grad=True)


def catboost_frame(X: Any) -> tuple[Any, list[str]]:
    """CatBoost refuses a missing category."""
    names = list(X.select_dtypes("category")) if hasattr(X, "select_dtypes") else []
    return X.assign(
        **{name: X[name].cat.add_categories("(none)").fillna("(none)") for name in names}
    ) if names else X, names


def catboost(task: Task, data: Split, threads: int) -> Any:
    # With its own symmetric trees, which are much its fastest, and without its sampling and noise.
    import catboost as cb

    objective = {"squared_error": "RMSE", "poisson": "Poisson", "quantile": f"Quantile:alpha={QUANTILE}"}.get(task.loss)
    shape = (
        {"grow_policy": "Lossguide", "max_leaves": task.leaves, "depth": 16} if task.leaves else {"depth": task.depth}
    )
    X, categorical = catboost_frame(data.X)
    model = _pick(task, cb.CatBoostRegressor, cb.CatBoostClassifier, None)(
        iterations=task.rounds,
        loss_function=objective,
        learning_rate=0.1,
        l2_leaf_reg=task.reg_lambda,
        border_count=254,
        bootstrap_type="No",
        random_strength=0,
        leaf_estimation_iterations=1,
        max_ctr_complexity=1,
        one_hot_max_size=64,
        boosting_type="Plain",
        thread_count=threads,
        verbose=False,
        allow_writing_files=False,
        **shape,
    )
    return model.fit(X, data.y, cat_features=categorical)


def as_codes(X: Any) -> np.ndarray:
    """bonsai takes numbers alone. A category's code is less work to split on than the sets of the others."""
    if isinstance(X, np.ndarray):
        return X
    return X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")}).to_numpy(np.float32)


def bonsai(task: Task, data: Split, threads: int) -> Any:
    import bonsai as bs

    options = {"objective": "poisson"} if task.loss == "poisson" else {}
    model = _pick(task, bs.BonsaiRegressor, bs.BonsaiClassifier, None)(
        n_iters=task.rounds,
        learning_rate=0.1,
        max_depth=task.depth or 64,
        max_leaves=task.leaves or 2 ** (task.depth or 0),
        grower="leafwise" if task.leaves else "depthwise",
        n_threads=threads,
        params={"tree.lambda_l2": task.reg_lambda, "tree.min_child_hess": 1e-3, "tree.min_data_in_leaf": task.min_rows},
        **options,
    )
    return model.fit(as_codes(data.X), data.y)


OURS = ("fastboost", "fastboost grid")
FITS = {
    "fastboost": fastboost,
    "fastboost grid": fastboost_grid,
    "XGBoost": xgboost,
    "LightGBM": lightgbm,
    "LightGBM quantized": lightgbm_quantized,
    "CatBoost": catboost,
} | ({"bonsai": bonsai} if find_spec("bonsai") else {})


def loss_of(name: str, model: Any, task: Task, data: Split) -> float:
    X = catboost_frame(data.X_test)[0] if name == "CatBoost" else data.X_test
    X = as_codes(X) if name == "bonsai" else X
    return test_loss(task.loss, data, np.asarray(predictor(model)(X), np.float64))
