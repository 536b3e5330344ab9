"""XGBoost's callbacks. A round's number, `epoch`, counts from 0 in each call of `train`."""

import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np

from fastboost._core.files import replacing

EvalsLog = dict[str, dict[str, list[Any]]]  # It has each round's value, or mean and deviation, by table and metric.
_HIGHER_IS_BETTER = ("auc", "aucpr", "pre", "map", "ndcg")


class TrainingCallback:
    """The base of callbacks. A method around a round ends training by returning True."""

    EvalsLog: TypeAlias = dict[str, dict[str, list[Any]]]

    def before_training(self, model: Any) -> Any:
        """Return the model to train."""
        return model

    def after_training(self, model: Any) -> Any:
        """Return the model that `train` is to return."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Run before each round."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Run after each round."""
        return False


@dataclass(eq=False)
class LearningRateScheduler(TrainingCallback):
    """Sets the rate after each round, from a sequence or a function of that round."""

    learning_rates: Callable[[int], float] | Sequence[float]

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        rates = self.learning_rates
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


@dataclass(eq=False)
class EarlyStopping(TrainingCallback):
    """Ends training once a metric has not improved by `min_delta` for `rounds`: by default the last, on the last table.

    The model keeps its later rounds too, unless `save_best` is set.
    """

    rounds: int
    _: KW_ONLY
    metric_name: str | None = None
    data_name: str | None = None
    maximize: bool | None = None
    save_best: bool | None = False
    min_delta: float = 0.0

    def before_training(self, model: Any) -> Any:
        self._n_earlier, self._best, self._n_stale = model.num_boosted_rounds(), float("inf"), 0
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if not evals_log:
            raise ValueError("Must have at least 1 validation dataset for early stopping.")
        history = evals_log.get(self.data_name or list(evals_log)[-1], {})
        if (metric := self.metric_name or next(reversed(history), "")) not in history:
            raise ValueError(f"early stopping finds no metric {metric!r} on the table {self.data_name!r}")
        value = history[metric][-1][0] if isinstance(history[metric][-1], tuple) else history[metric][-1]
        is_higher_better = metric.startswith(_HIGHER_IS_BETTER) and metric != "mape"
        loss = -value if (is_higher_better if self.maximize is None else self.maximize) else value
        self._n_stale += 1
        # XGBoost's scores are float32, so a smaller change than that is no improvement there.
        if np.float32(loss) < np.float32(self._best - self.min_delta) or not epoch:
            self._best, self._n_stale = loss, 0
            model.set_attr(best_score=value, best_iteration=self._n_earlier + epoch)
        return self._n_stale >= self.rounds

    def after_training(self, model: Any) -> Any:
        if not self.save_best:
            return model
        best = model[: model.best_iteration + 1]
        best.set_attr(**model.attributes())
        return best


@dataclass(eq=False, kw_only=True)
class EvaluationMonitor(TrainingCallback):
    """Hands `logger` a line with the metrics every `period` rounds, and after the last."""

    rank: int = 0
    period: int = 1
    show_stdv: bool = False
    logger: Callable[[str], Any] = print

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        def show(value: Any) -> str:
            numbers = value[: 1 + self.show_stdv] if isinstance(value, tuple) else [value]
            return "+".join(f"{each:.5f}" for each in numbers)

        cells = [f"{data}-{name}:{show(values[-1])}" for data, own in evals_log.items() for name, values in own.items()]
        vars(self)["_unsaid"] = "\t".join([f"[{epoch}]", *cells]) if cells else ""
        if epoch % self.period == 0:
            self.after_training(model)
        return False

    def after_training(self, model: Any) -> Any:
        if line := vars(self).pop("_unsaid", ""):
            self.logger(line)
        return model


@dataclass(eq=False)
class TrainingCheckPoint(TrainingCallback):
    """Saves the model, or its pickle, every `interval` rounds, as the file `name` and the round in `directory`."""

    directory: str | os.PathLike[str]
    name: str = "model"
    as_pickle: bool = False
    interval: int = 100
    default_format: ClassVar[str] = "ubj"

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch and epoch % self.interval == 0:
            name = f"{self.name}_{model.num_boosted_rounds() - 1}.{'pkl' if self.as_pickle else self.default_format}"
            with replacing(Path(self.directory, name)) as file:
                file.write(pickle.dumps(model) if self.as_pickle else model.save_raw())
        return False
