"""Extending a fitted model: by new categories, by a model for other rows, and by the members of an update."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Additions
from fastboost.features.base import Derived
from fastboost.model.branches import Gate
from fastboost.model.forest import Forest
from fastboost.model.model_data import ModelData
from fastboost.model.record import MemberRecord


def with_categories(model: ModelData, additions: Additions) -> ModelData:
    """Return a model that has a code for each of the categories `additions`, and knows nothing about them yet.

    Its trees treat them as they did while they were unseen. It predicts all other rows as before.
    """
    if not additions:
        return model
    old, new = model.schema, model.schema.with_categories(additions)
    derived = tuple(each.with_schema(old, new) for each in model.derived)
    terms = tuple(each.with_schema(old, new) for each in model.terms)
    model = replace(model, schema=new, derived=derived, terms=terms)
    return model.with_forests(lambda forest: _listing(forest, {index: (old[index], new[index]) for index in additions}))


def _listing(forest: Forest, changed: dict[int, tuple[ColumnSpec, ColumnSpec]]) -> Forest:
    """Return `forest` with the new codes of the `changed` columns listed in each split that sent unseen values left."""
    nodes, splits = forest.nodes.copy(), np.flatnonzero(forest.nodes["set_size"] >= 0)
    lists = [forest.categories[forest.category_starts[node] : forest.category_starts[node + 1]] for node in splits]
    for place, node in enumerate(splits.tolist()):
        if (feature := int(nodes["feature"][node])) in changed:
            old, new = changed[feature]
            if nodes["missing_left"][node] if old.unseen is None else old.unseen in lists[place]:
                lists[place] = np.union1d(lists[place], np.arange(len(old.categories), new.n_codes))
                nodes["set_size"][node] = len(lists[place])
    return replace(forest, nodes=nodes, categories=np.concatenate([np.empty(0), *lists]).astype(np.int32))


def _beside(first: ModelData, second: ModelData) -> ModelData:
    """Return `second`, of the same columns, with the derived features of `first` before its own. None is read twice."""
    n_columns, numbers = first.schema.n_columns, np.arange(second.n_features)
    known = {key: number for number, key in enumerate(_identities(first), n_columns)}
    numbers[n_columns:] = [known.get(key, number) for number, key in enumerate(_identities(second), first.n_features)]
    return replace(second.renumbered(numbers), derived=(*first.derived, *second.derived))


def gated(usual: ModelData, other: ModelData, test: Derived | tuple[int, float]) -> ModelData:
    """Return `usual`, changed so that the rows which pass a `test` get the raw scores of `other`.

    The test is a derived flag, or a column and the threshold that it must exceed.
    """
    other = _beside(usual, other)
    feature, threshold = test if isinstance(test, tuple) else (other.n_features, 0.5)
    return replace(
        usual,
        forest=Forest.of(np.zeros(len(usual.forest.baseline)), []),
        terms=(Gate(feature, threshold, usual.root, other.root),),
        derived=other.derived if isinstance(test, tuple) else (*other.derived, test),
        record=replace(usual.record, rounds=usual.record.rounds + other.record.rounds),
    ).pruned()


def added_to(earlier: ModelData, update: ModelData) -> ModelData:
    """Return the model whose raw scores are the sum of both, with the link and record of `update`, of one schema."""
    update, n_trees = _beside(earlier, update), sum(map(len, earlier.forests))
    entry = MemberRecord("earlier", f"the model that it updates, of {n_trees:,} trees")
    record = replace(
        update.record,
        rounds=earlier.record.rounds + update.record.rounds,
        members=[entry, *update.record.members],
        branches=[replace(each, validation=None, is_worst=False) for each in earlier.record.branches],
        telling_words=update.record.telling_words | earlier.record.telling_words,
        notation=earlier.record.notation,
    )
    return replace(
        update,
        forest=Forest.concatenate([earlier.forest, update.forest]),
        terms=(*earlier.terms, *update.terms),
        record=record,
        hazard_curve=update.hazard_curve if update.hazard_curve.size else earlier.hazard_curve,
        horizon=update.horizon or earlier.horizon,
    ).pruned()


def _identities(model: ModelData) -> Iterator[Hashable]:
    """Yield a key for each derived feature. Features with equal keys have equal values, so one of them will do."""
    for each in model.derived:
        places = np.arange(len(each.parts))
        for place, part in enumerate(each.parts):
            yield each.kind, each.columns, part, *(array.tobytes() for array in each.only(places == place).arrays())
