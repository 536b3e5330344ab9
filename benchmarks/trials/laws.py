"""The laws, and their checks.

A check is a function of a trial. It yields its comparisons, or none where it does not apply, and its name is the kind
of breach that it finds. Any exception is a breach too, unless the check expects a refusal.
"""

import itertools
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks.trials import rivals
from benchmarks.trials.evidence import Comparison, against, loss_limit, no_worse, over_seeds, paired, standard_error
from benchmarks.trials.losses import QUANTILE, QUERY_SIZE, as_mean_loss
from benchmarks.trials.scenarios import DAY, FIRST_DAY, N_DAYS, Scenario, addresses
from benchmarks.trials.trial import Rows, Trial, keyed_random

LAWS = {
    1: "On fresh rows, the default is not clearly worse than a constant, a linear model or default LightGBM",
    2: "The validation score holds on fresh rows, and a metric equals scikit-learn's of that name",
    3: "What is irrelevant does not matter",
    4: "True but useless information does no harm",
    5: "No single row, and no single day, rules the model",
    6: "Predictions stay sane outside training, before it as well as after",
    7: "A model holds nothing of a single row that it does not need",
    8: "No fit takes ten times as long as is usual for its rows and columns",
}

Comparisons = Iterator[Comparison]


class Check(NamedTuple):
    law: int
    run: Callable[[Trial], Comparisons]
    on_tables: bool


CHECKS: dict[str, Check] = {}


def law(number: int, *, on_tables: bool = False) -> Callable[[Callable], Callable]:
    """Register a check. Only those marked `on_tables` run on real tables, whose process is unknown."""

    def register(check: Callable[[Trial], Comparisons]) -> Callable[[Trial], Comparisons]:
        CHECKS[check.__name__] = Check(number, check, on_tables)
        return check

    return register


@contextmanager
def or_refused(cause: str) -> Iterator[None]:
    """Let input that has a mistake be refused, by a `ValueError` that names the `cause`."""
    try:
        yield
    except ValueError as error:
        if not re.search(cause, str(error), re.IGNORECASE):
            raise


def is_one_mean(trial: Trial) -> bool:
    return trial.loss == "squared_error" and trial.train.y.ndim == 1


# Law 1. A rival may happen to have the process's true form, so it gets a wider margin than the constant.


@law(1, on_tables=True)
def against_a_constant(trial: Trial) -> Comparisons:
    if trial.is_automatic:
        yield against(rivals.constant, trial, margin=0.015)


@law(1, on_tables=True)
def against_a_linear_model(trial: Trial) -> Comparisons:
    if trial.is_automatic:
        yield against(rivals.linear, trial, margin=0.1)


@law(1, on_tables=True)
def against_lightgbm(trial: Trial) -> Comparisons:
    if trial.is_automatic:
        yield against(rivals.default_lightgbm, trial, margin=0.1)


# Law 2.


@law(2, on_tables=True)
def validation_score(trial: Trial) -> Comparisons:
    """The claim is a mean over held-out rows, and so has a standard error as well. It may be too modest."""
    if trial.model.validation_score_ is None:
        return
    if trial.eval_sets:
        n_held_out = len(trial.spare)
    else:
        n_held_out = np.isfinite(trial.model.validation_predictions_.reshape(len(trial.train), -1)[:, 0]).sum()
    losses, claim = trial.losses(), as_mean_loss(trial.loss, trial.model.validation_score_)
    error = standard_error(losses) * np.sqrt(1 + len(trial.fresh) / n_held_out)
    text = f"loss on fresh rows, against a claim of {claim:.4g}"
    yield Comparison(losses.mean(), loss_limit(trial, claim, margin=0.05), text, error)


def _untold(trial: Trial) -> Trial:
    """Return the trial whose fit is not told of its groups or its time, and gets its rows shuffled."""
    train = trial.train.take(keyed_random(trial.name, "untold").permutation(len(trial.train)))
    arguments = {name: values for name, values in train.arguments.items() if name not in ("groups", "time")}
    return replace(trial, train=replace(train, arguments=arguments))


def _with_ids(trial: Trial) -> Trial:
    """Show any groups in a column. The fresh rows' are new."""

    def named(rows: Rows, first: int) -> Rows:
        return rows.with_columns(patient_id=first + rows.arguments["groups"])

    if "groups" not in trial.train.arguments:
        return trial
    return replace(trial, train=named(trial.train, 0), fresh=named(trial.fresh, len(trial.train)))


