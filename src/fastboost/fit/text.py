"""The derivers of text columns, and the effort that the time budget allows them."""

from collections.abc import Callable, Mapping, Sequence

from fastboost.boosting.training_data import TrainingData
from fastboost.features.base import Deriver
from fastboost.features.text.cost import BENCHMARK_SECONDS, TextSize, run_benchmark
from fastboost.features.text.effort import FULL_EFFORT, TextEffort, efforts_for
from fastboost.features.text.scores import TextDeriver
from fastboost.fit.clock import Clock, Deadline
from fastboost.fit.features import MAX_SIGNAL_OUTPUTS
from fastboost.fit.folds import Fold, ValidationPlan

TEXT_SHARE = 0.6
TEXT_LEEWAY = 1.2


def affordable_effort(estimate_seconds: Callable[[], Mapping[TextEffort, float]], deadline: Deadline) -> TextEffort:
    """Return the greatest effort at which text scores leave time to train; the full one without a budget."""
    clock = deadline.clock

    def time_benchmark() -> float:
        before = clock.elapsed
        run_benchmark()
        return clock.elapsed - before

    def choose() -> TextEffort:
        seconds = estimate_seconds()
        slowdown = max(clock.comm.max(min(time_benchmark() for _ in range(3))) / BENCHMARK_SECONDS, 0.5)
        allowed = max(TEXT_SHARE * deadline.remaining() / slowdown, TEXT_LEEWAY * min(seconds.values()))
        return next(effort for effort in seconds if seconds[effort] <= allowed)

    return FULL_EFFORT if clock.budget is None else clock.decide_once("text", choose)


def text_columns(data: TrainingData) -> list[int]:
    """Return the indices of the text columns, but for those with a monotone constraint, which no score could keep."""
    special = data.schema.special.items()
    return [index for index, column in special if column.reading == "text" and not data.constraints.direction[index]]


def count_fits(data: TrainingData, folds: Sequence[Fold]) -> int:
    """Return how often text scores are fitted: once on all rows, which serves a refit too, and once for each fold."""
    return 1 + sum(fold.training.rows is not data.target.rows for fold in folds)


def choose_text_effort(
    data: TrainingData, columns: Sequence[int], n_fits: float, plan: ValidationPlan, clock: Clock
) -> TextEffort:
    """Return the greatest effort at which there is time to fit the scores of all the text `columns` `n_fits` times."""

    def estimate_seconds() -> dict[TextEffort, float]:
        rows, n_outputs = data.target.rows, min(data.loss.n_outputs(data.target), MAX_SIGNAL_OUTPUTS)
        sizes = [TextSize.of(data.encoded.strings[index], rows) for index in columns]
        n_new_rows = int(rows.comm.max(sum(each.target.rows.count for each in data.eval_sets)))
        return {
            effort: sum(size.seconds(effort, n_outputs, n_fits, n_new_rows) for size in sizes)
            for effort in efforts_for(rows.n_global_rows)
        }

    return affordable_effort(estimate_seconds, clock.extended_deadline(plan)) if columns else FULL_EFFORT


def text_deriver(data: TrainingData, index: int, effort: TextEffort) -> Deriver:
    """Return the deriver of the text column `index`."""
    return TextDeriver(data.encoded, index, data.target.rows, data.is_original, effort)
