"""`TrainingRecord`: metadata about how a model was trained. No raw score depends on it."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from fastboost._core.options import Setting
from fastboost.data.read.spellings import Notation

History = dict[str, dict[str, list[float]]]  # It has a value for each round, by evaluation set and then by metric.
RowKind = Literal["similar rows", "new groups", "later times"]
# The method of a validation names the rows that it held out in these words.
LATEST_ROWS, LATEST_GROUPS, WHOLE_GROUPS = "the latest rows", "the groups that start last", "whole groups"


@dataclass(frozen=True)
class ValidationResult:
    """A model's score on its validation rows, which are the rows that early stopping watched."""

    metric: str  # The name of the first `eval_metric`.
    score: float
    method: str | None = None  # How the validation rows were chosen, in words, or None if that is unknown.
    best_round: int = 0  # The number of rounds that scored best, for the member whose `history` is recorded.

    @property
    def kind(self) -> RowKind:
        """The kind of row for which the score holds."""
        method = self.method or ""
        is_later = LATEST_ROWS in method or LATEST_GROUPS in method
        return "later times" if is_later else "new groups" if WHOLE_GROUPS in method else "similar rows"


@dataclass(frozen=True)
class MemberRecord:
    """One member of a model's blend. After an update, the first member is the model that was updated."""

    learner: str  # It is "trees", "smooth", "trend", or "earlier" for the model that was updated.
    method: str  # What it is, in words.
    derive_features: bool | str | None = None  # For trees, the value of that option which gives the same features.
    hides_noise: bool | None = None  # For trees, whether the `noise` columns were hidden from them.
    weight: float = 1.0


@dataclass(frozen=True)
class BranchRecord:
    """The part of a model that serves the rows which are new in some `columns`."""

    rows: Literal["new groups", "later times", "new series"]
    columns: list[str]
    members: list[MemberRecord]
    validation: ValidationResult | None = None  # New series have none of their own.
    is_worst: bool = False  # No other kind of row has a worse score.


@dataclass(frozen=True)
class TrainingRecord:
    """How a model was trained, for `describe()`, an estimator's fitted attributes, and the checks of a warm start.

    The names of the fields are keys in the model file. `loss_parameters`, `quantiles` and `seed` are None where the
    model's file does not say: see `storage/migration.py`.
    """

    loss: str = ""  # The name of the loss, or of an imported model's objective.
    loss_parameters: dict[str, float] | None = field(default_factory=dict)  # Tweedie's power, for example.
    class_weights: list[float] = field(default_factory=list)  # They are in the order of the classes.
    source: str | None = None  # The library that an imported model came from.
    effort: str | None = None  # The automatic mode's effort, or None for a plain fit.
    n_rows: int | None = None  # The number of rows given to `fit`, on all workers.
    rounds: int = 0  # The boosting rounds in the model, summed over the members of a blend.
    seed: int | None = 0  # A plain fit's `random_state`, by which a warm start checks that it holds out the same rows.
    offset: bool = False  # Whether `fit` was given an offset.
    late_entry: bool = False  # Whether some row of a survival fit came under observation after time 0.
    targets: list[str] = field(default_factory=list)  # The names of several targets or labels, if they had any.
    quantiles: list[float] | None = field(default_factory=list)  # The levels of the quantile loss.
    monotone_constraints: dict[str, int] = field(default_factory=dict)  # Each is 1 or -1, by column name.
    interaction_constraints: list[list[str]] = field(default_factory=list)  # Each is a group of column names.
    ignored: list[str] = field(default_factory=list)  # The columns of `ignored_features`, and the `row_numbers`.
    row_numbers: list[str] = field(default_factory=list)  # The columns that were found to number the rows.
    sequences: list[dict[str, Setting]] = field(default_factory=list)  # The settings of each member that is trees.
    members: list[MemberRecord] = field(default_factory=list)
    noise: list[str] = field(default_factory=list)  # The columns that were taken for noise.
    # If trees' gains would not tell the columns' importance, these are (column, share) for those that have any.
    effects: list[tuple[int, float]] = field(default_factory=list)
    telling_words: dict[str, list[str]] = field(default_factory=dict)  # Each text column's most predictive words.
    history: History = field(default_factory=dict)  # A blend has the history of its heaviest member of trees.
    validation: ValidationResult | None = None
    branches: list[BranchRecord] = field(default_factory=list)  # The fields above are of the rows that take none.
    n_unusual_rows: int = 0  # A forecast left out so many rows, of stray times or of an unusual end.
    findings: list[str] = field(default_factory=list)  # The messages of the fit's warnings.
    notation: Notation = Notation()  # How the training table wrote numbers and dates as text.

    @property
    def validations(self) -> list[ValidationResult]:
        """The result for each kind of row that was validated, the worst first."""
        worst, others = ([each.validation for each in self.branches if each.is_worst is flag] for flag in (True, False))
        return list(filter(None, [*worst, self.validation, *others]))

    def to_json(self) -> dict[str, Any]:
        """Return the fields as plain values for JSON, leaving out those that are empty, zero or None."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        values["members"] = [{k: v for k, v in asdict(each).items() if v is not None} for each in self.members]
        values["branches"] = list(map(asdict, self.branches))
        values["notation"] = {name: value for name, value in asdict(self.notation).items() if value}
        if self.validation:
            values["validation"] = asdict(self.validation) | {"method": self.validation.method or ""}
        return {name: value for name, value in values.items() if value}