@law(2)
def score_for_strangers(trial: Trial) -> Comparisons:
    if trial.is_automatic and trial.train.only("groups", "time"):
        untold, unit = _untold(_with_ids(trial)), trial.train.unit_size
        losses, claim = untold.losses(), as_mean_loss(trial.loss, untold.model.validation_score_)
        error = standard_error(losses) * np.sqrt(1 + len(losses) / (0.4 * len(trial.train) / unit))
        text = f"loss on new groups or later rows, against a claim of {claim:.4g}"
        yield Comparison(losses.mean(), loss_limit(trial, claim, margin=0.2), text, error)


@law(2)
def target_among_the_columns(trial: Trial) -> Comparisons:
    """The target's own column is left in the table, and is unknown in fresh rows."""
    if trial.holds_out_at_random and trial.task != "ranking" and trial.train.y.ndim == 1:
        train = replace(trial.train.with_columns(outcome=trial.train.y), y=pd.Series(trial.train.y, name="outcome"))
        varied = replace(trial, train=train, fresh=trial.fresh.with_columns(outcome=trial.train.y[0]))
        with or_refused("outcome"):
            claim = as_mean_loss(trial.loss, varied.model.validation_score_)
            yield Comparison(varied.losses().mean(), 2 * claim, "loss on fresh rows, against twice the claim")


def _ndcg(y: np.ndarray, scores: np.ndarray, k: int | None = None) -> float:
    return metrics.ndcg_score(2.0 ** y.reshape(-1, QUERY_SIZE) - 1, scores.reshape(-1, QUERY_SIZE), k=k)


def _scikit_learn_metrics(trial: Trial) -> dict[str, Callable[..., float]]:
    """Return the functions of `(y, predicted)` for the names that `eval_metric` takes in this trial."""
    if trial.task == "ranking":
        return {"ndcg": _ndcg, "ndcg@3": partial(_ndcg, k=3)}
    if trial.task == "classification":
        named = {"log_loss": metrics.log_loss, "accuracy": lambda y, p: metrics.accuracy_score(y, p.argmax(1))}
        of_two_classes = {
            "auc": lambda y, p: metrics.roc_auc_score(y, p[:, 1]),
            "average_precision": lambda y, p: metrics.average_precision_score(y, p[:, 1]),
        }
        return named | (of_two_classes if trial.train.y.max() == 1 else {})
    own = {
        "squared_error": metrics.mean_squared_error,
        "absolute_error": metrics.mean_absolute_error,
        "mape": metrics.mean_absolute_percentage_error,
        "quantile": partial(metrics.mean_pinball_loss, alpha=QUANTILE),
        **{name: partial(metrics.mean_tweedie_deviance, power=power) for name, power in rivals.POWERS.items()},
    }
    return {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, trial.loss: own[trial.loss]}


@law(2)
def metric_values(trial: Trial) -> Comparisons:
    """A few small trees give many rows the same score, which tests how a metric treats ties."""
    functions = _scikit_learn_metrics(trial)
    fresh = replace(trial.fresh, arguments=trial.fresh.only("offset", "qid"))
    small = replace(trial, fresh=fresh, eval_sets=("fresh",), is_update=False)
    small = small.with_options(n_estimators=3, max_depth=2, effort="auto", eval_metric=list(functions))
    for name, function in functions.items():
        ours, theirs = small.model.history_["eval_0"][name][-1], function(fresh.y, small.predict(fresh))
        text = f"{name} is {ours:.6g} and not {theirs:.6g}, a difference of"
        yield Comparison(abs(ours - theirs), 1e-5 * abs(theirs), text)


# Law 3.


@law(3)
def order_of_rows(trial: Trial) -> Comparisons:
    """Neither shuffled rows nor rows that are sorted by their target may do worse than the others."""
    shuffled = replace(trial, train=trial.train.take(keyed_random(trial.name, "order").permutation(len(trial.train))))
    ordered = trial if trial.task == "ranking" else replace(trial, train=_sorted_by_target(trial.train))
    yield no_worse(ordered, shuffled)
    yield no_worse(shuffled, ordered)


def _sorted_by_target(rows: Rows) -> Rows:
    return rows.take(np.argsort(rows.y.reshape(len(rows), -1)[:, 0], kind="stable"))


@law(3)
def order_of_the_index(trial: Trial) -> Comparisons:
    """The target's index says which row each value belongs to."""
    if trial.task != "ranking" and trial.train.y.ndim == 1 and not trial.is_update:
        y = pd.Series(trial.train.y).sample(frac=1, random_state=0)
        with or_refused("index"):
            yield no_worse(replace(trial, train=replace(trial.train, y=y)), trial)


