"""Hints for error messages, when a user passes a misspelt name or one from XGBoost, LightGBM or CatBoost."""

import difflib
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from fastboost._core.options import DECLARED
from fastboost._core.vocabularies import LIGHTGBM, XGBOOST

_Method = TypeVar("_Method", bound=Callable[..., Any])

_DETECTED = "Strings and categorical types need no listing."
_STAGED = "A model keeps only its best rounds, and staged_predict gives each."

# Each row: the name in fastboost, other libraries' names for the same thing, and a note on any difference.
_OPTIONS = [
    ("n_estimators", "iterations num_iterations num_iteration num_boost_round num_round num_rounds nrounds", ""),
    ("n_estimators", "num_tree num_trees n_iter max_iter", ""),
    ("loss", "objective objective_type loss_function application app", "It takes names such as 'poisson'."),
    ("loss", "tweedie_variance_power", "Pass fb.losses.Tweedie(power=...)."),
    ("loss", "huber_slope", "Pass fb.losses.Huber(delta=...), which is Huber's loss and not its smooth form."),
    ("loss", "aft_loss_distribution_scale", "Pass fb.losses.AcceleratedFailureTime(scale=...), which is logistic."),
    ("update", "leaf_estimation_method", "It takes 'newton' or 'gradient'."),
    ("max_depth", "depth", ""),
    ("max_leaves", "num_leaves num_leaf max_leaf max_leaf_nodes", "LightGBM's trees need grow_policy='leafwise'."),
    ("max_bins", "border_count", "It counts bins, which are one more than borders."),
    ("reg_lambda", "l2_leaf_reg", ""),
    ("reg_alpha", "alpha", "That is XGBoost's alpha. LightGBM's is 'quantile', or the delta of fb.losses.Huber."),
    ("min_samples_leaf", "min_data_in_leaf", "CatBoost's differs: it limits the node to split, and not its leaves."),
    ("subsample", "bagging_fraction bagging sub_row", "It takes effect by itself, without a frequency."),
    ("subsample", "top_rate other_rate", "With sampling='goss', it is the sum of both rates."),
    ("subsample_freq", "bagging_freq", "It counts from 1, and subsample=1 turns sampling off."),
    ("sampling", "sampling_method data_sample_strategy bootstrap_type", "It takes 'uniform', 'goss' or 'mvs'."),
    ("vector_leaves", "multi_strategy", "It takes True or False."),
    ("colsample_bynode", "max_features", ""),
    ("colsample_bylevel", "rsm", ""),
    ("categorical_features", "cat_features cat_feature categorical_feature categorical_column cat_column", _DETECTED),
    ("categorical_features", "enable_categorical feature_types", _DETECTED),
    ("ignored_features", "ignore_column ignore_feature blacklist", ""),
    ("interaction_constraints", "interaction_cst", "Unlisted columns interact with none: give them a group too."),
    ("early_stopping_rounds", "early_stopping_round early_stopping n_iter_no_change od_wait od_type", ""),
    ("early_stopping_rounds", "use_best_model", "A fit that stops early always keeps its best round."),
    ("validation_fraction", "eval_fraction", ""),
    ("eval_metric", "metric metrics metric_types custom_metric custom_loss scoring feval", ""),
    ("eval_metric", "first_metric_only", "The first metric always decides alone."),
    ("eval_metric", "eval_at ndcg_eval_at ndcg_at", "Write it as 'ndcg@10'."),
    ("quantile", "quantile_alpha", ""),
    ("class_weight", "class_weights", "It takes a dict, from class to weight."),
    ("class_weight", "scale_pos_weight", "Pass {0: 1, 1: weight}."),
    ("class_weight", "is_unbalance unbalance unbalanced_sets auto_class_weights", "Pass 'balanced'."),
    ("threshold", "decision_threshold probability_threshold cutoff", ""),
    ("callbacks", "callback", ""),
    ("callbacks", "snapshot_freq save_period save_snapshot snapshot_file snapshot_interval", "Pass an fb.Checkpoint."),
    ("random_state", "seed random_seed bagging_seed feature_fraction_seed data_random_seed", "It seeds every draw."),
    ("n_jobs", "thread_count", ""),
    ("verbose", "verbosity silent logging_level metric_period verbose_eval", "It shows or hides a progress bar."),
    *((ours, theirs, "") for each in (LIGHTGBM, XGBOOST) for ours, theirs in each.synonyms()),
]
_NO_OPTION = {  # These options of other libraries have no equivalent here, so the hint says what to do instead.
    "device device_type task_type devices gpu_id": "It runs on CPUs alone.",
    "booster boosting boosting_type": "For DART, set dropout. For GOSS, set sampling='goss' and subsample.",
    "num_class num_classes classes_count class_names": "The classes are read from y.",
    "missing use_missing zero_as_missing nan_mode": "NaN and None are missing: replace any other marker.",
    "base_score boost_from_average": "The best constant is always fitted. To add your own, pass offset= to fit.",
    "random_strength": "For random thresholds, set random_cuts=True.",
    "subsample_for_bin bin_construct_sample_cnt": "Bins come from up to 200,000 rows.",
    "pos_bagging_fraction neg_bagging_fraction": "To favour the rows that matter, set sampling='mvs' and subsample.",
    "early_stopping_min_delta od_pval": "In a plain fit, any gain counts.",
    "one_hot_max_size max_cat_to_onehot max_cat_threshold cat_smooth cat_l2": "Categories need no settings.",
    "has_time": "Pass time= to fit.",
    "importance_type": "Use fb.importances(model, kind).",
    "deterministic force_row_wise force_col_wise allow_writing_files": "Leave it out: it has nothing to do here.",
}

