"""Answers to names that belong to other libraries, or are misspelt."""

import difflib
from typing import NoReturn

from fastboost._core.options import DECLARED

_RIVALS_NAMES = {
    "n_estimators": "iterations num_iterations num_boost_round max_iter",
    "loss": "objective loss_function",
    "learning_rate": "eta",
    "max_depth": "depth",
    "max_leaves": "num_leaves max_leaf_nodes",
    "max_bins": "max_bin border_count",
    "reg_lambda": "l2_leaf_reg lambda_l2 l2_regularization",
    "gamma": "min_split_gain",
    "min_samples_leaf": "min_child_samples min_data_in_leaf",
    "subsample": "bagging_fraction",
    "subsample_freq": "bagging_freq",
    "vector_leaves": "multi_strategy",
    "colsample_bytree": "feature_fraction rsm",
    "categorical_features": "cat_features categorical_feature enable_categorical",
    "quantile": "quantile_alpha",
    "class_weight": "scale_pos_weight class_weights is_unbalance",
    "random_state": "seed random_seed",
    "n_jobs": "nthread num_threads thread_count",
}


def refuse_option(name: str) -> NoReturn:
    """Say what an unknown option is called here, or else which there are."""
    meant = [ours for ours, theirs in _RIVALS_NAMES.items() if name in theirs.split()]
    meant = meant or difflib.get_close_matches(name, DECLARED, n=1)
    hint = f" Did you mean {meant[0]!r}?" if meant else ""
    raise TypeError(f"fastboost has no option {name!r}.{hint} The options are {', '.join(DECLARED)}")
