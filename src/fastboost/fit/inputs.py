"""From the arguments of `fit`, by way of a `FitRequest`, to validated `TrainingData`."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastboost._core import limits
from fastboost._core.lazy import is_lazy
from fastboost._core.options import Options, Task
from fastboost._core.random import Purpose, key_for
from fastboost._core.rows import ALONE
from fastboost._core.threads import count_threads
from fastboost.boosting.constraints import Constraints
from fastboost.boosting.training_data import EvalSet, TrainingData
from fastboost.data.arguments import check_target_order
from fastboost.data.bins import Binned
from fastboost.data.dataset import Dataset, pooled_examples, unpack
from fastboost.data.examples import Declarations, Examples, read_examples
from fastboost.data.groups import Groups, hash_rows
from fastboost.data.matrix import EncodedRows, StreamedMatrix, chunks, column_of, in_memory
from fastboost.data.pooling import pooled
from fastboost.data.read.columns import as_labels
from fastboost.data.read.spellings import Notation
from fastboost.data.read.tables import FIELDS, ROW_ARGUMENTS, Batch, Batches, RawTable, blaming
from fastboost.data.schema.schema import Schema, categories_as_table, find_additions, find_columns
from fastboost.data.target import Target, find_classes, read_target, weigh_classes, with_class_weights
from fastboost.data.times import with_serial_dates
from fastboost.fit.clock import Clock
from fastboost.fit.decisions import with_pilot_cutpoints
from fastboost.fit.folds import Split
from fastboost.fit.replay import ReplayLog
from fastboost.links import Link, LogisticLink, OrdinalLink
from fastboost.losses import Ordinal
from fastboost.losses.base import Loss
from fastboost.losses.names import find_loss
from fastboost.metrics.metric import find_metrics, read_tuning
from fastboost.model.extension import with_categories
from fastboost.model.model_data import ModelData
from fastboost.review.checks.mistakes import find_row_numbers, refuse_mistakes

COMPARED_ROWS = 1000  # So many rows of an eval set are looked for among the training rows.
MIN_OVERLAP = 0.25  # A set cannot validate if so much more of it is found than of new rows.


@dataclass(frozen=True)
class FitRequest:
    """The arguments of one call of `fit` in a uniform form, and the means with which this process is to run it."""

    task: Task
    options: Options
    earlier: ModelData | None  # The fit goes on from this model.
    sources: Sequence[Batches | Dataset] = ()  # The training rows come first, and then each item of `eval_set`.
    n_threads: int = 1
    started: float = field(default_factory=time.monotonic)  # The time budget counts from this moment.
    log: ReplayLog | None = None  # A fit on several workers restarts from it.
    check_cancelled: Callable[[], None] | None = None  # On a cluster, it raises once the client has given up.

    def clock_for(self, data: TrainingData) -> Clock:
        """Return the clock of this fit, for the workers that hold `data`."""
        budget, comm = self.options.time_budget, data.target.rows.comm
        return Clock(time.monotonic, self.started, budget, comm, self.log, self.check_cancelled)

    def in_this_process(self, tables: Sequence[Batch]) -> "FitRequest":
        """Return the request for a fit here to `tables`: the training table, and then each item of `eval_set`."""
        options = self.options
        if isinstance(tables[0].X, Dataset):
            n_bins = unpack(tables[0].X)[2]
            if options.tree_method == "exact":
                raise ValueError('tree_method="exact" cannot use a Dataset, which is binned: pass the table itself')
            if options.is_set("max_bins") and options.max_bins != n_bins:
                raise ValueError(f"max_bins={options.max_bins}, but the Dataset was binned with {n_bins}: set it there")
            options = options.filled(max_bins=n_bins)
        sources = list(map(_source, tables))
        return replace(self, options=options, sources=sources, n_threads=count_threads(options.n_jobs))


def list_eval_sets(eval_set: Any, task: Task, options: Options) -> list[Batch]:
    """Validate `eval_set`, and return each of its items, whether a tuple, a dict or a Dataset, as a `Batch`."""
    names = ["X", "y", *{"ranking": ["qid"], "survival": ["event"]}.get(task, [])]
    form = f"({', '.join(names)})"
    if eval_set is None:
        return []
    if not isinstance(eval_set, list | tuple) or not all(
        isinstance(item, Dataset | tuple | list | dict) for item in eval_set
    ):
        raise TypeError(f"eval_set must be a list of {form} tuples or of Datasets, as in eval_set=[{form}]")
    for option in ("validation_fraction", "cv"):
        if eval_set and options.is_set(option):
            raise ValueError(f"{option} has no effect with an eval_set: remove one of them")
    listed = []
    for index, item in enumerate(eval_set):
        if isinstance(item, Dataset):
            listed.append(Batch(item))
        elif isinstance(item, dict) and {"X", "y"} <= set(item) <= set(FIELDS):
            listed.append(Batch(**item))
        elif not isinstance(item, dict) and len(item) in (len(names), 3 if task == "ranking" else 2):
            listed.append(Batch(**dict(zip(names, item, strict=False))))
        else:
            raise ValueError(f"eval_set[{index}] must be {form}, a Dataset, or a dict with keys among {FIELDS}")
    return listed


def list_splits(cv: Any, table: Batch) -> list[Split]:
    """Expand `cv`, a scikit-learn splitter or an iterable, into a list of (training, held-out) row indices."""
    X, y, groups = table.X, table.y, table.groups
    if isinstance(X, Dataset):
        examples = unpack(X)[0]
        X, y = examples.encoded.matrix, as_labels(examples.values.y[0]).codes
        groups = examples.values.groups and examples.values.groups.codes
    if is_lazy(X) or isinstance(X, StreamedMatrix):
        raise ValueError(
            "cv as a splitter or as pairs needs the rows in memory: streamed or on Dask, give a number of folds"
        )
    if hasattr(cv, "split"):
        rows = np.empty((len(y), 0)) if isinstance(X, Mapping) else X  # `len` of a dict would count its columns.
        cv = cv.split(rows, y, groups)
    splits = list(itertools.islice(cv, limits.MAX_FOLDS + 1))
    if not splits:
        raise ValueError("cv gives no fold. A generator is used up by one fit: pass a list of it, or the splitter")
    if len(splits) > limits.MAX_FOLDS:
        raise ValueError(f"cv has more than {limits.MAX_FOLDS} folds, which all train at once: use fewer")
    return splits


def _source(table: Batch) -> Batches | Dataset:
    if not isinstance(table.X, Dataset):
        return Batches.whole(table)
    for name in ROW_ARGUMENTS:
        if getattr(table, name) is not None:
            raise ValueError(f"a Dataset holds its own {name}: pass it to Dataset(), and not to fit()")
    return table.X


def read_training_data(request: FitRequest) -> TrainingData:
    """Read and encode the tables, and validate the target and the options that refer to the data."""
    task, options, n_threads = request.task, request.options, request.n_threads
    loss = find_loss(options.loss, task, options.quantile)
    examples, binned, earlier, row_numbers = _read_training_table(request)
    classes = None
    if task == "classification":
        known = earlier.classes if earlier else None
        classes = find_classes(examples, known, n_threads, is_ordered=isinstance(loss, Ordinal))
    target = read_target(task, examples, classes, n_threads, "y")
    if empty := [index for index in range(len(target.y)) if not target.rows_of(index).total_weight]:
        cure = "add rows in which it is known" if earlier else "leave it out"
        raise ValueError(f"column {empty[0]} of y is NaN in every row that has weight: {cure}")
    class_weights = weigh_classes(target, classes, options.class_weight)
    target = with_class_weights(target, class_weights)
    if classes is not None and not target.n_classes and loss.task is None:
        raise ValueError('several labels need loss="log_loss": for a loss of your own, use FastBoostRegressor')
    loss = loss.bind(target)
    if isinstance(loss, Ordinal) and earlier and isinstance(earlier.link, OrdinalLink):
        loss = Ordinal.of(earlier.link)
    target = _with_checked_offset(target, loss)
    link, (groups, times) = _deciding_link(request, loss.link(target)), _read_structure(examples, target)
    metrics = find_metrics(options.eval_metric, task, loss, link, classes)
    data = TrainingData(
        schema=_with_still_empty(examples, earlier.schema.empty) if earlier else examples.schema,
        encoded=examples.encoded,
        binned=binned,
        target=target,
        classes=classes,
        loss=loss,
        metrics=metrics,
        constraints=_read_constraints(options, examples.schema, target, loss.n_outputs(target)),
        eval_sets=[],
        groups=groups,
        time=times,
        class_weights=class_weights,
        threshold=link.threshold,
        tuning=read_tuning(options.threshold, metrics[0], link, is_automatic=not options.is_set("n_estimators")),
        earlier=earlier,
        is_first_order=options.update == "gradient",
        row_numbers=row_numbers,
        has_offset=target.offset is not None,
        notation=examples.notation,
        has_entry=examples.values.entry is not None,
        targets=examples.targets or tuple(earlier.record.targets if earlier else ()),
    )
    eval_sets = [_read_eval_set(each, index, task, examples, data) for index, each in enumerate(request.sources[1:])]
    data = replace(data, eval_sets=eval_sets)
    refuse_mistakes(data, examples.values.copied)
    if len(eval_sets) > 1:  # Those that have training rows go first, so that they are watched and do not decide.
        shares = {each: _overlap_with_training(each, data)[0] for each in eval_sets}
        eval_sets = sorted(eval_sets, key=lambda each: shares[each] < min(shares.values()) + MIN_OVERLAP)
        data = replace(data, eval_sets=eval_sets)
    return with_pilot_cutpoints(data, options) if isinstance(loss, Ordinal) and not earlier else data


def _read_training_table(request: FitRequest) -> tuple[Examples, Binned | None, ModelData | None, tuple[int, ...]]:
    """Return the training rows, a Dataset's bins if they still apply, and any earlier model with the rows' schema.

    The last item has the columns that number the rows, which are ignored.
    """
    options, binned, earlier = request.options, None, request.earlier
    if earlier:
        examples, earlier = _read_for_update(request, earlier)
    else:
        examples, binned = _read_afresh(request)
        if not options.is_set("n_estimators") or options.asks_for("trend"):
            dated = with_serial_dates(examples)
            examples, binned = dated, binned if dated is examples else None
    schema = examples.schema
    if len(schema.ignored) == schema.n_columns:
        raise ValueError("ignored_features has every column: leave some to learn from")
    _check_declared(schema, options)
    constrained = np.flatnonzero(Constraints.read(schema, options.monotone_constraints, None).direction).tolist()
    if row_numbers := find_row_numbers(examples, constrained, earlier):
        examples = examples.ignoring(row_numbers)
        examples = examples if earlier else pooled(examples, request.n_threads)
        earlier = earlier and replace(earlier, schema=earlier.schema.ignoring(examples.schema.ignored))
        binned = binned if examples.schema.special == schema.ignoring(examples.schema.ignored).special else None
    is_binned = binned and options.class_weight is None  # The bins' edges depend on the rows' weights.
    binned = replace(binned, matrix=examples.encoded.matrix) if binned and is_binned else None
    return examples, binned, earlier, row_numbers


def _read_afresh(request: FitRequest) -> tuple[Examples, Binned | None]:
    """Return the training rows under a schema of their own, and a Dataset's bins if they still apply."""
    source, options, n_threads = request.sources[0], request.options, request.n_threads
    if isinstance(source, Batches):
        declared = Declarations(options.categorical_features, options.text_features, options.ignored_features)
        return pooled(read_examples(source, declared, None, n_threads).spooled(), n_threads), None
    examples, binned, _ = unpack(source)
    ready, columns = pooled_examples(source), named_columns(options, "ignored_features", examples.schema)
    if not columns:
        return ready.spooled(), binned
    # Rows that differ only in an ignored column are copies, so more values may have to be pooled.
    examples = pooled(examples.ignoring(columns).spooled(), n_threads)
    return examples, binned if examples.schema.special == ready.schema.ignoring(columns).special else None


