import io
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, frame, numbers, regressor, thirds
from matplotlib import pyplot

import fastboost as fb

NAME = r"$\oops$ <b>"


@pytest.fixture(scope="module")
def fitted():
    X, y = frame()
    X = X.rename(columns={"age": NAME, "member": "long " * 30})
    X["job"] = X["job"].cat.rename_categories({"cook": r"$\cook$"})
    X = pd.concat([X, pd.DataFrame(numbers(600, 200)[0]).add_prefix("noise ")], axis=1)
    yield regressor(20).fit(X, y, eval_set=[(X, y)]), X
    pyplot.close("all")


def drawn_text(ax):
    ax.figure.savefig(io.BytesIO())  # which fails on text that is read as mathematics
    return [text.get_text().replace(r"\$", "$") for text in (*ax.get_yticklabels(), *ax.texts, ax.xaxis.label)]


@pytest.mark.parametrize(
    "draw",
    [
        lambda model, X: fb.plot.importance(model),
        lambda model, X: fb.plot.tree(model, max_depth=6),
        fb.plot.shap_summary,
        lambda model, X: fb.plot.waterfall(fb.shap_values(model, X), row=3),
        lambda model, X: fb.plot.partial_dependence(model, X, NAME),
        lambda model, X: fb.plot.partial_dependence(model, X[:20], ["job", NAME]),
        lambda model, X: fb.plot.shap_dependence(model, X, NAME, by="job"),
    ],
)
def test_names_stay_text_and_short(fitted, draw):
    ax = draw(*fitted)
    texts = drawn_text(ax)
    assert any(NAME in text for text in texts)
    assert max(map(len, texts)) < 80 and len(ax.get_yticklabels()) <= 21


def test_the_pictures_show_the_numbers(fitted):
    model, X = fitted
    np.testing.assert_array_equal(fb.plot.learning_curve(model).lines[0].get_ydata(), model.history_["eval_0"]["rmse"])
    top = fb.plot.waterfall(model, X[:1]).patches[0]
    assert top.get_x() + top.get_width() == pytest.approx(model.predict(X[:1])[0])
    ax = fb.plot.partial_dependence(model, X, "job")
    expected = [model.predict(X.assign(job=job)).mean() for job in drawn_text(ax)[:4]]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), expected)
    line = fb.GradientDescentRegressor().fit(*numbers(50, 1))
    np.testing.assert_array_equal(fb.plot.descent(line).lines[0].get_xydata(), line.history_["theta"])


def test_several_outputs_need_a_choice():
    X, y = numbers()
    model = classifier().fit(X, thirds(y))
    with pytest.raises(ValueError, match="output="):
        fb.plot.shap_summary(model, X)
    assert "x4" in drawn_text(fb.plot.shap_summary(model, X, output=2))


def test_a_missing_extra_says_how_to_install_it(fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        fb.plot.importance(fitted[0])


def test_partial_dependence_reaches_the_rare_values_of_a_column():
    X = np.where(np.arange(3000) % 100, 0, np.arange(3000))[:, None]
    line = fb.plot.partial_dependence(regressor().fit(X, X[:, 0]), X, 0).lines[0]
    np.testing.assert_array_equal(line.get_xdata(), np.unique(X))


def test_partial_dependence_is_on_the_scale_of_the_prediction():
    X, y = numbers(200)
    X = X.round()
    model, grids = classifier().fit(X, y > 0), [np.unique(X[:, 0]), np.unique(X[:, 1])]
    rows = [np.column_stack([np.full(200, value), X[:, 1:]]) for value in grids[0]]
    for raw, predict in ((False, lambda each: model.predict_proba(each)[:, 1]), (True, model.predict_raw)):
        drawn = fb.plot.partial_dependence(model, X, 0, raw=raw).lines[0].get_ydata()
        np.testing.assert_allclose(drawn, [predict(each).mean() for each in rows])
    cells = fb.plot.partial_dependence(model, X, [0, 1]).collections[0].get_array()
    corner = np.column_stack([np.tile([grids[0][0], grids[1][-1]], (200, 1)), X[:, 2:]])
    assert cells[-1, 0] == pytest.approx(model.predict_proba(corner)[:, 1].mean())


def test_shap_dependence_is_coloured_by_the_strongest_interaction():
    X, y = numbers()  # in which the first two columns multiply
    model = regressor(30).fit(X, y)
    ax = fb.plot.shap_dependence(model, X, 0)
    np.testing.assert_allclose(ax.collections[-1].get_offsets()[:, 1], fb.shap_values(model, X).values[:, 0])
    assert ax.figure.axes[-1].get_ylabel() == "x1"


def test_the_best_round_and_the_held_out_calibration_are_drawn():
    X, y = numbers(1000)
    model = classifier(99, learning_rate=0.5, early_stopping_rounds=5).fit(X, labels := np.where(y > 0, "b", "a"))
    marked = fb.plot.learning_curve(model).collections[0].get_offsets().tolist()
    assert marked == [[model.n_estimators_, model.validation_score_]]
    chances = model.validation_predictions_[:, 1]
    drawn = fb.plot.calibration(model, labels, bins=1).lines[0].get_xydata()
    np.testing.assert_allclose(drawn, [[np.nanmean(chances), (y > 0)[chances >= 0].mean()]])
    bands = regressor(loss="quantile", quantile=[0.2, 0.9]).fit(X, y)
    drawn = fb.plot.calibration(bands, y, X).lines[0].get_ydata()
    np.testing.assert_allclose(drawn.astype(float), (y[:, None] <= bands.predict(X)).mean(axis=0))
    with pytest.raises(ValueError, match="held out no rows"):
        fb.plot.calibration(bands, y)


def test_survival_curves_are_the_predicted_ones():
    X, y = numbers()
    model = fb.FastBoostSurvival(n_estimators=3).fit(X, np.exp(y), event=y < 1)
    ax = fb.plot.survival_curves(model, X[:2], [1, 2], labels=["_first", NAME])
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], model.predict_survival(X[:2], [1, 2]))
    assert drawn_text(ax) and len(ax.get_legend().texts) == 2
    mean = fb.plot.survival_curves(model, X, [1, 2]).lines[-1].get_ydata()
    np.testing.assert_allclose(mean, model.predict_survival(X, [1, 2]).mean(axis=0))