_ARGUMENTS = [  # These are arguments of `fit` and `predict`.
    ("y", "label", ""),
    ("sample_weight", "weight", ""),
    ("offset", "base_margin init_score baseline", "It adds to the fitted intercept, and does not replace it."),
    ("init_model", "xgb_model", "n_estimators then counts its rounds too."),
    ("qid", "group group_id", "It has each row's query, and not the queries' sizes."),
    ("eval_set", "evals valid_sets", ""),
    ("eval_set", "sample_weight_eval_set eval_sample_weight base_margin_eval_set eval_init_score", "Pass dicts."),
    ("eval_set", "eval_qid eval_group", "Pass (X, y, qid)."),
    ("staged_predict", "num_iteration start_iteration iteration_range ntree_limit ntree_start ntree_end", _STAGED),
    ("predict_raw", "raw_score output_margin prediction_type", "It is a method."),
    ("apply", "pred_leaf", "It is a method."),
    ("fb.shap_values", "pred_contrib pred_contribs", "It is a function."),
    ("fb.shap_interaction_values", "pred_interactions", "It is a function."),
]
_ATTRIBUTES = [
    ("n_estimators_", "best_iteration best_iteration_ get_best_iteration best_ntree_limit", "It counts from 1."),
    ("n_estimators_", "tree_count_ n_iter_ num_trees num_boosted_rounds current_iteration", "It counts rounds."),
    ("validation_score_", "best_score best_score_ get_best_score", ""),
    ("history_", "evals_result evals_result_ get_evals_result", ""),
    ("model_", "booster_ get_booster", ""),
    ("save", "save_model save_raw model_to_string", "It writes our format. See also fb.to_lightgbm and fb.to_xgboost."),
    ("fb.load", "load_model", "It is a function, and returns a Model."),
    ("fb.tree_table", "dump_model get_dump trees_to_dataframe", "It is a function."),
    ("fb.importances", "feature_importance get_feature_importance get_score get_fscore", "It is a function."),
    ("feature_names_in_", "feature_name_ feature_names_ feature_name", ""),
    ("n_features_in_", "n_features_", ""),
    ("settings_", "get_all_params get_xgb_params learning_rate_ objective_", ""),
    ("classes_", "n_classes_", "Take its length."),
    ("apply", "calc_leaf_indexes", ""),
]


def option_hint(name: str) -> str:
    """Return advice for the unknown option `name`: its equivalent here, a close spelling, or the list of options."""
    answers = [answer for names, answer in _NO_OPTION.items() if name in names.split()]
    close = [f"Did you mean {each!r}?" for each in difflib.get_close_matches(name, DECLARED, n=1, cutoff=0.8)]
    return _hint(_OPTIONS, name) or next(iter(answers + close), f"The options are {', '.join(DECLARED)}")


def _argument_hint(name: str, method: Callable[..., Any]) -> str:
    """Return advice for the unexpected keyword `name` in a call of `method`, or "" if there is none.

    Options that `method` itself takes count as arguments, because `Dataset` takes some of the estimators' options.
    """
    own = [row for row in _OPTIONS if row[0] in inspect.signature(method).parameters]
    option = _hint(_OPTIONS, name)
    is_option = "It is an option of the estimator: pass it to the constructor." if option or name in DECLARED else ""
    return _hint(_ARGUMENTS + own, name) or f"{option} {is_option}".strip()


def with_keyword_hints(method: _Method, title: str = "", *, takes_options: bool = False) -> _Method:
    """Wrap `method` so that its `TypeError` for another library's keyword argument names the equivalent here.

    `title`, if given, replaces the method's qualified name, in messages too. `takes_options` marks an estimator's
    constructor, which cannot give hints itself because scikit-learn forbids `**kwargs` in its signature.
    """
    title = title or method.__qualname__

    @functools.wraps(method)
    def hinted(*positional: Any, **named: Any) -> Any:
        try:
            return method(*positional, **named)
        except TypeError as error:
            if not str(error).startswith(method.__qualname__):
                raise
            message = title + str(error).removeprefix(method.__qualname__)
            unexpected = re.search(r"unexpected keyword argument '(.*?)'", message)
            if unexpected and takes_options:
                message = f"fastboost has no option {unexpected[1]!r}. {option_hint(unexpected[1])}"
            elif unexpected and (hint := _argument_hint(unexpected[1], method)):
                message = f"{message[: unexpected.end()]}. {hint}"
            raise TypeError(message) from None

    hinted.__qualname__ = title
    return cast(_Method, hinted)


def attribute_hint(name: str) -> str:
    """Return a hint at the estimator's equivalent of another library's attribute or method `name`, or ""."""
    return _hint(_ATTRIBUTES, name)


def model_attribute_hint(name: str) -> str:
    """Do as `attribute_hint` for a `Model`, which has `describe()` in place of the estimators' fitted attributes."""
    unfitted = [row for row in _ATTRIBUTES if not row[0].endswith("_")]
    return _hint(unfitted, name) or (attribute_hint(name) and "See describe().")


def _hint(table: list[tuple[str, str, str]], name: str) -> str:
    hints = (f"Did you mean {ours!r}? {note}".rstrip() for ours, theirs, note in table if name in theirs.split())
    return next(hints, "")
