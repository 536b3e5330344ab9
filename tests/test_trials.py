"""A slice of `make trials`, and proof that each of its checks tells a flawed model from a sound one."""

import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, PoissonRegressor

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks.trials import __main__ as command
from benchmarks.trials.evidence import Comparison, over_seeds
from benchmarks.trials.laws import CHECKS, LAWS
from benchmarks.trials.losses import ROW_LOSSES
from benchmarks.trials.run import judge
from benchmarks.trials.scenarios import Scenario
from benchmarks.trials.tables import trial_of


def breaches(trial):
    verdict = judge(trial)
    assert verdict.n_comparisons >= 4
    return [f"{breach.kind}: {breach.text}" for breach in verdict.breaches]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2, 7, 8, 11, 14, 17, 19, 22, 25, 43])
def test_the_laws_hold_in_a_scenario(seed):
    assert not breaches(Scenario.draw(seed).trial())


@pytest.mark.parametrize("name", ["txhousing", "diamonds"])
def test_the_laws_hold_on_a_raw_table(name):
    table = getattr(pytest.importorskip("plotnine.data"), name).sample(600, random_state=0)
    assert not breaches(trial_of(name, table))


@dataclass(frozen=True)
class Flaw:
    """A scenario, and what is wrong with the model of it. Each function is of the trial that is being fitted."""

    scenario: Scenario = Scenario()
    errs_if: Callable = lambda trial: False
    boasts_if: Callable = lambda trial: False
    stores: Callable = lambda trial: ""
    explodes_outside: bool = False
    assumes_no_offset: bool = False
    is_negative: bool = False
    seconds: float = 0


class StandIn:
    """A model that knows the truth whatever it is trained on, and so obeys every law but for its flaw."""

    def __init__(self, flaw, trial):
        self.flaw, self.trial = flaw, trial
        rows = flaw.scenario.rows("truth", 2000, days=(0, 1))
        self.columns = list(rows.X.filter(like="number"))
        if flaw.scenario.has_offset:
            self.truth = PoissonRegressor(alpha=0).fit(rows.X[self.columns], rows.y / np.exp(rows.arguments["offset"]))
        else:
            self.truth = LinearRegression().fit(rows.X[self.columns], rows.y)
        self.validation_predictions_ = np.zeros(len(trial.train))

    def predict(self, X, offset=None):
        if offset is None and self.flaw.scenario.has_offset and not self.flaw.assumes_no_offset:
            raise ValueError("pass the offset")
        if X[self.columns].select_dtypes("number").empty:  # These are the fresh rows, as text.
            X = self.trial.fresh.X
        predicted = self.truth.predict(X[self.columns]) * np.exp(0 if offset is None else offset)
        predicted *= -1 if self.flaw.is_negative else 1
        is_outside = X[self.columns].abs().to_numpy().max() > 8
        return predicted + 3 * self.flaw.errs_if(self.trial) + 1e6 * (is_outside and self.flaw.explodes_outside)

    def metric(self, function):
        fresh = self.trial.fresh
        return function(fresh.y, self.predict(fresh.X)) * (0.5 if self.flaw.boasts_if(self.trial) else 1)

    @property
    def validation_score_(self):
        return self.metric(metrics.root_mean_squared_error)

    @property
    def history_(self):
        functions = {
            "rmse": metrics.root_mean_squared_error,
            "mae": metrics.mean_absolute_error,
            "squared_error": metrics.mean_squared_error,
        }
        return {"eval_0": {name: [self.metric(function)] for name, function in functions.items()}}

    def describe(self):
        return ""

    def save(self, path):
        path.write_bytes(bytes(24) + zlib.compress(self.flaw.stores(self.trial).encode()) + bytes(4))


def always(trial):
    return True


def everything(trial):
    return trial.train.X.to_csv() + str(trial.train.y.tolist())


def having(kind):
    return Scenario(columns=("number",) * 9 + (kind,))


FLAWS = {
    "against_a_constant": Flaw(errs_if=always),
    "against_a_linear_model": Flaw(errs_if=always),
    "against_lightgbm": Flaw(errs_if=always),
    "validation_score": Flaw(boasts_if=always),
    "target_among_the_columns": Flaw(boasts_if=lambda trial: "outcome" in trial.train.X),
    "score_for_strangers": Flaw(Scenario(validation="time"), boasts_if=lambda t: "time" not in t.train.arguments),
    "time_as_a_number": Flaw(Scenario(validation="time"), errs_if=lambda t: t.train.X["day"].dtype.kind == "i"),
    "groups_or_time_untold": Flaw(Scenario(validation="groups"), errs_if=lambda t: "groups" not in t.train.arguments),
    "negative_counts": Flaw(Scenario(target="counts", has_offset=True), is_negative=True),
    "metric_values": Flaw(boasts_if=always),
    "order_of_rows": Flaw(errs_if=lambda trial: np.all(np.diff(trial.train.y) >= 0)),
    "order_of_the_index": Flaw(errs_if=lambda trial: not pd.Series(trial.train.y).index.equals(trial.train.X.index)),
    "values_of_an_ignored_column": Flaw(errs_if=lambda trial: np.max(trial.train.X.get("unused", 0)) > 7),
    "unit_of_one_target": Flaw(Scenario(target="two targets"), errs_if=lambda trial: trial.train.y.max() > 1000),
    "scale_of_the_weights": Flaw(
        Scenario(has_weights=True), errs_if=lambda trial: trial.train.arguments["sample_weight"].sum() < 2
    ),
    "id_as_a_number": Flaw(errs_if=lambda trial: "record_id" in trial.train.X.select_dtypes("number")),
    "codes_as_numbers": Flaw(having("shop"), errs_if=lambda trial: "shop_9" in trial.train.X.select_dtypes("number")),
    "dates_as_text": Flaw(having("date"), errs_if=lambda trial: trial.train.X.select_dtypes("datetime").empty),
    "numbers_as_text": Flaw(
        having("skewed"), errs_if=lambda trial: "skewed_9" not in trial.train.X.select_dtypes(float)
    ),
    "spellings_of_a_category": Flaw(having("shop"), errs_if=lambda trial: "Shop" in trial.train.X.to_csv()),
    "time_without_drift": Flaw(errs_if=lambda trial: "time" in trial.train.arguments),
    "groups_of_independent_rows": Flaw(errs_if=lambda trial: "groups" in trial.train.arguments),
    "update_with_more_rows": Flaw(errs_if=lambda trial: trial.is_update),
    "training_rows_in_eval_set": Flaw(Scenario(validation="eval_set"), errs_if=lambda t: "train" in t.eval_sets),
    "row_of_wild_inputs": Flaw(errs_if=lambda trial: trial.train.X.to_numpy().max() > 1000),
    "row_of_totals": Flaw(errs_if=lambda trial: trial.train.y.max() > 1000),
    "code_for_a_missing_target": Flaw(errs_if=lambda trial: trial.train.y.min() == -999),
    "unusual_last_day": Flaw(Scenario(validation="time"), errs_if=lambda t: t.train.y[-1] == t.train.y.max()),
    "far_inputs": Flaw(explodes_outside=True),
    "offset_left_out": Flaw(Scenario(target="counts", has_offset=True), assumes_no_offset=True),
    "values_of_single_rows": Flaw(having("email"), stores=everything),
    "ignored_column_stored": Flaw(stores=everything),
    "wild_target_stored": Flaw(stores=everything),
    "time_to_fit": Flaw(seconds=10_000),
}


