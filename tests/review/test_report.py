"""Permutation importance and the report."""

import pickle
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, durations, fits_of_every_kind, frame, numbers, regressor, thirds
from markupsafe import Markup
from scipy import sparse
from sklearn import metrics

import fastboost as fb
from fastboost._core.rows import WeightedRows
from fastboost.data.read.tables import Batch
from fastboost.data.target import Target
from fastboost.losses.survival import Timeline
from fastboost.model.model import model_data
from fastboost.review.analysis import Scores
from fastboost.review.figures import _kaplan_meier
from fastboost.review.rows import Rows

X, Y = frame(1500)
LATER, TRUTH = frame(1500, seed=1)
TAGS = "html meta title style h1 h2 h3 p b span ul li section div figure figcaption table thead tbody tr th td"
TAGS += " svg path text polyline polygon"


class Page(HTMLParser):
    """The text of a saved report, which must have only known tags and refer to nothing outside."""

    def __init__(self, report, folder):
        super().__init__()
        self.text = ""
        report.save(folder / "report.html")
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        assert not any(name in ("src", "href") or name.startswith("on") or "nan" in value for name, value in attributes)

    def handle_data(self, data):
        if data.strip():
            self.text += f"{' '.join(data.split())}|"


def test_permutation_importance_matches_its_definition():
    model = regressor(40, derive_features="all").fit(X, Y)
    table, y = frame(8000, seed=2)
    loss = metrics.mean_squared_error(y, model.predict(table)) / 2
    order = np.random.default_rng(0).permutation(8000)
    shuffled = (table.assign(**{name: table[name].iloc[order].set_axis(table.index)}) for name in table)
    expected = [metrics.mean_squared_error(y, model.predict(each)) / 2 - loss for each in shuffled]
    np.testing.assert_allclose(fb.importances(model, "permutation", table, y), expected, rtol=0.06, atol=2e-3)


def test_permutation_importance_counts_what_is_not_trees_and_spares_the_table():
    table, _ = numbers(2000, 3)
    y, kept = table @ [3, 1, 0], table.copy()
    found = fb.importances(fb.GradientDescentRegressor().fit(table, y), "permutation", table, y)
    np.testing.assert_allclose(found, [9, 1, 0], rtol=0.1, atol=1e-9)
    model = regressor().fit(table, y)
    dense = fb.importances(model, "permutation", table, y)
    np.testing.assert_array_equal(fb.importances(model, "permutation", sparse.csr_array(table), y), dense)
    np.testing.assert_array_equal(table, kept)


@pytest.mark.parametrize("arguments", [("permutation",), ("permutation", X), ("gain", X, Y)])
def test_importances_take_rows_exactly_when_they_need_them(arguments):
    with pytest.raises(ValueError, match="rows"):
        fb.importances(regressor().fit(X, Y), *arguments)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fastboost.FastBoostWarning")
@pytest.mark.parametrize("name", fits_of_every_kind(300))
def test_every_kind_of_fit(name, tmp_path):
    model, arguments = fits_of_every_kind(300)[name]
    model.fit(**arguments)
    y = np.rec.fromarrays([arguments["event"], arguments["y"]]) if "event" in arguments else arguments["y"]
    more = {key: arguments[key] for key in ("sample_weight", "offset", "qid") if key in arguments}
    report = fb.report(model, arguments["X"], y, **more)
    assert len(report.metrics) >= 3 and "What matters" in Page(report, tmp_path).text
    assert fb.report(pickle.loads(pickle.dumps(model.model_)), arguments["X"], y, **more).metrics == report.metrics
    bare = fb.report(model, arguments["X"], offset=arguments.get("offset"), by=0)
    assert not bare.metrics and "without a target" in Page(bare, tmp_path).text