def _read_for_update(request: FitRequest, earlier: ModelData) -> tuple[Examples, ModelData]:
    """Return the training rows as `earlier` encodes them, and that model extended by their new categories."""
    source, old, n_threads = request.sources[0], earlier.schema, request.n_threads
    ignored = named_columns(request.options, "ignored_features", old)
    if used := ignored and set(ignored).intersection(earlier.used_columns()):
        raise ValueError(
            f"ignored_features has {old.name(min(used))!r}, which the model to go on from uses: fit afresh"
        )
    known = old.ignoring(ignored)
    # The model knows nothing of the columns that were empty for it, so the new rows say what they are.
    if revived := old.empty - known.ignored - old.special.keys():
        own = _read_afresh(request)[0].schema
        places = old.places_in(RawTable(0, own.n_columns, own.names))
        found = {index: own[places[index]] for index in revived if places[index] in own.special}
        known = replace(known, special={**known.special, **found})
    if isinstance(source, Batches):
        additions = find_additions(known, (batch.table() for batch in source.read()), source.comm)
    else:
        additions = find_additions(known, [categories_as_table(unpack(source)[0].schema)], ALONE)
    # A column that was empty for the earlier model is read too, so that no text is dropped unseen.
    schema = replace(known.with_categories(additions), empty=known.ignored)
    examples = pooled(_read(source, schema, earlier.record.notation, n_threads).spooled(), n_threads, known)
    kept = {index: examples.schema[index].categories[len(known[index].categories) :] for index in additions}
    return examples, with_categories(replace(earlier, schema=known), kept)


