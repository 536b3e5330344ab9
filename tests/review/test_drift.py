"""The profile of the training columns, `drift`, and the warnings of `predict`."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import frame, numbers, regressor
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import fastboost as fb
from fastboost._kernels.predict.ranges import find_ranges
from fastboost.model.model import model_data
from fastboost.warnings import DriftWarning

pytestmark = pytest.mark.filterwarnings("error::fastboost.warnings.DriftWarning")
X, Y = frame(3000)
LATER = frame(3000, seed=1)[0]
MODEL = regressor(30).fit(X, Y)


def drift(model, table):
    return pd.DataFrame(fb.drift(model, table)).set_index("column")


@given(st.data(), st.sampled_from([np.float32, np.float64]), st.sampled_from("CF"), st.sampled_from([1, 3, 257, 600]))
def test_ranges_match_numpy(data, dtype, order, n_rows):
    matrix = np.asarray(data.draw(arrays(dtype, (n_rows, 3))), order=order)
    with np.errstate(invalid="ignore"):
        gaps = np.isnan(matrix)
        expected = [np.where(gaps, np.inf, matrix).min(0), np.where(gaps, -np.inf, matrix).max(0), gaps.sum(0)]
        np.testing.assert_array_equal(find_ranges(matrix, np.array([2, 0])), np.array(expected)[:, [2, 0]])


def test_the_training_rows_and_their_like_have_not_moved(tmp_path):
    own = drift(MODEL, X)
    assert list(own) == ["shift", "missing", "unseen", "out_of_range", "importance"]
    assert own["shift"].max() < 1e-9 and not own.out_of_range.any() and not own.unseen.any()
    np.testing.assert_allclose(own.missing[X.columns], X.isna().mean())
    np.testing.assert_allclose(own.importance[X.columns], MODEL.feature_importances_)
    MODEL.save(tmp_path / "model.fb")
    pd.testing.assert_frame_equal(drift(fb.load(tmp_path / "model.fb"), LATER), drift(MODEL, LATER))
    assert drift(MODEL, LATER)["shift"].max() < 0.04


def test_the_shift_is_the_population_stability_index():
    moved = drift(MODEL, LATER.assign(member=np.arange(3000) < 1800, age=LATER.age * 0.8 + 10))
    usual = X.member.mean()
    assert moved["shift"]["member"] == pytest.approx((0.6 - usual) * np.log(0.6 / usual * (1 - usual) / 0.4), rel=1e-4)
    edges = [-np.inf, *X.age.quantile(np.arange(1, 10) / 10), np.inf]
    before, after = (pd.cut(ages, edges).value_counts(dropna=False) / 3000 for ages in (X.age, LATER.age * 0.8 + 10))
    assert moved["shift"]["age"] == pytest.approx(np.sum((after - before) * np.log(after / before)), rel=0.1)
    assert set(moved.index[:2]) == {"age", "member"}


def test_gaps_unseen_values_and_the_range():
    first = np.arange(3000) < 600
    changed = LATER.assign(job=np.where(first, "poet", LATER.job), visits=np.where(first, 10, LATER.visits))
    moved = drift(MODEL, changed.assign(city=changed.city.mask(first)))
    assert moved.unseen["job"] == moved.out_of_range["visits"] == 0.2 and moved.missing["job"] == 0
    assert moved["shift"]["job"] > 1 and moved["shift"]["city"] > 0.25 and moved.missing["city"] > 0.2


def test_the_usual_new_values_of_a_long_tail_are_no_shift():
    before, after = ({"word": np.random.default_rng(seed).zipf(1.4, 3000).astype(str), "x": Y} for seed in (0, 1))
    moved = drift(regressor(categorical_features=["word"]).fit(before, X.visits), after)
    assert moved.unseen["word"] > 0.05 and moved["shift"]["word"] < 0.05


def test_a_column_that_is_nearly_always_its_greatest_value():
    model = regressor().fit({"paid": np.arange(3000) % 50 > 0, "x": Y}, X.visits)
    assert drift(model, {"paid": np.arange(3000) % 2 > 0, "x": Y})["shift"]["paid"] > 1


def test_a_column_that_is_nearly_always_zero():
    flag, amount = 1 * (np.arange(3000) % 25 == 0), np.where(np.arange(3000) % 12 == 1, np.exp(Y / 3), 0)
    model = regressor().fit({"flag": flag, "amount": amount, "x": Y}, 9 * flag + amount + Y)
    assert drift(model, {"flag": 100 * flag, "amount": 3 * amount, "x": Y})["shift"][["flag", "amount"]].min() > 0.25
    with pytest.warns(DriftWarning, match="'flag' is on another scale"):
        model.predict({"flag": 100 * flag, "amount": amount, "x": Y})


def test_a_column_that_is_filled_with_zeros_or_that_the_file_was_sorted_by():
    area, balance = np.sort(np.exp(Y).round()), numbers(3000)[1]
    model = regressor().fit({"area": area, "balance": balance}, np.log(area + 1) + balance)
    with pytest.warns(DriftWarning, match="'balance' is 0 in 100%"):
        model.predict({"area": area, "balance": 0 * balance})
    with pytest.warns(DriftWarning, match="'area' is on another scale"):
        model.predict({"area": 100 * area, "balance": balance})


def test_every_container_gives_the_same():
    table, y = numbers(5000, missing=0.05)
    table[table < 0.3] = 0
    batches = fb.Dataset.from_batches(lambda: ((table[at : at + 700], y[at : at + 700]) for at in range(0, 5000, 700)))
    dense, *others = (regressor().fit(*each) for each in ((table, y), (sparse.csr_array(table), y), (batches,)))
    for other in others:
        np.testing.assert_equal(model_data(other).profile.arrays(), model_data(dense).profile.arrays())
    pd.testing.assert_frame_equal(drift(dense, sparse.csr_array(2 * table)), drift(dense, 2 * table))
    pd.testing.assert_frame_equal(drift(MODEL, dd.from_pandas(LATER, npartitions=3)), drift(MODEL, LATER))


def test_a_model_without_a_profile_says_how_to_get_one():
    with pytest.raises(ValueError, match="fit it again"):
        fb.drift(fb.load(Path(__file__).parents[1] / "model" / "samples" / "format2.fb"), X)


def customers(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"income": random.lognormal(10, 1, 2000), "warmth": random.normal(15, 4, 2000)})
    table["gains"] = np.where(random.random(2000) < 0.1, random.lognormal(8, 0.5, 2000), 0)
    table["month"], table["plan"] = random.integers(1, 25, 2000), random.choice([*"abc"], 2000)
    table["idle"] = random.uniform(1, 2, 2000)
    return table, np.log(table.income) + table.warmth / 4 + table.gains / 900 + table.month / 8 + 2 * (
        table.plan == "a"
    )


WATCHED, NEXT = regressor(30).fit(*customers(0)), customers(1)[0]


@pytest.mark.parametrize(
    "name, values, message",
    [
        ("income", NEXT.income * 12, "another scale"),
        ("income", NEXT.income / 1000, "another scale"),
        ("income", np.nan, "missing in 100%"),
        ("income", NEXT.income.mask(NEXT.warmth > 13), "missing in"),
        ("income", 0, "is 0 in"),
        ("income", np.inf, "is infinite"),
        ("income", -NEXT.income, "another scale"),
        ("gains", NEXT.gains * 100, "another scale"),
        ("warmth", NEXT.warmth * 1.8 + 32, "another scale"),
        ("plan", None, "missing or new in"),
    ],
)
@pytest.mark.parametrize("n_rows", [200, 2000])
def test_predict_warns_of_a_column_that_is_lost_or_rescaled(name, values, message, n_rows):
    changed = NEXT.assign(**{name: values})
    with pytest.warns(DriftWarning, match=f"^column '{name}' [^;]*{message}[^;]*$") as caught:
        WATCHED.predict(changed[:n_rows])
    assert caught[0].filename == __file__
    WATCHED.predict(changed[:199])


def test_predict_is_quiet_about_slices_and_about_what_does_not_matter():
    for name in ("month", "warmth", "gains", "plan"):
        for start in range(0, 2000, 200):
            WATCHED.predict(NEXT.sort_values(name)[start : start + 200])
    WATCHED.predict(NEXT.assign(idle=np.nan, plan=NEXT.plan.replace({"a": "d", "b": "e"}), income=1.3 * NEXT.income))


@pytest.mark.filterwarnings("ignore::fastboost.warnings.LeakageWarning")
@pytest.mark.parametrize("has_time", [False, True])
def test_time_moves_on_in_silence(has_time):
    days = np.arange(5000)
    table = pd.DataFrame({"day": days, "date": days.astype("M8[D]"), "x": np.sin(days)})
    model = regressor().fit(table[:500], days[:500] + 99 * table.x[:500], time=days[:500] if has_time else None)
    model.predict(table[4000:])


@pytest.mark.filterwarnings("ignore::fastboost.warnings.LeakageWarning")
def test_a_batch_of_one_much_later_day_is_no_code():
    days, x = np.arange(700) % 7, np.sin(np.arange(700))
    table = pd.DataFrame({"date": days.astype("M8[D]"), "x": x})
    regressor().fit(table, days + x).predict(table.assign(date=pd.Timestamp("1971-01-01")))


@pytest.mark.parametrize("code", [-999, 9999, -1e6])
def test_a_code_for_missing_values_is_named(code):
    table, y = numbers(3000)
    model, marked = regressor(30).fit(table, y), table.copy()
    marked[::101, 4] = code
    with pytest.warns(DriftWarning, match=rf"'x4' has the far value {code:.7g} in 1.0% of the rows.*NaN"):
        model.predict(marked)
    marked[::101, 4] = np.geomspace(5, 999, 30).round()  # a heavy tail
    marked[0, 4] = 999
    model.predict(marked)
