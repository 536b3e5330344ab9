"""Time and peak memory of one call, in a process of its own, so that no contestant disturbs or outlasts another."""

import multiprocessing
import os
import re
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIN_SECONDS = 0.5  # a quicker call is repeated for this long, and its best time counts
MEMORY_SHARE = 0.6  # of the machine's, that a contestant may ask for


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float  # at the peak, above what the process held before
    quality: float


def best_time(call: Callable[[], Any]) -> tuple[float, Any]:
    """The least seconds that the call takes, and what it returns."""
    times: list[float] = []
    while sum(times) < MIN_SECONDS:
        started = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - started)
    return min(times), answer


def measure(call: Callable[[], Any], judge: Callable[[Any], float]) -> Result:
    """Time a call, and judge what it returns. Memory is read from Linux's /proc."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = _megabytes("VmRSS")
    seconds, answer = best_time(call)
    return Result(seconds, _megabytes("VmHWM") - before, judge(answer))


def isolated(call: Callable[[], Any], timeout: float) -> Any:
    """What the call returns in a forked child, or None if that runs out of time or memory."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run() -> None:
        limit = int(MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (limit if hard < 0 else min(limit, hard), hard))
        sender.send(call())

    child = context.Process(target=run)
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(timeout) else None
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000
