"""`TrainingRecord`: metadata about how a model was trained. No raw score depends on it."""

from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from types import UnionType
from typing import Any, get_args, get_origin

from fastboost._core.options import Setting

History = dict[str, dict[str, list[float]]]  # by evaluation set, then by metric: a value for each round


@dataclass(frozen=True)
class ValidationResult:
    """A model's score on its validation rows, which are the rows that early stopping watched.

    `method` says in words how those rows were chosen, and `best_round` is the number of rounds that scored best.
    """

    metric: str  # the name of the first `eval_metric`
    score: float
    method: str = ""  # how the validation rows were chosen, in words
    best_round: int = 0  # the number of rounds with the best score, for the member whose `history` is recorded


@dataclass(frozen=True)
class TrainingRecord:
    """How a model was trained, for `describe()`, an estimator's fitted attributes, and the checks of a warm start.

    The names of the fields are keys in the model file.
    """

    loss: str = ""  # the name of the loss, or of an imported model's objective
    loss_parameters: dict[str, float] = field(default_factory=dict)  # of a built-in loss, such as Tweedie's power
    class_weights: list[float] = field(default_factory=list)  # from `class_weight`, in the order of the classes
    source: str | None = None  # the library that an imported model came from
    effort: str | None = None  # the automatic mode's effort; None for a plain fit
    n_rows: int | None = None  # the number of rows given to `fit`, on all workers
    rounds: int = 0  # the boosting rounds in the model, summed over the members of a blend
    seed: int = 0  # a plain fit's `random_state`, so that a warm start can check that it holds out the same rows
    offset: bool = False  # whether `fit` was given an offset
    late_entry: bool = False  # whether some row of a survival fit came under observation after time 0
    targets: list[str] = field(default_factory=list)  # the names of several targets or labels, if they had any
    quantiles: list[float] = field(default_factory=list)  # the levels of the quantile loss
    monotone_constraints: dict[str, int] = field(default_factory=dict)  # 1 or -1, by column name
    interaction_constraints: list[list[str]] = field(default_factory=list)  # groups of column names
    ignored: list[str] = field(default_factory=list)  # the columns of `ignored_features`
    sequences: list[dict[str, Setting]] = field(default_factory=list)  # the settings of each member that is trees
    # Each member's "learner", "weight" and "method" in words; for trees also "derive_features" and "hides_noise".
    # After an update, the first is the learner "earlier".
    members: list[dict[str, Setting]] = field(default_factory=list)
    noise: list[str] = field(default_factory=list)  # the columns taken for noise, and hidden from most members
    telling_words: dict[str, list[str]] = field(default_factory=dict)  # each text column's most predictive words
    history: History = field(default_factory=dict)  # the metrics by round; of a blend, its heaviest trees'
    validation: ValidationResult | None = None
    findings: list[str] = field(default_factory=list)  # the messages of the fit's warnings
    notation: dict[str, str] = field(default_factory=dict)  # how the command's CSV file wrote decimals and dates

    def to_json(self) -> dict[str, Any]:
        """Return the fields as plain values for JSON, leaving out those that are empty, zero or None."""
        values = vars(self) | {"validation": self.validation and asdict(self.validation)}
        return {name: value for name, value in values.items() if value}

    @classmethod
    def from_json(cls, content: Any) -> "TrainingRecord":
        """Build a record from a model file's JSON. Ignore unknown fields, and raise `ValueError` for a wrong type."""
        record = _from_known_fields(cls, content)
        if record.validation is not None:
            record = replace(record, validation=_from_known_fields(ValidationResult, record.validation))
        if not _conforms(record, cls):
            raise ValueError("its record has a value of the wrong type")
        return record


def _from_known_fields(kind: type, content: Any) -> Any:
    """Build the dataclass `kind` from a JSON object, ignoring unknown keys so that later releases can add fields."""
    if not isinstance(content, dict):
        raise ValueError("its record is not a JSON object")
    return kind(**{each.name: content[each.name] for each in fields(kind) if each.name in content})


def _conforms(value: Any, kind: Any) -> bool:
    """Return whether `value` has exactly the type that the annotation `kind` states, checking nested values too."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(_conforms(value, each) for each in arguments)
    if origin in (list, dict) and type(value) is origin:  # JSON's keys are always strings
        return all(_conforms(item, arguments[-1]) for item in (value.values() if origin is dict else value))
    if is_dataclass(kind) and type(value) is kind:
        return all(_conforms(getattr(value, each.name), each.type) for each in fields(kind))
    return type(value) is kind
