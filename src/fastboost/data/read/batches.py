"""A table as batches of rows. One in memory is a single batch; on Dask, each of a worker's partitions is one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fastboost._core.comm import ALONE, Communicator
from fastboost.data.matrix import Storage
from fastboost.data.read.columns import UnreadableColumn
from fastboost.data.read.tables import RawTable, open_table

ROW_ARGUMENTS = ("y", "sample_weight", "offset", "qid", "groups", "time", "event")  # of `fit`, with a value a row
FIELDS = ("X", *ROW_ARGUMENTS)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive rows, in the user's containers. The first fields are named as the arguments of `fit`."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None
    groups: Any = None
    time: Any = None
    event: Any = None
    title: str = ""  # for messages: "batch 3", or a file's name
    hidden: tuple[str, ...] = ()  # columns of X that are no features

    def table(self) -> RawTable:
        """Open the batch's features."""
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
    """A source of rows, which gives the same batches on every pass."""

    read: Callable[[], Iterable[Batch]]
    comm: Communicator = ALONE
    partitions: Sequence[int] = ()  # on a cluster, the number of each batch
    storage: Storage | None = None  # if given, the rows stay out of memory
    is_whole: bool = False  # it is one batch, in memory

    @classmethod
    def whole(cls, batch: Batch) -> "Batches":
        """Return the source of a table in memory."""
        return cls(lambda: [batch], is_whole=True)


@contextmanager
def blaming(title: str) -> Iterator[None]:
    """Put the title, if there is one, before the message of an error."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if not title:
            raise
        kind = type(error) if type(error) in (TypeError, UnreadableColumn) else ValueError
        raise kind(f"{title}: {error}") from None
