"""Forecasts that follow a trend, and that a blend with one is a whole model."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import regressor, run_c, run_onnx, sales
from scipy import sparse

import fastboost as fb
from fastboost.model.model import model_data, scorer_of

X, Y = sales(1080)
PAST, LATER = slice(900), slice(900, None)
BAND = {"loss": "quantile", "quantile": [0.05, 0.95]}


def forecaster(y=Y, **options):
    return fb.FastBoostRegressor(**options).fit(X[PAST], y[PAST], time=X.day[PAST])


def relative_error(model):
    return np.abs(model.predict(X[LATER]) / Y[LATER] - 1).mean()


@pytest.fixture(scope="module")
def models():
    return {"mean": forecaster(), "band": forecaster(**BAND), "counts": forecaster(loss="poisson")}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"effort": "fast"}, {"loss": "poisson"}, {"loss": "tweedie", "effort": "fast"}, {"loss": "absolute_error"}],
    ids=str,
)
def test_growth_is_followed(options):
    assert (
        relative_error(forecaster(**options)) < 0.06
        and relative_error(forecaster(learners=["trees"], **options)) > 0.08
    )


def test_a_falling_line_is_followed_below_zero_from_an_array_or_a_sparse_matrix():
    random, step = np.random.default_rng(0), np.arange(600.0)
    table, y = np.column_stack([random.normal(size=600), step]), 100 - 0.3 * step + random.normal(size=600)
    for convert in (np.asarray, sparse.csr_array):
        model = fb.FastBoostRegressor().fit(convert(table[:500]), y[:500], time=step[:500])
        assert np.abs(model.predict(convert(table[500:])) - y[500:]).mean() < 1.5


def test_a_slope_is_found_beneath_the_larger_effects_of_other_columns():
    random, step = np.random.default_rng(0), np.arange(700.0)
    table = np.column_stack([random.normal(size=(700, 3)), step])
    expected = table @ [3, 2, -1, 0.003]
    y = expected + random.normal(size=700)
    model = fb.FastBoostRegressor().fit(table[:600], y[:600], time=step[:600])
    assert abs(np.mean(model.predict(table[600:]) - expected[600:])) < 0.25


def test_a_regression_on_the_time_goes_on_as_a_line_does_and_takes_a_missing_time_for_the_last():
    random = np.random.default_rng(0)
    table = np.column_stack([random.normal(size=(600, 3)), np.arange(600.0)])
    model = fb.FastBoostRegressor().fit(table, table @ [3, 2, -1, 0.02] + random.normal(size=600), time=table[:, 3])
    assert model.members_[0]["method"] == "ridge regression"
    with pytest.warns(fb.warnings.HorizonWarning):
        predicted = model.predict([[0, 0, 0, time] for time in (-500, np.nan, 1100, 5000)])
    np.testing.assert_allclose(predicted, [0, 12, 22, 24], atol=1.5)


def test_seasons_alone_make_no_slope():
    months = pd.DataFrame({"month": pd.date_range("2010-01-01", periods=150, freq="MS")})
    y = 50 + 20 * np.sin(np.arange(150) * np.pi / 6) + np.random.default_rng(0).normal(size=150)
    model = fb.FastBoostRegressor().fit(months[:124], y[:124], time=months.month[:124])
    assert np.abs(model.predict(months[124:]) - y[124:]).mean() < 1.5


def test_bands_cover_scale_with_the_series_and_widen(models):
    low, high = models["band"].predict(X[LATER]).T
    assert 0.82 < np.mean((low <= Y[LATER]) & (high >= Y[LATER])) < 0.99
    assert (high - low)[2::3].mean() > 5 * (high - low)[::3].mean()
    shares = ((high - low) / (high + low)).reshape(-1, 3).mean(axis=1)
    assert shares[-14:].mean() > 1.03 * shares[4:18].mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mean", "band", "counts"])
def test_a_blend_with_a_trend_is_a_whole_model(models, name, tmp_path):
    model, rows = models[name], X[::4].reset_index(drop=True)
    rows.loc[:2, "shop"], rows.loc[2:4, "day"] = ["new", None, "b"], pd.NaT
    raw = model.predict_raw(rows)
    assert model.members_[0]["learner"] == "trend" and model.settings_ and np.isfinite(raw).all()
    model.save(tmp_path / "model.fb")
    np.testing.assert_array_equal(fb.load(tmp_path / "model.fb").predict_raw(rows), raw)
    np.testing.assert_array_equal([model.predict_raw(row)[0] for row in rows.to_dict("records")], raw)
    stages = list(model.staged_predict(rows))
    np.testing.assert_array_equal(stages[-1], model.predict(rows))
    assert len(stages) == model.n_estimators_ == model.apply(rows).shape[1] == fb.tree_table(model)["tree"].max() + 1
    np.testing.assert_array_equal(run_c(model, rows, tmp_path)[0].reshape(raw.shape), raw)
    for opset, rtol in ((5, 1e-12), (3, 1e-5)):
        np.testing.assert_allclose(run_onnx(model, rows, ml_opset=opset)[-1], raw, rtol=rtol)

    explanation, pairs = fb.shap_values(model, rows), fb.shap_interaction_values(model, rows)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, raw, rtol=1e-9)
    np.testing.assert_allclose(pairs.values.sum(axis=2), explanation.values, atol=1e-8)
    assert np.all(explanation.values[-10:, 0] > 0) and np.all(explanation.values[6::3, 1] < 0)  # late; the small shop


def test_rows_far_ahead_get_a_warning(models, tmp_path):
    models["mean"].save(tmp_path / "model.fb")
    far = X[-3:].assign(day=pd.Timestamp("2222-01-01"))
    for model in (fb.load(tmp_path / "model.fb"), forecaster(learners=["trees"], effort="fast")):
        with warnings.catch_warnings(action="error"):
            model.predict(X)
            model.predict(X[:0])
        for rows in (far, far.iloc[0].to_dict()):
            with pytest.warns(UserWarning, match="'day' has times that lie over 2 times as far ahead"):
                assert np.isfinite(model.predict(rows)).all()


def test_a_plain_fit_starts_from_a_trend_only_if_asked():
    options = {"n_estimators": 80, "derive_features": True, "loss": "gamma"}
    model = forecaster(learners=["trees", "trend"], **options)
    assert relative_error(model) < 0.06 < 0.08 < relative_error(forecaster(**options))
    assert [each["learner"] for each in model.members_] == ["trees", "trend"]
    with pytest.raises(ValueError, match="has a trend"):
        regressor(20).fit(X, Y, init_model=forecaster(n_estimators=5, learners=["trees", "trend"]))


def test_an_eval_set_of_later_rows_validates_a_trend():
    model = fb.FastBoostRegressor(**BAND).fit(X[:800], Y[:800], time=X.day[:800], eval_set=[(X[800:900], Y[800:900])])
    assert np.abs(model.predict(X[LATER]).mean(axis=1) / Y[LATER] - 1).mean() < 0.08


def test_zeros_and_several_targets():
    counts = np.random.default_rng(0).poisson(Y / 40)
    model = forecaster(np.column_stack([counts, Y]))
    assert not counts.all() and any("log" in each["method"] for each in model.members_)
    np.testing.assert_allclose(model.predict(X[LATER]).mean(axis=0), [Y[LATER].mean() / 40, Y[LATER].mean()], rtol=0.1)


def test_a_trend_needs_the_time_in_a_column_and_keeps_constraints():
    assert not model_data(fb.FastBoostRegressor(effort="fast").fit(X, Y, time=np.arange(1080))).horizon
    with pytest.raises(ValueError, match="same values in a column"):
        fb.FastBoostRegressor(learners=["trees", "trend"]).fit(X, Y, time=np.arange(1080))
    assert not model_data(forecaster(monotone_constraints={"day": -1}, effort="fast")).terms
    model = forecaster(monotone_constraints={"price": 1}, effort="fast")
    assert model_data(model).terms and np.all(model.predict(X.assign(price=2.0)) >= model.predict(X.assign(price=1.0)))


def test_the_log_scale_predicts_the_mean_and_not_the_median():
    noisy = Y * np.random.default_rng(0).lognormal(-0.32, 0.8, len(Y))
    model = forecaster(noisy, effort="fast")
    (trend,) = model_data(model).terms
    trend.add_scores(scorer_of(model).features(X[PAST]), own := np.zeros((1, 900)), 1)
    assert np.mean(noisy[PAST] / (own[0] / trend.weight)) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factors", "loss"),
    [
        (np.where(np.arange(1080) > 840, 0.3, 1), "squared_error"),
        (np.arange(1080) % 3 < 2 + (np.arange(1080) > 840), "squared_error"),
        (np.where(np.arange(1080) == 896, 1000, 1), "huber"),
        (np.where(np.arange(1080) == 890, 1e-100, 1), "squared_error"),
    ],
    ids=["step", "launch", "spike", "speck"],
)
def test_a_late_surprise_is_not_taken_for_a_trend(factors, loss):
    y = Y * factors
    ours, trees = (forecaster(y, loss=loss, learners=each).predict(X[LATER]) for each in ("auto", ["trees"]))
    assert np.abs(ours - y[LATER]).mean() < 1.5 * np.abs(trees - y[LATER]).mean()


@pytest.mark.parametrize("seed", range(2))
def test_a_late_drop_does_not_turn_growth_into_a_decline(seed):
    model = forecaster(Y * np.where(np.arange(1080) > 840, 0.3, 1), random_state=seed)
    slopes = [getattr(term, "lines", term).slopes for term in model_data(model).terms]
    assert slopes and np.min(slopes) >= 0


@pytest.mark.parametrize("n_days", [1, 3])
@pytest.mark.parametrize("factor", [0, 0.4, 5])
def test_unusual_last_days_are_left_out(factor, n_days):
    model = forecaster(Y * np.where(np.arange(1080) >= 900 - 3 * n_days, factor, 1), effort="fast")
    assert relative_error(model) < 0.07 and "left out as unusual" in model.describe()


@pytest.mark.parametrize("seed", range(3))
def test_an_unusual_last_day_stands_out_among_days_of_few_rows(seed):
    random = np.random.default_rng(seed)
    day = np.arange(200).repeat([*random.choice([1, 1, 8], 199), 8])
    x = random.normal(size=len(day))
    y = x + random.normal(size=len(day)) + 4 * (day == 199)
    model = fb.FastBoostRegressor(effort="fast").fit(pd.DataFrame({"day": day, "x": x}), y, time=day)
    assert "left out as unusual" in model.describe()


def test_a_usual_end_is_kept(models):
    assert "unusual" not in models["mean"].describe()


def test_lines_are_flat_before_training_and_after_as_long_again(models):
    def at(*days):
        with warnings.catch_warnings(action="ignore"):
            return models["mean"].predict(pd.DataFrame({"day": np.array(days, "M8[s]"), "shop": "a", "price": 1.5}))

    (first, early), (late, last) = at("1622-01-03", "2022-01-03"), at("2024-01-03", "9224-01-03")
    assert first == pytest.approx(early, rel=0.02) and last == pytest.approx(late, rel=0.02)


def test_a_slope_is_kept_only_if_it_has_held_throughout():
    time = np.arange(600.0)

    def share_kept(y):
        model = regressor(1, learners=["trees", "trend"]).fit(time[:, None], y, time=time)
        return model_data(model).terms[0].slopes[0, 0] / 599 / np.polyfit(time, y, 1, w=np.exp(time / 300))[0]

    assert share_kept(time - 300) == pytest.approx(1) and share_kept(np.sign(time - 400)) < 0.75


def test_noise_without_drift_is_no_worse_than_a_constant():
    y = np.random.default_rng(0).poisson(0.2, 1080) * 100.0
    with pytest.warns(fb.warnings.NoSkillWarning):
        assert forecaster(y).predict(X[LATER]).std() < 3


@pytest.mark.filterwarnings("ignore::fastboost.warnings.NoSkillWarning")
def test_a_quantile_of_noise_is_that_of_all_rows_and_not_of_the_held_out_ones():
    random, step = np.random.default_rng(7), np.arange(250.0)
    table, y = np.column_stack([step, random.normal(size=(250, 2))]), random.normal(size=250)
    model = fb.FastBoostRegressor(loss="quantile", quantile=0.9, learners=["trees"]).fit(table, y, time=step)
    assert model.predict(table).mean() == pytest.approx(np.quantile(y, 0.9), abs=0.05)


@pytest.mark.filterwarnings("ignore::fastboost.warnings.NoSkillWarning")
def test_a_band_of_noise_follows_validation_rows_that_clearly_differ():
    random = np.random.default_rng(0)
    table, y = random.normal(size=(2500, 4)), random.normal(size=2500) * np.repeat([1, 2], [2000, 500])
    model = fb.FastBoostRegressor(loss="quantile", quantile=[0.05, 0.95], effort="fast")
    low, high = model.fit(table[:2000], y[:2000], eval_set=[(table[2000:], y[2000:])]).predict(table[2000:]).T
    assert np.mean((low <= y[2000:]) & (y[2000:] <= high)) == pytest.approx(0.9, abs=0.02)


def test_series_may_be_told_by_two_numbers():
    day, store, item = (each.ravel() for each in np.mgrid[:80, :4, :5])
    y = 100 + np.random.default_rng(0).uniform(-1, 1, (4, 5))[store, item] * day
    table = pd.DataFrame({"day": day, "store": store, "item": item})
    model = fb.FastBoostRegressor().fit(table[:1400], y[:1400], time=day[:1400])
    assert "20 series" in model.describe() and np.abs(model.predict(table[1400:]) - y[1400:]).mean() < 2


def test_a_new_product_in_a_known_shop_and_a_known_one_in_a_new_shop():
    week, shop, product = (each.ravel() for each in np.mgrid[:40, :8, :16])
    size, price = np.linspace(1, 5, 8)[shop], np.linspace(1, 9, 16)[product]
    table = pd.DataFrame({"week": week, "shop": shop.astype(str), "product": product, "size": size, "price": price})
    y, is_new = size * (12 - price) * (1 + week / 40), (shop == 3) | (product == 7)
    known, wanted = ~is_new & (week < 35), (week >= 35) & ((shop == 3) != (product == 7))
    model = fb.FastBoostRegressor(effort="fast").fit(table[known], y[known], time=week[known])
    with warnings.catch_warnings(action="ignore"):
        assert np.abs(model.predict(table[wanted]) / y[wanted] - 1).mean() < 0.2


def test_a_trend_whose_time_is_no_column_gets_a_warning():
    rising, flat = (np.arange(900) * slope + X.price[PAST] for slope in (1, 0))
    with pytest.warns(fb.warnings.ValidationWarning, match="add it as a column"):
        fb.FastBoostRegressor(effort="fast").fit(X[PAST][["price", "shop"]], rising, time=X.day[PAST])
    with warnings.catch_warnings(action="error", category=fb.warnings.ValidationWarning):
        fb.FastBoostRegressor(effort="fast").fit(X[PAST][["shop"]], flat, time=X.day[PAST])


@pytest.mark.parametrize("options", [{"learners": ["trees"]}, BAND, {"loss": "gaussian"}, {"loss": "huber"}], ids=str)
def test_a_count_is_never_negative(options, tmp_path):
    counts = np.random.default_rng(0).poisson((40 - np.arange(1080) / 20).clip(0) * (X.price > 1.3))
    model = forecaster(counts, effort="fast", **options)
    model.save(tmp_path / "model.fb")
    predicted = fb.load(tmp_path / "model.fb").predict(X)
    assert model.predict_raw(X).reshape(1080, -1)[:, 0].min() < 0 == predicted.min()
    np.testing.assert_array_equal(run_c(model, X, tmp_path)[1, :, 0], predicted.reshape(1080, -1)[:, 0])
    np.testing.assert_allclose(run_onnx(model, X)[0], predicted, atol=1e-9)
    assert forecaster(counts + 0.5, effort="fast", **options).model_._data.link.nonnegative == ()


def test_a_time_without_drift_is_taken_for_noise_and_a_short_history_gets_no_month():
    random, day = np.random.default_rng(0), np.arange(1000) // 5
    table = pd.DataFrame(
        {"x": random.normal(size=1000), "date": pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")}
    )
    y = table.x + random.normal(size=1000)
    steady, rising = (
        fb.FastBoostRegressor(effort="fast").fit(table, each, time=table.date) for each in (y, y + day / 50)
    )
    assert model_data(steady).record.noise == ["date"] and not model_data(rising).record.noise
    assert "weekday(date)" in rising.describe() and "month(date)" not in rising.describe()
