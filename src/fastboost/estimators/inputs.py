"""From the arguments of `fit` to a problem that is ready to be boosted."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastboost._comm import ALONE
from fastboost._params import Options
from fastboost.boosting.problem import Problem
from fastboost.data.batches import Batches, blaming, read_batches
from fastboost.data.binned import Binned
from fastboost.data.columns import read_array
from fastboost.data.dataset import Dataset, unpack
from fastboost.data.examples import Examples, read_examples
from fastboost.data.schema import Schema, find_columns
from fastboost.data.sources import FIELDS
from fastboost.data.streamed import in_memory
from fastboost.data.targets import Target, as_classes, as_numbers
from fastboost.losses.names import find_loss
from fastboost.metrics import find_metrics
from fastboost.model.parts import Parts
from fastboost.tree.constraints import Constraints


@dataclass(frozen=True)
class Arguments:
    """What `fit` was called with."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None
    eval_set: Any = None

    @property
    def table(self) -> tuple[Any, ...]:
        """X, and what goes with its rows."""
        return self.X, self.y, self.sample_weight, self.offset, self.qid


def pose_problem(task: str, given: Arguments, options: Options, earlier: Parts | None, n_threads: int) -> Problem:
    """Read and check everything. With an `earlier` model to go on from, its schema and classes hold."""
    loss = find_loss(options.loss, task, options.quantile)
    examples, binned = _read_training(given, options, earlier)
    _check_categorical(examples.schema, options)
    binned = binned if options.class_weight is None else None  # bins are weighted
    classes = _find_classes(examples, earlier) if task == "classification" else None
    target = _as_target(task, examples, classes, n_threads, "y")
    class_weights = _weigh_classes(target, classes, options.class_weight)
    target = _with_class_weights(target, class_weights)
    target.take(np.arange(0)).start_scores(np.zeros(loss.n_outputs(target)))  # refuses an offset of the wrong width
    loss = loss.bind(target)

    eval_sets = []
    for index, item in enumerate(given.eval_set or ()):
        other = _read_evaluation(item, examples, f"eval_set[{index}]")
        other_target = _as_target(task, other, classes, n_threads, f"y of eval_set[{index}]")
        if len(other_target.y) != len(target.y):
            raise ValueError(f"y of eval_set[{index}] has {len(other_target.y)} columns, and y has {len(target.y)}")
        loss.bind(other_target)
        eval_sets.append((in_memory(other.matrix), _with_class_weights(other_target, class_weights)))

    constraints = Constraints.read(examples.schema, options.monotone_constraints, options.interaction_constraints)
    if constraints.direction.any() and target.n_classes > 2:
        raise ValueError("monotone_constraints have no meaning with more than two classes: remove them")
    metrics = find_metrics(options.eval_metric, task, loss, loss.link(target))
    return Problem(examples.schema, examples.matrix, binned, target, classes, loss, metrics, constraints, eval_sets)


def _read_training(given: Arguments, options: Options, earlier: Parts | None) -> tuple[Examples, Binned | None]:
    if isinstance(given.X, Batches):
        return read_batches(given.X, options.categorical_features, earlier.schema if earlier else None), None
    if not isinstance(given.X, Dataset):
        return read_examples(
            *given.table,
            categorical=options.categorical_features,
            schema=earlier.schema if earlier else None,
        ), None
    examples, binned, max_bins = unpack(given.X)
    for name in ("y", "sample_weight", "offset", "qid"):
        if getattr(given, name) is not None:
            raise ValueError(f"a Dataset holds its own {name}: pass it to Dataset(), and not to fit()")
    if options.tree_method == "exact":
        raise ValueError('tree_method="exact" cannot use a Dataset, which is binned: pass the table itself')
    if options.is_set("max_bins") and options.max_bins != max_bins:
        raise ValueError(f"max_bins={options.max_bins}, but the Dataset was binned with {max_bins}: set it there")
    recoded = examples.under(earlier.schema) if earlier else examples
    return recoded, binned if recoded.matrix is examples.matrix else None


