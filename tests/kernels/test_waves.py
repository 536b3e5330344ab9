"""A long compiled call handles signals as it goes, and its result does not depend on where it pauses."""

import signal

import numpy as np
import pytest
from helpers import forest_of, memoriser, numbers, regressor
from scipy import sparse

from fastboost._kernels import ranking, shapley
from fastboost._kernels.round import survival
from fastboost.explain.paths import trace_paths
from fastboost.model.forest import Forest
from fastboost.model.model import model_data
from fastboost.model.predictor import Predictor

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="uses an interval timer")


def with_signals(handler, kernel, *arguments):
    """Call `kernel` while signals for `handler` keep arriving."""
    before = signal.signal(signal.SIGPROF, lambda *_: handler())
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    try:
        return kernel(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def listening(kernel, *arguments):
    """Return `kernel(*arguments)`, which must handle signals on the way: a deaf call does so only at its two ends."""
    heard = []
    result = with_signals(lambda: heard.append(1), kernel, *arguments)
    assert len(heard) > 2
    return result


@pytest.mark.parametrize("vector_leaves", [False, True])
@pytest.mark.parametrize("by_pairs", [False, True])
def test_shap_gives_the_same_bits_in_stages(vector_leaves, by_pairs):
    X, y = numbers(300)
    model = regressor(5, vector_leaves=vector_leaves, max_depth=5).fit(X, np.outer(y, np.arange(9)))
    paths = trace_paths(forest_of(model), model_data(model).layout)
    whole, staged = np.zeros((2, 100, 9 * len(paths.players) ** (1 + by_pairs)))
    shapley.Explainer(paths).explain(X[:100, paths.features], whole, by_pairs, 1)
    paths.costs[:] *= 2e9 / paths.costs[int(by_pairs), -1]  # about 40 stages, which end inside trees
    for n_rows, n_threads in [(100, 1), (100, 3), (7, 3)]:
        staged[:] = np.nan
        shapley.Explainer(paths).explain(X[:n_rows, paths.features], staged[:n_rows], by_pairs, n_threads)
        np.testing.assert_array_equal(staged[:n_rows], whole[:n_rows])


def test_shap_pauses_within_a_block_of_rows():
    X, y = numbers(1000, 12)
    data = model_data(memoriser(n_estimators=1).fit(X, y))
    paths = trace_paths(Forest.concatenate([data.forest] * 400), data.layout)
    out = np.zeros((32, len(paths.players) ** 2))
    listening(shapley.Explainer(paths).explain, X[:32, paths.features], out, True, 1)


@pytest.mark.parametrize(
    ("kernel", "n_rows"), [("sliced", 300_000), ("dense", 6000), ("sparse", 6000), ("leaves", 6000)]
)
def test_prediction_pauses_between_rows(kernel, n_rows):
    X, y = numbers(100)
    predictor = Predictor(Forest.concatenate([forest_of(regressor(20).fit(X, y))] * 100))
    rows = np.random.default_rng(0).integers(100, size=n_rows)
    scores, expected = np.zeros((1, n_rows)), np.zeros((1, 100))
    predictor.walker.walk_dense(X, expected, None, 1)
    if kernel == "leaves":
        leaves = np.zeros((2000, n_rows), np.int32)
        listening(predictor.walker.walk_dense, X[rows], None, leaves, 1)
        np.testing.assert_array_equal(leaves, predictor.leaves(X, 1)[:, rows])
        return
    if kernel == "sliced":
        listening(predictor.slicer.add_scores, X[rows], scores, 1)
    elif kernel == "dense":
        listening(predictor.walker.walk_dense, X[rows], scores, None, 1)
    else:
        thin = sparse.csr_array(X[rows])
        listening(predictor.walker.walk_sparse, thin.data, thin.indices, thin.indptr, 5, 0.0, scores, None, 1)
    np.testing.assert_array_equal(scores, expected[:, rows])


def queries(*sizes):
    """Return the order, starts, gains and scores of queries of those `sizes`. Gains and scores take few values."""
    random, starts = np.random.default_rng(0), np.cumsum([0, *sizes])
    return np.arange(starts[-1]), starts, *random.integers(4, size=(2, starts[-1])).astype(float)


def count_pairs(gains, raw):
    """Return the number of pairs by (the more relevant row's gain and score, the other's gain and score)."""
    counts = np.zeros((4, 4))
    np.add.at(counts, (gains.astype(int), raw.astype(int)), 1)
    return np.einsum("ab,cd,ac->abcd", counts, counts, np.tri(4, k=-1)), counts


MARGINS = np.subtract.outer(np.arange(4), np.arange(4))[:, None]  # broadcasts against `count_pairs`


def test_pair_losses_pause_within_a_query():
    order, starts, gains, raw = queries(3000, 5, 4000, 1, 2600)
    losses = listening(ranking.pair_losses, order, starts, gains, raw, 1)
    pairs = [count_pairs(gains[rows], raw[rows])[0] for rows in np.split(order, starts[1:-1])]
    np.testing.assert_allclose(losses, [(each * np.logaddexp(0, -MARGINS)).sum() for each in pairs], rtol=1e-8)
    np.testing.assert_array_equal(ranking.pair_losses(order, starts, gains, raw, 2), losses)


def test_pair_gradients_pause_within_a_query_and_meet_evenly_spaced_partners():
    order, starts, gains, raw = queries(60_000, 5, 90_000, 1, 255, 256, 700)
    ranking.sort_queries(order, starts, raw, 1)
    arguments = order, starts, gains, raw, np.zeros(7), np.ones(90_000), 90_000
    alone, threaded = np.zeros((2, 2, len(raw)))
    listening(ranking.fill_pair_gradients, *arguments, *alone, 1)
    ranking.fill_pair_gradients(*arguments, *threaded, 2)
    np.testing.assert_array_equal(threaded, alone)
    for rows in np.split(order, starts[1:-1])[::2] + [order[starts[5] : starts[6]]]:
        stride, twin, total = max(len(rows) // 128, 1), np.zeros(len(rows)), 0
        for distance in range(1, len(rows), stride):
            upper, lower = rows[:-distance], rows[distance:]
            sign = np.sign(gains[upper] - gains[lower])
            terms = stride * sign / (1 + np.exp(sign * (raw[upper] - raw[lower])))
            twin[:-distance] -= terms
            twin[distance:] += terms
            total += 2 * np.abs(terms).sum()
        np.testing.assert_allclose(alone[0, rows], twin * np.log2(1 + total) / total, rtol=1e-6, atol=1e-12)


def test_sorting_pauses_within_a_query():
    order, starts, _, raw = queries(3, 700_000, 100)
    listening(ranking.sort_queries, order, starts, raw, 1)
    np.testing.assert_array_equal(order, np.lexsort((-raw, np.arange(3).repeat(np.diff(starts)))))


def test_survival_pauses():
    ones = np.ones(1_500_000)
    starts, firsts = np.arange(len(ones) + 1), np.zeros(len(ones), np.int64)
    listening(survival.concordant_pairs, starts[:-1], ones, ones, starts, firsts, firsts[:0])
    listening(survival.cox, -ones[:1], ones[:1], ones[:1], np.array([2e7]), np.arange(2), firsts[:1], True)


def test_what_a_handler_raises_ends_the_call():
    order, starts, gains, raw = queries(400_000)
    gradients, heard = np.zeros((2, len(raw))), []

    def interrupt():
        heard.append(1)
        if len(heard) == 2:
            raise KeyboardInterrupt

    arguments = order, starts, gains, raw, np.zeros(1), np.ones(len(raw)), len(raw), *gradients, 1
    with pytest.raises(KeyboardInterrupt):
        with_signals(interrupt, ranking.fill_pair_gradients, *arguments)
    assert not gradients.any()