def test_a_classifiers_figures_match_scikit_learn(tmp_path):
    model, truth, weights = classifier(40, threshold=0.3).fit(X, Y > 3), TRUTH > 3, np.arange(1500) % 3
    report, chances, flagged = (
        fb.report(model, LATER, truth, sample_weight=weights),
        model.predict_proba(LATER)[:, 1],
        model.predict(LATER),
    )
    loss = metrics.log_loss(truth, chances, sample_weight=weights)
    assert report.metrics == pytest.approx(
        {
            "auc": metrics.roc_auc_score(truth, chances, sample_weight=weights),
            "average_precision": metrics.average_precision_score(truth, chances, sample_weight=weights),
            "accuracy": metrics.accuracy_score(truth, flagged, sample_weight=weights),
            "log_loss": loss,
            "loss": loss,
        }
    )
    text = Page(report, tmp_path).text
    precision, recall = (
        each(truth, flagged, sample_weight=weights) for each in (metrics.precision_score, metrics.recall_score)
    )
    assert f"|{precision:.1%}|{recall:.1%}|" in text and report.findings == []
    for label, row in zip((False, True), metrics.confusion_matrix(truth, flagged, sample_weight=weights), strict=True):
        assert f"|{label}|{row[0]:,.0f}|{row[1]:,.0f}|" in text


def test_intervals_have_the_width_of_theory():
    model, margins = regressor().fit(X, Y), []
    for seed in range(1, 6):
        table, y = frame(1500, seed)
        rows = Rows.read(model, Batch(table, y))
        margins.append(Scores.of(rows, rows.scores()).by_name["mae"].margin)
    assert np.mean(margins) == pytest.approx(2 * np.abs(y - model.predict(table)).std() / np.sqrt(1500), rel=0.2)


def test_segments_by_a_column_that_the_model_does_not_use(tmp_path):
    model, region = regressor().fit(X, Y), np.where(LATER.visits > 6, "north", None)
    text = Page(fb.report(model, LATER.assign(region=region), TRUTH, by="region"), tmp_path).text
    is_north = (LATER.visits > 6).to_numpy()
    error = metrics.root_mean_squared_error(TRUTH[is_north], model.predict(LATER[is_north]))
    assert f"|north|{is_north.sum()}|" in text and f"|{error:.4g}|(missing)|" in text
    with pytest.raises(ValueError, match="by"):
        fb.report(model, LATER, TRUTH, by="region")


def test_findings_come_from_the_fit_and_from_the_rows():
    with pytest.warns(fb.warnings.LeakageWarning):
        model = regressor(30, cv=2).fit(X.assign(leak=Y), Y)
    with pytest.warns(fb.warnings.DriftWarning):
        findings = fb.report(model, LATER.assign(leak=np.nan), TRUTH).findings
    expected = ["In the fit, column 'leak'", "is missing in 100%", "have shifted", "than a constant", "in validation"]
    findings = [each for each in findings if "on the whole" not in each]
    assert all(words in finding for words, finding in zip(expected, findings, strict=True))


def test_a_level_that_has_moved_is_a_finding():
    model = regressor(40, loss="poisson").fit(X, Y + 2)
    assert not fb.report(model, LATER, TRUTH + 2).findings
    assert "too low" in " ".join(fb.report(model, LATER, 1.3 * (TRUTH + 2)).findings)


def test_a_report_on_the_training_rows_says_so(tmp_path):
    model = regressor().fit(X, Y)
    assert "its training rows" in Page(fb.report(model, X, Y), tmp_path).text
    assert "be its training rows" not in Page(fb.report(model, LATER, TRUTH), tmp_path).text


def test_names_and_categories_stay_text(tmp_path):
    name, labels = '<script>alert("x")</script>', np.array(["</td><img src=x>", "a\ud800\n&amp;", "$x$ " * 99])
    table = pd.DataFrame({name: pd.Series(labels[thirds(Y + X.visits / 3)], dtype=object), "age": X.age})
    report = fb.report(classifier().fit(table, labels[thirds(Y)]), table, labels[thirds(Y)], by=name)
    text = Page(report, tmp_path).text
    assert name in text and labels[0] in text and "&amp;" in text and "…" in text
    assert report._repr_html_().count("<") == 2


