"""Fitted estimators as a release pickled them, each beside what it answered then.

`python -m golden.release`, from `tests/`, writes the sample of the installed version. Run it at each release, and never
replace a sample. A sample holds those of `FITS` that its release could make. `release-0.2.0.pickle.gz` was made by
commit cb7f4b3, and both samples of 0.3.0 by commit 0b08213.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
from golden.fits import GRADES, KIND, N_ROWS, NOTES, PICKS, TABLE, TABLE_Y, X, Y, draws

import fastboost as fb

FOLDER = Path(__file__).with_name("pickles")
N_ANSWERS = 20
QUICK = {"learning_rate": 0.5, "early_stopping_rounds": 3}

FITS = {
    "blend": (fb.FastBoostRegressor(**QUICK), {"X": TABLE, "y": TABLE_Y}),
    "classes": (fb.FastBoostClassifier(effort="fast", **QUICK), {"X": TABLE, "y": np.array([*"abcd"])[GRADES]}),
    "text": (
        fb.FastBoostClassifier(effort="fast", text_features=["note"], **QUICK),
        {"X": NOTES, "y": (PICKS % 3).sum(axis=1) > 4},
    ),
    "survival": (
        fb.FastBoostSurvival(effort="fast", **QUICK),
        {"X": X, "y": GRADES + draws[6], "event": draws[7] < 0.7},
    ),
    "gaussian": (fb.FastBoostRegressor(loss=fb.losses.Gaussian(), effort="fast", **QUICK), {"X": X, "y": Y}),
    "ranker": (fb.FastBoostRanker(n_estimators=4), {"X": X, "y": GRADES, "qid": np.arange(N_ROWS) // 15}),
    "plain": (fb.FastBoostRegressor(n_estimators=4, warm_start=True, loss=fb.losses.Huber(2.0)), {"X": X, "y": Y}),
    "network": (fb.FastBoostRegressor(**QUICK), {"X": dict(zip("abcd", draws, strict=False)), "y": Y}),
    "trend": (
        fb.FastBoostRegressor(**QUICK),
        {"X": TABLE, "y": (5 + TABLE_Y) * (1 + 3 * draws[9]), "time": TABLE["day"]},
    ),
    "update": (
        fb.FastBoostRegressor(**QUICK),
        {"X": TABLE, "y": TABLE_Y + KIND, "init_model": fb.FastBoostRegressor(n_estimators=4).fit(TABLE, TABLE_Y)},
    ),
    "threshold": (fb.FastBoostClassifier(effort="fast", threshold="f1", **QUICK), {"X": X, "y": Y > 3}),
    "vectors": (fb.FastBoostRegressor(effort="fast", **QUICK), {"X": {"v": draws[:7].T, "a": X[:, 0]}, "y": Y}),
}


def answers(estimator, table):
    """An estimator's fitted attributes, and its outputs for the first rows of the table."""
    rows = {name: column[:N_ANSWERS] for name, column in table.items()} if isinstance(table, dict) else X[:N_ANSWERS]
    attributes = ("n_estimators_", "settings_", "history_", "validation_score_", "validation_predictions_", "classes_")
    attributes += ("members_", "threshold_")
    exact = {name: getattr(estimator, name) for name in attributes if hasattr(estimator, name)}
    exact |= {name: getattr(estimator, name)(rows) for name in ("predict", "predict_raw", "apply")}
    if hasattr(estimator, "predict_proba"):
        exact["predict_proba"] = estimator.predict_proba(rows)
    close = {"shap": fb.shap_values(estimator, rows).values, "importances": estimator.feature_importances_}
    if hasattr(estimator, "predict_survival"):
        close["curves"] = estimator.predict_survival(rows, [0.5, 2, 3])
    return exact, close


if __name__ == "__main__":
    fitted = {name: (each.fit(**given), *answers(each, given["X"])) for name, (each, given) in FITS.items()}
    with (FOLDER / f"release-{fb.__version__}.pickle.gz").open("xb") as sample:
        sample.write(gzip.compress(pickle.dumps(fitted), mtime=0))
