"""What the default must not lose to. Each rival learns from a trial's training rows, and predicts its fresh ones."""

from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.trials.losses import QUANTILE, QUERY_SIZE
from benchmarks.trials.trial import Rows, Trial

LEVELS = {"absolute_error": 0.5, "quantile": QUANTILE}
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def constant(trial: Trial) -> np.ndarray:
    y, weights = _rates(trial.train)
    if trial.task == "classification":
        value = np.bincount(y, weights) / weights.sum()
    elif trial.loss == "mape":
        value = np.quantile(y, 0.5, weights=weights / y, method="inverted_cdf")
    else:
        value = np.quantile(y, LEVELS[trial.loss]) if trial.loss in LEVELS else np.average(y, axis=0, weights=weights)
    return np.full((len(trial.fresh), *np.shape(value)), value) * _exposure(trial.fresh)


def linear(trial: Trial) -> np.ndarray:
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True, add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", max_categories=50, sparse_output=False)
    encoder = make_column_transformer((numbers, make_column_selector(dtype_include="number")), remainder=categories)
    train, fresh = prepared(trial)
    train, fresh = encoder.fit_transform(train), encoder.transform(fresh)
    y, weights = _rates(trial.train)
    if trial.task == "classification":
        return LogisticRegression(max_iter=300).fit(train, y, weights).predict_proba(fresh)
    if trial.loss in POWERS:
        model = TweedieRegressor(power=POWERS[trial.loss], alpha=1 / len(y), link="log").fit(train, y, weights)
        return model.predict(fresh) * _exposure(trial.fresh)
    model = Ridge().fit(train, y, weights)
    shift = np.quantile(y - model.predict(train), LEVELS[trial.loss]) if trial.loss in LEVELS else 0
    return model.predict(fresh) + shift


def default_lightgbm(trial: Trial) -> np.ndarray:
    (train, fresh), (y, weights) = prepared(trial), _rates(trial.train)
    options: dict[str, Any] = {"n_jobs": 1, "verbose": -1}
    if trial.task == "classification":
        return lightgbm.LGBMClassifier(**options).fit(train, y, sample_weight=weights).predict_proba(fresh)
    if trial.task == "ranking":
        sizes = np.full(len(y) // QUERY_SIZE, QUERY_SIZE)
        return lightgbm.LGBMRanker(**options).fit(train, y, sample_weight=weights, group=sizes).predict(fresh)
    if trial.loss in LEVELS:
        options |= {"objective": "quantile", "alpha": LEVELS[trial.loss]}
    elif trial.loss == "mape":  # LightGBM's own objective of that name can fail with weights.
        options, weights = options | {"objective": "l1"}, weights / y * y.mean()
    elif trial.loss in POWERS:
        options |= {"objective": trial.loss}
    columns = [
        lightgbm.LGBMRegressor(**options).fit(train, target, sample_weight=weights).predict(fresh)
        for target in y.reshape(len(y), -1).T
    ]
    return np.column_stack(columns).reshape(trial.fresh.y.shape) * _exposure(trial.fresh)


def _exposure(rows: Rows) -> np.ndarray | float:
    return np.exp(rows.arguments.get("offset", 0.0))


def _rates(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the target and the weights. Counts with an offset become rates, which are weighted by their exposure."""
    weights = rows.arguments.get("sample_weight", np.ones(len(rows)))
    if "offset" in rows.arguments:
        return rows.y / _exposure(rows), weights * _exposure(rows)
    return rows.y, weights


def prepared(trial: Trial) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training and the fresh table as finite numbers and categories, under names that LightGBM takes."""

    def as_number_or_category(column: pd.Series) -> pd.Series:
        if pd.api.types.is_datetime64_any_dtype(column):
            return (column - column.min()).dt.total_seconds()
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(float).replace([-np.inf, np.inf], np.nan)
        return column.map(str).astype("category")

    both = pd.concat([trial.train.X, trial.fresh.X], ignore_index=True)
    both = pd.DataFrame({f"x{index}": as_number_or_category(column) for index, (_, column) in enumerate(both.items())})
    return both[: len(trial.train)], both[len(trial.train) :]
