"""Mistakes in the arguments of `fit` that are mended or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import classifier, fingerprint, numbers, regressor
from sklearn.metrics import make_scorer, mean_squared_error, roc_auc_score

import fastboost as fb

ARRAY, Y = numbers(1200)
X = pd.DataFrame(ARRAY, columns=[*"abcde"])
pytestmark = pytest.mark.filterwarnings("ignore::fastboost.FastBoostWarning")


def in_batches(table, y):
    return fb.Dataset.from_batches(lambda: [(table[:500], y[:500]), (table[500:], y[500:])])


def test_an_index_in_another_order():
    shuffled, y = X.sample(frac=1, random_state=0), pd.Series(Y)
    for estimator in (regressor(), fb.GradientDescentRegressor()):
        with pytest.raises(ValueError, match=r"y.loc\[X.index\].*y.to_numpy"):
            estimator.fit(shuffled, y)
    with pytest.raises(ValueError, match="X and sample_weight"):
        regressor().fit(shuffled, y[shuffled.index], y.abs())
    model = regressor().fit(shuffled, y.to_numpy())
    for use in (model.score, lambda *pair: fb.report(model, *pair), lambda X, y: model.predict(X, offset=y)):
        with pytest.raises(ValueError, match="same index in different orders"):
            use(shuffled, y)
    regressor().fit(shuffled[:900], y[shuffled.index][:900].reset_index(drop=True))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("y", [Y > 0, 1 * (Y > 0), np.where(Y > 0, "yes", "no")])
def test_the_target_among_the_columns(kind, y):
    table = kind({"a": ARRAY[:, 0], "left": y})
    for arguments in ((table, table["left"]), (table, table[["left"]]), (in_batches(table, table["left"]),)):
        with pytest.raises(ValueError, match="'left' of X is the target.*y.to_numpy"):
            classifier().fit(*arguments)
    classifier().fit(table, table["left"].to_numpy())
    classifier(ignored_features=["left"]).fit(table, table["left"])


def test_a_column_with_the_targets_name_must_have_all_its_values():
    with pytest.raises(ValueError, match="'b' of X is the target"):
        regressor().fit(X, X[["b"]].assign(other=Y))
    later = X["a"].mask(X.index == 700, 0)
    regressor().fit(X, later)
    regressor().fit(in_batches(X, later))


@pytest.mark.parametrize(("loss", "sign"), [("squared_error", 1), ("squared_error", -1), ("gamma", 1)])
def test_a_row_of_totals(loss, sign):
    y = sign * np.exp(Y)
    y[700] = round(y.sum() - y[700])
    for arguments in ((X, y), (in_batches(X, y),), (X, y, 1 + ARRAY[:, 0] ** 2)):
        with pytest.raises(ValueError, match="sum of all other rows in row 700.*huber"):
            regressor(loss=loss).fit(*arguments)
    regressor(loss="huber").fit(X, y)
    regressor(loss=loss).fit(X, y, X.index != 700)


@pytest.mark.parametrize(
    ("y", "code"),
    [(Y, -999), (Y, 99), (Y.astype(np.float32), 999.9), (500 * np.exp(Y), -99), (1 + X.index.to_numpy() % 5, 99)],
)
def test_a_code_for_an_unknown_target(y, code):
    coded = y.copy()
    coded[::4] = code
    with pytest.raises(ValueError, match=f"y is {code}.* in 300 rows.*huber"):
        regressor().fit(X, coded)
    with pytest.raises(ValueError, match=r"column 1 of y of eval_set\[0\] is"):
        regressor().fit(X, np.column_stack([y, y]), eval_set=[(X, np.column_stack([y, coded]))])
    regressor(loss="absolute_error").fit(X, coded)
    regressor().fit(X, coded, X.index % 4 > 0)


@pytest.mark.parametrize(
    "y",
    [
        np.resize([0, 9, 29, 99], 1200),
        np.resize([0, 999], 1200),
        (400 * Y).round().clip(-999, 999),
        np.append([1, 1, 2, 4], np.zeros(1196)),
    ],
    ids=["prices", "one price", "capped", "rare counts"],
)
def test_what_only_looks_like_a_code_or_a_total(y):
    regressor().fit(X, y)


@pytest.mark.parametrize("name", ["Unnamed: 0", "index", "customer_id", "PassengerId", "record_no", "Row Number"])
def test_a_row_number_is_not_learned(name, tmp_path):
    table, y = X.iloc[np.argsort(Y)].assign(**{name: 3 * np.arange(1200)}), np.sort(Y)
    model = regressor().fit(table, y)
    assert fingerprint(model) == fingerprint(regressor().fit(in_batches(table, y)))
    np.testing.assert_array_equal(model.predict(table), regressor().fit(table.iloc[:, :5], y).predict(table))
    model.save(tmp_path / "model.fb")
    assert f"ignored as a row number {name}" in " ".join(fb.load(tmp_path / "model.fb").describe().split())
    longer = regressor(20).fit(table, y, init_model=model)
    assert fingerprint(longer) == fingerprint(regressor(20).fit(table, y))


def test_a_row_number_in_text_is_not_learned():
    table, y = X.iloc[np.argsort(Y)].assign(id=[f"{number:06}" for number in range(1200)]), np.sort(Y)
    for arguments in ((table, y), (in_batches(table, y),)):
        assert regressor(derive_features=True).fit(*arguments).feature_importances_[5] == 0


def test_what_only_looks_like_a_row_number():
    def is_learned(name, values, estimator=None, **arguments):
        table = pd.DataFrame({"a": np.resize(ARRAY[:, 0], len(values)), name: values})
        return (estimator or regressor()).fit(table, values, **arguments).feature_importances_[1] > 0.9

    counter = np.arange(1200)
    assert not is_learned("id", counter) and not is_learned("id", counter, time=Y)
    assert is_learned("paid", counter) and is_learned("day_id", counter) and is_learned("index", counter / 7)
    assert is_learned("id", np.arange(20_000) // 2)
    assert is_learned("id", counter, time=counter // 10)
    assert is_learned("id", counter, regressor(monotone_constraints={"id": 1}))
    earlier = regressor().fit({"a": ARRAY[:, 0], "id": counter // 2}, counter // 2)
    assert is_learned("id", counter, regressor(20), init_model=earlier)
    assert regressor().fit({"id": counter}, counter).feature_importances_[0] == 1


def test_a_metric_that_runs_the_other_way():
    def area(y, predicted):
        return roc_auc_score(y, predicted)

    def fit():
        return classifier(eval_metric=area, early_stopping_rounds=4).fit(X, Y > 0)

    with pytest.raises(ValueError, match="area.higher_is_better = True"):
        fit()
    area.higher_is_better = False
    assert fit().n_estimators_ < 5
    area.higher_is_better = True
    assert fit().n_estimators_ > 5


def test_a_scorer_that_runs_the_other_way():
    with pytest.raises(ValueError, match="greater_is_better"):
        regressor(eval_metric=make_scorer(mean_squared_error), early_stopping_rounds=2).fit(X, Y)


def test_a_metric_that_ignores_the_order_has_no_wrong_direction():
    def bias(y, predicted):
        return abs(np.mean(predicted) - np.mean(y))

    for seed in range(5):
        regressor(eval_metric=bias, early_stopping_rounds=3, random_state=seed).fit(X, Y)