def _deciding_link(request: FitRequest, link: Link) -> Link:
    """Return `link` with the decision threshold that the options fix, or else that of the earlier model."""
    options = request.options
    threshold = options.threshold if isinstance(options.threshold, float) else None
    if request.earlier and not options.is_set("threshold"):
        threshold = request.earlier.link.threshold
    return LogisticLink(threshold) if threshold and link.threshold else link


def _read_constraints(options: Options, schema: Schema, target: Target, n_outputs: int) -> Constraints:
    constraints = Constraints.read(schema, options.monotone_constraints, options.interaction_constraints)
    if constrained := [index for index in schema.vector_columns if constraints.direction[index]]:
        raise ValueError(f"monotone_constraints has {schema.name(constrained[0])!r}, whose vectors have no order")
    if constraints.direction.any() and target.n_classes and n_outputs > 1:
        raise ValueError(
            "monotone_constraints have no meaning with more than two classes: remove them, or if the classes "
            'are in order, set loss="ordinal"'
        )
    if constraints.direction.any() and options.vector_leaves is True and n_outputs > 1:
        raise ValueError("monotone_constraints cannot be used with vector_leaves: remove one of them")
    return constraints


def _with_still_empty(examples: Examples, were_empty: frozenset[int]) -> Schema:
    """Return the schema in which those of the columns `were_empty` that still have no value take anything."""
    columns = sorted(were_empty - examples.schema.ignored)
    if not columns:
        return examples.schema
    n_values = np.zeros(len(columns), np.int64)
    for _, chunk in chunks(examples.encoded.matrix):
        n_values += [np.count_nonzero(~np.isnan(column_of(chunk, index))) for index in columns]
    are_empty = examples.layout.comm.sum(n_values) == 0
    return replace(examples.schema, empty=examples.schema.ignored.union(itertools.compress(columns, are_empty)))