def test_a_name_that_calls_itself_markup_stays_text(tmp_path):
    name = Markup("<img src=x>{{ 7 * 7 }}")
    table = {name: X.age.to_numpy()}
    assert name in Page(fb.report(regressor().fit(table, Y), table, Y, by=name), tmp_path).text


@pytest.mark.parametrize("n_rows", [1, 2, 25])
@pytest.mark.parametrize("y", [Y, Y > 3, Y > -9, np.arange(1500) % 70], ids=["values", "two", "one", "many"])
def test_few_rows_and_absent_classes(y, n_rows, tmp_path):
    model = (regressor if y is Y else classifier)(2).fit(X, Y > 3 if y.all() and y is not Y else y)
    assert "Scores" in Page(fb.report(model, X[:n_rows], y[:n_rows]), tmp_path).text


def test_imported_models(tmp_path):
    import catboost
    import lightgbm
    import xgboost

    (table, y), (_, months, has_event, _) = numbers(600), durations(600)
    outcome, qid, quick = np.rec.fromarrays([has_event, months]), np.arange(600) // 10, {"n_estimators": 5}
    quiet = quick | {"verbose": -1}
    cases = [
        (fb.from_xgboost, xgboost.XGBClassifier(**quick), y > 0, "auc"),
        (fb.from_xgboost, xgboost.XGBRegressor(objective="count:poisson", **quick), thirds(y), "poisson"),
        (
            fb.from_xgboost,
            xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.5, 0.9], **quick),
            y,
            "mae",
        ),
        (fb.from_lightgbm, lightgbm.LGBMClassifier(objective="multiclassova", **quiet), thirds(y), "log_loss"),
        (fb.from_lightgbm, lightgbm.LGBMRegressor(reg_sqrt=True, **quiet), y, "rmse"),
        (fb.from_catboost, catboost.CatBoostRegressor(verbose=0, allow_writing_files=False, **quick), y, "rmse"),
    ]
    oracles = {
        "auc": lambda model, y: metrics.roc_auc_score(y, model.predict_proba(table)[:, 1]),
        "poisson": lambda model, y: metrics.mean_poisson_deviance(y, model.predict(table)),
        "mae": lambda model, y: metrics.mean_absolute_error(y, model.predict(table)[:, 1]),
        "log_loss": lambda model, y: metrics.log_loss(
            y, (each := model.predict_proba(table)) / each.sum(axis=1)[:, None]
        ),
        "rmse": lambda model, y: metrics.root_mean_squared_error(y, model.predict(table)),
    }
    for convert, rival, target, name in cases:
        report = fb.report(convert(rival.fit(table, target)), table, target)
        assert report.metrics[name] == pytest.approx(oracles[name](rival, target), rel=1e-4)
        assert "was imported from" in Page(report, tmp_path).text
    cox = xgboost.XGBRegressor(objective="survival:cox", **quick).fit(table, np.where(has_event, 1, -1) * (months + 1))
    assert fb.report(fb.from_xgboost(cox), table, outcome).metrics["concordance"] > 0.7
    ranker = xgboost.XGBRanker(**quick).fit(table, thirds(y), qid=qid)
    assert fb.report(fb.from_xgboost(ranker), table, thirds(y), qid=qid).metrics["ndcg"] > 0.85


@pytest.mark.parametrize("share", [0, 0.4])
def test_kaplan_meier_matches_scikit_survival(share):
    from sksurv.nonparametric import kaplan_meier_estimator

    _, months, has_event, _ = durations()
    months, entries = months + 1, share * months * (np.arange(600) % 2)
    times, expected = kaplan_meier_estimator(has_event, months, time_enter=entries)
    target = Target(np.array([months, has_event, entries]), WeightedRows.of(600), kind="durations")
    np.testing.assert_allclose(_kaplan_meier(Timeline.of(target), times), expected)