def test_every_law_has_a_check_and_every_check_a_flaw():
    assert {check.law for check in CHECKS.values()} == set(LAWS)
    assert set(FLAWS) == set(CHECKS)


@pytest.mark.parametrize("check", FLAWS)
def test_a_check_finds_its_flaw_and_passes_a_sound_model(check, monkeypatch):
    clock, wasted = time.process_time, []
    monkeypatch.setattr(time, "process_time", lambda: clock() + sum(wasted))

    def kinds_found(flaw):
        def fitter(trial, seed):
            wasted.append(flaw.seconds)
            return StandIn(flaw, trial)

        return {breach.kind for breach in judge(replace(flaw.scenario.trial(), fitter=fitter), [check]).breaches}

    assert kinds_found(FLAWS[check]) == {f"law {CHECKS[check].law}, {check}"}
    assert kinds_found(Flaw(FLAWS[check].scenario)) == set()


@pytest.mark.parametrize(
    ("error", "kinds"),
    [
        (ValueError("the target has the code -999"), []),
        (ValueError("no"), ["law 5, code_for_a_missing_target refused"]),
        (IndexError("-999"), ["law 5, code_for_a_missing_target crashed"]),
    ],
)
def test_only_a_mistake_may_be_refused_and_only_by_its_name(error, kinds):
    def kinds_found(is_refused):
        def fitter(trial, seed):
            if is_refused(trial):
                raise error
            return StandIn(Flaw(), trial)

        verdict = judge(replace(Scenario().trial(), fitter=fitter), ["code_for_a_missing_target"])
        return [breach.kind for breach in verdict.breaches]

    assert kinds_found(lambda trial: -999 in trial.train.y) == kinds
    assert kinds_found(always) == ["fit refused" if isinstance(error, ValueError) else "fit crashed"]


def test_each_row_of_a_table_is_fresh_once_and_no_name_of_a_column_is_special():
    trial = trial_of("made up", pd.DataFrame({"self": np.arange(403.0), "y": np.arange(403.0)}))
    splits = [trial, *trial.other_splits]
    assert sorted(np.concatenate([each.fresh.y for each in splits])) == list(range(403))
    assert all(sorted([*each.train.y, *each.fresh.y]) == list(range(403)) for each in splits)
    assert set(trial.fresh.with_columns(self=1).X["self"]) == {1}


def test_chance_is_no_breach_but_nan_is():
    trial, random = Scenario().trial(), np.random.default_rng(0)

    def few_rows(seed):
        return random.exponential(size=100)

    def one_unlucky_seed(seed):
        return np.full(100, 2.0 if seed == 0 else 1.0)

    assert not any(over_seeds(trial, few_rows, few_rows, margin=0).is_breach for _ in range(200))
    assert not over_seeds(trial, one_unlucky_seed, lambda seed: np.ones(100), margin=0).is_breach
    assert Comparison(np.nan, 1, "loss").is_breach


@pytest.mark.parametrize(
    ("loss", "function", "options"),
    [
        ("quantile", metrics.mean_pinball_loss, {"alpha": 0.8}),
        ("poisson", metrics.mean_poisson_deviance, {}),
        ("gamma", metrics.mean_gamma_deviance, {}),
        ("tweedie", metrics.mean_tweedie_deviance, {"power": 1.5}),
        ("lambdarank", lambda y, s: 1 - metrics.ndcg_score(2 ** y.reshape(-1, 10) - 1, s.reshape(-1, 10)), {}),
    ],
)
def test_the_losses_of_rows_average_to_scikit_learns(loss, function, options):
    y, predicted = np.random.default_rng(0).integers(1, 5, (2, 200)).astype(float)
    assert ROW_LOSSES[loss](y, predicted).mean() == pytest.approx(function(y, predicted, **options))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a fork server")
def test_the_command_judges_one_seed_alone(capsys):
    assert command.main(["10", "--check", "against_a_constant"]) == 0
    assert "0 breaches in 1 trials" in capsys.readouterr().out