def named_columns(options: Options, option: str, schema: Schema) -> list[int]:
    """Return the indices of the columns that an option, such as `ignored_features`, lists."""
    return find_columns(getattr(options, option), schema.n_columns, schema.names, option)


def _with_checked_offset(target: Target, loss: Loss) -> Target:
    """Return `target` with its offset expanded as the link requires. Raise `ValueError` if it has the wrong width."""
    target = replace(target, offset=loss.link(target).expand_offset(target.offset))
    target.take(np.arange(0)).start_scores(np.zeros(loss.n_outputs(target)))  # This refuses a wrong width.
    return target


def _read_structure(examples: Examples, target: Target) -> tuple[Groups | None, np.ndarray | None]:
    """Return the rows' `groups` and `time`, each of which is None if `fit` was not given it.

    Folds never split a query, so all of its rows take the group and the time of its first row.
    """
    labels, times, queries = examples.values.groups, examples.time, target.queries
    if queries:
        firsts = queries.order[queries.starts[:-1]][queries.of_row]
        labels = labels and replace(labels, codes=labels.codes[firsts])
        times = None if times is None else times[firsts]
    return Groups.of_labels(labels, examples.layout) if labels else None, times


def _read(source: Batches | Dataset, schema: Schema, notation: Notation, n_threads: int) -> Examples:
    """Return the rows of `source`, encoded by `schema`."""
    if isinstance(source, Batches):
        return read_examples(source, Declarations(notation=notation), schema, n_threads)
    return replace(unpack(source)[0].under(schema), notation=notation)


