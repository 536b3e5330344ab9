"""Ordered classes, by a cumulative link."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, fingerprint, fingerprint_but, numbers, run_c, run_onnx, thirds
from scipy import optimize, special
from sklearn.metrics import log_loss, roc_auc_score

import fastboost as fb
from fastboost._core.rows import WeightedRows
from fastboost.data.target import Target
from fastboost.links import OrdinalLink
from fastboost.losses.ordinal import fit_link
from fastboost.model.model import model_data

CUTS = np.array([-4, -1, 0.5, 5])


def grades(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    scores = 3 * X[:, 0] + 2 * (X[:, 1] > 0)
    return X, np.digitize(scores + random.logistic(size=n_rows), CUTS), scores


def chances(cuts, scores):
    return np.diff(special.expit(np.array([-np.inf, *cuts, np.inf]) - scores[:, None]))


(X, Y, SCORES), (LATER, TRUTH, BEST) = grades(1500), grades(5000, seed=1)


def test_the_loss_and_its_derivatives():
    loss, target = (
        fb.losses.Ordinal.of(OrdinalLink(tuple(CUTS), 0.7)),
        Target(Y[None] * 1.0, WeightedRows.of(1500), n_classes=5),
    )
    low, at, high = (-np.log(chances(CUTS, 0.7 * (SCORES + step))[range(1500), Y]) for step in (-1e-3, 0, 1e-3))
    gradients, hessians = np.empty((2, 1, 1500))
    loss.fill(target, SCORES[None], gradients, hessians)
    assert loss.mean(target, SCORES[None]) == pytest.approx(at.mean())
    np.testing.assert_allclose(
        [gradients[0], hessians[0]], [(high - low) / 2e-3, (high + low - 2 * at) / 1e-6], atol=1e-4
    )


def test_the_cuts_have_the_highest_likelihood():
    def loss(point):
        return -np.log(chances(point[:-1], point[-1] * BEST / 4)[range(5000), TRUTH]).sum()

    link = fit_link(TRUTH, BEST / 4, np.ones(5000), 5)
    np.testing.assert_allclose([*link.cuts, link.scale], optimize.minimize(loss, [*CUTS, 4]).x, atol=0.02)


@pytest.mark.parametrize("options", [{"effort": "fast"}, {"n_estimators": 150, "max_depth": 2}], ids=["auto", "plain"])
def test_it_comes_near_the_truth_and_beats_unordered_classes(options):
    ordered, unordered = (
        fb.FastBoostClassifier(loss=loss, **options).fit(X[:400], Y[:400]) for loss in ("ordinal", "log_loss")
    )
    found = log_loss(TRUTH, ordered.predict_proba(LATER))
    assert found < min(1.15 * log_loss(TRUTH, chances(CUTS, BEST)), log_loss(TRUTH, unordered.predict_proba(LATER)))
    metrics = fb.report(ordered, LATER, TRUTH).metrics
    assert metrics["log_loss"] == pytest.approx(found)
    assert metrics["auc"] == pytest.approx(roc_auc_score(TRUTH, ordered.predict_proba(LATER), multi_class="ovr"))


def test_it_is_a_whole_model(tmp_path):
    model, rows = pickle.loads(pickle.dumps(classifier(loss="ordinal", cv=2).fit(X, Y))), 9 * LATER[:50]
    probabilities, explanation = (
        model.predict_proba(rows, offset=np.linspace(-900, 900, 50)),
        fb.shap_values(model, rows),
    )
    assert probabilities.min() >= 0 and probabilities.sum(axis=1) == pytest.approx(1)
    np.testing.assert_allclose(run_c(model, rows, tmp_path)[1], model.predict_proba(rows), rtol=1e-9)
    np.testing.assert_allclose(run_onnx(model, rows)[1], model.predict_proba(rows), rtol=1e-9)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict_raw(rows))
    assert model.validation_score_ == pytest.approx(log_loss(Y, model.validation_predictions_))
    assert fb.plot.waterfall(explanation).get_xlabel().startswith("raw score, from")
    assert fb.plot.partial_dependence(model, rows, 0, output=4).get_ylabel() == "mean probability for 4"


def test_the_order_is_that_of_an_ordered_categorical():
    names = ["never", "none of these", "rarely", "sometimes", "often", "always"]
    y = pd.Series(pd.Categorical.from_codes(Y + (Y > 0), names, ordered=True))
    model, coded = (classifier(loss="ordinal", monotone_constraints=[1, 0, 0]).fit(X, each) for each in (y, Y))
    assert model.classes_.tolist() == [names[0], *names[2:]]
    assert fingerprint_but(model, "classes") == fingerprint_but(coded, "classes")
    batches = fb.Dataset.from_batches(lambda: [(X[:700], y[:700]), (X[700:], y[700:])])
    assert classifier(loss="ordinal").fit(batches).classes_.tolist() == model.classes_.tolist()


def test_two_classes_and_several_labels():
    assert fingerprint(classifier(loss="ordinal").fit(X, Y > 2)) == fingerprint(classifier().fit(X, Y > 2))
    with pytest.raises(ValueError, match="one column"):
        classifier(loss="ordinal").fit(X, X > 0)


@pytest.mark.parametrize("way", ["ignored leak", "groups", "offset", "vector"])
def test_the_cuts_are_learned_from_what_the_trees_see(way):
    random = np.random.default_rng(0)
    table = random.normal(size=(600, 3))
    y = np.digitize(3 * table[:, 2] + random.logistic(size=600), [-3, -1, 1, 3])
    options, arguments = {
        "ignored leak": ({"ignored_features": [3]}, {"X": np.column_stack([table, y]), "y": y}),
        "groups": ({}, {"X": table.repeat(8, axis=0), "y": y.repeat(8), "groups": np.arange(600).repeat(8)}),
        "offset": ({}, {"X": table[:, :2], "y": y, "offset": 3 * table[:, 2]}),
        "vector": ({}, {"X": {"vector": table}, "y": y}),
    }[way]
    cuts = model_data(classifier(1, loss="ordinal", **options).fit(**arguments)).link.cuts
    assert 4.5 < cuts[-1] - cuts[0] < 6.5


def test_an_eval_set_that_is_only_watched_changes_nothing():
    X, y = numbers(600)
    models = [classifier(loss="ordinal").fit(X, thirds(y), eval_set=sets) for sets in (None, [(X, thirds(y))])]
    np.testing.assert_array_equal(*(model.predict_proba(X) for model in models))


@pytest.mark.filterwarnings("error::fastboost.warnings.ReadingWarning")
def test_words_need_an_order_from_any_ordered_container():
    X, y = numbers(90)
    words = pd.Categorical.from_codes(thirds(y), ["low", "mid", "high"], ordered=True)
    for given in (words, pd.CategoricalIndex(words)):
        assert classifier(1, loss="ordinal").fit(X, given).classes_.tolist() == ["low", "mid", "high"]
    for labels in (["A", "B", "C"], ["d", "e", "f"], ["stage 1", "stage 2", "stage 3"]):
        classifier(1, loss="ordinal").fit(X, np.array(labels)[thirds(y)])
    for labels in (["low", "mid", "high"], ["30 min", "1 hour", "2 hours"], ["L", "M", "H"], ["A-", "A", "A+"]):
        with pytest.raises(ValueError, match="needs the order.*ordered categorical"):
            classifier(1, loss="ordinal").fit(X, np.array(labels)[thirds(y)])


@pytest.mark.parametrize(
    "labels",
    [["stage 1", "stage 2", "stage 10"], ["-1", "0", "1"], ["5-9", "10-14", "15+"], ["$500", "$1,000", "$2,000"]],
)
def test_numbered_labels_are_ordered_by_their_numbers(labels):
    model = fb.FastBoostClassifier(loss="ordinal", n_estimators=2).fit(np.arange(30.0)[:, None], np.repeat(labels, 10))
    assert model.classes_.tolist() == labels
