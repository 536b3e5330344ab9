"""What neither export can express."""

from fastboost.data.schema.schema import Schema


def refuse_vectors(schema: Schema, export: str) -> None:
    """Raise ValueError if a column holds vectors, since the `export` takes one value for each column."""
    if schema.vector_columns:
        raise ValueError(
            f"column {schema.name(schema.vector_columns[0])!r} holds vectors, which {export} cannot take: fit with a "
            "column for each of their numbers"
        )
