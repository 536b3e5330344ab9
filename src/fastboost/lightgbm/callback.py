"""LightGBM's callbacks. They run by their `order`: after each round, or before it if they are `before_iteration`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fastboost._core.vocabularies import LIGHTGBM
from fastboost._core.warn import warn
from fastboost.warnings import FastBoostWarning

Results = Sequence[tuple[Any, ...]]  # Each is a `Result`, followed in cross-validation by the standard deviation.


@dataclass
class CallbackEnv:
    """What a callback is told. Rounds count from 0."""

    model: Any
    params: dict[str, Any]
    iteration: int
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: Any


class EarlyStopException(Exception):
    """A callback raises this to end training, with the best round, counted from 0, and that round's results."""

    def __init__(self, best_iteration: int, best_score: Results) -> None:
        super().__init__()
        self.best_iteration, self.best_score = best_iteration, best_score


def _line(number: int, results: Results, shows_deviation: bool = True) -> str:
    def show(data: str, metric: str, value: float, _: bool, *deviation: float) -> str:
        return f"{data}'s {metric}: {value:g}" + (f" + {deviation[0]:g}" if deviation and shows_deviation else "")

    return "\t".join([f"[{number + 1}]", *(show(*each) for each in results)])


@dataclass(eq=False)
class log_evaluation:
    """Prints the metrics every `period` rounds."""

    period: int = 1
    show_stdv: bool = True
    order: ClassVar[int] = 10

    def __call__(self, env: CallbackEnv) -> None:
        """Print this round's line, if it is due."""
        if self.period > 0 and env.evaluation_result_list and (env.iteration + 1) % self.period == 0:
            print(_line(env.iteration, env.evaluation_result_list, self.show_stdv))


@dataclass(eq=False)
class record_evaluation:
    """Fills the dict `eval_result` with each round's metrics, by the data's name and then the metric's."""

    eval_result: dict[str, dict[str, list[float]]]
    order: ClassVar[int] = 20

    def __call__(self, env: CallbackEnv) -> None:
        """Append this round's values."""
        if env.iteration == env.begin_iteration:
            self.eval_result.clear()
        for data, metric, value, _, *deviation in env.evaluation_result_list:
            values = {f"{metric}-mean": value, f"{metric}-stdv": deviation[0]} if deviation else {metric: value}
            for name, each in values.items():
                self.eval_result.setdefault(data, {}).setdefault(name, []).append(each)


class reset_parameter:
    """Sets parameters before each round. Each is a list with a value for every round, or a function of the round."""

    order, before_iteration = 10, True

    def __init__(self, **kwargs: Any) -> None:
        self.kwargs = kwargs

    def __call__(self, env: CallbackEnv) -> None:
        """Set this round's values."""
        number, changes = env.iteration - env.begin_iteration, {}
        for name, values in self.kwargs.items():
            if not callable(values) and len(values) != env.end_iteration - env.begin_iteration:
                raise ValueError(f"the list for {name!r} must have a value for each of num_boost_round rounds")
            changes[name] = values(number) if callable(values) else values[number]
        env.model.reset_parameter(changes)
        env.params.update(changes)


@dataclass(eq=False)
class early_stopping:
    """Ends training once any metric on any validation set has not improved by `min_delta` for `stopping_rounds`."""

    stopping_rounds: int
    first_metric_only: bool = False
    verbose: bool = True
    min_delta: float | list[float] = 0.0
    order: ClassVar[int] = 30
    # For each result, this has its best loss, the round of that, and all results of that round.
    _best: dict[int, tuple[float, int, Results]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.stopping_rounds, bool) or not hasattr(self.stopping_rounds, "__index__"):
            raise TypeError(f"early_stopping_round should be an integer. Got {type(self.stopping_rounds).__name__!r}")

    def __call__(self, env: CallbackEnv) -> None:
        """Note this round's results, and raise `EarlyStopException` if training is over."""
        if env.iteration == env.begin_iteration:
            self._start(env)
        results = env.evaluation_result_list if self._is_on else []
        metrics = list(dict.fromkeys(each[1] for each in results))
        deltas = self.min_delta if isinstance(self.min_delta, list) else [self.min_delta]
        if results and (len(deltas) not in (1, len(metrics)) or min(deltas) < 0):
            raise ValueError("min_delta must be one number of 0 or more, or one for each metric")
        for place, (data, metric, value, is_higher_better, *_) in enumerate(results):
            loss = -value if is_higher_better else value
            if place not in self._best or loss < self._best[place][0] - deltas[metrics.index(metric) % len(deltas)]:
                self._best[place] = loss, env.iteration, results
            if data == env.model._train_data_name or (self.first_metric_only and metric != metrics[0]):
                continue
            _, best_round, best_results = self._best[place]
            is_stale = env.iteration - best_round >= self.stopping_rounds
            if is_stale or env.iteration == env.end_iteration - 1:
                reason = "Early stopping, best" if is_stale else "Did not meet early stopping. Best"
                self._say(f"{reason} iteration is:\n{_line(best_round, best_results)}")
                if self.first_metric_only:
                    self._say(f"Evaluated only: {metric}")
                raise EarlyStopException(best_round, best_results)

    def _start(self, env: CallbackEnv) -> None:
        self._best, self._is_on = {}, self.stopping_rounds > 0
        if self._is_on and LIGHTGBM.by_main_name(env.params).get("boosting") == "dart":
            self._is_on = False
            warn(FastBoostWarning("Early stopping is not available in dart mode"))
        if self._is_on and not env.evaluation_result_list:
            raise ValueError("For early stopping, at least one dataset and eval metric is required for evaluation")
        if self._is_on:
            self._say(f"Training until validation scores don't improve for {self.stopping_rounds} rounds")

    def _say(self, text: str) -> None:
        if self.verbose:
            print(text)