def test_waterfalls_write_amounts_in_full_and_risks_as_probabilities():
    table, y = numbers()
    prices = fb.plot.waterfall(regressor().fit(table, 189_000 + 40_000 * y), table[:1])
    assert "from 1" in prices.get_xlabel() and not any(
        "e+" in each.get_text() for each in [*prices.texts, prices.xaxis.label]
    )
    model = classifier().fit(table, y > 1)
    chance = 100 * model.predict_proba(table[:1])[0, 1]
    assert fb.plot.waterfall(model, table[:1]).get_xlabel().endswith(f" to {chance:.3g}%")


def test_one_outlier_does_not_squash_a_dependence_plot_and_empty_stretches_show():
    table, y = numbers(90)
    table[:, 4] += 20 * (table[:, 4] > 0)
    table[0, 4] = 1e9
    model = regressor().fit(table, y)
    dots, curve = fb.plot.shap_dependence(model, table, 4), fb.plot.partial_dependence(model, table, 4)
    assert dots.get_xlim()[1] < 30 > curve.get_xlim()[1] and "1 far outlier" in dots.get_title("right")
    xs, heights = curve.collections[0].get_paths()[0].vertices.T
    assert heights.max() > 0 and not heights[(xs > 3) & (xs < 17)].any()


def test_an_array_holds_an_imported_models_category_codes():
    import lightgbm

    X, y = numbers(600, 5)
    X[:, 1] = thirds(y)
    table = pd.DataFrame(X, columns=[*"abcde"]).assign(b=pd.Categorical.from_codes(thirds(y), [2, 0, 1]))
    model = fb.from_lightgbm(lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(table, y))
    curves = [fb.plot.partial_dependence(model, each, 0).lines[0].get_ydata() for each in (X, table)]
    np.testing.assert_allclose(*curves)
    dots = [fb.plot.shap_dependence(model, each, 0, by=2).collections[-1].get_offsets() for each in (X, table)]
    np.testing.assert_allclose(*dots)


@pytest.mark.parametrize("make", [regressor, classifier])
def test_calibration_leaves_out_unknown_targets_and_refuses_another_order(make):
    X, z = numbers()
    y = pd.DataFrame({"low": np.where(X[:, 0] > 1, np.nan, z < 0), "high": 1.0 * (z > 1)})
    model = make(cv=2).fit(X, y)
    for output, name in enumerate(y):
        drawn = fb.plot.calibration(model, y, bins=1, output=output).lines[0].get_xydata()
        expected = model.validation_predictions_[y[name].notna(), output].mean(), y[name].mean()
        np.testing.assert_allclose(drawn, [expected])
    with pytest.raises(ValueError, match="in another place"):
        fb.plot.calibration(model, y[["high", "low"]], output=0)
    with pytest.raises(ValueError, match="unknown in all"):
        fb.plot.calibration(model, y.assign(low=np.nan), output=0)


def test_calibration_reads_amounts_in_text_as_the_fit_did():
    X, z = numbers()
    prices = (2000 + 100 * z).round()
    y = [f"${price:,.0f}" for price in prices]
    drawn = fb.plot.calibration(regressor().fit(X, y), y, X, bins=1).lines[0].get_ydata()
    np.testing.assert_allclose(drawn.astype(float), [prices.mean()])


def test_calibration_refuses_unknown_classes_and_imported_rankers():
    import xgboost

    X, z = numbers()
    with pytest.raises(ValueError, match="not among those of the model"):
        fb.plot.calibration(classifier().fit(X, np.where(z > 0, "yes", "no")), z > 0, X)
    ranker = xgboost.XGBRanker(n_estimators=2).fit(X, thirds(z), qid=np.arange(len(z)) // 10)
    with pytest.raises(ValueError, match="only order the rows"):
        fb.plot.calibration(fb.from_xgboost(ranker), thirds(z), X)
