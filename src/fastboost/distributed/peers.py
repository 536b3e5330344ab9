"""The communicator between Dask workers. It uses Dask's comms and each worker's existing port, so TLS applies."""

import asyncio
import pickle
import queue
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from distributed.comm import CommClosedError, connect
from distributed.core import Status
from distributed.protocol import to_serialize

from fastboost._core.rows import Communicator

T = TypeVar("T")
POLL_SECONDS = 0.25
MIN_REDUCE_SCATTER_SIZE = 4096  # A smaller array is summed faster by one all-gather.


class Broken(ConnectionError):
    """Another worker has left the fit, or the fit was cancelled."""


class Mailbox:
    """A worker's incoming messages for one fit, in a queue per sender rank. None marks a closed connection."""

    def __init__(self, size: int) -> None:
        self.queues: list[queue.SimpleQueue[bytes | None]] = [queue.SimpleQueue() for _ in range(size)]
        self.is_open = True

    async def receive(self, comm: Any, sender: int) -> Status:
        """Dask handler for the connection from rank `sender`: queue its messages until either side closes."""
        try:
            while self.is_open:
                self.queues[sender].put((await comm.read())["content"])
        except CommClosedError:
            self.queues[sender].put(None)
        comm.abort()
        return Status.dont_reply


def open_mailbox(job: str, size: int, dask_worker: Any) -> None:
    """Register a mailbox for the fit `job` of `size` workers. Must run on every worker before any starts training."""
    dask_worker.handlers[job] = Mailbox(size).receive


def close_mailbox(job: str, dask_worker: Any) -> None:
    """Remove this worker's mailbox for `job`, so that its task raises `Broken` at the next collective operation."""
    if handler := dask_worker.handlers.pop(job, None):
        handler.__self__.is_open = False


class Peers(Communicator):
    """One worker's communicator in a Dask fit. Use it as a context manager, in the thread of the worker's task.

    `addresses` lists the fit's workers by rank. `is_wanted` returns False once Dask has cancelled this worker's task.
    """

    def __init__(self, worker: Any, job: str, addresses: Sequence[str], is_wanted: Callable[[], bool]) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self.worker, self.job, self.addresses, self.is_wanted = worker, job, addresses, is_wanted
        self.others = [rank for rank in range(self.size) if rank != self.rank]
        self.comms: dict[int, Any] = {}
        self.sent = np.zeros(2, np.int64)  # It counts messages and bytes.
        if job not in worker.handlers:
            raise Broken("the fit was cancelled")
        self.mailbox: Mailbox = worker.handlers[job].__self__

    def __enter__(self) -> "Peers":
        return self

    def __exit__(self, *exception: object) -> None:
        for comm in self.comms.values():
            self.worker.loop.add_callback(comm.abort if exception[0] else comm.close)
        close_mailbox(self.job, self.worker)

    def gather(self, item: T) -> list[T]:
        """All-gather: return the list of every worker's `item`, in order of rank."""
        return self._all_to_all([item] * self.size)

    def sum(self, integers: Any) -> Any:
        """All-reduce: return the elementwise sum over workers of `integers`, an array of whole numbers.

        For a large array, each worker sums one slice and the slices are then all-gathered. A worker thus sends less
        than twice the array, whatever the number of workers.
        """
        if self.size == 1 or integers.size < MIN_REDUCE_SCATTER_SIZE:
            return super().sum(integers)
        share = sum(self._all_to_all(np.array_split(integers.ravel(), self.size)))
        return np.concatenate(self.gather(share)).reshape(integers.shape)

    def check(self) -> None:
        """Raise `Broken` if the fit has been cancelled."""
        if not (self.mailbox.is_open and self.is_wanted()):
            raise Broken("the fit was cancelled")

    def _all_to_all(self, items: list[T]) -> list[T]:
        """All-to-all: send `items[rank]` to each worker, and return the item received from each, in order of rank."""
        self.check()
        if self.size == 1:  # This avoids the event loop, and so is safe for learners on several threads.
            return items
        messages = {rank: pickle.dumps(items[rank], pickle.HIGHEST_PROTOCOL) for rank in self.others}
        self.sent += len(messages), sum(map(len, messages.values()))
        sending = asyncio.run_coroutine_threadsafe(self._send(messages), self.worker.loop.asyncio_loop)
        try:
            self._wait(sending.result)
        except OSError as error:
            sending.cancel()
            raise Broken(f"another worker cannot be reached: {error}") from None
        return [items[rank] if rank == self.rank else self._receive(rank) for rank in range(self.size)]

    async def _send(self, messages: dict[int, bytes]) -> None:
        async def send(rank: int) -> None:
            if rank not in self.comms:
                self.comms[rank] = await connect(self.addresses[rank], **self.worker.connection_args)
                await self.comms[rank].write({"op": self.job, "sender": self.rank, "reply": False})
            await self.comms[rank].write({"content": to_serialize(messages[rank])})

        await asyncio.gather(*map(send, messages))

    def _receive(self, rank: int) -> Any:
        message = self._wait(self.mailbox.queues[rank].get)
        if message is None:
            raise Broken(f"the worker at {self.addresses[rank]} has left")
        return pickle.loads(message)

    def _wait(self, take: Callable[..., T]) -> T:
        """Call the blocking `take(timeout=...)` until it returns, and check for cancellation at each timeout."""
        while True:
            try:
                return take(timeout=POLL_SECONDS)
            except (queue.Empty, TimeoutError):
                self.check()