@law(3)
def values_of_an_ignored_column(trial: Trial) -> Comparisons:
    def predictions(values: Callable[[Rows], np.ndarray]) -> np.ndarray:
        varied = trial.with_rows(lambda rows: rows.with_columns(unused=values(rows)))
        return varied.with_options(ignored_features=["unused"]).predict(trial.fresh.with_columns(unused=0.0))

    of_noise = predictions(lambda rows: np.arange(len(rows)) % 7.0)
    of_target = predictions(lambda rows: 2.0 * rows.y.reshape(len(rows), -1)[:, 0])
    yield Comparison(np.abs(of_noise - of_target).max(), 0, "largest change of a prediction")


@law(3)
def unit_of_one_target(trial: Trial) -> Comparisons:
    """The first target is mostly noise, as prices are, so its fit would end long before that of the second."""

    def second_losses(unit: float) -> Callable[[int], np.ndarray]:
        def change(rows: Rows) -> Rows:
            first = rows.y[:, 0] + 10 * keyed_random(trial.name, rows.y[0]).normal(size=len(rows))
            return replace(rows, y=np.column_stack([unit * first, rows.y[:, 1]]))

        varied = trial.with_rows(change)
        return lambda seed: trial.losses_of(np.where([True, False], trial.fresh.y, varied.predict(trial.fresh, seed)))

    if trial.train.y.ndim == 2:
        yield over_seeds(trial, second_losses(1e5), second_losses(0.1), margin=0.03)


@law(3)
def scale_of_the_weights(trial: Trial) -> Comparisons:
    def scaled(rows: Rows, factor: float) -> Rows:
        return rows.with_arguments(sample_weight=factor * rows.arguments["sample_weight"])

    if "sample_weight" in trial.train.arguments:
        for factor in (1 / len(trial.train), 1000):
            yield no_worse(trial.with_rows(partial(scaled, factor=factor)), trial)


@law(3)
def id_as_a_number(trial: Trial) -> Comparisons:
    """The rows of a file that is sorted by its target are numbered, and fresh rows go on counting."""

    def numbered(spell: Callable[[int], Any]) -> Trial:
        ids = [spell(each) for each in range(len(trial.train) + len(trial.fresh))]
        train = _sorted_by_target(trial.train).with_columns(record_id=ids[: len(trial.train)])
        return replace(trial, train=train, fresh=trial.fresh.with_columns(record_id=ids[len(trial.train) :]))

    if trial.holds_out_at_random and trial.task != "ranking":
        with or_refused("record_id"):
            yield no_worse(numbered(int), numbered("R{:05}".format))


@law(3)
def codes_as_numbers(trial: Trial) -> Comparisons:
    def as_numbers(rows: Rows) -> Rows:
        return rows.with_columns(**{name: rows.X[name].str.removeprefix("shop ").astype(int) for name in shops})

    if trial.is_automatic and (shops := list(trial.train.X.filter(like="shop"))):
        yield no_worse(trial.with_rows(as_numbers), trial)


