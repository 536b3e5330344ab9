"""From the arguments of `fit` to `TrainingData`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastboost._core.options import Options
from fastboost._core.warn import warn
from fastboost.boosting.training_data import EvalSet, TrainingData
from fastboost.data.bins.binned import Binned
from fastboost.data.dataset import Dataset, unpack
from fastboost.data.examples import Examples, read_examples
from fastboost.data.groups import Groups
from fastboost.data.matrix import in_memory
from fastboost.data.read.batches import FIELDS, Batch, Batches, blaming
from fastboost.data.read.columns import read_array
from fastboost.data.schema.schema import Schema
from fastboost.data.schema.selection import find_columns
from fastboost.data.schema.survey import Declarations
from fastboost.data.target import Queries, Target
from fastboost.data.vectors import as_classes, as_numbers
from fastboost.losses.names import find_loss
from fastboost.losses.objective import Objective
from fastboost.metrics import find_metrics
from fastboost.model.model_data import ModelData
from fastboost.tree.constraints import Constraints


@dataclass(frozen=True)
class FitRequest:
    """What `fit` was asked for."""

    task: str  # "regression", "classification" or "ranking"
    options: Options
    earlier: ModelData | None  # a model to go on from, whose schema and classes then hold
    sources: Sequence[Batches | Dataset]  # the training rows, and then each item of `eval_set`


def read_training_data(request: FitRequest, n_threads: int) -> TrainingData:
    """Read and check the rows, their target and the options that refer to them."""
    task, options, earlier = request.task, request.options, request.earlier
    loss: Objective = find_loss(options.loss, task, options.quantile)
    examples, binned = _read(
        request.sources[0],
        Declarations(options.categorical_features, options.text_features),
        earlier.schema if earlier else None,
    )
    _check_declared(examples.schema, options)
    binned = binned if options.class_weight is None else None  # bins are weighted
    classes = _find_classes(examples, earlier) if task == "classification" else None
    target = _as_target(task, examples, classes, n_threads, "y")
    class_weights = _weigh_classes(target, classes, options.class_weight)
    target = _with_class_weights(target, class_weights)
    target.take(np.arange(0)).start_scores(np.zeros(loss.n_outputs(target)))  # refuses an offset of the wrong width
    loss = loss.bind(target)

    eval_sets = []
    for index, item in enumerate(request.sources[1:]):
        other = _read_evaluation(item, examples, f"eval_set[{index}]")
        other_target = _as_target(task, other, classes, n_threads, f"y of eval_set[{index}]")
        if len(other_target.y) != len(target.y):
            raise ValueError(f"y of eval_set[{index}] has {len(other_target.y)} columns, and y has {len(target.y)}")
        loss.bind(other_target)
        eval_sets.append(
            EvalSet(
                replace(other.encoded, matrix=in_memory(other.encoded.matrix)),
                _with_class_weights(other_target, class_weights),
            )
        )

    constraints = Constraints.read(examples.schema, options.monotone_constraints, options.interaction_constraints)
    if constraints.direction.any() and target.n_classes > 2:
        raise ValueError("monotone_constraints have no meaning with more than two classes: remove them")
    if constraints.direction.any() and options.vector_leaves is True and loss.n_outputs(target) > 1:
        raise ValueError("monotone_constraints cannot be used with vector_leaves: remove one of them")
    metrics = find_metrics(options.eval_metric, task, loss, loss.link(target))
    groups, time = _read_structure(examples, target)
    return TrainingData(
        examples.schema, examples.encoded, binned, target, classes, loss, metrics, constraints, eval_sets, groups, time
    )


def _read_structure(examples: Examples, target: Target) -> tuple[Groups | None, np.ndarray | None]:
    labels, time, queries = examples.values.groups, examples.values.time, target.queries
    if queries:  # a query is never cut, so all of its rows take the group and the time of its first
        firsts = queries.order[queries.starts[:-1]][queries.of_row]
        labels, time = labels and replace(labels, codes=labels.codes[firsts]), None if time is None else time[firsts]
    return Groups.of_labels(labels, examples.layout) if labels else None, time


def _read(
    source: Batches | Dataset, declared: Declarations | None, schema: Schema | None
) -> tuple[Examples, Binned | None]:
    if isinstance(source, Batches):
        return read_examples(source, declared, schema), None
    examples, binned, _ = unpack(source)
    recoded = examples.under(schema) if schema else examples
    return recoded, binned if recoded.encoded is examples.encoded else None


def _check_declared(schema: Schema, options: Options) -> None:
    # A Dataset or an earlier model brings its own schema.
    for option, is_read_so in (
        ("categorical_features", lambda column: column.kind == "category" and not column.keeps_strings),
        ("text_features", lambda column: column.reading == "text"),
    ):
        for index in find_columns(getattr(options, option), schema.n_columns, schema.names, option):
            if not is_read_so(schema[index]):
                raise ValueError(
                    f"{option} has {schema.name(index)!r}, but the Dataset's or the earlier model's does not: "
                    "set it there"
                )


def list_eval_sets(eval_set: Any, task: str, options: Options) -> list[Batch]:
    """Return each item of `eval_set` in one form."""
    form = "(X, y, qid)" if task == "ranking" else "(X, y)"
    if eval_set is None:
        return []
    if not isinstance(eval_set, list | tuple) or not all(
        isinstance(item, Dataset | tuple | list | dict) for item in eval_set
    ):
        raise TypeError(f"eval_set must be a list of {form} tuples or of Datasets, as in eval_set=[{form}]")
    if eval_set and options.is_set("validation_fraction"):
        raise ValueError("validation_fraction has no effect with an eval_set: remove one of them")
    if eval_set and options.is_set("cv"):
        raise ValueError("cv has no effect with an eval_set: remove one of them")
    listed = []
    for index, item in enumerate(eval_set):
        if isinstance(item, Dataset):
            listed.append(Batch(item))
        elif isinstance(item, dict) and {"X", "y"} <= set(item) <= set(FIELDS):
            listed.append(Batch(**item))
        elif not isinstance(item, dict) and len(item) == (3 if task == "ranking" else 2):
            listed.append(Batch(item[0], item[1], qid=item[2] if task == "ranking" else None))
        else:
            raise ValueError(f"eval_set[{index}] must be {form}, a Dataset, or a dict with keys among {FIELDS}")
    return listed


def _read_evaluation(source: Batches | Dataset, training: Examples, title: str) -> Examples:
    with blaming(title):
        examples, _ = _read(source, None, training.schema)
    if training.values.offset is not None and examples.values.offset is None:
        raise ValueError(f"the fit has an offset, so {title} needs one too: pass dict(X=..., y=..., offset=...)")
    return examples


def _find_classes(examples: Examples, earlier: ModelData | None) -> np.ndarray:
    if earlier and earlier.classes is not None:
        return earlier.classes
    found = examples.layout.comm.gather(as_classes(examples.values.y[0])[0])
    classes = (
        found[0]
        if len(found) == 1
        else as_classes(read_array(np.concatenate([each for each in found if len(each)])))[0]
    )
    if len(classes) < 2:
        raise ValueError(f"y has one class, {classes.tolist()[0]!r}, and a classifier needs at least two")
    return classes


def _as_target(task: str, examples: Examples, classes: np.ndarray | None, n_threads: int, title: str) -> Target:
    if task != "regression" and len(examples.values.y) > 1:
        raise ValueError(f"{title} should be a 1d array for {task}, but has {len(examples.values.y)} columns")
    if (task == "ranking") != (examples.values.qid is not None):
        raise ValueError("qid, each row's query, is needed by FastBoostRanker and taken by no other estimator")
    if classes is None:
        y = as_numbers(examples.values.y, title)
    else:
        own, codes = as_classes(examples.values.y[0])
        places = {label: place for place, label in enumerate(classes.tolist())}
        unknown = [label for label in own.tolist() if label not in places]
        if unknown:
            raise ValueError(f"{title} has the class {unknown[0]!r}, which is not among those of the model")
        y = np.array([places[label] for label in own.tolist()], np.float64)[codes][None]
    qid, weights = examples.values.qid, examples.values.weights
    queries = Queries.of(qid.codes) if qid else None
    queries = queries.without(weights == 0) if queries and weights is not None else queries
    return Target(y, examples.rows(n_threads), examples.values.offset, queries, 0 if classes is None else len(classes))


def _weigh_classes(target: Target, classes: np.ndarray | None, class_weight: Any) -> np.ndarray | None:
    if class_weight is None:
        return None
    if classes is None:
        raise ValueError("class_weight applies to FastBoostClassifier alone: use sample_weight")
    if not isinstance(class_weight, Mapping):
        _, weights = target.rows.group_totals(target.y[0], target.y[0].astype(np.int32), len(classes))
        return np.divide(target.rows.total_weight / len(classes), weights, out=np.ones_like(weights), where=weights > 0)
    labels = classes.tolist()
    for label, weight in class_weight.items():
        # A fold of a cross-validation may lack a class; then all of the others have their weights.
        if label not in labels and not set(labels) <= set(class_weight):
            raise ValueError(f"class_weight has {label!r}, which is not one of the classes {labels[:20]}")
        if not isinstance(weight, int | float | np.number) or not 0 <= weight < 1e100:
            raise ValueError(f"class_weight must be numbers from 0 up, but has {weight!r} for {label!r}")
    return np.array([class_weight.get(label, 1) for label in labels], np.float64)


def _with_class_weights(target: Target, class_weights: np.ndarray | None) -> Target:
    if class_weights is None:
        return target
    weights = target.rows.weights
    target = target.weighted(class_weights[target.y[0].astype(np.intp)] * (1.0 if weights is None else weights))
    if not target.rows.total_weight:
        raise ValueError("class_weight leaves every row with a weight of zero")
    return target


def warn_of_column_vector(y: Any) -> None:
    """Warn of a `y` of shape (rows, 1), as scikit-learn does for an estimator with one target."""
    if getattr(y, "shape", ())[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. It is read as one: pass y.ravel()"
        warn(message, DataConversionWarning)