def _check_categorical(schema: Schema, options: Options) -> None:
    # A Dataset or an earlier model brings its own schema.
    for index in find_columns(options.categorical_features, schema.n_columns, schema.names, "categorical_features"):
        if schema[index].kind != "category":
            raise ValueError(
                f"categorical_features has {schema.name(index)!r}, but the Dataset's or the earlier model's does not: "
                "set it there"
            )


def list_eval_sets(eval_set: Any, task: str, options: Options) -> list[Arguments]:
    """Each item of `eval_set` in one form, which `pose_problem` takes."""
    form = "(X, y, qid)" if task == "ranking" else "(X, y)"
    if eval_set is None:
        return []
    if not isinstance(eval_set, list | tuple) or not all(
        isinstance(item, Dataset | tuple | list | dict) for item in eval_set
    ):
        raise TypeError(f"eval_set must be a list of {form} tuples or of Datasets, as in eval_set=[{form}]")
    if eval_set and options.is_set("validation_fraction"):
        raise ValueError("validation_fraction has no effect with an eval_set: remove one of them")
    listed = []
    for index, item in enumerate(eval_set):
        if isinstance(item, Dataset):
            listed.append(Arguments(item))
        elif isinstance(item, dict) and {"X", "y"} <= set(item) <= set(FIELDS):
            listed.append(Arguments(**item))
        elif not isinstance(item, dict) and len(item) == (3 if task == "ranking" else 2):
            listed.append(Arguments(item[0], item[1], qid=item[2] if task == "ranking" else None))
        else:
            raise ValueError(f"eval_set[{index}] must be {form}, a Dataset, or a dict with keys among {FIELDS}")
    return listed


def _read_evaluation(item: Arguments, training: Examples, title: str) -> Examples:
    with blaming(title):
        if isinstance(item.X, Dataset):
            examples = unpack(item.X)[0].under(training.schema)
        elif isinstance(item.X, Batches):
            examples = read_batches(item.X, schema=training.schema)
        else:
            examples = read_examples(*item.table, schema=training.schema)
    if training.offset is not None and examples.offset is None:
        raise ValueError(f"the fit has an offset, so {title} needs one too: pass dict(X=..., y=..., offset=...)")
    return examples


def _find_classes(examples: Examples, earlier: Parts | None) -> np.ndarray:
    if earlier and earlier.classes is not None:
        return earlier.classes
    found = (examples.spans.comm if examples.spans else ALONE).gather(as_classes(examples.y[0])[0])
    classes = (
        found[0]
        if len(found) == 1
        else as_classes(read_array(np.concatenate([each for each in found if len(each)])))[0]
    )
    if len(classes) < 2:
        raise ValueError(f"y has one class, {classes.tolist()[0]!r}, and a classifier needs at least two")
    return classes


def _as_target(task: str, examples: Examples, classes: np.ndarray | None, n_threads: int, title: str) -> Target:
    if task != "regression" and len(examples.y) > 1:
        raise ValueError(f"{title} should be a 1d array for {task}, but has {len(examples.y)} columns")
    if (task == "ranking") != (examples.queries is not None):
        raise ValueError("qid, each row's query, is needed by FastBoostRanker and taken by no other estimator")
    if classes is None:
        y = as_numbers(examples.y, title)
    else:
        own, codes = as_classes(examples.y[0])
        places = {label: place for place, label in enumerate(classes.tolist())}
        unknown = [label for label in own.tolist() if label not in places]
        if unknown:
            raise ValueError(f"{title} has the class {unknown[0]!r}, which is not among those of the model")
        y = np.array([places[label] for label in own.tolist()], np.float64)[codes][None]
    queries = examples.queries
    queries = queries.without(examples.weights == 0) if queries and examples.weights is not None else queries
    return Target(y, examples.rows(n_threads), examples.offset, queries, 0 if classes is None else len(classes))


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
    """As scikit-learn does, for an estimator with one target."""
    if getattr(y, "shape", ())[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. It is read as one: pass y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=3)