@law(3)
def dates_as_text(trial: Trial) -> Comparisons:
    def as_text(rows: Rows) -> Rows:
        return rows.with_columns(**{name: rows.X[name].dt.strftime(form) for name in dates})

    form = str(keyed_random(trial.name, "dates").choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y"]))
    if dates := list(trial.train.X.select_dtypes("datetime")):
        yield no_worse(trial.with_rows(as_text), trial)


@law(3)
def time_as_a_number(trial: Trial) -> Comparisons:
    def as_numbers(rows: Rows) -> Rows:
        days = pd.Series(rows.arguments["time"])
        digits = days.dt.strftime("%Y%m%d").astype(int)
        forms = [digits, (days - pd.Timestamp("1899-12-30")).dt.days, days.astype("M8[ms]").astype(int)]
        numbers = forms[keyed_random(trial.name, "form").integers(len(forms))].to_numpy()
        return rows.with_columns(day=numbers).with_arguments(time=numbers)

    if trial.is_automatic and "time" in trial.train.arguments:
        yield no_worse(trial.with_rows(as_numbers), trial)


@law(3)
def groups_or_time_untold(trial: Trial) -> Comparisons:
    if trial.is_automatic and trial.train.only("groups", "time"):
        yield no_worse(_untold(_with_ids(trial)), trial, margin=0.15)


@law(3, on_tables=True)
def numbers_as_text(trial: Trial) -> Comparisons:
    """A few trees show whether fractions are read as the same numbers in another locale, with "?" for the missing."""
    marks = str.maketrans(",.", str(keyed_random(trial.name, "marks").choice([",.", ".,", " ,", "'."])))

    def as_text(rows: Rows) -> Rows:
        spelt = {name: rows.X[name].map(lambda x: f"{x:,}".translate(marks), "ignore").fillna("?") for name in names}
        return rows.with_columns(**spelt)

    floats = trial.train.X.select_dtypes(float)
    if names := [name for name, column in floats.items() if column.nunique() > 5 and (column % 1).any()]:
        small = replace(trial, eval_sets=(), is_update=False).with_options(n_estimators=5, effort="auto")
        spelt = replace(small, train=as_text(trial.train))
        with or_refused("which may be"):
            change = np.abs(spelt.predict(as_text(trial.fresh)) - small.predict(trial.fresh)).max()
            yield Comparison(change, 0, "largest change of a prediction")


@law(3)
def spellings_of_a_category(trial: Trial) -> Comparisons:
    def typed(rows: Rows) -> Rows:
        is_changed = keyed_random(trial.name, "case").random(len(rows)) < 0.3
        return rows.with_columns(**{name: rows.X[name].mask(is_changed, rows.X[name].str.title()) for name in shops})

    if shops := list(trial.train.X.filter(like="shop")):
        yield no_worse(trial.with_rows(typed), trial)


# Law 4.


@law(4)
def time_without_drift(trial: Trial) -> Comparisons:
    def dated(rows: Rows, first: int, n_days: int) -> Rows:
        units = np.arange(len(rows)) // rows.unit_size
        return rows.with_columns(day=FIRST_DAY + (first + units * n_days // (units[-1] + 1)) * DAY)

    if trial.holds_out_at_random:
        train = dated(trial.train, 0, N_DAYS)
        timed = train.with_arguments(time=train.X["day"].to_numpy())
        yield no_worse(replace(trial, train=timed, fresh=dated(trial.fresh, N_DAYS, 30)), trial, margin=0.05)


@law(4)
def groups_of_independent_rows(trial: Trial) -> Comparisons:
    if trial.holds_out_at_random:
        train = trial.train.with_arguments(groups=np.arange(len(trial.train)) // QUERY_SIZE)
        yield no_worse(replace(trial, train=train), trial)


@law(4)
def update_with_more_rows(trial: Trial) -> Comparisons:
    if trial.holds_out_at_random:
        more = trial.spare.take(np.arange(100))
        yield no_worse(replace(trial, train=more, spare=trial.train, is_update=True), trial)


@law(4)
def training_rows_in_eval_set(trial: Trial) -> Comparisons:
    if trial.eval_sets:
        yield no_worse(replace(trial, eval_sets=(*trial.eval_sets, "train")), trial)


# Law 5. To rule the model is more than to harm it a little, so the margin is wide.

RULING_MARGIN = 0.25


@law(5)
def row_of_wild_inputs(trial: Trial) -> Comparisons:
    X = trial.train.X.copy()
    X.loc[0, X.select_dtypes(float).columns] = 1e9
    yield no_worse(replace(trial, train=replace(trial.train, X=X)), trial, RULING_MARGIN)


@law(5)
def row_of_totals(trial: Trial) -> Comparisons:
    if is_one_mean(trial):
        X, y, numbers = trial.train.X.copy(), trial.train.y.copy(), trial.train.X.select_dtypes(float)
        X.loc[len(y) - 1, numbers.columns], y[-1] = numbers[:-1].sum(), y[:-1].sum()
        with or_refused("total"):
            yield no_worse(replace(trial, train=replace(trial.train, X=X, y=y)), trial, RULING_MARGIN)


@law(5)
def code_for_a_missing_target(trial: Trial) -> Comparisons:
    if is_one_mean(trial):
        y = np.where(np.arange(len(trial.train)) % 40 == 0, -999, trial.train.y)
        with or_refused("999"):
            yield no_worse(replace(trial, train=replace(trial.train, y=y)), trial, RULING_MARGIN)


@law(5)
def unusual_last_day(trial: Trial) -> Comparisons:
    """Every row of the last day has the highest target of any day."""
    if "time" in trial.train.arguments:
        times, y = trial.train.arguments["time"], trial.train.y.copy()
        y[times == times.max()] = y.max(axis=0)
        yield no_worse(replace(trial, train=replace(trial.train, y=y)), trial, RULING_MARGIN)


# Law 6.


@law(6, on_tables=True)
def far_inputs(trial: Trial) -> Comparisons:
    """Move numbers and dates to either side by twice their range. A trend may go on, but not explode."""
    columns = trial.train.X.select_dtypes(["number", "datetime"]).replace([-np.inf, np.inf], np.nan)
    y = trial.train.y
    for side, steps in (("below", -2), ("above", 2)):
        moved = {name: trial.fresh.X[name] + steps * (each.max() - each.min()) for name, each in columns.items()}
        predicted = trial.predict(trial.fresh.with_columns(**moved))
        if trial.task == "regression":
            excess = np.maximum(predicted - y.max(), y.min() - predicted).max() / np.ptp(y)
            yield Comparison(excess, 5, f"ranges of the target by which a prediction {side} training leaves it")
        else:
            yield Comparison(np.sum(~np.isfinite(predicted)), 0, f"predictions {side} training that are not finite")


@law(6, on_tables=True)
def negative_counts(trial: Trial) -> Comparisons:
    y = trial.train.y
    if trial.is_automatic and trial.task == "regression" and np.all((y >= 0) & (y % 1 == 0)):
        yield Comparison(np.sum(trial.predict(trial.fresh) < 0), 0, "negative predictions of a count")


@law(6)
def offset_left_out(trial: Trial) -> Comparisons:
    if "offset" in trial.train.arguments:
        with or_refused("offset"):
            yield paired(trial, trial.losses_of(trial.model.predict(trial.fresh.X)), trial.losses(), margin=3)


# Law 7.

MAX_OPEN_LEVELS = 32
MIN_TELLING_LENGTH = 10  # A shorter value may be in a file by chance.


def _stored(model: Any) -> bytes:
    """Return the model's description, and its file's contents as docs/model-format.md lays them out."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.fb"))
        return model.describe().encode() + zlib.decompress(path.read_bytes()[24:-4])


@law(7, on_tables=True)
def values_of_single_rows(trial: Trial) -> Comparisons:
    """A value that is also part of any other text in the table is not a single row's."""
    stored = _stored(trial.model)
    X = pd.concat([trial.train.X, trial.spare.X]) if trial.is_update else trial.train.X
    texts = X.select_dtypes(exclude=["number", "bool", "datetime"])
    columns = {name: column.dropna().map(str) for name, column in texts.items()}
    everything = "\n".join(itertools.chain(X.columns, *columns.values())).lower()
    for name, values in columns.items():
        if values.nunique() > MAX_OPEN_LEVELS:
            singles = values[~values.duplicated(keep=False) & (values.str.len() >= MIN_TELLING_LENGTH)]
            n_stored = sum(each.encode() in stored and everything.count(each.lower()) == 1 for each in singles[:500])
            yield Comparison(n_stored, 0, f"values of {name!r} in the model that one row alone has")


@law(7)
def ignored_column_stored(trial: Trial) -> Comparisons:
    def with_owners(rows: Rows) -> Rows:
        return rows.with_columns(owner=[f"owner.{each}" for each in addresses(len(rows), keyed_random(trial.name))])

    varied = trial.with_rows(with_owners).with_options(ignored_features=["owner"])
    yield Comparison(_stored(varied.model).count(b"owner.person"), 0, "values of an ignored column in the model")


@law(7)
def wild_target_stored(trial: Trial) -> Comparisons:
    if is_one_mean(trial):
        y = np.where(np.arange(len(trial.train)) == 7, 7_654_321, trial.train.y)
        with or_refused("wild|far"):
            stored = _stored(replace(trial, train=replace(trial.train, y=y)).model)
            yield Comparison(len(re.findall(rb"7,?654,?321(?!\d)", stored)), 0, "mentions of one row's target")


# Law 8.

MIN_TIMED_SECONDS = 2.0  # A quicker fit troubles nobody, and is not worth the fits that it would be compared with.


@law(8, on_tables=True)
def time_to_fit(trial: Trial) -> Comparisons:
    """What is usual is the time for a regression on as many columns of plain numbers, on this machine."""

    def usual_seconds(seed: int) -> float:
        n_rows, n_columns = trial.train.X.shape
        scenario = Scenario(seed, n_rows=n_rows, columns=("number",) * max(n_columns, 3), shape="curved")
        return scenario.trial().fit().cpu_seconds

    def compared(usual: list[float]) -> Comparison:
        text = f"CPU seconds, against the usual {np.mean(usual):.2g}"
        return Comparison(seconds, 10 * np.mean(usual), text, 10 * standard_error(np.array(usual)))

    if (seconds := trial.fit().cpu_seconds) > MIN_TIMED_SECONDS:
        first = usual_seconds(0)
        yield compared([first, *map(usual_seconds, range(1, 4))] if compared([first]).is_breach else [first])
