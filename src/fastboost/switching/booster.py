"""`BaseBooster`: a sequence of trees that its owner grows a round at a time, perhaps under changing settings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from fastboost._core.options import Options
from fastboost._core.random import key_for
from fastboost._core.rows import WeightedRows
from fastboost._core.threads import count_threads
from fastboost._core.vocabularies import Vocabulary
from fastboost.boosting.booster import Booster, start_booster
from fastboost.boosting.builder import HistogramMemory, TreeBuilder
from fastboost.boosting.constraints import Constraints
from fastboost.data.bins import prepare
from fastboost.data.matrix import Matrix
from fastboost.data.target import start_scores
from fastboost.explain.interactions import shap_interaction_values
from fastboost.explain.shap import shap_values
from fastboost.links import IDENTITY
from fastboost.model.forest import Forest, Tree
from fastboost.model.model import Model, model_data, scorer_of
from fastboost.model.model_data import ModelData
from fastboost.model.predictor import Predictor, run_walker
from fastboost.model.record import TrainingRecord
from fastboost.switching.metrics import Metric
from fastboost.switching.objectives import Given, Objective
from fastboost.switching.rows import Rows
from fastboost.switching.translation import Rules, category_rules, count_codes

FREE = ("learning_rate", "metric", "eval_metric")  # The trees' builder does not keep these settings.
_FLOAT32_PREDICTORS = WeakKeyDictionary[Model, Predictor]()


@dataclass(eq=False)
class _Run:
    """The rounds that are being grown on one version of some rows, under unchanged settings but for the rate."""

    rows: Rows
    version: int
    objective: Objective
    booster: Booster
    finish: Callable[[Forest], Forest]

    def forest(self, trees: list[Tree]) -> Forest:
        return self.finish(Forest.of(self.booster.baseline, trees).with_scalar_leaves())


class BaseBooster(ABC):
    """What the two libraries' boosters share. A subclass has its library's rules, and its public methods."""

    _vocabulary: ClassVar[Vocabulary]
    _rules: Rules
    _margin_replaces_intercept: ClassVar[bool]
    _bins_by_weight: ClassVar[bool]
    _grows_as_lightgbm: ClassVar[bool] = False
    _reads_margin = True
    _joined: Model | None  # It has all trees so far, once somebody has asked for them.
    _sliced: tuple[tuple[int, int], Model] | None  # It has the range of rounds that was last asked for.

    def __init__(self, params: Mapping[str, Any] | None) -> None:
        self._params = self._vocabulary.by_main_name(params or {})
        self._settings = self._vocabulary.read(self._params)
        self._earlier: Model | None = None  # It has the trees from before the current run.
        self._run: _Run | None = None
        self._trees_per_round = 1
        self._forget()

    @abstractmethod
    def _objective(self, rows: Rows) -> Objective:
        """Return the built-in objective that the settings ask for."""

    @abstractmethod
    def _custom_objective(self, rows: Rows) -> Objective:
        """Return the objective that stands for a user's function. Its loss is a `Given`."""

    @abstractmethod
    def _intercept(self, objective: Objective, rows: Rows) -> np.ndarray:
        """Return the raw scores that a new model starts from."""

    @property
    def model_(self) -> Model:
        """All its trees as an ordinary fastboost `Model`."""
        if not self._earlier:
            raise ValueError("this booster has no model yet: train it, or load one")
        if self._run and not self._joined:
            data, booster = model_data(self._earlier), self._run.booster
            forest = Forest.concatenate([data.forest, self._run.forest(booster.history.trees_after(booster.n_rounds))])
            self._joined = Model(replace(data, forest=forest, record=replace(data.record, rounds=self._n_rounds)))
        return self._joined or self._earlier

    @property
    def _data(self) -> ModelData:
        """The model's schema and link, and the trees from before the current run."""
        return model_data(self._earlier or self.model_)

    @property
    def _n_rounds(self) -> int:
        n_earlier = len(self._data.forest) // self._trees_per_round if self._earlier else 0
        return n_earlier + (self._run.booster.n_rounds if self._run else 0)

    @property
    def _n_threads(self) -> int:
        return count_threads(self._vocabulary.options(self._settings)["n_jobs"] or None)

    def _adopt(self, model: Model | None, trees_per_round: int = 0) -> None:
        """Take `model` for all the trees so far, and free what growing them needed."""
        self._earlier, self._run = model, None
        self._trees_per_round = trees_per_round or (len(self._data.forest.baseline) if model else 1)
        self._forget()

    def _forget(self) -> None:
        self._joined = self._sliced = None
        # For each evaluated table: its version, the rounds of this run that its scores include, and those scores.
        self._sums: WeakKeyDictionary[Rows, tuple[int, int, np.ndarray]] = WeakKeyDictionary()

    def _end_run(self) -> None:
        if self._run:
            self._adopt(self.model_, self._trees_per_round)

    def _change(self, params: Mapping[str, Any]) -> None:
        """Set some parameters, from the next round on."""
        merged = self._params | self._vocabulary.by_main_name(params)
        settings = self._vocabulary.read(merged, warns=False)
        if changed := [name for name, value in settings.items() if value != self._settings[name] and name not in FREE]:
            if self._run and self._run.booster.history.has_dropout:
                raise ValueError(f"fastboost cannot change {changed[0]} between DART's rounds, but only learning_rate")
            self._end_run()
        self._params, self._settings = merged, settings

    def _prepare(self, rows: Rows, is_custom: bool) -> Objective:
        """Return the objective for training on `rows`, and make or adapt the model that its trees will be added to."""
        run = self._run
        if run and (run.rows, run.version, isinstance(run.objective.loss, Given)) == (rows, rows._version, is_custom):
            return run.objective
        self._end_run()
        objective = self._custom_objective(rows) if is_custom else self._objective(rows)
        if self._earlier:
            data = self._data
        else:
            schema = rows._schema(self._settings)
            data = ModelData(schema, Forest.of(self._intercept(objective, rows), []), IDENTITY)
        if len(data.forest.baseline) != objective.n_outputs:
            raise ValueError(f"the model has {len(data.forest.baseline)} outputs, and {objective.name} needs others")
        classes = np.arange(max(objective.n_outputs, 2)) if objective.link_name in ("logistic", "softmax") else None
        source = f"fastboost.{self._vocabulary.library.lower()}"
        record = TrainingRecord(objective.name, objective.loss.arguments(), source=source, n_rows=rows._shape[0])
        record = replace(record, quantiles=list(getattr(objective.loss, "quantile", ())))
        n_trees = self._trees_per_round if self._earlier else 0
        self._adopt(Model(replace(data, link=objective.link, classes=classes, record=record)), n_trees)
        return objective

    def _grow(self, rows: Rows, count: int = 1, derivatives: Callable[[np.ndarray], Any] | None = None) -> None:
        """Grow `count` rounds, or one from a user's `derivatives` of the raw scores. All are (outputs, rows)."""
        objective = self._prepare(rows, derivatives is not None)
        if derivatives and isinstance(objective.loss, Given):
            scores = self._run.booster.scores_after_drop() if self._run else self._scores(rows)
            objective.loss.pair = gradients, hessians = derivatives(scores.copy())
            if not scores.shape == gradients.shape == hessians.shape:
                raise ValueError(f"the objective must give {scores.size:,} gradients, and as many Hessians")
        self._run = self._run or self._start_run(rows, objective)
        self._run.booster.grow_rounds(count)
        self._joined = self._sliced = None
        if not np.isfinite(self._run.booster.trees[-1].nodes["value"]).all():
            raise ValueError("the trees' values overflow: lower learning_rate, or scale the label down")

    def _start_run(self, rows: Rows, objective: Objective) -> _Run:
        schema, n_threads, factor = self._data.schema, self._n_threads, objective.curvature
        options, dart, hidden = self._rules.translate(self._settings, schema)
        # Larger Hessians amount to a lower rate, with the penalties in their unit.
        options |= {name: options[name] / factor for name in ("reg_lambda", "min_child_weight")}
        options |= {"gamma": options["gamma"] * factor, "n_jobs": n_threads, "n_estimators": 1}
        options["max_step"] = options["max_step"] * factor if options["max_step"] > 0 else None
        options["random_state"] = key_for(options["random_state"] % 2**64, self._n_rounds)
        constraints = Constraints.read(schema, *map(options.pop, ("monotone_constraints", "interaction_constraints")))
        params = Options.checked(options).resolved()
        params = replace(params, dart=dart, learning_rate=lambda _: self._settings["learning_rate"] / factor)
        params = replace(params, categories=category_rules(self._settings), as_lightgbm=self._grows_as_lightgbm)

        encoded = rows._matrix(schema, n_threads)
        key = params.max_bins, params.tree_method, self._settings.get("use_missing")
        if not rows._bins or rows._bins[0] != key:
            matrix, finish = self._rules.read(self._settings, encoded, schema)
            weights = rows._target(n_threads).rows.weights if self._bins_by_weight else None
            counted = WeightedRows.of(matrix.shape[0], weights, n_threads)
            rows._bins = key, prepare(matrix, count_codes(matrix, schema), counted, params), finish
        _, binned, finish = rows._bins
        # A column with fewer values other than 0 than a leaf needs has no split, and LightGBM does not sample it.
        thin = binned.features[(binned.bins.common_bin >= 0) & (params.min_samples_leaf > 1)]
        hidden += thin[np.ravel(np.sum(encoded[:, thin] != 0, axis=0)) < params.min_samples_leaf].tolist()
        bins = replace(binned.bins, usable=binned.bins.usable & ~np.isin(binned.features, hidden))
        binned = replace(binned, bins=bins)
        target = replace(objective.target, offset=self._scores(rows))
        builder = TreeBuilder(binned, target, objective.loss, constraints, params, HistogramMemory())
        booster = start_booster(builder, np.empty(0, np.intp), baseline=np.zeros(objective.n_outputs))
        return _Run(rows, rows._version, objective, booster, finish)

    def _scores(self, rows: Rows) -> np.ndarray:
        """Return the raw scores of `rows`, (outputs, rows). Each new tree is run over them only once."""
        run, data = self._run, self._data
        if run and (run.rows, run.version) == (rows, rows._version):
            return run.booster.scores()
        matrix = rows._matrix(data.schema, self._n_threads)
        version, n_rounds, scores = self._sums.get(rows, (-1, 0, None))
        if scores is None or version != rows._version:
            margin = rows._margin() if self._reads_margin else None
            n_rounds, scores = run.booster.n_rounds if run else 0, self._raw(self.model_, matrix, margin)
        if run and n_rounds < run.booster.n_rounds:
            walker = Predictor(run.forest(run.booster.history.added_by(n_rounds, run.booster.n_rounds))).walker
            run_walker(walker, matrix, scores, None, self._n_threads, data.schema.absent)
        self._sums[rows] = rows._version, run.booster.n_rounds if run else 0, scores
        return scores

    def _evaluate(self, rows: Rows) -> list[tuple[Metric, float]]:
        """Return the built-in metrics with their values on `rows`."""
        metrics = self._rules.metrics_of(self._settings)
        predicted = self._data.link.transform(self._scores(rows)) if metrics else np.empty(0)
        return [(metric, metric.score(rows._target(), predicted)) for metric in metrics]

    def _rounds(self, first: int, end: int, *, has_intercept: bool = True) -> Model:
        """Return the model of only the rounds from `first` to before `end`."""
        if (first, end) == (0, self._n_rounds):
            return self.model_
        if not self._sliced or self._sliced[0] != (first, end):
            data, size = model_data(self.model_), self._trees_per_round
            forest = Forest.of(data.forest.baseline * has_intercept, list(data.forest)[first * size : end * size])
            record = replace(data.record, rounds=len(forest) // size)
            self._sliced = (first, end), Model(replace(data, forest=forest, record=record))
        return self._sliced[1]

    def _raw(self, model: Model, matrix: Matrix, margin: np.ndarray | None, *, in_float32: bool = False) -> np.ndarray:
        baseline = model_data(model).forest.baseline * (margin is None or not self._margin_replaces_intercept)
        scores = start_scores(baseline, matrix.shape[0], margin)
        scores = scores.astype(np.float32).astype(np.float64) if in_float32 else scores
        predictor = _float32_predictor(model) if in_float32 else scorer_of(model).predictor
        predictor.add_scores(matrix, scores, self._n_threads if matrix.shape[0] > 100 else 1)
        return scores

    def _contributions(self, model: Model, matrix: Matrix, *, by_pairs: bool = False) -> np.ndarray:
        """Return SHAP values, (rows, outputs, columns + 1), or their interactions. The last is the base value."""
        found = (shap_interaction_values if by_pairs else shap_values)(model, matrix, n_jobs=self._n_threads)
        n_rows, n_outputs = matrix.shape[0], len(self._data.forest.baseline)
        values = np.moveaxis(found.values if n_outputs > 1 else found.values[..., None], -1, 1)
        values = np.pad(values, [(0, 0), (0, 0), *[(0, 1)] * (1 + by_pairs)])
        (values[..., -1] if by_pairs else values)[..., -1] = found.base_values.reshape(n_rows, n_outputs)
        return values

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_sums", "_joined", "_sliced")}
        # A user's objective may be a lambda, and is not needed to predict.
        params = {name: "custom" if callable(value) else value for name, value in self._params.items()}
        return state | {"_earlier": self._earlier and self.model_, "_run": None, "_params": params, "_settings": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._settings = self._vocabulary.read(self._params, warns=False)
        self._forget()


def _float32_predictor(model: Model) -> Predictor:
    if (predictor := _FLOAT32_PREDICTORS.get(model)) is None:
        data = model_data(model)
        predictor = _FLOAT32_PREDICTORS[model] = Predictor(data.forest, data.schema.absent, in_float32=True)
    return predictor
