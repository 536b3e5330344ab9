"""Extending a fitted model: by new categories, and by the members of an update."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from fastboost.data.schema.column import ColumnSpec
from fastboost.data.schema.schema import Additions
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


def added_to(earlier: ModelData, update: ModelData) -> ModelData:
    """Return the model whose raw scores are the sum of both, with the link and record of `update`, of one schema."""
    first, numbers = update.schema.n_columns, np.arange(update.n_features)
    known = {key: number for number, key in enumerate(_identities(earlier), first)}
    numbers[first:] = [known.get(key, number) for number, key in enumerate(_identities(update), earlier.n_features)]
    update, n_trees = update.renumbered(numbers), sum(map(len, earlier.forests))
    entry = MemberRecord("earlier", f"the model that it updates, of {n_trees:,} trees")
    record = replace(
        update.record,
        rounds=earlier.record.rounds + update.record.rounds,
        members=[entry, *update.record.members],
        telling_words=update.record.telling_words | earlier.record.telling_words,
        notation=earlier.record.notation,
    )
    return replace(
        update,
        forest=Forest.concatenate([earlier.forest, update.forest]),
        derived=(*earlier.derived, *update.derived),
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
