"""A table as batches of rows. A table in memory is a single batch, and on Dask each partition is a batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fastboost._core.rows import ALONE, Communicator
from fastboost.data.matrix import Storage
from fastboost.data.read.columns import UnreadableColumn
from fastboost.data.read.tables import RawTable, open_table

ROW_ARGUMENTS = ("y", "sample_weight", "offset", "qid", "groups", "time", "event", "entry")  # of `fit`
FIELDS = ("X", *ROW_ARGUMENTS)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive rows, in the user's containers. The first fields are named as the arguments of `fit`.

    `title` names the batch in messages, and `hidden` lists the columns of `X` that are not features.
    """

    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None
    groups: Any = None
    time: Any = None
    event: Any = None
    entry: Any = None
    title: str = ""  # for messages: "batch 3", or a file's name
    hidden: tuple[str, ...] = ()  # columns of X that are not features, such as the target

    def table(self) -> RawTable:
        """Return `X` as a `RawTable`, without the `hidden` columns: those that are not features, such as the target."""
        table = open_table(self.X)
        if not self.hidden:
            return table
        labels = table.labels or ()
        kept = [index for index, label in enumerate(labels) if label not in self.hidden]
        return RawTable(
            table.n_rows, len(kept), [labels[index] for index in kept], lambda index: table.reader(kept[index])
        )


@dataclass(frozen=True, eq=False)
class Batches:
    """A re-readable source of rows: every call of `read` yields the same batches.

    On a cluster, `partitions` has each batch's partition number. With a `storage`, the rows are streamed and their bins
    are kept on disk. `is_whole` says that the table is a single batch in memory.
    """

    read: Callable[[], Iterable[Batch]]
    comm: Communicator = ALONE
    partitions: Sequence[int] = ()  # on a cluster, the partition number of each batch
    storage: Storage | None = None  # if given, the rows are streamed and their bins are stored on disk
    is_whole: bool = False  # the table is a single batch in memory
    is_typed: bool = False  # the columns' types were stored, as in Parquet, and not guessed batch by batch

    @classmethod
    def whole(cls, batch: Batch) -> "Batches":
        """Return the source for a table in memory, which is the single `batch`."""
        return cls(lambda: [batch], is_whole=True)


@contextmanager
def blaming(title: str) -> Iterator[None]:
    """Prefix `title`, unless it is empty, to the message of a `ValueError` or `TypeError` raised in the block."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if not title:
            raise
        kind = type(error) if type(error) in (TypeError, UnreadableColumn) else ValueError
        raise kind(f"{title}: {error}") from None