@pytest.mark.parametrize(("sizes", "pooled"), [([1, 6, 1493], ("2", "7")), ([1, 2, 3, 1494], ("3", "6"))])
def test_small_segments_are_pooled(sizes, pooled, tmp_path):
    table = LATER.assign(role=np.array(["director", "deputy", "clerk", "worker"])[: len(sizes)].repeat(sizes))
    model = regressor(ignored_features=["role"]).fit(X.assign(role=0), Y)
    words = Page(fb.report(model, table, TRUTH, by="role"), tmp_path).text
    mean = TRUTH[: int(pooled[1])].mean()
    assert "(the {} smallest, pooled)|{}|{:.4g}|".format(*pooled, mean) in words and "director" not in words


@pytest.mark.parametrize(("n_rows", "n_dots"), [(4, set()), (12, {2}), (1500, {10})])
def test_no_dot_is_a_single_row(n_rows, n_dots):
    page = fb.report(regressor().fit(X, Y), LATER[:n_rows], TRUTH[:n_rows])._page
    assert {path.count("h0") for path in re.findall(r'd="([^"]*)" class="dots', page)} == n_dots


@pytest.mark.parametrize(("factor", "is_named"), [(1, False), (1.01, False), (1.08, True)])
def test_a_total_that_is_many_standard_errors_short(factor, is_named):
    random, table = np.random.default_rng(0), numbers(20_000, 2)[0]
    rates = np.exp(table[:, 0] / 2)
    model = regressor(30, loss="poisson", max_depth=2, learning_rate=0.3).fit(table, random.poisson(rates))
    findings = fb.report(model, table, random.poisson(factor * rates)).findings
    assert any("too low on the whole" in each for each in findings) == is_named


@pytest.mark.parametrize("label", [False, True])
def test_rows_of_one_class_get_no_comparison_with_a_constant(label, tmp_path):
    is_chosen = label == (TRUTH > 3)
    review = fb.report(classifier().fit(X, Y > 3), LATER[is_chosen], TRUTH[is_chosen] > 3)
    assert not re.search(r"\d{4}%|for a constant|– of all", Page(review, tmp_path).text)
    assert any("the same target" in each for each in review.findings)


def test_a_softmax_of_two_classes_is_judged_by_its_probabilities():
    import xgboost

    X, z = numbers()
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 2}, xgboost.DMatrix(X, z > 0), 3)
    model = fb.from_xgboost(booster)
    assert fb.report(model, X, 1 * (z > 0)).metrics["log_loss"] == pytest.approx(
        metrics.log_loss(z > 0, model.predict_proba(X))
    )


def test_quantiles_of_unknown_levels_are_judged_by_the_middle_one():
    X, y = numbers()
    data = model_data(regressor(loss="quantile", quantile=[0.1, 0.5, 0.9]).fit(X, y))
    model = fb.Model(replace(data, record=replace(data.record, quantiles=None, loss_parameters=None)))
    assert fb.report(model, X, y).metrics["mae"] == pytest.approx(np.abs(model.predict(X)[:, 1] - y).mean())


@pytest.mark.parametrize("options", [{}, {"loss": "quantile", "quantile": [0.1, 0.5, 0.9]}])
def test_targets_without_weight_do_not_stretch_the_residuals(options):
    model, weights = regressor(**options).fit(X, Y), np.arange(1500) % 3
    pages = [fb.report(model, LATER, TRUTH + shift * (weights == 0), sample_weight=weights)._page for shift in (0, 50)]
    first, second = (re.search("Distribution of the residuals.*?</svg>", page, re.DOTALL)[0] for page in pages)
    assert first == second


@pytest.mark.parametrize("title", ["box_cox", "aircraft", "repair_cost", "log_loss"])
def test_the_name_of_a_custom_loss_does_not_choose_the_task(title):
    class Squared(fb.Loss):
        name = title

        def gradients(self, y, raw):
            return raw - y, 1.0

    model = regressor(loss=Squared()).fit(X, Y)
    assert fb.report(model, X, Y).metrics["mae"] == pytest.approx(np.abs(model.predict(X) - Y).mean())
    ranker, qid = fb.FastBoostRanker(n_estimators=5, loss=Squared()), np.arange(1500) // 10
    assert "ndcg" in fb.report(ranker.fit(X, thirds(Y), qid=qid), X, thirds(Y), qid=qid).metrics