def _check_declared(schema: Schema, options: Options) -> None:
    """Raise `ValueError` if the `schema` of a Dataset or of an earlier model disagrees with the options."""
    for option, is_read_so in (
        ("categorical_features", lambda column: column.kind == "category" and not column.keeps_strings),
        ("text_features", lambda column: column.reading == "text"),
    ):
        for index in named_columns(options, option, schema):
            if index not in schema.ignored and not is_read_so(schema[index]):
                raise ValueError(
                    f"{option} has {schema.name(index)!r}, but the Dataset's or the earlier model's does not: "
                    "set it there"
                )


def _read_eval_set(
    source: Batches | Dataset, number: int, task: Task, training: Examples, data: TrainingData
) -> EvalSet:
    """Read the item `number` of `eval_set` as `training` was read into `data`."""
    title = f"eval_set[{number}]"
    n_threads, n_columns = data.target.rows.n_threads, len(data.target.y)
    with blaming(title):
        examples = _read(source, training.schema, training.notation, n_threads)
    if training.values.offset is not None and examples.values.offset is None:
        raise ValueError(f"the fit has an offset, so {title} needs one too: pass dict(X=..., y=..., offset=...)")
    if training.values.entry is not None and examples.values.entry is None:
        raise ValueError(f"the fit has entry, so {title} needs it too: pass dict(X=..., y=..., event=..., entry=...)")
    target = read_target(task, examples, data.classes, n_threads, f"y of {title}")
    if len(target.y) != n_columns and task != "survival":
        raise ValueError(f"y of {title} has {len(target.y)} columns, and y has {n_columns}")
    check_target_order(examples.targets, data.targets, f"y of {title}")
    data.loss.bind(target)  # This refuses a target outside the loss's domain.
    encoded = replace(examples.encoded, matrix=in_memory(examples.encoded.matrix))
    return EvalSet(encoded, with_class_weights(_with_checked_offset(target, data.loss), data.class_weights), number)


def has_training_rows(item: EvalSet, data: TrainingData) -> bool:
    """Return whether `item` has all the training rows and no others, or clearly more of them than chance explains."""
    share, chance = _overlap_with_training(item, data)
    has_as_many = item.target.rows.n_global_rows == data.target.rows.n_global_rows
    return (has_as_many and share == 1) or share > chance + MIN_OVERLAP


def _overlap_with_training(item: EvalSet, data: TrainingData) -> tuple[float, float]:
    """Estimate the share of the rows of `item` that the fit trains on, with the same columns and target.

    Also return what new rows would have by chance, which is the share of the training rows that repeat.
    """

    def hashes(encoded: EncodedRows, target: Target) -> np.ndarray:
        of_y, _ = hash_rows(EncodedRows(target.y.T), Schema(len(target.y)), (), 1)
        # The factor keeps the target apart from the first column, whose values are hashed alike.
        return hash_rows(encoded, data.schema, data.ignored, target.rows.n_threads)[0] + 3 * of_y

    own, rows, key = hashes(data.encoded, data.target), data.target.rows, key_for(0, Purpose.COPIES)
    trained = np.sort(own[rows.has_weight])

    def count(wanted: np.ndarray) -> np.ndarray:
        return rows.comm.sum(trained.searchsorted(wanted, "right") - trained.searchsorted(wanted))

    others = item.target.rows.sample(COMPARED_ROWS, key).of(hashes(item.encoded, item.target))
    return float(np.mean(count(others) > 0)), float(np.mean(count(rows.sample(COMPARED_ROWS, key).of(own)) > 1))
