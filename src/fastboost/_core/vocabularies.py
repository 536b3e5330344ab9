"""The parameters of LightGBM and XGBoost. The modules that stand in for them, and the hints in errors, both read these.

A key lists a parameter's name, and then its aliases.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboost._core.caching import cached_property
from fastboost._core.warn import warn
from fastboost.warnings import FastBoostWarning


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """One library's parameters, by what becomes of them."""

    library: str
    translated: Mapping[str, tuple[str, Any]]  # Each has the option that means the same, and its default there.
    interpreted: Mapping[str, Any]  # The module reads these itself. Each has its default.
    refused: Mapping[str, tuple[Any, ...]]  # Each has the values that ask for nothing.
    idle: str  # These cannot change the model, or only draw other random numbers.
    approximated: str = ""  # These tune a method that is another one here, and so change nothing.

    @cached_property
    def _main_names(self) -> dict[str, str]:
        keys = [*self.translated, *self.interpreted, *self.refused, *self.approximated.split(), *self.idle.split()]
        return {alias: key.split()[0] for key in keys for alias in key.split()}

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        defaults = {key: default for key, (_, default) in self.translated.items()} | dict(self.interpreted)
        return {key.split()[0]: default for key, default in defaults.items()}

    def by_main_name(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `params` that are not None under their main names. A main name wins over its aliases."""
        given = sorted((name for name in params if params[name] is not None), key=self._defaults.__contains__)
        return {self._main_names.get(name, name): params[name] for name in given}

    def read(self, params: Mapping[str, Any], *, warns: bool = True) -> dict[str, Any]:
        """Return every parameter that is used, by its main name. Raise ValueError for one that cannot be honoured."""
        given = self.by_main_name(params)
        for key, allowed in self.refused.items():
            name = key.split()[0]
            if name in given and not (allowed and _as_type_of(allowed[0], given[name], name) in allowed):
                raise ValueError(f"{self.library}'s {name}={given[name]!r} is not supported by fastboost: remove it")
        if warns and (unknown := [name for name in given if name not in self._main_names]):
            warn(FastBoostWarning(f"{self.library} has no parameter {', '.join(unknown)}, so it is not used"))
        return {name: _as_type_of(usual, given.get(name, usual), name) for name, usual in self._defaults.items()}

    def options(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of the `settings`, as `read` gives them, that are options of a plain fit, under our names."""
        return {ours: settings[key.split()[0]] for key, (ours, _) in self.translated.items()}

    def synonyms(self) -> Iterator[tuple[str, str]]:
        """Yield each option of ours with the library's names for it."""
        return ((ours, key) for key, (ours, _) in self.translated.items())


def _as_type_of(default: Any, value: Any, name: str) -> Any:
    """Convert `value` to the type of `default`, since both libraries take any parameter as text too."""
    try:
        if isinstance(default, bool):
            return {"true": True, "1": True, "+": True, "false": False, "0": False, "-": False}[str(value).lower()]
        if isinstance(default, int):
            return {float(value): value if isinstance(value, int) else int(float(value))}[int(float(value))]
        return (
            float(value) if isinstance(default, float) else value.tolist() if isinstance(value, np.ndarray) else value
        )
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be of type {type(default).__name__}; got {value!r}") from None


LIGHTGBM = Vocabulary(
    "LightGBM",
    translated={
        "learning_rate shrinkage_rate eta": ("learning_rate", 0.1),
        "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes": ("max_leaves", 31),
        "max_depth": ("max_depth", -1),
        "max_bin max_bins": ("max_bins", 255),
        "min_data_in_leaf min_data_per_leaf min_data min_child_samples min_samples_leaf": ("min_samples_leaf", 20),
        "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian min_child_weight": (
            "min_child_weight",
            1e-3,
        ),
        "bagging_fraction sub_row subsample bagging": ("subsample", 1.0),
        "bagging_freq subsample_freq": ("subsample_freq", 0),
        "feature_fraction sub_feature colsample_bytree": ("colsample_bytree", 1.0),
        "feature_fraction_bynode sub_feature_bynode colsample_bynode": ("colsample_bynode", 1.0),
        "extra_trees extra_tree": ("random_cuts", False),
        "max_delta_step max_tree_output max_leaf_output": ("max_step", 0.0),
        "lambda_l1 reg_alpha l1_regularization": ("reg_alpha", 0.0),
        "lambda_l2 reg_lambda lambda l2_regularization": ("reg_lambda", 0.0),
        "min_gain_to_split min_split_gain": ("gamma", 0.0),
        "drop_rate rate_drop": ("dropout", 0.1),
        "monotone_constraints mc monotone_constraint monotonic_cst": ("monotone_constraints", None),
        "interaction_constraints": ("interaction_constraints", None),
        "seed random_seed random_state": ("random_state", 0),
        "num_threads num_thread nthread nthreads n_jobs": ("n_jobs", 0),
    },
    interpreted={
        "objective objective_type app application loss": "regression",
        "boosting boosting_type boost": "gbdt",
        "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds num_boost_round "
        "n_estimators max_iter": -1,
        "early_stopping_round early_stopping_rounds early_stopping n_iter_no_change": 0,
        "categorical_feature cat_feature categorical_column cat_column categorical_features": None,
        "metric metrics metric_types": None,
        "eval_at ndcg_eval_at ndcg_at map_eval_at map_at": (1, 2, 3, 4, 5),
        "num_class num_classes": 1,
        "is_unbalance unbalance unbalanced_sets": False,
        "verbosity verbose": 1,
        "bagging_seed bagging_fraction_seed": 0,
        "feature_fraction_seed": 0, "extra_seed": 0, "drop_seed": 0, "label_gain": None,
        "data_sample_strategy": "bagging", "top_rate": 0.2, "other_rate": 0.1,
        "max_drop": 50, "skip_drop": 0.5, "xgboost_dart_mode": False, "uniform_drop": False,
        "early_stopping_min_delta": 0.0, "first_metric_only": False, "multi_error_top_k": 1,
        "use_missing": True, "zero_as_missing": False, "boost_from_average": True, "scale_pos_weight": 1.0,
        "alpha": 0.9, "fair_c": 1.0, "poisson_max_delta_step": 0.7, "tweedie_variance_power": 1.5,
        "lambdarank_truncation_level": 30, "max_cat_to_onehot": 4, "max_cat_threshold": 32, "cat_smooth": 10.0,
    },
    refused={
        "linear_tree linear_trees": (False,),
        "device_type device": ("cpu",),
        "num_machines num_machine": (1,),
        "task task_type": ("train", "training"),
        "pos_bagging_fraction pos_sub_row pos_subsample pos_bagging": (1.0,),
        "neg_bagging_fraction neg_sub_row neg_subsample neg_bagging": (1.0,),
        "monotone_penalty monotone_splits_penalty ms_penalty mc_penalty": (0.0,),
        "bagging_by_query": (False,), "reg_sqrt": (False,), "sigmoid": (1.0,), "lambdarank_norm": (True,),
        "path_smooth": (0.0,), "cegb_penalty_split": (0.0,), "lambdarank_position_bias_regularization": (0.0,),
        "feature_contri feature_contrib fc fp feature_penalty": (),
        "forcedsplits_filename fs forced_splits_filename forced_splits_file forced_splits": ("",),
        "machines workers nodes machine_list_filename machine_list_file machine_list mlist": ("",),
        "ignore_column ignore_feature blacklist": ("",),
        "config config_file": ("",),
        "forcedbins_filename": ("",), "max_bin_by_feature": (), "auc_mu_weights": (),
        "cegb_penalty_feature_lazy": (), "cegb_penalty_feature_coupled": (),
    },
    approximated="""min_data_per_group cat_l2 min_data_in_bin bin_construct_sample_cnt subsample_for_bin
    monotone_constraints_method monotone_constraining_method mc_method use_quantized_grad num_grad_quant_bins
    quant_train_renew_leaf stochastic_rounding pred_early_stop pred_early_stop_freq pred_early_stop_margin""",
    idle="""deterministic force_col_wise force_row_wise histogram_pool_size hist_pool_size tree_learner tree tree_type
    tree_learner_type top_k topk data_random_seed data_seed objective_seed is_enable_sparse is_sparse enable_sparse
    sparse enable_bundle is_enable_bundle bundle feature_pre_filter pre_partition is_pre_partition two_round
    two_round_loading use_two_round_loading header has_header save_binary is_save_binary precise_float_parser
    metric_freq output_freq is_provide_training_metric training_metric is_training_metric train_metric linear_lambda
    refit_decay_rate cegb_tradeoff snapshot_freq save_period saved_feature_importance_type local_listen_port
    local_port port time_out gpu_platform_id gpu_device_id gpu_device_id_list gpu_use_dp num_gpu
    predict_disable_shape_check""",
)  # fmt: skip

XGBOOST = Vocabulary(
    "XGBoost",
    translated={
        "learning_rate eta": ("learning_rate", 0.3),
        "gamma min_split_loss": ("gamma", 0.0),
        "reg_lambda lambda": ("reg_lambda", 1.0),
        "reg_alpha alpha": ("reg_alpha", 0.0),
        "max_depth": ("max_depth", 6),
        "max_leaves": ("max_leaves", 0),
        "max_bin": ("max_bins", 256),
        "min_child_weight": ("min_child_weight", 1.0),
        "max_delta_step": ("max_step", -1.0),
        "subsample": ("subsample", 1.0),
        "colsample_bytree": ("colsample_bytree", 1.0),
        "colsample_bylevel": ("colsample_bylevel", 1.0),
        "colsample_bynode": ("colsample_bynode", 1.0),
        "rate_drop": ("dropout", 0.0),
        "monotone_constraints": ("monotone_constraints", None),
        "interaction_constraints": ("interaction_constraints", None),
        "seed random_state": ("random_state", 0),
        "nthread n_jobs": ("n_jobs", 0),
    },
    interpreted={
        "objective": "reg:squarederror", "booster": "gbtree", "tree_method": "auto", "grow_policy": "depthwise",
        "base_score": None, "num_class": 0, "num_target": 1, "multi_strategy": "one_output_per_tree",
        "eval_metric": None, "disable_default_eval_metric": False, "sampling_method": "uniform",
        "sample_type": "uniform", "normalize_type": "tree", "one_drop": False, "skip_drop": 0.0,
        "scale_pos_weight": 1.0, "tweedie_variance_power": 1.5, "huber_slope": 1.0, "quantile_alpha": None,
        "lambdarank_num_pair_per_sample": 32, "lambdarank_pair_method": "topk", "ndcg_exp_gain": True,
        "max_cat_to_onehot": 4, "max_cat_threshold": 64,
    },
    refused={
        "device": ("cpu",), "gpu_id": (-1,), "num_parallel_tree": (1,), "process_type": ("default",),
        "updater": (), "feature_weights": (), "lambdarank_unbiased": (False,),
        "lambdarank_normalization": (True,), "lambdarank_score_normalization": (True,),
    },
    idle="""verbosity silent validate_parameters seed_per_iteration max_cached_hist_node refresh_leaf predictor
    use_rmm lambdarank_bias_norm feature_selector top_k use_label_encoder enable_categorical aft_loss_distribution
    aft_loss_distribution_scale""",
)  # fmt: skip
