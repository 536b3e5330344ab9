"""Which kinds of learner a fit may use beside its trees: the option `learners`, and what the data allow."""

from dataclasses import dataclass

from fastboost._core.options import Options
from fastboost.auto.smooth import obstacle_to_smooth
from fastboost.auto.trend import obstacle_to_trend
from fastboost.boosting.training_data import TrainingData
from fastboost.boosting.trend.series import find_time_column


@dataclass(frozen=True)
class Kinds:
    """Whether smooth members and trends may be fitted. `time` is the column that has the values of `time=`, if any."""

    smooth: bool
    trend: bool
    time: int | None

    @classmethod
    def of(cls, data: TrainingData, options: Options) -> "Kinds":
        """Return the kinds that are asked for and apply. Raise ValueError if `learners` lists one that does not."""
        time = find_time_column(data)
        obstacles = {"smooth": obstacle_to_smooth(data), "trend": obstacle_to_trend(data, time)}
        if not options.is_set("learners"):
            is_automatic = not options.is_set("n_estimators")
            return cls(is_automatic and not obstacles["smooth"], is_automatic and not obstacles["trend"], time)
        for kind, obstacle in obstacles.items():
            if obstacle and options.asks_for(kind):
                raise ValueError(f'learners has "{kind}", but {obstacle}. Otherwise, take it off the list')
        return cls(options.asks_for("smooth"), options.asks_for("trend"), time)
