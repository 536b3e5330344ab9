"""Handling Dask arrays and frames as lists of row blocks. Dask is imported only once a Dask collection is passed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np


def is_lazy(data: Any) -> bool:
    """Return whether `data` is a Dask array, frame or series."""
    kind = type(data)
    return kind not in (dict, np.ndarray) and hasattr(kind, "__dask_graph__") and hasattr(kind, "to_delayed")


def computed(*values: Any) -> tuple[Any, ...]:
    """Return `values` with each Dask collection computed as a NumPy array, and the others unchanged.

    The collections are computed in one call, so that their rows stay aligned.
    """
    if not any(map(is_lazy, values)):
        return values
    import dask

    parts = iter(dask.compute(*(_blocks(value) for value in values if is_lazy(value))))
    return tuple(np.concatenate(list(map(np.asarray, next(parts)))) if is_lazy(value) else value for value in values)


def row_blocks(X: Any, *vectors: Any) -> list[tuple[Any, ...]]:
    """Return a tuple of delayed blocks for each partition of `X`: the partition, then the same rows of each vector.

    A vector may be lazy or in memory. None or a scalar is repeated for every partition.
    """
    blocks = _blocks(X)
    return list(zip(blocks, *(_blocks_like(vector, X, len(blocks)) for vector in vectors), strict=True))


def map_rows(function: Callable[..., np.ndarray], model: Any, X: Any, offset: Any, like: np.ndarray) -> Any:
    """Apply `function(model, rows, offset)` lazily to each partition of `X`, and return one Dask array.

    The result has the dtype and the trailing dimensions of the array `like`.
    """
    import dask
    import dask.array as da

    shared, blocks = dask.delayed(model, traverse=False), row_blocks(X, offset)
    lengths = X.chunks[0] if _is_array(X) else [np.nan] * len(blocks)
    parts = [
        da.from_delayed(dask.delayed(function)(shared, *block), (length, *like.shape[1:]), like.dtype)
        for block, length in zip(blocks, lengths, strict=True)
    ]
    if _is_array(X):
        return da.concatenate(parts)
    from fastboost._core.frame_rows import FrameRows

    offsets = offset if offset is None or np.isscalar(offset) else dask.delayed(list)([own for _, own in blocks])
    return FrameRows.of(da.concatenate(parts), X, partial(function, model), offsets)


def _is_array(data: Any) -> bool:
    """Return whether a Dask collection is an array. Only its type is asked, as a frame's columns are attributes too."""
    return hasattr(type(data), "chunks")


def _blocks(data: Any) -> list[Any]:
    """Return a Dask collection's row partitions as delayed objects, each with all columns.

    The graph is not optimised: optimised separately, X and y of one frame could be partitioned or shuffled differently.
    """
    if not _is_array(data):
        return _with_sound_aliases(data.to_delayed(optimize_graph=False))
    return list(data.rechunk(dict.fromkeys(range(1, data.ndim), -1)).to_delayed(optimize_graph=False).ravel())


def _with_sound_aliases(partitions: list[Any]) -> list[Any]:
    """Return a frame's delayed `partitions`, with each alias in their graph named by the key that it stands under.

    Dask names the aliases of a `.loc` slice by their targets, and then fails when it fuses them into an array's tasks.
    """
    from dask.delayed import Delayed

    graph = dict(partitions[0].dask)
    misnamed = {key: node for key, node in graph.items() if type(node).__name__ == "Alias" and node.key != key}
    graph |= {key: type(node)(key, node.target) for key, node in misnamed.items()}
    return [Delayed(each.key, graph) for each in partitions] if misnamed else list(partitions)


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    return data.chunks[0] if _is_array(data) and not np.isnan(data.shape[0]) else None


def _blocks_like(vector: Any, X: Any, count: int) -> list[Any]:
    """Return `vector`, a per-row argument such as `y`, as delayed blocks that match the `count` partitions of `X`."""
    import dask
    import dask.array as da

    if vector is None or np.isscalar(vector):
        return [vector] * count
    lengths = _known_lengths(X)
    if is_lazy(vector):
        own, blocks = _known_lengths(vector), _blocks(vector)
        if len(blocks) == count and (own == lengths or None in (own, lengths)):
            return blocks  # If unknown lengths differ, reading the blocks raises the error.
        vector = vector.persist()  # Otherwise its partitions could change after their lengths are measured.
        vector = vector.compute_chunk_sizes() if _is_array(vector) else vector.to_dask_array(lengths=True)
    lengths = lengths or dask.compute(*map(dask.delayed(len), _blocks(X)))
    if len(vector) != sum(lengths):
        raise ValueError(
            f"X has {sum(lengths):,} rows, but an argument that goes with them, such as y, has {len(vector):,}"
        )
    array = vector if is_lazy(vector) else da.from_array(np.asarray(vector), chunks=-1)
    return _blocks(array.rechunk({0: tuple(lengths)}))
