"""Each option that shapes the trees shows in the trees, in a plain fit and in the automatic mode."""

import numpy as np
import pandas as pd
import pytest
from helpers import numbers

import fastboost as fb

X, Y = numbers(600, 6)
QUICK = {"learners": ["trees"], "early_stopping_rounds": 2, "learning_rate": 0.5}
MODES = {"plain": {"n_estimators": 6}, "automatic": QUICK | {"derive_features": False}}  # features are then columns


def nodes_of(mode, **options):
    return pd.DataFrame(fb.tree_table(fb.FastBoostRegressor(**MODES[mode] | options).fit(X, Y)))


def splits(nodes):
    return nodes[nodes.left >= 0]


def leaves(nodes):
    return nodes[nodes.left < 0]


def least_cover(nodes):
    # Where a symmetric tree's cut would leave too few rows, it gains nothing, and both sides keep their parent's value.
    made = splits(nodes).query("gain > 0")
    return min(nodes.cover[made.index - made.node + side].min() for side in (made.left, made.right))


def columns_by_tree(nodes):
    return splits(nodes).groupby("tree").feature.nunique()


def cuts_by_level(nodes):
    return splits(nodes).groupby(["tree", "depth"]).threshold.nunique()


EFFECTS = {
    "max_depth": ({"max_depth": 2}, lambda nodes: nodes.depth.max() == 2),
    "max_leaves": ({"max_leaves": 5}, lambda nodes: leaves(nodes).groupby("tree").size().max() == 5),
    "max_bins": ({"max_bins": 4}, lambda nodes: splits(nodes).groupby("feature").threshold.nunique().max() <= 3),
    "min_samples_leaf": ({"min_samples_leaf": 40}, lambda nodes: least_cover(nodes) >= 40),
    "min_child_weight": ({"min_child_weight": 40}, lambda nodes: least_cover(nodes) >= 40),
    "gamma": ({"gamma": 60}, lambda nodes: nodes.gain[nodes.gain > 0].min() > 60 / 10),  # a member weighs over 0.1
    "reg_lambda": (
        {"reg_lambda": 1e5, "callbacks": lambda at: at.round > 9},
        lambda nodes: leaves(nodes).value.abs().max() < 0.01,
    ),
    "reg_alpha": ({"reg_alpha": 1e4}, lambda nodes: not nodes.value.any()),
    "learning_rate": (
        {"learning_rate": 1e-3, "callbacks": lambda at: at.round > 9},
        lambda nodes: nodes.value.abs().max() < 0.01,
    ),
    "subsample": ({"subsample": 0.3}, lambda nodes: 120 < nodes.cover.max() < 240),
    "colsample_bytree": ({"colsample_bytree": 1 / 3}, lambda nodes: columns_by_tree(nodes).max() == 2),
    "interaction_constraints": ({"interaction_constraints": [[0, 1]]}, lambda nodes: columns_by_tree(nodes).max() <= 2),
    "categorical_features": (
        {"categorical_features": [5]},
        lambda nodes: not (nodes.threshold.notna() & (nodes.feature == "x5")).any(),
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", EFFECTS)
def test_an_option_does_what_it_says(name, mode):
    options, holds = EFFECTS[name]
    assert holds(nodes_of(mode, **options)) and not holds(nodes_of(mode))


@pytest.mark.parametrize("mode", MODES)
def test_only_symmetric_trees_share_one_cut_in_a_level(mode):
    for policy, is_shared in (("symmetric", True), ("depthwise", False), ("leafwise", False)):
        assert (cuts_by_level(nodes_of(mode, grow_policy=policy)).max() == 1) == is_shared


@pytest.mark.parametrize("mode", MODES)
def test_exact_search_cuts_between_neighbouring_values_that_bins_merge(mode):
    x = np.arange(3000.0)[:, None]
    for method, is_exact in (("exact", True), ("hist", False)):
        model = fb.FastBoostRegressor(tree_method=method, **MODES[mode]).fit(x, x[:, 0] > 1234)
        assert (1234.5 in fb.tree_table(model)["threshold"]) == is_exact


@pytest.mark.parametrize("mode", MODES)
def test_first_order_updates_count_each_row_as_one(mode):
    for update, is_counted in (("gradient", True), ("newton", False)):
        model = fb.FastBoostClassifier(update=update, subsample=1, **MODES[mode]).fit(X, Y > 0)
        assert (fb.tree_table(model)["cover"][0] == 600) == is_counted


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("sampling", ["goss", "mvs"])
def test_a_sample_by_gradient_is_weighed_up_to_the_whole(sampling, mode):
    roots = nodes_of(mode, subsample=0.3, sampling=sampling).query("depth == 0").cover
    assert roots.mean() == pytest.approx(600, rel=0.15) and roots.nunique() > 1


@pytest.mark.parametrize("mode", MODES)
def test_a_node_that_sees_one_column_splits_on_noise_as_often_as_on_any(mode):
    def noise_share(share):
        nodes = nodes_of(mode, colsample_bynode=share, colsample_bytree=1, max_depth=2, random_cuts=False)
        return splits(nodes).feature.isin(["x3", "x4"]).mean()

    assert noise_share(1 / 6) > 0.2 > noise_share(1)
