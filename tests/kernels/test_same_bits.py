import pytest
from helpers import fingerprint, frame, hash_of, notes, run_python, thirds

import fastboost as fb
from fastboost._core.threads import MIN_JOB_ROWS
from fastboost._kernels import available_levels

pytestmark = pytest.mark.slow

FITS = """
import numpy as np, scipy.sparse, fastboost as fb
from helpers import *
X, y = numbers(20_000, 20, missing=0.05)
thin, positive = scipy.sparse.csr_array(np.where(X > 1.5, X, 0)), np.abs(y) + 0.1
kinds, (table, target) = thirds(y), frame(2000)
n = {"n_jobs": THREADS}
for model, rows in [
    (regressor(4, max_depth=8, **n).fit(X, y), X),
    (regressor(3, tree_method="exact", **n).fit(X[:5000], y[:5000]), X),
    (regressor(4, loss="tweedie", grow_policy="symmetric", max_bins=700, **n).fit(X, positive, positive), X),
    (regressor(4, loss="huber", subsample=0.5, sampling="goss", colsample_bynode=0.5, reg_alpha=1, **n).fit(X, y), X),
    (classifier(4, grow_policy="leafwise", subsample=0.3, sampling="mvs", min_samples_leaf=9, **n).fit(X, kinds), X),
    (regressor(6, tree_method="grid", max_depth=8, min_samples_leaf=5, **n).fit(X, y + 4 * (X[:, 4] > 0.3)), X),
    (classifier(4, tree_method="grid", grow_policy="leafwise", colsample_bytree=0.7, **n).fit(X, X[:, 4] > 0.3), X),
    (classifier(4, **n).fit(thin, y > 0), thin),
    (fb.FastBoostRanker(n_estimators=4, **n).fit(X, thirds(y), qid=np.arange(len(X)) % 700), X),
    (fb.FastBoostClassifier(learning_rate=0.5, **n).fit(table, target > target.mean()), table),
]:
    print(fingerprint(model), hash_of(model.predict_raw(rows)))
"""


def test_models_are_the_same_on_every_cpu_level_and_thread_count():
    settings = [("baseline", 1)] if "baseline" in available_levels() else []
    settings += [(available_levels()[-1], 1)]
    settings += [(level, 2 + index) for index, level in enumerate(available_levels()[::-1][:2])]
    outputs = {
        run_python(FITS.replace("THREADS", str(threads)), FASTBOOST_CPU_LEVEL=level) for level, threads in settings
    }
    assert len(outputs) == 1


def test_a_frame_that_is_read_and_derived_on_many_threads_gives_the_same_bits():
    X, y = frame(2 * MIN_JOB_ROWS + 7)
    X = X.join(notes(len(X))[0])
    found = []
    for n_jobs in (1, 3):
        model = fb.FastBoostClassifier(learning_rate=0.8, early_stopping_rounds=2, n_jobs=n_jobs).fit(X, thirds(y))
        found.append([fingerprint(model), hash_of(model.predict_raw(X))])
    assert found[0] == found[1]


def test_an_unknown_level_is_refused():
    with pytest.raises(AssertionError, match="FASTBOOST_CPU_LEVEL='sse9' cannot run here"):
        run_python("import fastboost", FASTBOOST_CPU_LEVEL="sse9")
