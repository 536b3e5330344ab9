"""How a model was made. Prediction never reads this."""

from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from types import UnionType
from typing import Any, get_args, get_origin

from fastboost._core.params import Setting

History = dict[str, dict[str, list[float]]]  # by evaluation set, then by metric: a value for each round


@dataclass(frozen=True)
class ValidationResult:
    """The score on the rows that decided when to stop."""

    metric: str
    score: float
    method: str = ""  # how those rows were chosen, in words
    best_round: int = 0  # of the sequence whose history is kept


@dataclass(frozen=True)
class TrainingRecord:
    """What `describe()` and an estimator's fitted attributes show, and what a fit that goes on must agree with."""

    loss: str = ""
    source: str | None = None  # the library that an imported model came from
    effort: str | None = None  # of the automatic mode
    n_rows: int | None = None
    rounds: int = 0
    seed: int = 0  # of a plain fit, which chose its held-out rows
    offset: bool = False  # whether the fit had one
    quantiles: list[float] = field(default_factory=list)  # the levels that the outputs stand for
    monotone_constraints: dict[str, int] = field(default_factory=dict)
    interaction_constraints: list[list[str]] = field(default_factory=list)
    sequences: list[dict[str, Setting]] = field(default_factory=list)  # the settings of each member of the blend
    telling_words: dict[str, list[str]] = field(default_factory=dict)  # of each text column
    history: History = field(default_factory=dict)
    validation: ValidationResult | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, as plain values."""
        values = vars(self) | {"validation": self.validation and asdict(self.validation)}
        return {name: value for name, value in values.items() if value}

    @classmethod
    def from_json(cls, content: Any) -> "TrainingRecord":
        """Read a model file's record. Unknown fields are passed over, and values of the wrong type are refused."""
        record = _from_known_fields(cls, content)
        if record.validation is not None:
            record = replace(record, validation=_from_known_fields(ValidationResult, record.validation))
        if not _conforms(record, cls):
            raise ValueError("its record has a value of the wrong type")
        return record


def _from_known_fields(kind: type, content: Any) -> Any:
    # So that a later release may note more, within the same format.
    if not isinstance(content, dict):
        raise ValueError("its record is not a JSON object")
    return kind(**{each.name: content[each.name] for each in fields(kind) if each.name in content})


def _conforms(value: Any, kind: Any) -> bool:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(_conforms(value, each) for each in arguments)
    if origin in (list, dict) and type(value) is origin:  # JSON's keys are always strings
        return all(_conforms(item, arguments[-1]) for item in (value.values() if origin is dict else value))
    if is_dataclass(kind) and type(value) is kind:
        return all(_conforms(getattr(value, each.name), each.type) for each in fields(kind))
    return type(value) is kind
