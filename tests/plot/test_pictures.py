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
