import numpy as np
import pandas as pd
from helpers import frame, memoriser

import fastboost as fb


def test_the_table_of_a_stump():
    model = memoriser(n_estimators=1).fit({"pet": ["cat", "dog", "dog", "eel"]}, [0.0, 4, 4, 0])
    table = pd.DataFrame(fb.tree_table(model))
    assert table.loc[0, ["feature", "categories", "left", "right"]].tolist() == ["pet", ["dog"], 1, 2]
    np.testing.assert_allclose(table[["value", "cover", "gain"]], [[0, 4, 16], [2, 2, 0], [-2, 2, 0]], atol=1e-5)
    np.testing.assert_allclose([fb.importances(model), fb.importances(model, "count")], [[16], [1]], atol=1e-5)


def test_describe_tells_what_was_chosen_and_keeps_text_as_text():
    X, y = frame()
    model = fb.FastBoostRegressor(effort="fast").fit(X.rename(columns={"age": "<b>age\x1b"}), y)
    description = model.describe()
    assert f"{model.validation_score_:.5g}" in description and "learning_rate" in description
    assert "<b>age\\x1b" in description and "cook, nurse" in description
    assert "&lt;b&gt;age" in description._repr_html_() and "<b>" not in description._repr_html_()
    assert len(model.feature_importances_) == 6
