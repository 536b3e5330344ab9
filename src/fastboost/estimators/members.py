"""An estimator's `members_`: what its model is a blend of."""

from typing import Any

from fastboost._core.options import DECLARED, Options
from fastboost.data.schema.selection import find_columns
from fastboost.model.model_data import ModelData
from fastboost.model.record import TrainingRecord

# The options that say what is learned, and not how. A plain fit like a member takes the user's values.
_TASK_OPTIONS = (
    "loss",
    "quantile",
    "class_weight",
    "categorical_features",
    "text_features",
    "monotone_constraints",
    "interaction_constraints",
    "random_state",
)


def list_members(model: ModelData, options: Options) -> list[dict[str, Any]]:
    """Return a dict for each member of a `model` that was fitted with `options`."""
    record, schema = model.record, model.schema
    sequences, members = iter(record.sequences), []
    for entry in record.members:
        member: dict[str, Any] = {name: getattr(entry, name) for name in ("learner", "weight", "method")}
        if entry.learner == "trees":
            member["options"] = _plain_options(next(sequences), entry.derive_features, record, options)
            ignored = find_columns(options.ignored_features, schema.n_columns, schema.names, "ignored_features")
            noise = set(record.noise if entry.hides_noise else ())
            ignored += [index for index in range(schema.n_columns if noise else 0) if schema.name(index) in noise]
            if ignored:
                member["options"]["ignored_features"] = list(map(schema.name, ignored)) if schema.named else ignored
        members.append(member)
    return members


def _plain_options(
    settings: dict[str, Any], derive_features: Any, record: TrainingRecord, given: Options
) -> dict[str, Any]:
    """Return the options of a plain fit like the member that has these `settings`."""
    options = {"n_estimators": settings.get("rounds", record.rounds), "random_cuts": given.random_cuts is True}
    options |= {name: value for name, value in settings.items() if name in DECLARED}
    if options["tree_method"] == "exact":
        del options["max_bins"]
    names_text = given.text_features is not None and len(given.text_features) > 0
    options["derive_features"] = derive_features or (names_text and (bool(record.effort) or "auto"))
    if given.asks_for("trend") and not record.effort:
        options["learners"] = given.learners
    values = {name: getattr(given, name) for name in _TASK_OPTIONS}
    return options | {name: value for name, value in values.items() if value is not None and given.is_set(name)}
