"""Making a fold's validation see a held-out row's category as unseen, if none of the fold's training rows has it.

A column of many categories needs no help: no split lists a category without training rows, or an unseen one, so both
go the same way. Among few categories, an unseen value is NaN or takes a stand-in's code, and so must be given that.
"""

from collections.abc import Mapping

import numpy as np

from fastboost._core.rows import WeightedRows
from fastboost.data.matrix import AnyMatrix, StreamedMatrix, column_of
from fastboost.data.schema.schema import Schema

Recoding = Mapping[int, np.ndarray]  # by column index: the new code for each old one, and last the one for NaN


def find_new_levels(matrix: AnyMatrix, schema: Schema, training: WeightedRows) -> Recoding:
    """Return how to recode the columns of `matrix` that have categories which no row of `training` with weight has."""
    recoding = {}
    for index, column in schema.special.items():
        if column.kind != "category" or column.has_unseen_code or training.weights is None:
            continue
        codes = np.fmin(column_of(matrix, index), column.n_codes).astype(np.intp)
        counts = [
            np.bincount(codes[rows], minlength=column.n_codes + 1) for rows in (slice(None), training.weights > 0)
        ]
        n_rows, n_trained = training.comm.sum(np.array(counts))[:, :-1]
        if (is_new := (n_rows > 0) & (n_trained == 0)).any():
            recoding[index] = np.append(np.where(is_new, column.unseen_code, np.arange(column.n_codes)), np.nan)
    return recoding


def recoded(matrix: AnyMatrix, recoding: Recoding) -> AnyMatrix:
    """Return a copy of the dense or streamed `matrix` with its columns recoded, or itself if `recoding` is empty."""
    if not recoding:
        return matrix
    if isinstance(matrix, StreamedMatrix):
        return matrix.mapped(matrix.shape[1], lambda _, chunk: recoded(chunk, recoding))
    copy = np.array(matrix)
    for index, codes in recoding.items():
        copy[:, index] = codes[np.fmin(copy[:, index], len(codes) - 1).astype(np.intp)]
    return copy
