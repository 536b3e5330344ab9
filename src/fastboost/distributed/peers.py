"""How the workers of one fit talk: over Dask's own comms and the port that each worker already has, so TLS applies."""

import asyncio
import pickle
import queue
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from distributed.comm import CommClosedError, connect
from distributed.core import Status
from distributed.protocol import to_serialize

from fastboost._core.comm import Communicator

T = TypeVar("T")
POLL_SECONDS = 0.25
MIN_SHARED_CELLS = 4096  # a smaller sum is quicker in one step, with every worker adding all


class Broken(ConnectionError):
    """Another worker has left the fit, or the fit was cancelled."""


class Mailbox:
    """A worker's incoming messages for one fit, by sender. None marks a closed connection."""

    def __init__(self, size: int) -> None:
        self.queues: list[queue.SimpleQueue[bytes | None]] = [queue.SimpleQueue() for _ in range(size)]
        self.is_open = True

    async def receive(self, comm: Any, sender: int) -> Status:
        """The worker's handler for a peer's connection."""
        try:
            while self.is_open:
                self.queues[sender].put((await comm.read())["content"])
        except CommClosedError:
            self.queues[sender].put(None)
        comm.abort()
        return Status.dont_reply


def open_mailbox(job: str, size: int, dask_worker: Any) -> None:
    """Run on each worker before any of them starts."""
    dask_worker.handlers[job] = Mailbox(size).receive


def close_mailbox(job: str, dask_worker: Any) -> None:
    """Ends the worker's part in the fit, at its next exchange."""
    if handler := dask_worker.handlers.pop(job, None):
        handler.__self__.is_open = False


class Peers(Communicator):
    """One worker's end of the connections. Use it as a context, in the thread of a task."""

    def __init__(self, worker: Any, job: str, addresses: Sequence[str], is_wanted: Callable[[], bool]) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self.worker, self.job, self.addresses, self.is_wanted = worker, job, addresses, is_wanted
        self.others = [rank for rank in range(self.size) if rank != self.rank]
        self.comms: dict[int, Any] = {}
        self.sent = np.zeros(2, np.int64)  # messages and bytes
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
        """Return every worker's item, by rank."""
        return self._swap([item] * self.size)

    def sum(self, integers: Any) -> Any:
        """Return each worker adds up one share and hands it round, so it sends under twice the array on any cluster."""
        if self.size == 1 or integers.size < MIN_SHARED_CELLS:
            return super().sum(integers)
        share = sum(self._swap(np.array_split(integers.ravel(), self.size)))
        return np.concatenate(self.gather(share)).reshape(integers.shape)

    def check(self) -> None:
        """Raise if the fit has been called off."""
        if not (self.mailbox.is_open and self.is_wanted()):
            raise Broken("the fit was cancelled")

    def _swap(self, items: list[T]) -> list[T]:
        # Sends each worker its item, and returns what each has sent.
        self.check()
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
        while True:
            try:
                return take(timeout=POLL_SECONDS)
            except (queue.Empty, TimeoutError):
                self.check()
