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


def test_a_neighbouring_code_or_a_weight_of_zero_hides_no_mistake():
    with pytest.raises(ValueError, match="-999"):
        regressor().fit(X, np.r_[[-999] * 20, -998, Y[21:]])
    with pytest.raises(ValueError, match="row of totals"):
        regressor().fit(X[:100], np.r_[Y[:99] + 9, np.sum(Y[:99] + 9)], np.r_[0, np.ones(99)])


@pytest.mark.parametrize("spell", [int, str, lambda number: 4 * 10**17 + number, lambda number: number or None])
def test_a_row_number_is_as_good_as_ignored(spell):
    people = X[:600].assign(email=[f"person{row}@example.org" for row in range(600)])
    table = pd.concat([people, people], ignore_index=True).assign(userid=[spell(row) for row in range(1200)])
    y = np.tile(Y[:600], 2)
    model = regressor(derive_features=True).fit(table, y)
    assert fb.to_c(model) == fb.to_c(regressor(derive_features=True, ignored_features=["userid"]).fit(table, y))
    assert "example.org" not in fb.to_c(model)
    np.testing.assert_array_equal(model.predict(table.assign(userid="new")), model.predict(table))


def test_a_measurement_named_like_a_counter_is_learned():
    table = X.assign(obs=np.round(1e6 * Y))
    assert regressor().fit(table, Y).feature_importances_[-1] > 0.9


def test_targets_in_another_order_are_not_scored():
    y = pd.DataFrame({"first": Y, "second": -Y})
    model = regressor().fit(X, y)
    for use in (model.score, lambda *pair: fb.report(model, *pair)):
        with pytest.raises(ValueError, match="'second' in another place"):
            use(X, y[["second", "first"]])


def test_batches_must_keep_the_order_of_their_rows():
    random = np.random.default_rng(0)
    with pytest.raises(ValueError, match="same rows in the same order"):
        fb.Dataset.from_batches(lambda: [X.assign(y=Y).sample(frac=1, random_state=random)], "y")


@pytest.mark.parametrize("rows", [slice(None), slice(300)])
def test_a_set_that_has_training_rows_does_not_decide(rows):
    def fit(*eval_set):
        model = fb.FastBoostRegressor(effort="fast")
        return fingerprint(model.fit(X[:900], Y[:900], np.arange(900) % 50 > 0, eval_set=list(eval_set)))

    assert fit((X[900:], Y[900:]), (X[rows], Y[rows])) == fit((X[900:], Y[900:]))
    assert fit((X[rows], Y[rows])) == fit()


def test_a_type_that_lists_addresses_does_not_put_them_in_the_model():
    emails = [f"person{row}@example.org" for row in range(1200)]
    table = pl.DataFrame({"a": ARRAY[:, 0], "email": pl.Series(emails, dtype=pl.Enum(emails))})
    assert "example.org" not in fb.to_c(regressor().fit(table, Y))
