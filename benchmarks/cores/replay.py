"""Replaying a trace on any number of cores, by the rules of `_kernels/runtime/pool.h`.

It counts imbalance, the pool's overheads and the GIL. It takes each task to last as long as it did on one core, and so
ignores memory bandwidth and the moving of data between the cores' caches.
"""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.cores.trace import Costs, Region, Steps, Work

SPIN = 150e-6  # seconds after which an idle thread sleeps

Life = Iterator[float | None]  # a thread, which yields the seconds that it is busy for, or None to wait until roused


@dataclass(eq=False)
class _Thread:
    life: Life | None = None
    min_depth: int = 0  # of the regions that it would join
    idle_since: float | None = None  # set while it waits to be roused


@dataclass(eq=False)
class _Posted:
    """A region that has been posted, and not yet finished."""

    region: Region
    depth: int
    poster: _Thread
    n_claimed: int = 0
    n_seated: int = 1
    n_working: int = 0


class Replay:
    """One simulated run on `n_cores`."""

    def __init__(self, n_cores: int, costs: Costs) -> None:
        self.costs, self.now, self.gil_free_at = costs, 0.0, 0.0
        self.threads = [_Thread() for _ in range(n_cores)]
        self.open: list[_Posted] = []
        self.agenda: list[tuple[float, int, _Thread]] = []
        self.order = itertools.count()

    def seconds(self, steps: Steps) -> float:
        """Return how long the steps take."""
        caller, *helpers = self.threads
        caller.life = self._run_steps(caller, steps, 0)
        for helper in helpers:
            helper.life, helper.idle_since = self._serve(helper, 0, None), -SPIN
        self._schedule(caller, 0)
        while True:
            self.now, _, thread = heapq.heappop(self.agenda)
            try:
                length = next(thread.life)
            except StopIteration:
                return self.now
            if length is None:
                thread.idle_since = self.now
            else:
                self._schedule(thread, length)

    def _schedule(self, thread: _Thread, delay: float) -> None:
        heapq.heappush(self.agenda, (self.now + delay, next(self.order), thread))

    def _rouse(self, thread: _Thread) -> None:
        is_asleep, thread.idle_since = self.now - thread.idle_since >= SPIN, None
        self._schedule(thread, self.costs.wake if is_asleep else 0)

    def _run_steps(self, thread: _Thread, steps: Steps, depth: int) -> Life:
        for step in steps:
            if not isinstance(step, Work):
                yield from self._post(thread, step, depth)
            elif depth and step.with_gil:
                start = max(self.now, self.gil_free_at)
                self.gil_free_at = start + step.with_gil
                yield start - self.now + step.seconds
            else:
                yield step.seconds

    def _post(self, thread: _Thread, region: Region, depth: int) -> Life:
        posted = _Posted(region, depth, thread)
        self.open.append(posted)
        idle = (each for each in self.threads if each.idle_since is not None and each.min_depth <= depth)
        for helper in itertools.islice(idle, min(region.n_threads, len(region.tasks)) - 1):
            self._rouse(helper)
        yield from self._work(thread, posted)
        yield from self._serve(thread, depth + 1 if region.is_coarse else 2**16, posted)
        if posted.n_seated > 1:
            yield self.costs.region

    def _work(self, thread: _Thread, posted: _Posted) -> Life:
        tasks = posted.region.tasks
        posted.n_working += 1
        while posted.n_claimed < len(tasks):
            task = tasks[posted.n_claimed]
            posted.n_claimed += 1
            if posted.n_claimed == len(tasks):
                self.open.remove(posted)
            if posted.region.is_coarse:
                yield from self._run_steps(thread, task, posted.depth + 1)
            else:
                yield task + self.costs.task
        posted.n_working -= 1
        if not posted.n_working and posted.poster.idle_since is not None:
            self._rouse(posted.poster)

    def _serve(self, thread: _Thread, min_depth: int, awaited: _Posted | None) -> Life:
        while awaited is None or awaited.n_working:
            wanting = (each for each in self.open if each.depth >= min_depth and each.n_seated < each.region.n_threads)
            if posted := next(wanting, None):
                posted.n_seated += 1
                yield from self._work(thread, posted)
            else:
                thread.min_depth = min_depth
                yield None
